"""A taxonomy: which items each item brings into its baskets, and which must never share an itemset."""

from math import comb
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, show_all
from dbmine.features.attributes import named
from dbmine.features.basket_columns import TaxonomyColumns, as_item
from dbmine.features.keys import Coded, factorize, key_text
from dbmine.features.lists import Lists, replace, replaced_offsets, transpose
from dbmine.features.table import Table

Array = np.ndarray
MAX_ANCESTORS = 30_000_000
_MOST_LEVEL_PAIRS = 2_000_000_000  # Sorting them would take over 50 GB.


class Hierarchy(NamedTuple):
    values: pa.Array
    """The items and all that the taxonomy names, in order."""
    brought: Lists
    """For each of the items given, itself and its ancestors."""
    ancestors: Lists
    """For each value, ascending."""


def _read_parents(
    table: Table, columns: TaxonomyColumns, items: pa.Array, workers: Workers
) -> tuple[Coded, Array, Lists]:
    """All the values, the items' codes among them, and each value's parents."""
    if (pairs := table.rows * comb(len(columns.columns), 2)) > _MOST_LEVEL_PAIRS:
        raise MiningError(
            f"the taxonomy's {table.rows:,} rows of {len(columns.columns):,} levels make {pairs:,} pairs of an item "
            f"and an ancestor, and the limit is {_MOST_LEVEL_PAIRS:,}. Use fewer levels, or only the rows you need."
        )
    parts = [factorize(table.pop(f"level{place}"), workers) for place in range(len(columns.columns))]
    nodes = [as_item(column, part.values, columns.item) for column, part in zip(columns.columns, parts, strict=True)]
    if columns.has_levels:
        nodes = [named(column.name, texts) for column, texts in zip(columns.columns, nodes, strict=True)]
    merged = factorize([values for values in (items, *nodes) if len(values)], workers)
    own, *renamed = np.split(merged.codes, np.cumsum([len(items), *map(len, nodes[:-1])]))
    levels = np.array([np.append(new, np.int32(-1))[part.codes] for new, part in zip(renamed, parts, strict=True)])
    # A product's ancestors are those on its own rows: a type named 'OTHER' may be in many categories.
    children, parents = (levels[side].ravel() for side in np.triu_indices(len(levels), 1))
    both = (children >= 0) & (parents >= 0)
    return merged, own, Lists.of_pairs(children[both], parents[both], len(merged.values))


def read_taxonomy(table: Table, columns: TaxonomyColumns, items: pa.Array, workers: Workers) -> Hierarchy:
    """`items` are of the type that `columns.item` says."""
    merged, own, ancestors = _read_parents(table, columns, items, workers)
    if not columns.has_levels:
        ancestors = _closure(ancestors, merged, columns)
    index = np.full(len(merged.values), -1, np.int32)
    index[own] = np.arange(len(own))
    owners = index[ancestors.owners()]
    brought = np.append(owners[owners >= 0], np.arange(len(own))), np.append(ancestors.members[owners >= 0], own)
    return Hierarchy(merged.values, Lists.of_pairs(*brought, len(own)), ancestors)


def climb(table: Table, columns: TaxonomyColumns, items: pa.Array, steps: int, workers: Workers) -> pa.Array:
    """Each item's ancestor so many steps up, or its root if that is nearer. NULL if the taxonomy doesn't name it."""
    is_listed = pc.is_in(
        items,
        as_item(columns.columns[0], factorize(table.column("level0"), workers).values, columns.item).cast(items.type),
    )
    merged, own, parents = _read_parents(table, columns, items, workers)
    _acyclic_order(parents, merged, columns)
    is_known = is_listed.to_numpy(zero_copy_only=False) | np.isin(own, parents.members)
    count, owners, own = len(merged.values), parents.owners(), own[is_known]
    roots = np.flatnonzero(np.diff(parents.offsets) == 0)
    above = Lists.of_pairs(np.append(owners, roots), np.append(parents.members, roots), count)
    reached = Lists(np.arange(len(own) + 1), own)
    for _ in range(steps):
        workers.checkpoint()
        offsets = replaced_offsets(*reached, above.offsets)
        climbed = Lists(offsets, np.empty(offsets[-1], np.int32))
        replace(reached.members, *above, climbed.members)
        if np.array_equal(climbed.members, reached.members):
            break
        reached = Lists.of_pairs(climbed.owners(), climbed.members, len(own))
    if (has_several := np.diff(reached.offsets) > 1).any():
        item = int(has_several.argmax())
        name, *found = key_text(
            columns.item, merged.values.take([own[item], *reached.members[reached.owners() == item]])
        ).to_pylist()
        raise MiningError(
            f"{show(name)} has several ancestors {steps} up: {show_all(found)}. Keep one parent for each."
        )
    return merged.values.take(reached.members).take(pa.array(np.cumsum(is_known) - 1, mask=~is_known))


def _acyclic_order(parents: Lists, nodes: Coded, columns: TaxonomyColumns) -> Array:
    count = len(nodes.values)
    order = _parents_first(parents.offsets, *transpose(*parents, np.arange(count, dtype=np.int32), count))
    if len(order) < count:
        cycle = key_text(columns.item, nodes.values.take(_cycle(parents, order))).to_pylist()
        path = " -> ".join(map(show, cycle[:12])) + " -> ..." * (len(cycle) > 12)
        raise MiningError(f"the taxonomy has a cycle, from child to parent: {path}. A root needs no row of its own.")
    return order


def _closure(parents: Lists, nodes: Coded, columns: TaxonomyColumns) -> Lists:
    owners, members = _ancestors(*parents, _acyclic_order(parents, nodes, columns), MAX_ANCESTORS)
    if len(members) > MAX_ANCESTORS:
        raise MiningError(
            f"the taxonomy has over {MAX_ANCESTORS:,} pairs of an item and an ancestor. Use fewer levels."
        )
    return Lists.of_pairs(owners, members, len(nodes.values))


def _cycle(parents: Lists, acyclic: Array) -> list[int]:
    stuck = np.ones(len(parents.offsets) - 1, bool)
    stuck[acyclic] = False
    node, steps = int(stuck.argmax()), dict[int, int]()
    while node not in steps:
        steps[node] = len(steps)
        own = parents.members[parents.offsets[node] : parents.offsets[node + 1]]
        node = int(own[stuck[own]][0])
    return [*list(steps)[steps[node] :], node]


@kernel
def _parents_first(parent_offsets: Array, child_offsets: Array, children: Array) -> Array:
    """Leaves out the nodes in a cycle, and those below one."""
    waiting, order, placed = np.empty(len(parent_offsets) - 1, np.int64), np.empty(len(parent_offsets), np.int32), 0
    for node in range(len(waiting)):
        waiting[node], order[placed] = parent_offsets[node + 1] - parent_offsets[node], node
        placed += waiting[node] == 0
    done = 0
    while done < placed:
        for child in children[child_offsets[order[done]] : child_offsets[order[done] + 1]]:
            waiting[child] -= 1
            order[placed] = child
            placed += waiting[child] == 0
        done += 1
    return order[:placed]


@kernel
def _ancestors(offsets: Array, parents: Array, order: Array, most: int) -> tuple[Array, Array]:
    """Pairs of a node and an ancestor. It stops once they are more than `most`."""
    room = min(most, len(parents) * len(order)) + len(order) + 1  # Pages that stay untouched cost nothing.
    owners, members, filled = np.empty(room, np.int32), np.empty(room, np.int32), 0
    spans, seen = np.zeros((len(order), 2), np.int64), np.zeros(len(order), np.int32)
    for node in order:
        spans[node, 0] = filled
        for parent in parents[offsets[node] : offsets[node + 1]]:
            for place in range(spans[parent, 0], spans[parent, 1] + 1):
                ancestor = members[place] if place < spans[parent, 1] else parent
                if seen[ancestor] != node + 1:
                    seen[ancestor], owners[filled], members[filled] = node + 1, node, ancestor
                    filled += 1
        spans[node, 1] = filled
        if filled > most:
            break
    return owners[:filled], members[:filled]
