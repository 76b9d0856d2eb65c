"""Itemsets and rules as Arrow lists and text, a batch at a time."""

import numpy as np
import pyarrow as pa

from dbmine.compute.intrinsics import copy_16_bytes, lowest_bit
from dbmine.compute.jit import helper, kernel
from dbmine.rules.search import ITEM, PARENT, SIZE

Array = np.ndarray
Members = tuple[Array, Array]
"""Offsets, and each itemset's items in ascending order."""

_SEPARATOR = ", "
_ARROW = np.frombuffer(b"} => {", np.uint8)


class Speller:
    def __init__(self, values: pa.Array, texts: pa.Array) -> None:
        """Both have an entry for each frequent item."""
        self._values = values
        spelled = [(text + _SEPARATOR).encode() for text in texts.to_pylist()]
        self._starts = np.cumsum([0, *map(len, spelled)])
        self._letters = np.frombuffer(b"".join(spelled) + bytes(16), np.uint8)

    def lists(self, members: Members) -> pa.Array:
        offsets, items = members
        if pa.types.is_integer(self._values.type):
            return pa.ListArray.from_arrays(offsets, self._values.to_numpy().take(items, mode="wrap"))
        return pa.ListArray.from_arrays(offsets, pa.DictionaryArray.from_arrays(items, self._values, safe=False))

    def rules(self, antecedents: Members, consequents: Members) -> pa.Array:
        offsets, letters = _rule_text(antecedents, consequents, self._starts, self._letters)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(letters))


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


@helper
def _write_side(text: Array, end: int, members: Members, rule: int, starts: Array, letters: Array) -> int:
    """Write the items and then an arrow, and return where the arrow starts."""
    bounds, items = members
    for place in range(bounds[rule], bounds[rule + 1]):
        item = np.uint32(items[np.uint32(place)])
        length = starts[item + 1] - starts[item]
        for step in range(0, length, 16):
            copy_16_bytes(text, end + step, letters, starts[item] + step)
        end += length
    end -= len(_SEPARATOR)
    for step in range(len(_ARROW)):
        text[end + step] = _ARROW[step]
    return end


@kernel
def _rule_text(antecedents: Members, consequents: Members, starts: Array, letters: Array) -> tuple[Array, Array]:
    rules = len(antecedents[0]) - 1
    room = 4 * rules + 32
    for _, items in (antecedents, consequents):
        for item in items:
            room += starts[item + 1] - starts[item]
    text = np.empty(room, np.uint8)
    offsets = np.zeros(rules + 1, np.int64)
    end = 0
    for rule in range(rules):
        text[end] = ord("{")
        end += 1
        end = _write_side(text, end, antecedents, rule, starts, letters) + len(_ARROW)
        end = _write_side(text, end, consequents, rule, starts, letters) + 1  # Of this arrow only the brace stays.
        offsets[rule + 1] = end
    return offsets, text
