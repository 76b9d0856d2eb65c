"""The search for frequent itemsets.

A database is baskets of ascending items, as (offsets, items, weights), with equal baskets merged. For each item
the search takes the baskets that hold it, cut before that item. While these are sparse it goes on that way, and
once they are dense it intersects bitsets. An item found in all of them (a perfect extension) is not searched:
it doubles what is found without it.

An itemset is a row of (PARENT, ITEM, COUNT, SIZE): an earlier row's itemset, or none, with one more item.
"""

import numpy as np

from dbmine.compute.intrinsics import atomic_add, lowest_bit, popcount
from dbmine.compute.jit import allocating_helper, helper, kernel

Array = np.ndarray
PARENT, ITEM, COUNT, SIZE = range(4)

# Shared by all threads: the itemsets found, how many are allowed, and the longest wanted.
FOUND, ALLOWED, MAX_LEN = range(3)

# A frequent itemset this long has more subsets than any limit allows.
_TOO_LONG = 32
# Doubling rereads all that was found, which is wasted when max_len lets little of it grow.
_ROOM_FOR_PERFECT = 4


@helper
def _sort(values: Array, start: int, stop: int) -> None:
    gap = (stop - start) // 8 + 1
    while gap > 0:
        for place in range(start + gap, stop):
            value = values[place]
            while place - gap >= start and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
        gap = 0 if gap == 1 else gap // 3 + 1


@kernel
def project(
    offsets: Array, items: Array, weights: Array, chosen: Array, before: int, renamed: Array, width: int, sort: bool
) -> tuple[Array, Array, Array]:
    """The chosen baskets up to an item, with items renamed to [0, width), or dropped where the name is negative."""
    room = 1
    for basket in chosen:
        room += offsets[basket + 1] - offsets[basket]
    new_offsets = np.zeros(len(chosen) + 1, np.int64)
    new_items = np.empty(room, np.uint32)
    new_weights = np.empty(len(chosen), np.int32)
    slots = 4
    while slots < 2 * len(chosen):
        slots *= 2
    table = np.zeros(slots, np.int32)
    marks = np.zeros(width // 64 + 1 if sort else 0, np.uint64)
    count = 0
    for basket in chosen:
        start = stop = new_offsets[count]
        for place in range(offsets[basket], offsets[basket + 1]):
            item = items[np.uint64(place)]
            if item >= before:
                break
            new_items[np.uint64(stop)] = renamed[item]
            stop += renamed[item] >= 0
        if stop - start < 2:  # Single items are counted already.
            continue
        if sort and len(marks) > 2 * (stop - start):
            _sort(new_items, start, stop)
        elif sort:
            for place in range(start, stop):
                marks[new_items[place] >> 6] |= np.uint64(1) << np.uint64(new_items[place] & 63)
            place = start
            for word in range(len(marks)):
                bits, marks[word] = marks[word], 0
                while bits:
                    new_items[place] = 64 * word + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    place += 1
        digest = 0
        for place in range(start, stop):
            digest = digest * 1_000_003 + new_items[np.uint64(place)] + 1
        slot = (digest * 0x2545F4914F6CDD1D) >> 31 & (slots - 1)
        while table[slot]:
            other = new_offsets[table[slot] - 1]
            same = new_offsets[table[slot]] - other == stop - start
            for step in range(stop - start if same else 0):
                same &= new_items[np.uint64(other + step)] == new_items[np.uint64(start + step)]
            if same:
                break
            slot = (slot + 1) & (slots - 1)
        if table[slot]:
            new_weights[table[slot] - 1] += weights[basket]
        else:
            new_weights[count] = weights[basket]
            count += 1
            new_offsets[count] = stop
            table[slot] = count
    return new_offsets[: count + 1], new_items[: new_offsets[count]], new_weights[:count]


@kernel
def index_by_item(offsets: Array, items: Array, width: int) -> tuple[Array, Array]:
    """For each item, the baskets in which another comes before it: holders[starts[item] : starts[item + 1]]."""
    starts = np.zeros(width + 2, np.int64)
    for basket in range(len(offsets) - 1):
        for place in range(offsets[basket] + 1, offsets[basket + 1]):
            starts[items[np.uint64(place)] + 2] += 1
    for item in range(width):
        starts[item + 2] += starts[item + 1]
    holders = np.empty(starts[width + 1], np.uint32)
    for basket in range(len(offsets) - 1):
        for place in range(offsets[basket] + 1, offsets[basket + 1]):
            item = items[np.uint64(place)]
            holders[np.uint64(starts[item + 1])] = basket
            starts[item + 1] += 1
    return starts, holders


@allocating_helper
def _with_room(found: Array, count: int, extra: int, reported: Array, shared: Array) -> Array:
    """Space for more itemsets. Growing is also when a thread tells the others how many it has."""
    if count + extra <= len(found):
        return found
    atomic_add(shared, count - reported[0])
    reported[0] = count
    larger = np.empty((max(count + extra, min(2 * count, shared[ALLOWED] + extra + 1)), 4), np.int32)
    for row in range(count):
        for field in range(4):
            larger[row, field] = found[row, field]
    return larger


@helper
def _put(found: Array, row: int, parent: int, item: int, count: int, size: int) -> None:
    found[row, PARENT] = parent
    found[row, ITEM] = item
    found[row, COUNT] = count
    found[row, SIZE] = size


@allocating_helper
def _add_perfect(
    found: Array, first: int, count: int, perfect: Array, reported: Array, shared: Array
) -> tuple[Array, int]:
    """Add each perfect extension to every itemset from `first` on, and to those that this makes."""
    for item in perfect:
        found = _with_room(found, count, count - first, reported, shared)
        if shared[FOUND] > shared[ALLOWED]:
            break
        longest = shared[MAX_LEN]
        for row in range(first, count):
            if found[row, SIZE] < longest:
                _put(found, count, row, item, found[row, COUNT], found[row, SIZE] + 1)
                count += 1
    return found, count


@allocating_helper
def _bit_shifts(weights: Array) -> tuple[Array, Array]:
    """A basket gets a bit for each binary digit of its weight, and a word's bits all weigh 1 << shift.

    Returns each word's shift, and the first bit of each digit.
    """
    firsts = np.zeros(32, np.int64)
    for weight in weights:
        digits = np.uint64(weight)
        while digits:
            firsts[lowest_bit(digits)] += 1
            digits &= digits - np.uint64(1)
    words = 0
    for digit in range(32):
        words += (firsts[digit] + 63) // 64
    shifts = np.zeros((words + 3) // 4 * 4, np.int64)
    word = 0
    for digit in range(32):
        needed = (firsts[digit] + 63) // 64
        firsts[digit] = 64 * word
        for _ in range(needed):
            shifts[word] = digit
            word += 1
    return shifts, firsts


@allocating_helper
def _search_bitsets(
    database: tuple[Array, Array, Array],
    names: Array,
    supports: Array,
    min_count: int,
    found: Array,
    count: int,
    reported: Array,
    shared: Array,
    stop: Array,
) -> tuple[Array, int]:
    """Eclat below the last itemset found. Each level's candidates are rows of one arena, tried rarest first."""
    offsets, items, weights = database
    shifts, next_bit = _bit_shifts(weights)
    width, words, longest = len(names), len(shifts), shared[MAX_LEN]
    rows = width * min(width, _TOO_LONG + 1, longest) + 1
    bits = np.empty((rows, words), np.uint64)
    name, support, perfect = np.empty(rows, np.int32), np.empty(rows, np.int32), np.empty(rows, np.int32)
    order = np.empty(rows, np.int64)  # Support in the high half, and the row in the low.
    for row in range(width):
        name[row], support[row], order[row] = names[row], supports[row], supports[row] << 32 | row
        for word in range(words):
            bits[row, word] = 0
    _sort(order, np.int64(0), width)
    for basket in range(len(weights)):
        digits = np.uint64(weights[basket])
        while digits:
            bit = next_bit[lowest_bit(digits)]
            next_bit[lowest_bit(digits)] += 1
            digits &= digits - np.uint64(1)
            for place in range(offsets[basket], offsets[basket + 1]):
                bits[items[np.uint64(place)], np.uint64(bit >> 6)] |= np.uint64(1) << np.uint64(bit & 63)

    levels = np.zeros((4, _TOO_LONG + 2), np.int64)
    cursor, end, owner, perfect_end = levels[0], levels[1], levels[2], levels[3]
    end[0], owner[0] = width, count - 1
    base_size, depth = found[count - 1, SIZE] + 1, 0
    while depth >= 0 and shared[FOUND] <= shared[ALLOWED] and not stop[0]:
        if cursor[depth] == end[depth]:
            if depth and perfect_end[depth] > perfect_end[depth - 1]:
                extensions = perfect[perfect_end[depth - 1] : perfect_end[depth]]
                found, count = _add_perfect(found, owner[depth], count, extensions, reported, shared)
            depth -= 1
            continue
        chosen, size = order[cursor[depth]] & 0xFFFFFFFF, base_size + depth
        cursor[depth] += 1
        if count == len(found):
            found = _with_room(found, count, np.int64(1), reported, shared)
        _put(found, count, owner[depth], name[chosen], support[chosen], size)
        count += 1
        if size >= _TOO_LONG:
            atomic_add(shared, shared[ALLOWED] + 1)
        if size >= longest:
            continue
        top, perfect_top = end[depth], perfect_end[depth]
        for place in range(cursor[depth], end[depth]):
            other = order[place] & 0xFFFFFFFF
            total = 0
            for word in range(words):
                total += popcount(bits[chosen, word] & bits[other, word]) << shifts[word]
            if total == support[chosen] and longest - size >= _ROOM_FOR_PERFECT:
                perfect[perfect_top] = name[other]
                perfect_top += 1
            elif total >= min_count:
                name[top], support[top] = name[other], total
                place = top
                while place > end[depth] and order[place - 1] >> 32 > total:
                    order[place] = order[place - 1]
                    place -= 1
                order[place] = total << 32 | top
                left, right, both = bits[chosen], bits[other], bits[top]
                for word in range(words):
                    both[word] = left[word] & right[word]
                top += 1
        depth += 1
        cursor[depth], end[depth], owner[depth], perfect_end[depth] = end[depth - 1], top, count - 1, perfect_top
    return found, count


@helper
def _is_dense(offsets: Array, width: int) -> bool:
    """Whether intersecting every pair of bitsets costs less than walking the pairs in each basket."""
    walking = 100.0 * width
    for basket in range(len(offsets) - 1):
        walking += (offsets[basket + 1] - offsets[basket] + 2) ** 2
    return 0.5 * width * width * (len(offsets) / 256 + 4) < walking


@kernel
def search(
    database: tuple[Array, Array, Array],
    index: tuple[Array, Array],
    names: Array,
    supports: Array,
    min_counts: Array,
    last_items: Array,
    shared: Array,
    stop: Array,
) -> Array:
    """The frequent itemsets whose last item is one of `last_items`. Incomplete if `shared` shows too many."""
    found, count, reported = np.empty((1024, 4), np.int32), np.int64(0), np.zeros(1, np.int64)
    tally = np.zeros(len(names), np.int32)
    renamed = np.empty(len(names), np.int32)
    touched = np.empty(len(names) + 1, np.uint32)
    longest, min_count = shared[MAX_LEN], np.int64(0)
    # A frame is a database, its index, its items' names and supports, and its owner's perfect extensions.
    frames = [(database, index, names, supports, names[:0])]
    owner, items_left = np.empty(_TOO_LONG + 2, np.int64), np.empty(_TOO_LONG + 2, np.int64)
    owner[0], items_left[0] = -1, len(last_items)
    while len(frames) and shared[FOUND] <= shared[ALLOWED] and not stop[0]:
        size = len(frames)
        (offsets, items, weights), (starts, holders), names, supports, perfect = frames[-1]
        if items_left[size - 1] == 0:
            found, count = _add_perfect(found, owner[size - 1], count, perfect, reported, shared)
            frames.pop()
            continue
        items_left[size - 1] -= 1
        last = items_left[size - 1]
        if size == 1:
            last = last_items[last]
            min_count = min_counts[last]
        room = last + 1 if size + 1 == longest else 2
        if count + room > len(found):
            found = _with_room(found, count, room, reported, shared)
        _put(found, count, owner[size - 1], names[last], supports[last], size)
        itemset = count
        count += 1
        if size >= _TOO_LONG:
            atomic_add(shared, shared[ALLOWED] + 1)
        if size >= longest:
            continue

        chosen, seen = holders[starts[last] : starts[last + 1]], 0
        for basket in chosen:
            place, weight = np.uint64(offsets[basket]), weights[basket]
            while items[place] < last:
                touched[np.uint64(seen)] = items[place]
                seen += tally[items[place]] == 0
                tally[items[place]] += weight
                place += np.uint64(1)
        frequent = 0
        for item in touched[:seen]:
            renamed[item] = -1
            if tally[item] >= min_count:
                touched[frequent] = item
                frequent += 1
            else:
                tally[item] = 0
        _sort(touched, np.int64(0), frequent)
        listed = np.empty((3, frequent), np.int32)
        width = extensions = 0
        for item in touched[:frequent]:
            if size + 1 == longest:
                _put(found, count, itemset, names[item], tally[item], longest)
                count += 1
            elif tally[item] == supports[last] and longest - size >= _ROOM_FOR_PERFECT:
                listed[2, extensions] = names[item]
                extensions += 1
            else:
                renamed[item], listed[0, width], listed[1, width] = width, names[item], tally[item]
                width += 1
            tally[item] = 0
        if width == 1:
            _put(found, count, itemset, listed[0, 0], listed[1, 0], size + 1)
            count += 1
        if width <= 1:
            if extensions:
                found, count = _add_perfect(found, itemset, count, listed[2, :extensions], reported, shared)
            continue

        names, supports = listed[0, :width], listed[1, :width]
        database = project(offsets, items, weights, chosen, last, renamed, width, size < 0)
        owner[size], items_left[size] = itemset, 0
        if _is_dense(database[0], width):
            found, count = _search_bitsets(database, names, supports, min_count, found, count, reported, shared, stop)
        else:
            index, items_left[size] = index_by_item(database[0], database[1], width), width
        frames.append((database, index, names, supports, listed[2, :extensions]))
    atomic_add(shared, count - reported[0])
    return found[:count]
