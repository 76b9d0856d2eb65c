"""Itemsets as rows of (PARENT, ITEM, COUNT, SIZE): an earlier row's itemset, or none, with one more item."""

from typing import NamedTuple

import numpy as np

from dbmine.compute.intrinsics import lowest_bit
from dbmine.compute.jit import allocating_helper, helper, kernel

Array = np.ndarray
Members = tuple[Array, Array]
"""Offsets, and each itemset's items in ascending order."""

PARENT, ITEM, COUNT, SIZE = range(4)

# A rule is a row of two itemsets' numbers, ~number for a negated side, and how many baskets hold it.
ANTECEDENT, CONSEQUENT, HOLDERS = range(3)


class Itemsets(NamedTuple):
    rows: Array
    """int32[itemsets, 4]. An ITEM is an index into the arrays below. A row with no COUNT only leads to others."""
    items: Array
    """The codes of the frequent items, ascending."""
    groups: Array
    """Each frequent item's group."""
    baskets: Array
    """How many baskets each frequent item's group has."""

    def groups_of(self, itemsets: Array) -> Array:
        return self.groups[self.rows[:, ITEM][itemsets]]


def unnegated(sides: Array) -> Array:
    return np.maximum(sides, ~sides)


@helper
def put(rows: Array, row: int, parent: int, item: int, count: int, size: int) -> None:
    rows[row, PARENT] = parent
    rows[row, ITEM] = item
    rows[row, COUNT] = count
    rows[row, SIZE] = size


@allocating_helper
def enlarged(rows: Array, used: int, room: int) -> Array:
    larger = np.empty((room, rows.shape[1]), rows.dtype)
    for row in range(used):
        for field in range(rows.shape[1]):
            larger[row, field] = rows[row, field]
    return larger


def depth_first(rows: Array, wanted: Array) -> tuple[Array, Array]:
    """The wanted itemsets and those that lead to them, each before its descendants, and where those end.

    The roots ascend by item, and so by group.
    """
    roots = np.flatnonzero(rows[:, PARENT] < 0)
    return _depth_first(rows, wanted, roots[np.argsort(rows[roots, ITEM])])


@kernel
def _depth_first(rows: Array, wanted: Array, roots: Array) -> tuple[Array, Array]:
    sizes, free = np.zeros(len(rows), np.int32), np.zeros(len(rows), np.int32)
    for row in range(len(rows) - 1, -1, -1):
        sizes[row] += wanted[row] or sizes[row] > 0
        if rows[row, PARENT] >= 0:
            sizes[rows[row, PARENT]] += sizes[row]
    total = 0
    for root in roots:
        free[root] = total
        total += sizes[root]
    order, ends = np.empty(total, np.int32), np.empty(total, np.int32)
    for row in range(len(rows)):
        if sizes[row]:
            above = rows[row, PARENT] if rows[row, PARENT] >= 0 else row
            place = free[above]
            free[above] += sizes[row]
            order[place], ends[place], free[row] = row, place + sizes[row], place + 1
    return order, ends


@kernel
def members_of(rows: Array, itemsets: Array) -> Members:
    offsets = np.zeros(len(itemsets) + 1, np.int32)
    for index in range(len(itemsets)):
        offsets[index + 1] = offsets[index] + rows[itemsets[index], SIZE]
    items = np.empty(offsets[-1], np.int32)
    for index in range(len(itemsets)):
        row, start, stop = np.uint32(itemsets[index]), offsets[index], offsets[index + 1]
        # Long itemsets come from data with few frequent items, and those sort fastest as the bits of a word.
        marks, sorted_end = np.uint64(0), stop
        for _ in range(start, stop):
            item = rows[row, ITEM]
            row = np.uint32(rows[row, PARENT])
            if item < 64:
                marks |= np.uint64(1) << np.uint64(item)
                continue
            sorted_end -= 1
            for place in range(stop - 1, sorted_end, -1):  # An insertion with no branch to mispredict.
                held = items[np.uint32(place)]
                items[np.uint32(place)], item = max(held, item), min(held, item)
            items[sorted_end] = item
        for place in range(np.uint32(start), np.uint32(sorted_end)):
            items[place] = lowest_bit(marks)
            marks &= marks - np.uint64(1)
    return offsets, items
