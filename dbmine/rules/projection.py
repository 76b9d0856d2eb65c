"""The steps that every search takes on baskets: projecting, indexing, and turning them into bitsets.

Baskets are (offsets, items, weights), with ascending items, and equal baskets merged.
"""

import numpy as np

from dbmine.compute.intrinsics import borrowed, lowest_bit, popcount, prefetch
from dbmine.compute.jit import allocating_helper, helper, kernel

Array = np.ndarray
Merged = tuple[Array, Array, Array]
_TOO_FEW_TO_MERGE = 192
_AHEAD = 6


@helper
def sort_part(values: Array, start: int, stop: int) -> None:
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
    baskets: Merged, chosen: Array, before: int, renamed: Array, width: int, shortest: int, sort: bool
) -> Merged:
    """The chosen baskets up to an item, with items renamed, or dropped where the name is negative.

    A basket is kept if it has `shortest` items, and one below `width`. Names are all below that if `sort` is asked.
    """
    (offsets, items, weights), chosen, renamed = borrowed((baskets, chosen, renamed))
    room = 1
    for basket in chosen:
        room += offsets[basket + 1] - offsets[basket]
    new_offsets = np.zeros(len(chosen) + 1, np.int64)
    new_items = np.empty(room, np.uint32)
    new_weights = np.empty(len(chosen), np.int32)
    slots, words = 1, (width // 64 + 1) * sort
    while slots < 2 * len(chosen) > 2 * _TOO_FEW_TO_MERGE:
        slots *= 2
    table, marks = np.zeros(slots, np.int32), np.zeros(words, np.uint64)
    count = 0
    for basket in chosen:
        start = stop = new_offsets[count]
        for place in range(offsets[basket], offsets[basket + 1]):
            item = items[np.uint64(place)]
            if item >= before:
                break
            new_items[np.uint64(stop)] = renamed[item]
            stop += renamed[item] >= 0
        if stop - start < shortest or new_items[start] >= width:
            continue
        if sort and len(marks) > 2 * (stop - start):
            sort_part(new_items, start, stop)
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
        for place in range(start, stop if slots > 1 else start):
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
            table[slot] = count * (slots > 1)
    return new_offsets[: count + 1], new_items[: new_offsets[count]], new_weights[:count]


@kernel
def index_by_item(offsets: Array, items: Array, width: int, skip: int) -> tuple[Array, Array]:
    """For items below `width`, the baskets with `skip` or more before: holders[starts[item] : starts[item + 1]]."""
    starts = np.zeros(width + 2, np.int64)
    for basket in range(len(offsets) - 1):
        for place in range(offsets[basket] + skip, offsets[basket + 1]):
            if items[np.uint64(place)] >= width:
                break
            starts[items[np.uint64(place)] + 2] += 1
    for item in range(width):
        starts[item + 2] += starts[item + 1]
    holders = np.empty(starts[width + 1], np.uint32)
    for basket in range(len(offsets) - 1):
        for place in range(offsets[basket] + skip, offsets[basket + 1]):
            item = items[np.uint64(place)]
            if item >= width:
                break
            holders[np.uint64(starts[item + 1])] = basket
            starts[item + 1] += 1
    return starts, holders


@allocating_helper
def bit_shifts(weights: Array) -> tuple[Array, Array]:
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


@helper
def set_bits(baskets: Merged, next_bit: Array, bits: Array) -> None:
    """Mark each item's baskets in its row of `bits`. It uses up `next_bit`, from `bit_shifts`."""
    offsets, items, weights = baskets
    for basket in range(len(weights)):
        digits = np.uint64(weights[basket])
        while digits:
            bit = next_bit[lowest_bit(digits)]
            next_bit[lowest_bit(digits)] += 1
            digits &= digits - np.uint64(1)
            for place in range(offsets[basket], offsets[basket + 1]):
                bits[items[np.uint64(place)], np.uint64(bit >> 6)] |= np.uint64(1) << np.uint64(bit & 63)


@helper
def count_both(bits: Array, one: int, other: int, shifts: Array) -> int:
    total = 0
    for word in range(len(shifts)):
        total += popcount(bits[np.uint64(one), word] & bits[np.uint64(other), word]) << shifts[word]
    return total


@helper
def intersect(bits: Array, one: int, other: int, into: int) -> None:
    left, right, both = bits[one], bits[other], bits[into]
    for word in range(len(both)):
        both[word] = left[word] & right[word]


@helper
def tally_before(baskets: Merged, chosen: Array, before: int, least: int, tally: Array, found: Array) -> int:
    """List in `found`, ascending, the items that enough of the chosen baskets hold. Their counts stay in `tally`."""
    offsets, items, weights = baskets
    seen = 0
    for turn, basket in enumerate(chosen):
        prefetch(offsets, chosen[min(turn + 2 * _AHEAD, len(chosen) - 1)])
        prefetch(items, offsets[chosen[min(turn + _AHEAD, len(chosen) - 1)]])
        weight = weights[basket]
        for place in range(np.uint64(offsets[basket]), np.uint64(offsets[basket + 1])):
            item = items[place]
            if item >= before:
                break
            found[np.uint64(seen)] = item
            seen += tally[item] == 0
            tally[item] += weight
    frequent, is_scanned = 0, before < 6 * seen
    for place in range(before if is_scanned else seen):
        item = np.uint32(place) if is_scanned else found[np.uint64(place)]
        found[np.uint64(frequent)] = item
        frequent += tally[item] >= least
        tally[item] *= tally[item] >= least
    if not is_scanned:
        sort_part(found, np.int64(0), frequent)
    return frequent


@helper
def is_dense(offsets: Array, branching: int, width: int) -> bool:
    """Whether intersecting bitsets costs less than walking the baskets, for pairs with an item below `branching`."""
    walking = 100.0 * width
    for basket in range(len(offsets) - 1):
        walking += (offsets[basket + 1] - offsets[basket] + 2) ** 2
    return (width - 0.5 * branching) * width * (len(offsets) / 256 + 4) < 4 * walking
