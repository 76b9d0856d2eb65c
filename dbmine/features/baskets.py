"""Reading baskets of any shape as lists of item codes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.attributes import Divide, named, read_attributes
from dbmine.features.basket_columns import BasketColumns, as_item
from dbmine.features.groups import Groups
from dbmine.features.keys import factorize
from dbmine.features.lists import Lists, replace, replaced_offsets, transpose, unnest
from dbmine.features.selection import Selection
from dbmine.features.table import Table, doubles
from dbmine.features.taxonomy import read_taxonomy

Array = np.ndarray
MAX_WEIGHT = 2**31 - 1
_MOST_ADDED = 1 << 28


class Lines(NamedTuple):
    """The input's rows, for `value`."""

    of_baskets: Array
    """Offsets: each basket's lines."""
    offsets: Array
    """Each line's members."""
    values: Array


class Baskets:
    """Baskets may hold repeats and missing items. An item's code is its place among `values`, which are in order."""

    def __init__(
        self,
        table: Table,
        taxonomy: Table | None,
        columns: BasketColumns,
        divide: Callable[[Groups, Array | None], Divide],
        workers: Workers,
    ) -> None:
        self.groups = Groups(table, columns.groups, workers)
        self.weights = read_weights(table, columns, self.groups)
        self.ancestors: Lists | None = None
        of_baskets, amounts = None, []
        if isinstance(columns.items, Selection):
            divided = divide(self.groups, self.weights)
            cells, items, self.values = read_attributes(table, columns.items, self.groups, divided, workers)
            lists = _replaced(cells, items, "Lower bins, or set max_merge.", workers)
        elif table.has("item"):
            offsets, tids = unnest(table.pop("list"))
            codes, self.values = factorize(table.pop("item"), workers)
            holders = factorize(tids, workers, ordered=False)
            del tids
            lists = Lists(*transpose(offsets, holders.codes, codes, len(holders.values)))
        elif table.has("tid"):
            codes, self.values = factorize(table.pop("bought"), workers)
            holders = factorize(table.pop("tid"), workers, ordered=False)
            lists = Lists(*transpose(np.arange(table.rows + 1), holders.codes, codes, len(holders.values)))
        else:
            if table.has("lines"):
                of_baskets, lines = unnest(table.pop("lines"))
                chunks, amounts = ([piece.field(name) for piece in lines] for name in ("list", "value"))
            else:
                chunks = table.pop("list")
            offsets, members = unnest(chunks)
            del chunks
            codes, self.values = factorize(members, workers)
            lists = Lists(offsets, codes)
        columns.refuse_markers(table, self.values)

        if columns.taxonomy and taxonomy is not None:
            items = as_item(columns.own_item, self.values, columns.item)
            if columns.level_names and not columns.feature_names:
                items = named(columns.level_names[0], items)
            self.values, brought, self.ancestors = read_taxonomy(taxonomy, columns.taxonomy, items, workers)
            lists = _replaced(lists, brought, "Use a taxonomy with fewer levels.", workers)
        self.lines = None
        if columns.value:
            of_baskets = np.arange(len(lists.offsets)) if of_baskets is None else of_baskets
            self.lines = Lines(
                of_baskets, lists.offsets, _values(table.pop("value") if table.has("value") else amounts, columns)
            )
            lists = Lists(lists.offsets[of_baskets], lists.members)
        self._lists = [lists]

    def pop_lists(self) -> Lists:
        """Handed over, so that their memory can go."""
        return self._lists.pop()


def _replaced(lists: Lists, replacements: Lists, advice: str, workers: Workers) -> Lists:
    offsets = replaced_offsets(*lists, replacements.offsets)
    if offsets[-1] > max(_MOST_ADDED, 16 * len(lists.members)):
        raise MiningError(f"the baskets would hold {offsets[-1]:,} items in all, which is too many. {advice}")
    members = np.empty(offsets[-1], np.int32)

    def fill(block: tuple[int, int]) -> None:
        (start, stop), (first, last) = lists.offsets[list(block)], offsets[list(block)]
        replace(lists.members[start:stop], *replacements, members[first:last])

    workers.map(fill, workers.blocks(len(offsets) - 1, len(members) // len(offsets) + 1))
    return Lists(offsets, members)


def read_weights(table: Table, columns: BasketColumns, groups: Groups) -> Array | None:
    if columns.weight is None:
        return None
    name, weights = show(columns.weight.name), table.doubles("weight")
    top = table.doubles("top weight") if table.has("top weight") else weights
    weights[np.isnan(top)] = np.nan
    if (wrong := ~((weights >= 0) & (weights == np.floor(weights)) & np.isfinite(weights))).any():
        row = int(wrong.argmax())
        found = "NULL" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise groups.blame_row(
            row, f"a weight is a number of baskets, a whole number from 0 up, but {name} holds {found}."
        )
    if (differs := top != weights).any():
        row = int(differs.argmax())
        raise groups.blame_row(
            row,
            f"a weight stands for a whole basket, but one basket's rows have {weights[row]:g} and {top[row]:g} in "
            f"{name}. To sum a quantity over each rule's items, use value := {name}.",
        )
    totals = np.bincount(groups.codes, weights, 1) if columns.groups else weights.sum(keepdims=True)
    if totals.max() > MAX_WEIGHT:
        message = f"the weights in {name} total {totals.max():,.0f}, and the limit is {MAX_WEIGHT:,}. Scale them down."
        raise groups.blame(int(totals.argmax()), message)
    return weights.astype(np.int32)


def _values(chunks: list[pa.Array], columns: BasketColumns) -> Array:
    assert columns.value
    values = doubles(chunks)
    if np.isinf(values).any():
        raise MiningError(f"the value {show(columns.value.name)} holds infinity. Filter it out, or make it NULL.")
    values[np.isnan(values)] = 0
    return values if columns.value_unit == 1 else np.rint(values * columns.value_unit)
