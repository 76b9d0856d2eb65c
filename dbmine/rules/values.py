"""`value`: a column's sum over an itemset's lines, in the baskets that hold the itemset.

A walk down the itemsets narrows a list of baskets, and carries each basket's sum so far. A line counts once, however
many of an itemset's items it brings.
"""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import allocating_helper, kernel
from dbmine.compute.workers import Workers
from dbmine.features.baskets import Lines
from dbmine.features.lists import offsets_of, transpose
from dbmine.rules.trie import ITEM, PARENT, SIZE, Itemsets, depth_first

Array = np.ndarray
_TABLE_CELLS = 1 << 21


class Ledger(NamedTuple):
    lines: Lines
    members: Array
    """Item codes."""
    weights: Array | None


def sum_values(ledger: Ledger, itemsets: Itemsets, present: Array, absent: Array | None, workers: Workers) -> Array:
    """For each of the `present` itemsets, over the baskets that hold it, and don't hold its `absent` one."""
    rows, (of_baskets, offsets, values), width = itemsets.rows, ledger.lines, len(itemsets.items)
    if absent is None:
        wanted = np.zeros(len(rows), bool)
        wanted[present] = True
        if wanted.sum() < len(present):
            distinct = np.flatnonzero(wanted)
            return sum_values(ledger, itemsets, distinct, None, workers)[(np.cumsum(wanted) - 1)[present]]
        absent = np.full(len(present), -1, np.int32)
    names = np.full(max(ledger.members.max(initial=0), itemsets.items.max(initial=0)) + 2, -1, np.int32)
    names[itemsets.items] = np.arange(width)
    members = names[ledger.members]
    if ledger.weights is not None:
        values = values * np.repeat(ledger.weights, np.diff(of_baskets))
    index = transpose(offsets[of_baskets], members, np.arange(len(of_baskets) - 1, dtype=np.int32), width)

    asked = np.bincount(present, minlength=len(rows))
    order, ends = depth_first(rows, asked > 0)
    questions = offsets_of([asked]), np.argsort(present, kind="stable"), absent
    roots = np.flatnonzero(rows[order, PARENT] < 0)
    # Items are numbered within their group, so that the table of a basket's items stays small.
    places = np.arange(width) - itemsets.groups.searchsorted(itemsets.groups)
    sums = np.zeros(len(present))
    given = (of_baskets, offsets, members, values), index, rows, (order, ends), places, questions, sums
    tasks = min(len(roots), 4 * workers.threads)
    workers.map(lambda task: _sum(*given, roots[task::tasks].copy(), workers.stop), range(tasks))
    return sums


@allocating_helper
def _enter(ledger: tuple[Array, ...], baskets: Array, places: Array, table: Array) -> tuple[Array, Array]:
    """Fill table[item, basket] with the first of a chain of entries, each a line and the next entry. 0 ends one."""
    of_baskets, offsets, members, values = ledger
    lines = entries = 1
    for basket in baskets:
        lines += of_baskets[basket + 1] - of_baskets[basket]
        entries += offsets[of_baskets[basket + 1]] - offsets[of_baskets[basket]]
    chain, amounts = np.empty((entries, 2), np.int32), np.empty(lines)
    lines = entries = 1
    for slot, basket in enumerate(baskets):
        for line in range(of_baskets[basket], of_baskets[basket + 1]):
            for item in members[offsets[line] : offsets[line + 1]]:
                if item >= 0:
                    chain[entries, 0], chain[entries, 1] = lines, table[places[item], slot]
                    table[places[item], slot] = entries
                    entries += 1
            amounts[lines] = values[line]
            lines += 1
    return chain, amounts


@kernel
def _sum(
    ledger: tuple[Array, ...],
    index: tuple[Array, Array],
    rows: Array,
    walk: tuple[Array, Array],
    places: Array,
    questions: tuple[Array, Array, Array],
    sums: Array,
    roots: Array,
    stop: Array,
) -> None:
    (order, ends), (starts, holders), (first_asked, asked, absent) = walk, index, questions
    of_baskets, offsets, members, _ = ledger
    width, deepest = places.max() + 1, rows[:, SIZE].max()
    at_once = min(1024, max(16, _TABLE_CELLS // width))
    table, baskets = np.zeros((width, at_once), np.int32), np.empty(at_once, np.int32)
    slots, so_far = np.empty((deepest + 1, at_once), np.uint32), np.zeros((deepest + 1, at_once))
    counts = np.zeros(deepest + 1, np.int64)
    for slot in range(at_once):
        slots[0, slot] = slot
    for root in roots:
        item = rows[order[root], ITEM]
        start, end = starts[item], starts[item + 1]
        holder = start
        while holder < end and not stop[0]:
            counts[0] = 0
            while holder < end and counts[0] < at_once:
                baskets[counts[0]] = holders[holder]
                counts[0] += holder == start or holders[holder] != holders[holder - 1]
                holder += 1
            chain, amounts = _enter(ledger, baskets[: counts[0]], places, table)
            counted_until = np.zeros(len(amounts), np.int32)  # Where the walk leaves the itemset that counted a line.
            place = root
            while place < ends[root]:
                row = order[place]
                size, entries, kept, whole = rows[row, SIZE], table[places[rows[row, ITEM]]], 0, 0.0
                for above in range(counts[size - 1]):
                    entry = entries[slots[size - 1, above]]
                    if entry:
                        amount = so_far[size - 1, above]
                        while entry:
                            line, entry = np.uint32(chain[np.uint32(entry), 0]), chain[np.uint32(entry), 1]
                            if counted_until[line] <= place:
                                counted_until[line] = ends[place]
                                amount += amounts[line]
                        slots[size, kept], so_far[size, kept] = slots[size - 1, above], amount
                        kept += 1
                        whole += amount
                counts[size] = kept
                for question in asked[first_asked[row] : first_asked[row + 1]]:
                    if absent[question] < 0:
                        sums[question] += whole
                        continue
                    for held in range(kept):
                        other = absent[question]
                        while other >= 0 and table[places[rows[other, ITEM]], slots[size, held]]:
                            other = rows[other, PARENT]
                        sums[question] += so_far[size, held] * (other >= 0)
                place = place + 1 if kept else ends[place]
            for slot in range(counts[0]):
                for item in members[offsets[of_baskets[baskets[slot]]] : offsets[of_baskets[baskets[slot] + 1]]]:
                    if item >= 0:
                        table[places[item], slot] = 0
