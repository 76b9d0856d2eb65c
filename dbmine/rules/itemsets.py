"""Frequent itemsets of every group, found by one threaded search."""

from fractions import Fraction
from math import ceil
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.rules.gather import distinct_members, transpose
from dbmine.rules.search import FOUND, ITEM, PARENT, index_by_item, project, search

Array = np.ndarray
_TASKS = 64


class TooMany(Exception):
    """More results than were allowed."""

    def __init__(self, what: str, group: int) -> None:
        self.what = what
        self.group = group
        """The one that had the most."""


class Itemsets(NamedTuple):
    rows: Array
    """int32[itemsets, 4], as `search` describes them. An ITEM is an index into the arrays below."""
    items: Array
    """The codes of the frequent items, ascending."""
    groups: Array
    """Each frequent item's group."""
    baskets: Array
    """How many baskets each frequent item's group has."""


class Database(NamedTuple):
    offsets: Array
    members: Array
    item_counts: Array
    group_of_item: Array
    group_sizes: Array


def gather(offsets: Array, members: Array, items: Array | None, group_of_item: Array, groups: int) -> Database:
    """From lists of int32 codes: each basket's items, or the baskets of each of `items`. It overwrites them."""
    if items is not None:
        offsets, members = transpose(offsets, members, items, int(members.max(initial=-1)) + 1)
    group_sizes = np.zeros(groups, np.int64)
    offsets, counts = distinct_members(offsets, members, group_of_item, group_sizes)
    return Database(offsets, members[: offsets[-1]].view(np.uint32), counts, group_of_item, group_sizes)


def mine(
    database: Database, minsup: Fraction, min_count: int, max_len: int, allowed: int, workers: Workers
) -> Itemsets:
    offsets, members, item_counts, group_of_item, group_sizes = database
    sizes, size_of_group = np.unique(group_sizes, return_inverse=True)
    needed = np.array([max(ceil(minsup * size), min_count) for size in sizes.tolist()], np.int64)
    min_counts = needed[size_of_group][group_of_item]
    frequent = np.flatnonzero(item_counts >= min_counts)
    groups = group_of_item[frequent]

    # Commonest first: a rare item then has few baskets to search, and a common one few items.
    names = np.lexsort((-item_counts[frequent], groups)).astype(np.int32)
    ranked = frequent[names]
    rank = np.full(len(item_counts), -1, np.int32)
    rank[ranked] = np.arange(len(ranked))
    merged = _merge_baskets(offsets, members, rank, len(ranked), workers)
    index = index_by_item(merged[0], merged[1], len(ranked))
    supports, min_counts = item_counts[ranked], min_counts[ranked]
    shared = np.array([0, allowed, max_len], np.int64)

    def task(first: int) -> Array:
        last_items = np.arange(first, len(ranked), _TASKS)
        return search(merged, index, names, supports, min_counts, last_items, shared, workers.stop)

    parts = workers.map(task, range(min(_TASKS, len(ranked)) - 1, -1, -1))
    if shared[FOUND] > allowed:
        raise TooMany("frequent itemsets", busiest([groups[part[:: len(part) // 1000 + 1, ITEM]] for part in parts]))
    rows = np.empty((shared[FOUND], 4), np.int32)
    start = 0
    while parts:
        part = parts.pop()
        parents = part[:, PARENT]
        np.add(parents, start, out=parents, where=parents >= 0)
        rows[start : start + len(part)] = part
        start += len(part)
    return Itemsets(rows, frequent, groups, group_sizes[groups])


def busiest(samples: list[Array]) -> int:
    return int(np.bincount(np.concatenate(samples), minlength=1).argmax())


def _merge_baskets(
    offsets: Array, members: Array, rank: Array, width: int, workers: Workers
) -> tuple[Array, Array, Array]:
    """Baskets of ranks. Each thread merges the equal ones in its share."""
    ones = np.ones(len(offsets) - 1, np.int32)
    pieces = min(workers.threads, len(workers.blocks(len(members))))
    shares = np.array_split(np.arange(len(ones), dtype=np.uint32), pieces)
    parts = workers.map(lambda share: project(offsets, members, ones, share, len(rank), rank, width, True), shares)
    lengths = [np.diff(part[0]) for part in parts]
    return (
        np.cumsum(np.concatenate([[0], *lengths])),
        np.concatenate([part[1] for part in parts]),
        np.concatenate([part[2] for part in parts]),
    )
