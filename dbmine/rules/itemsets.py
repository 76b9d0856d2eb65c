"""Frequent itemsets of every group, found by one threaded search."""

from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.rules.constraints import Constraints, Traits
from dbmine.rules.database import Database
from dbmine.rules.projection import Merged, index_by_item
from dbmine.rules.search import FOUND, KEPT, ROOM, search
from dbmine.rules.trie import ITEM, PARENT, Itemsets

Array = np.ndarray
_TASKS = 64
_FIRST_ROOM = 1 << 25


class TooMany(Exception):
    """More results than were allowed."""

    def __init__(self, what: str, limit: int, group: int) -> None:
        super().__init__(what, limit, group)
        self.what, self.limit, self.group = what, limit, group


def busiest(samples: list[Array]) -> int:
    """The group that had the most, going by the groups of some results."""
    return int(np.bincount(np.concatenate(samples), minlength=1).argmax())


class Wanted(NamedTuple):
    max_len: int
    allowed: int
    kind: str = "all"
    required: Array | None = None
    """By value. Only the itemsets with one of these are needed, and their subsets."""


class Frequent(NamedTuple):
    """The frequent items. A search takes baskets that hold their ranks, and reports their places."""

    names: Array
    """Each rank's place."""
    counts: Array
    min_counts: Array
    """These two are by rank, and the rest by place."""
    traits: Traits
    codes: Array
    groups: Array
    baskets: Array

    @classmethod
    def of_ranks(cls, counts: Array, min_count: int, traits: Traits) -> "Frequent":
        """For a part of one group's baskets, in which some of the items are not frequent."""
        ranks, zeros = np.arange(len(counts), dtype=np.int32), np.zeros(len(counts), np.int32)
        return cls(ranks, counts, np.full(len(counts), min_count), traits, ranks, zeros, zeros)

    def itemsets(self, rows: Array) -> Itemsets:
        return Itemsets(rows, self.codes, self.groups, self.baskets)


def frequent_items(database: Database, min_counts: Array, constraints: Constraints, wanted: Wanted) -> Frequent:
    """`min_counts` are by group."""
    (values, groups), counts = database.items, database.item_counts
    codes = np.flatnonzero(counts >= min_counts[groups])
    values, groups, counts = values[codes], groups[codes], counts[codes]
    # Commonest first: a rare item then has few baskets to search, and a common one few items.
    rarity = 2**31 - 1 - counts.astype(np.int64)
    if wanted.required is not None:
        rarity += ~wanted.required[values] * 2**31
    names = np.argsort(groups.astype(np.int64) << 32 | rarity, kind="stable").astype(np.int32)
    traits = constraints.traits(values, wanted.required)
    return Frequent(
        names, counts[names], min_counts[groups[names]], traits, codes, groups, database.group_sizes[groups]
    )


def search_all(merged: Merged, frequent: Frequent, wanted: Wanted, workers: Workers) -> Array:
    names, traits, groups = frequent.names, frequent.traits, frequent.groups
    given = merged, index_by_item(merged[0], merged[1], len(names), int(wanted.kind == "all")), *frequent[:3]
    kernel, flag = search, wanted.required is None
    if wanted.kind != "all":
        from dbmine.rules.condensed import search_condensed

        kernel, flag = search_condensed, wanted.kind == "maximal"
    # With many groups a task takes runs of items, whose baskets are then at hand.
    run = 1 + len(names) // (_TASKS * 256)
    task_of = np.arange(len(names)) // run % _TASKS
    task_of[frequent.counts < frequent.min_counts] = -1
    shared = np.zeros(5, np.int64)
    workers.doing = lambda: f"{shared[FOUND]:,} itemsets found"

    def task(number: int) -> Array:
        return kernel(*given, np.flatnonzero(task_of == number), traits, flag, shared, workers.stop)

    for room in (_FIRST_ROOM, 2**62):
        shared[:] = 0, wanted.allowed, wanted.max_len, 0, room
        parts = workers.map(task, range(min(_TASKS, len(names)) - 1, -1, -1))
        if shared[FOUND] > wanted.allowed:
            samples = [groups[part[:: len(part) // 1000 + 1, ITEM]] for part in parts]
            raise TooMany(
                f"{'frequent' if wanted.kind == 'all' else wanted.kind} itemsets", wanted.allowed, busiest(samples)
            )
        if shared[KEPT] <= shared[ROOM]:
            break
    return _joined(parts)


def _joined(parts: list[Array]) -> Array:
    rows, start = np.empty((sum(map(len, parts)), 4), np.int32), 0
    while parts:
        part = parts.pop()
        parents = part[:, PARENT]
        np.add(parents, start, out=parents, where=parents >= 0)
        rows[start : start + len(part)] = part
        start += len(part)
    return rows
