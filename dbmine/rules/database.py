"""From lists of values to baskets of distinct items. Groups share no item, so one search mines them all."""

from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.features.lists import Lists, offsets_of, transpose
from dbmine.rules.projection import Merged, project, sort_part

Array = np.ndarray


class Items(NamedTuple):
    """Codes ascend by group, and then by value."""

    values: Array
    groups: Array


class Database(NamedTuple):
    offsets: Array
    members: Array
    weights: Array
    items: Items
    item_counts: Array
    group_sizes: Array

    def min_counts(self, minsup: Fraction, min_count: int) -> Array:
        """For each group."""
        sizes, size_of_group = np.unique(self.group_sizes, return_inverse=True)
        return np.array([max(ceil(minsup * size), min_count) for size in sizes.tolist()], np.int64)[size_of_group]

    def merged(self, kept: Array, shortest: int, workers: Workers) -> Merged:
        """The baskets with each item's place in `kept` for its name. Each thread merges the equal ones in its share."""
        rank = np.full(len(self.item_counts), -1, np.int32)
        rank[kept] = np.arange(len(kept))
        pieces = min(workers.threads, len(workers.blocks(len(self.members))))
        shares = np.array_split(np.arange(len(self.weights), dtype=np.uint32), pieces)
        parts = workers.map(lambda share: project(self[:3], share, len(rank), rank, len(kept), shortest, True), shares)
        return end_to_end(parts)


def end_to_end(parts: list[Merged]) -> Merged:
    """It empties the list, so that a part can go once it is copied."""
    if len(parts) == 1:
        return parts.pop()
    baskets, members = (sum(len(part[field]) for part in parts) for field in (2, 1))
    offsets, items, weights = np.zeros(baskets + 1, np.int64), np.empty(members, np.uint32), np.empty(baskets, np.int32)
    while parts:
        own_offsets, own_items, own_weights = parts.pop()
        baskets, members = baskets - len(own_weights), members - len(own_items)
        offsets[baskets : baskets + len(own_offsets)] = own_offsets + members
        items[members : members + len(own_items)], weights[baskets : baskets + len(own_weights)] = (
            own_items,
            own_weights,
        )
    return offsets, items, weights


def number_items(baskets: Lists, values: int, group_of_basket: Array, groups: int, workers: Workers) -> Items:
    """Replace each value in the baskets by its item in the basket's group."""
    if groups <= 1:
        return Items(np.arange(values * groups), np.zeros(values * groups, np.int32))
    numbers = np.arange(len(group_of_basket) + 1)
    starts, order = transpose(numbers, group_of_basket, numbers[:-1].astype(np.int32), groups)
    blocks = workers.blocks(groups, len(baskets.members) // groups + 1)
    parts = workers.map(lambda block: _number(*baskets, values, starts[block[0] : block[1] + 1], order), blocks)
    counts = np.concatenate([count for _, count in parts])
    firsts = offsets_of([counts])[group_of_basket].astype(np.int32)
    workers.map(lambda block: _shift(*baskets, firsts, *block), workers.blocks(len(firsts), 8))
    return Items(np.concatenate([own for own, _ in parts]), np.repeat(np.arange(groups, dtype=np.int32), counts))


def gather(baskets: Lists, weights: Array | None, items: Items, groups: int) -> Database:
    """Overwrites the baskets."""
    weights = np.ones(len(baskets.offsets) - 1, np.int32) if weights is None else weights.copy()
    group_sizes = np.zeros(groups, np.int64)
    offsets, counts = _distinct_members(*baskets, weights, items.groups, group_sizes)
    members = baskets.members[: offsets[-1]].view(np.uint32)
    return Database(offsets, members, weights[: len(offsets) - 1], items, counts, group_sizes)


@kernel
def _number(offsets: Array, members: Array, values: int, starts: Array, order: Array) -> tuple[Array, Array]:
    """Number some groups' values from 0 in each. Gives the values, and how many each group has."""
    room = 1
    for basket in order[starts[0] : starts[-1]]:
        room += offsets[basket + 1] - offsets[basket]
    found, counts, filled = np.empty(room, np.int32), np.empty(len(starts) - 1, np.int64), 0
    seen, numbers = np.zeros(values, np.int32), np.empty(values, np.int32)
    for group in range(len(counts)):
        first, own = filled, order[starts[group] : starts[group + 1]]
        for basket in own:
            for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
                if members[place] >= 0:
                    found[np.uint64(filled)] = members[place]
                    filled += seen[np.uint32(members[place])] != group + 1
                    seen[np.uint32(members[place])] = group + 1
        counts[group] = filled - first
        if 16 * counts[group] < values:
            sort_part(found, first, filled)
        else:
            filled = first
            for value in range(values):
                found[np.uint64(filled)] = value
                filled += seen[value] == group + 1
        for place in range(first, filled):
            numbers[found[place]] = place - first
        for basket in own:
            for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
                if members[place] >= 0:
                    members[place] = numbers[np.uint32(members[place])]
    return found[:filled], counts


@kernel
def _shift(offsets: Array, members: Array, firsts: Array, start: int, stop: int) -> None:
    for basket in range(start, stop):
        for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            members[place] += firsts[basket] * (members[place] >= 0)


@kernel
def _distinct_members(
    offsets: Array, members: Array, weights: Array, group_of_item: Array, group_sizes: Array
) -> tuple[Array, Array]:
    """Drop repeats, gaps and empty baskets in place. Gives the new offsets and item counts, and fills `group_sizes`."""
    seen = np.zeros((len(group_of_item), 2), np.int32)  # The last basket that held an item, and how many did.
    kept, filled = 0, np.uint64(0)
    new_offsets = np.zeros(len(offsets), np.int64)
    for basket in range(len(offsets) - 1):
        weight = weights[basket]
        if weight == 0:
            continue
        for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            item = np.uint32(members[place])
            if members[place] >= 0 and seen[item, 0] != kept + 1:
                seen[item, 0] = kept + 1
                seen[item, 1] += weight
                members[filled] = item
                filled += np.uint64(1)
        if np.int64(filled) > new_offsets[kept]:
            group_sizes[group_of_item[members[new_offsets[kept]]]] += weight
            weights[kept] = weight
            kept += 1
            new_offsets[kept] = filled
    return new_offsets[: kept + 1], seen[:, 1]
