"""The search for all frequent itemsets.

For each item the search takes the baskets that hold it, cut before that item. While these are sparse it goes on that
way, and once they are dense it intersects bitsets. An item found in all of them (a perfect extension) is not
searched: it doubles what is found without it.

Required items come first, so they are added last, and an itemset is dropped once none of them can join it. What is
left are the itemsets with a required item and their subsets, which is all that their rules need.
"""

import numpy as np

from dbmine.compute.intrinsics import atomic_add, borrowed
from dbmine.compute.jit import allocating_helper, helper, kernel
from dbmine.rules.constraints import REQUIRED, TIED, Traits, clash, has
from dbmine.rules.projection import (
    Merged,
    bit_shifts,
    count_both,
    index_by_item,
    intersect,
    is_dense,
    project,
    set_bits,
    sort_part,
    tally_before,
)
from dbmine.rules.trie import COUNT, SIZE, enlarged, put

Array = np.ndarray

# Shared by all threads: the itemsets found, how many are allowed, the longest wanted, the rows kept, and their room.
FOUND, ALLOWED, MAX_LEN, KEPT, ROOM = range(5)

# A frequent itemset this long has more subsets than any limit allows.
_TOO_LONG = 32
# Doubling rereads all that was found, which is wasted when max_len lets little of it grow.
_ROOM_FOR_PERFECT = 4
_LAST = 1 << 31


@allocating_helper
def _with_room(found: Array, count: int, extra: int, reported: Array, shared: Array) -> Array:
    """Space for more itemsets. Growing is also when a thread tells the others how many it has."""
    if count + extra <= len(found):
        return found
    atomic_add(shared, count - reported[0])
    reported[0] = count
    left = max(0, shared[ALLOWED] - shared[FOUND])
    return enlarged(found, count, count + max(extra, min(count, left + 1)))


@allocating_helper
def _add_perfect(
    found: Array, first: int, count: int, perfect: Array, reported: Array, shared: Array
) -> tuple[Array, int]:
    """Add each perfect extension to every itemset from `first` on, and to those that this makes."""
    (perfect, reported, shared), longest = borrowed((perfect, reported, shared)), shared[MAX_LEN]
    for item in perfect:
        if 2 * count - first > len(found):
            extra = 0
            for row in range(first, count):
                extra += found[row, SIZE] < longest
            if shared[FOUND] + count - reported[0] + extra > shared[ALLOWED]:
                atomic_add(shared, shared[ALLOWED] + 1)
                break
            found = _with_room(found, count, extra, reported, shared)
        for row in range(first, count):
            if found[row, SIZE] < longest:
                put(found, count, row, item, found[row, COUNT], found[row, SIZE] + 1)
                count += 1
    return found, count


@helper
def _sort_key(traits: Traits, name: int, support: int, row: int) -> int:
    """Rarest first, but required items last. The row is in the low bits."""
    return (support + _LAST * has(traits, name, REQUIRED)) << 31 | row


@allocating_helper
def _search_bitsets(
    baskets: Merged,
    names: Array,
    supports: Array,
    min_count: int,
    traits: Traits,
    is_wanted: bool,
    found: Array,
    count: int,
    reported: Array,
    shared: Array,
    stop: Array,
) -> tuple[Array, int]:
    """Eclat below the last itemset found. Each level's candidates are rows of one arena."""
    baskets, names, supports, traits, reported, shared = borrowed((baskets, names, supports, traits, reported, shared))
    shifts, next_bit = bit_shifts(baskets[2])
    width, words, longest = len(names), len(shifts), shared[MAX_LEN]
    rows = width * min(width, _TOO_LONG + 1, longest) + 1
    bits = np.empty((rows, words), np.uint64)
    name, support, perfect = np.empty(rows, np.int32), np.empty(rows, np.int32), np.empty(rows, np.int32)
    order = np.empty(rows, np.int64)
    for row in range(width):
        name[row], support[row], order[row] = (
            names[row],
            supports[row],
            _sort_key(traits, names[row], supports[row], row),
        )
        for word in range(words):
            bits[row, word] = 0
    sort_part(order, np.int64(0), width)
    set_bits(baskets, next_bit, bits)

    levels = np.zeros((5, _TOO_LONG + 2), np.int64)
    cursor, end, owner, perfect_end, wanted = levels[0], levels[1], levels[2], levels[3], levels[4]
    end[0], owner[0], wanted[0] = width, count - 1, is_wanted
    base_size, depth = found[count - 1, SIZE] + 1, 0
    while depth >= 0 and shared[FOUND] <= shared[ALLOWED] and not stop[0]:
        if cursor[depth] == end[depth]:
            if depth and perfect_end[depth] > perfect_end[depth - 1]:
                extensions = perfect[perfect_end[depth - 1] : perfect_end[depth]]
                found, count = _add_perfect(found, owner[depth], count, extensions, reported, shared)
            depth -= 1
            continue
        chosen, size = order[cursor[depth]] & (_LAST - 1), base_size + depth
        cursor[depth] += 1
        is_wanted = wanted[depth] or has(traits, name[chosen], REQUIRED)
        if not is_wanted:
            place, can_join = end[depth] - 1, False
            while size < longest and not can_join and place >= cursor[depth] and order[place] >> 31 >= _LAST:
                other = order[place] & (_LAST - 1)
                can_join = count_both(bits, chosen, other, shifts) >= min_count
                can_join = can_join and not clash(traits, name[chosen], name[other])
                place -= 1
            if not can_join:
                continue
        if count == len(found):
            found = _with_room(found, count, np.int64(1), reported, shared)
        put(found, count, owner[depth], name[chosen], support[chosen], size)
        count += 1
        if size >= _TOO_LONG:
            atomic_add(shared, shared[ALLOWED] + 1)
        if size >= longest:
            continue
        top, perfect_top, is_tied = end[depth], perfect_end[depth], has(traits, name[chosen], TIED)
        for place in range(cursor[depth], end[depth]):
            other = order[place] & (_LAST - 1)
            if is_tied and clash(traits, name[chosen], name[other]):
                continue
            total = count_both(bits, chosen, other, shifts)
            if total < min_count:
                continue
            is_perfect = total == support[chosen] and longest - size >= _ROOM_FOR_PERFECT
            if is_perfect and not has(traits, name[other], TIED | REQUIRED):
                perfect[perfect_top] = name[other]
                perfect_top += 1
            else:
                name[top], support[top] = name[other], total
                place, key = top, _sort_key(traits, name[other], total, top)
                while place > end[depth] and order[place - 1] > key:
                    order[place] = order[place - 1]
                    place -= 1
                order[place] = key
                intersect(bits, chosen, other, top)
                top += 1
        depth += 1
        cursor[depth], end[depth], owner[depth], perfect_end[depth] = end[depth - 1], top, count - 1, perfect_top
        wanted[depth] = is_wanted
    return found, count


@kernel
def search(
    baskets: Merged,
    index: tuple[Array, Array],
    names: Array,
    supports: Array,
    min_counts: Array,
    last_items: Array,
    traits: Traits,
    wants_all: bool,
    shared: Array,
    stop: Array,
) -> Array:
    """The frequent itemsets whose last item is one of `last_items`. Incomplete if `shared` shows too many."""
    baskets, index, names, supports, traits, shared = borrowed((baskets, index, names, supports, traits, shared))
    found, count, reported = np.empty((1024, 4), np.int32), np.int64(0), np.zeros(1, np.int64)
    tally, renamed = np.zeros(len(names), np.int32), np.full(len(names), -1, np.int32)
    touched = np.empty(len(names) + 1, np.uint32)
    longest, min_count = shared[MAX_LEN], np.int64(0)
    # A frame is baskets, their index, their items' names and supports, and its owner's perfect extensions.
    frames = [(baskets, index, names, supports, names[:0])]
    levels = np.empty((3, _TOO_LONG + 2), np.int64)
    owner, items_left, wanted = levels[0], levels[1], levels[2]
    owner[0], items_left[0], wanted[0] = -1, len(last_items), wants_all
    while len(frames) and shared[FOUND] <= shared[ALLOWED] and not stop[0]:
        size = len(frames)
        baskets, (starts, holders), names, supports, perfect = frames[-1]
        if items_left[size - 1] == 0:
            found, count = _add_perfect(found, owner[size - 1], count, perfect, reported, shared)
            frames.pop()
            continue
        items_left[size - 1] -= 1
        last = items_left[size - 1]
        if size == 1:
            last = last_items[last]
            min_count = min_counts[last]
        chosen = holders[starts[last] : starts[last + 1]]
        frequent = tally_before(baskets, chosen, last, min_count, tally, touched) if size < longest else 0
        is_wanted = wanted[size - 1] or has(traits, names[last], REQUIRED)
        listed, can_join = np.empty((3, frequent), np.int32), is_wanted
        width = extensions = 0
        for item in touched[:frequent]:
            is_perfect = tally[item] == supports[last] and longest - size >= _ROOM_FOR_PERFECT
            is_required = has(traits, names[item], REQUIRED)
            if is_perfect and not has(traits, names[item], TIED | REQUIRED):
                listed[2, extensions] = names[item]
                extensions += 1
            elif not clash(traits, names[last], names[item]) and (is_wanted or is_required or size + 1 < longest):
                touched[width], listed[0, width], listed[1, width] = item, names[item], tally[item]
                width += 1
                can_join |= is_required
            tally[item] = 0
        if not can_join:
            continue
        is_leaf = width <= 1 or size + 1 == longest
        if count + 1 + width * is_leaf > len(found):
            found = _with_room(found, count, 1 + width * is_leaf, reported, shared)
        put(found, count, owner[size - 1], names[last], supports[last], size)
        itemset = count
        count += 1
        if size >= _TOO_LONG:
            atomic_add(shared, shared[ALLOWED] + 1)
        if is_leaf:
            for place in range(width):
                put(found, count, itemset, listed[0, place], listed[1, place], size + 1)
                count += 1
            if extensions:
                found, count = _add_perfect(found, itemset, count, listed[2, :extensions], reported, shared)
            continue

        for place in range(width):
            renamed[touched[place]] = place
        baskets = project(baskets, chosen, last, renamed, width, np.int64(2), size < 0)
        for place in range(width):
            renamed[touched[place]] = -1
        names, supports = listed[0, :width], listed[1, :width]
        owner[size], items_left[size], wanted[size] = itemset, 0, is_wanted
        if is_dense(baskets[0], width, width):
            found, count = _search_bitsets(
                baskets, names, supports, min_count, traits, wanted[size] > 0, found, count, reported, shared, stop
            )
        else:
            index, items_left[size] = index_by_item(baskets[0], baskets[1], width, np.int64(1)), width
        frames.append((baskets, index, names, supports, listed[2, :extensions]))
    atomic_add(shared, count - reported[0])
    return found[:count]
