"""The search for closed or maximal itemsets, which visits few others and keeps no table of those found.

A step knows the items that may still be added (its tail), and those that earlier branches took (the excluded). A tail
item that is in all of its baskets joins at once. An excluded one shows that an earlier branch had these baskets, and
ends this one. An itemset is maximal if no item of either kind can join it, and a tail that is frequent as a whole is
taken whole. Sparse baskets are projected, and dense ones become bitsets, as in `search`.

Candidates are rows of (NAME, SUPPORT, PLACE): an item, its count with the itemset so far, and its bitset or number.
"""

import numpy as np

from dbmine.compute.intrinsics import atomic_add, borrowed
from dbmine.compute.jit import allocating_helper, helper, kernel
from dbmine.rules.constraints import TIED, Traits, clash, has
from dbmine.rules.projection import (
    Merged,
    bit_shifts,
    count_both,
    index_by_item,
    intersect,
    is_dense,
    project,
    set_bits,
    tally_before,
)
from dbmine.rules.search import ALLOWED, FOUND, KEPT, MAX_LEN, ROOM
from dbmine.rules.trie import enlarged, put

Array = np.ndarray
NAME, SUPPORT, PLACE = range(3)
# A thread's own state: its rows, how much of its path they spell, and the itemsets that it has not reported.
_USED, _SPELLED, _UNREPORTED = range(3)
_REPORT_EVERY = 1024
# Excluded items are counted, and so thinned, only where that is cheap or they are many.
_FEW_WORDS, _MANY_EXCLUDED = 8, 96


@helper
def _copy(candidates: Array, source: int, target: int) -> None:
    for field in range(3):
        candidates[np.uint64(target), field] = candidates[np.uint64(source), field]


@helper
def _clashes_with_any(traits: Traits, name: int, candidates: Array, start: int, stop: int) -> bool:
    if has(traits, name, TIED):
        for other in range(start, stop):
            if candidates[other, NAME] != name and clash(traits, name, candidates[other, NAME]):
                return True
    return False


@helper
def _extend(path: Array, state: Array, size: int, name: int) -> int:
    path[size, 0] = name
    state[_SPELLED] = min(state[_SPELLED], size)
    return size + 1


@helper
def _fits_path(traits: Traits, name: int, path: Array, start: int, stop: int) -> bool:
    return not _clashes_with_any(traits, name, path, start, stop)


@helper
def _settle(
    candidates: Array,
    start: int,
    tail: int,
    end: int,
    support: int,
    traits: Traits,
    path: Array,
    size: int,
    state: Array,
) -> tuple[int, int, int, bool]:
    """Move perfect extensions to the path. Gives where the tail now starts and ends, the new size, and whether the
    itemset is closed. The size is -1 if no itemset in this branch is."""
    before, is_closed, kept = size, True, tail
    for place in range(tail, end):
        name = candidates[place, NAME]
        is_perfect = candidates[place, SUPPORT] == support
        if is_perfect and not (
            _clashes_with_any(traits, name, candidates, tail, kept)
            or _clashes_with_any(traits, name, candidates, place + 1, end)
        ):
            size = _extend(path, state, size, name)
        else:
            is_closed &= not is_perfect
            _copy(candidates, place, kept)
            kept += 1
    end, kept = kept, start
    for place in range(start, tail):
        name = candidates[place, NAME]
        if _fits_path(traits, name, path, before, size):
            if candidates[place, SUPPORT] == support:
                if not _clashes_with_any(traits, name, candidates, tail, end):
                    return tail, end, -1, False
                is_closed = False
            _copy(candidates, place, kept)
            kept += 1
    if kept < tail:
        for place in range(tail, end):
            _copy(candidates, place, place - tail + kept)
    return kept, end - tail + kept, size, is_closed


@allocating_helper
def _with_room(found: Array, size: int, state: Array, shared: Array) -> Array:
    """Past the room that all threads share, itemsets are only counted: most such searches end as too large."""
    if shared[KEPT] > shared[ROOM] and size <= len(found):
        state[_USED] = state[_SPELLED] = 0
        return found
    atomic_add(shared[KEPT:], len(found) + size)
    return enlarged(found, state[_USED], 2 * len(found) + size)


@helper
def _report(found: Array, path: Array, size: int, support: int, state: Array, shared: Array) -> None:
    for place in range(min(state[_SPELLED], size - 1), size):
        path[place, 1] = state[_USED]
        parent = path[place - 1, 1] if place else -1
        put(found, state[_USED], parent, path[place, 0], support if place == size - 1 else 0, place + 1)
        state[_USED] += 1
    state[_SPELLED] = size
    state[_UNREPORTED] += 1
    if state[_UNREPORTED] == _REPORT_EVERY:
        atomic_add(shared, _REPORT_EVERY)
        state[_UNREPORTED] = 0


@helper
def _is_subset(bits: Array, part: int, whole: int) -> bool:
    inner, outer = bits[part], bits[whole]
    for word in range(0, np.uint64(len(inner)), np.uint64(4)):
        outside = np.uint64(0)
        for step in range(np.uint64(4)):
            outside |= inner[np.uint64(word) + step] & ~outer[np.uint64(word) + step]
        if outside:
            return False
    return True


@helper
def _narrow(
    candidates: Array, start: int, chosen: int, end: int, bits: Array, shifts: Array, min_count: int, traits: Traits
) -> tuple[int, int]:
    """Write the candidates below a chosen one from `end` on, the tail rarest first. Gives where the tail starts and
    ends, or -1 if an excluded item ends the branch."""
    name, support, row = candidates[chosen, NAME], candidates[chosen, SUPPORT], candidates[chosen, PLACE]
    counts_excluded = len(shifts) <= _FEW_WORDS or chosen - start > _MANY_EXCLUDED
    is_tied, top = has(traits, name, TIED), end
    for other in range(start, chosen):
        if is_tied and clash(traits, name, candidates[other, NAME]):
            continue
        if counts_excluded:
            total = count_both(bits, row, candidates[other, PLACE], shifts)
        else:
            total = support if _is_subset(bits, row, candidates[other, PLACE]) else 0
        if total == support and not has(traits, candidates[other, NAME], TIED):
            return -1, -1
        _copy(candidates, other, top)
        candidates[top, SUPPORT] = total
        top += total >= min_count or not counts_excluded
    tail = top
    for other in range(chosen + 1, end):
        if is_tied and clash(traits, name, candidates[other, NAME]):
            continue
        total = count_both(bits, row, candidates[other, PLACE], shifts)
        if total >= min_count:
            place = top
            while place > tail and candidates[place - 1, SUPPORT] > total:
                _copy(candidates, place - 1, place)
                place -= 1
            _copy(candidates, other, place)
            candidates[place, SUPPORT] = total
            top += 1
    return tail, top


@helper
def _frequent_suffix(
    candidates: Array, tail: int, end: int, bits: Array, spare: int, shifts: Array, min_count: int, traits: Traits
) -> tuple[int, int, int]:
    """Where the longest end of the tail that is frequent as a whole starts, its count, and the row of its baskets."""
    first, support, row = end - 1, np.int64(candidates[end - 1, SUPPORT]), np.int64(candidates[end - 1, PLACE])
    while first > tail and not _clashes_with_any(traits, candidates[first - 1, NAME], candidates, first, end):
        total = count_both(bits, row, candidates[first - 1, PLACE], shifts)
        if total < min_count:
            break
        first -= 1
        into = spare + (row == spare)
        intersect(bits, row, candidates[first, PLACE], into)
        support, row = total, into
    return first, support, row


@allocating_helper
def _search_bitsets(
    baskets: Merged,
    listed: Array,
    width: int,
    min_count: int,
    traits: Traits,
    is_maximal: bool,
    found: Array,
    path: Array,
    size: int,
    state: Array,
    shared: Array,
    stop: Array,
) -> Array:
    """Below the path, whose tail is the first `width` of the listed candidates."""
    baskets, listed, traits, path, state, shared = borrowed((baskets, listed, traits, path, state, shared))
    shifts, next_bit = bit_shifts(baskets[2])
    total = len(listed)
    bits, candidates = np.empty((total + 4 * width + 2, len(shifts)), np.uint64), np.empty((8 * total, 3), np.int32)
    bits[:total] = 0
    set_bits(baskets, next_bit, bits)
    for row in range(total):
        place = total - 1 - row
        while row < width and place < total - 1 and candidates[place + 1, SUPPORT] < listed[row, SUPPORT]:
            _copy(candidates, place + 1, place)
            place += 1
        candidates[place, NAME], candidates[place, SUPPORT] = listed[row, NAME], listed[row, SUPPORT]
        candidates[place, PLACE] = row

    levels = np.zeros((6, width + 2), np.int64)
    starts, cursors, stops, ends, sizes, free_rows = levels[0], levels[1], levels[2], levels[3], levels[4], levels[5]
    cursors[0], stops[0], ends[0], sizes[0], free_rows[0] = total - width, total, total, size, total
    depth, longest = 0, shared[MAX_LEN]
    while depth >= 0 and shared[FOUND] <= shared[ALLOWED] and not stop[0]:
        chosen, start, free = cursors[depth], ends[depth], free_rows[depth]
        if chosen == stops[depth]:
            depth -= 1
            continue
        cursors[depth] += 1
        if start + total > len(candidates):
            candidates = enlarged(candidates, start, 2 * (start + total))
        if free + width + 2 > len(bits):
            bits = enlarged(bits, free, 2 * free + width + 2)
        support, row = np.int64(candidates[chosen, SUPPORT]), np.int64(candidates[chosen, PLACE])
        tail, end = _narrow(candidates, starts[depth], chosen, start, bits, shifts, min_count, traits)
        if tail < 0:
            continue
        size = _extend(path, state, sizes[depth], candidates[chosen, NAME])
        tail, end, size, is_found = _settle(candidates, start, tail, end, support, traits, path, size, state)
        if not 0 < size <= longest:
            continue
        for place in range(tail, end):
            intersect(bits, row, candidates[place, PLACE], free)
            candidates[place, PLACE] = free
            free += 1
        last = end
        if is_maximal:
            before = size
            if tail < end:
                first, support, row = _frequent_suffix(candidates, tail, end, bits, free, shifts, min_count, traits)
                last = first + 1 if first > tail else tail  # The branches after `first` hold only its subsets.
                for place in range(tail, end if first == tail else tail):
                    size = _extend(path, state, size, candidates[place, NAME])
            is_found = last == tail and size <= longest
            for other in range(tail - 1, start - 1 if is_found else tail - 1, -1):
                if count_both(bits, row, candidates[other, PLACE], shifts) >= min_count and _fits_path(
                    traits, candidates[other, NAME], path, before, size
                ):
                    is_found = False
                    break
        if is_found:
            if state[_USED] + size > len(found):
                found = _with_room(found, size, state, shared)
            _report(found, path, size, support, state, shared)
        if tail < last and size < longest:
            depth += 1
            starts[depth], cursors[depth], stops[depth], ends[depth] = start, tail, last, end
            sizes[depth], free_rows[depth] = size, free
    return found


@kernel
def search_condensed(
    baskets: Merged,
    index: tuple[Array, Array],
    names: Array,
    supports: Array,
    min_counts: Array,
    last_items: Array,
    traits: Traits,
    is_maximal: bool,
    shared: Array,
    stop: Array,
) -> Array:
    """The itemsets whose last item is one of `last_items`. Incomplete if `shared` shows too many, or no room."""
    baskets, index, names, supports, traits, shared = borrowed((baskets, index, names, supports, traits, shared))
    items = len(names)
    found, path, state = np.empty((1024, 4), np.int32), np.empty((items + 1, 2), np.int32), np.zeros(3, np.int64)
    tally, renamed, touched = np.zeros(items, np.int32), np.full(items, -1, np.int32), np.empty(items + 1, np.uint32)
    candidates, levels = np.empty((items, 3), np.int32), np.empty((items + 1, 2), np.int64)
    longest, min_count = shared[MAX_LEN], np.int64(0)
    frames = [(baskets, index, names, supports)]
    levels[0, 0], levels[0, 1] = len(last_items), 0  # A frame's items left to try, and the size of its itemset.
    while len(frames) and shared[FOUND] <= shared[ALLOWED] and not stop[0]:
        depth = len(frames) - 1
        if levels[depth, 0] == 0:
            frames.pop()
            continue
        baskets, (starts, holders), names, supports = frames[-1]
        levels[depth, 0] -= 1
        last = levels[depth, 0]
        if depth == 0:
            last = last_items[last]
            min_count = min_counts[last]
        chosen, support = holders[starts[last] : starts[last + 1]], np.int64(supports[last])
        frequent = tally_before(baskets, chosen, len(names), min_count, tally, touched)
        tail = end = np.int64(0)
        for place in range(frequent - 1, -1, -1):
            item = touched[place]
            if item != last and not clash(traits, names[last], names[item]):
                candidates[end, NAME], candidates[end, SUPPORT], candidates[end, PLACE] = names[item], tally[item], item
                tail += item > last
                end += 1
            tally[item] = 0
        size = _extend(path, state, levels[depth, 1], names[last])
        tail, end, size, is_closed = _settle(candidates, np.int64(0), tail, end, support, traits, path, size, state)
        if not 0 < size <= longest:
            continue
        if end == 0 if is_maximal else is_closed:
            if state[_USED] + size > len(found):
                found = _with_room(found, size, state, shared)
            _report(found, path, size, support, state, shared)
        if tail == end or size == longest:
            continue

        listed, width = np.empty((end, 3), np.int32), end - tail
        for place in range(end):
            renamed[candidates[end - 1 - place, PLACE]] = place
            for field in range(3):
                listed[place, field] = candidates[end - 1 - place, field]
        baskets = project(baskets, chosen, items, renamed, width, np.int64(1), size < 0)
        for place in range(end):
            renamed[candidates[place, PLACE]] = -1
        if is_dense(baskets[0], width, end):
            found = _search_bitsets(
                baskets, listed, width, min_count, traits, is_maximal, found, path, size, state, shared, stop
            )
        else:
            index = index_by_item(baskets[0], baskets[1], width, np.int64(0))
            frames.append((baskets, index, listed[:, NAME].copy(), listed[:, SUPPORT].copy()))
            levels[depth + 1, 0], levels[depth + 1, 1] = width, size
    atomic_add(shared, state[_UNREPORTED])
    return found[: state[_USED]]
