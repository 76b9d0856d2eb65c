"""Candidate itemsets from several parts of a table: their union, and their counts in other baskets."""

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.rules.lookup import find, index_itemsets
from dbmine.rules.projection import Merged, bit_shifts, count_both, index_by_item, intersect, project, set_bits
from dbmine.rules.trie import COUNT, ITEM, PARENT, SIZE, Itemsets, depth_first, members_of

Array = np.ndarray


def union(tries: list[Array]) -> Array:
    """Every itemset once and with no count. Each adds to its parent an item below all of the parent's."""
    listed = [members_of(rows, np.arange(len(rows), dtype=np.int32)) for rows in tries]
    starts = np.cumsum([0, *(len(items) for _, items in listed)])
    items = np.concatenate([own for _, own in listed])
    lasts = np.concatenate([offsets[1:] + (start - 1) for (offsets, _), start in zip(listed, starts, strict=False)])
    sizes = np.concatenate([rows[:, SIZE] for rows in tries])
    levels, parents, made = [np.zeros((0, 4), np.int32)], np.full(len(sizes), -1), 0
    while len(sizes):
        size = len(levels)
        steps, places = np.unique(parents << 32 | items[lasts - (size - 1)], return_inverse=True)
        levels.append(np.column_stack([steps >> 32, steps, 0 * steps, 0 * steps + size]).astype(np.int32))
        goes_on = sizes > size
        parents, lasts, sizes, made = places[goes_on] + made, lasts[goes_on], sizes[goes_on], made + len(steps)
    return np.concatenate(levels)


def in_walking_order(rows: Array) -> tuple[Array, Array]:
    """The same itemsets with each before its descendants, and where those end."""
    order, ends = depth_first(rows, np.ones(len(rows), bool))
    return only(rows, order), ends


def only(rows: Array, kept: Array) -> Array:
    """`kept` lists each one's parent before it."""
    places = np.full(len(rows) + 1, -1, np.int32)
    places[kept] = np.arange(len(kept))
    rows = rows[kept]
    rows[:, PARENT] = places[rows[:, PARENT]]
    return rows


@kernel
def item_counts(baskets: Merged, width: int) -> Array:
    (offsets, items, weights), counts = baskets, np.zeros(width, np.int32)
    for basket in range(len(weights)):
        for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            counts[items[place]] += weights[basket]
    return counts


def count(baskets: Merged, width: int, rows: Array, ends: Array, stop: Array) -> Array:
    """Of a union in walking order. Single items get 0."""
    return _count(baskets, index_by_item(baskets[0], baskets[1], width, 1), width, rows, ends, stop)


@kernel
def _count(baskets: Merged, index: tuple[Array, Array], width: int, rows: Array, ends: Array, stop: Array) -> Array:
    """Under each item: its baskets become bitsets, and a walk down the itemsets intersects them."""
    counts, renamed, named = np.zeros(len(rows), np.int64), np.full(width, -1, np.int32), np.empty(width, np.int32)
    (starts, holders), root = index, 0
    while root < len(rows) and not stop[0]:
        last, used, deepest = np.int64(rows[root, ITEM]), np.int64(0), 0
        for row in range(root + 1, ends[root]):
            deepest = max(deepest, rows[row, SIZE])
            if renamed[rows[row, ITEM]] < 0:
                renamed[rows[row, ITEM]], named[used] = used, rows[row, ITEM]
                used += 1
        if used:
            chosen = holders[starts[last] : starts[last + 1]]
            own = project(baskets, chosen, last, renamed, used, np.int64(1), used < 0)
            shifts, next_bit = bit_shifts(own[2])
            bits = np.zeros((used + deepest, len(shifts)), np.uint64)
            set_bits(own, next_bit, bits)
            for word in range(len(shifts)):
                bits[used, word] = ~np.uint64(0)
            row = root + 1
            while row < ends[root]:
                above, item = used + rows[row, SIZE] - 2, np.int64(renamed[rows[row, ITEM]])
                counts[row] = count_both(bits, above, item, shifts)
                if counts[row] and ends[row] > row + 1:
                    intersect(bits, above, item, above + 1)
                row = row + 1 if counts[row] else ends[row]
        for item in named[:used]:
            renamed[item] = -1
        root = ends[root]
    return counts


def condensed(found: Itemsets, is_maximal: bool, max_len: int) -> Itemsets:
    """The closed or maximal ones, among all those that are up to one longer than `max_len`."""
    is_covered = _covered(found.rows, *index_itemsets(found), is_maximal)
    found.rows[is_covered | (found.rows[:, SIZE] > max_len), COUNT] = 0
    return found


@kernel
def _covered(rows: Array, item_keys: Array, keys: Array, table: Array, by_any: bool) -> Array:
    is_covered = np.zeros(len(rows), np.bool_)
    for row in range(len(rows)):
        step = row if rows[row, SIZE] > 1 else -1
        while step >= 0:
            subset = find(keys, table, keys[row] - item_keys[rows[step, ITEM]])
            is_covered[subset] |= by_any or rows[subset, COUNT] == rows[row, COUNT]
            step = rows[step, PARENT]
    return is_covered
