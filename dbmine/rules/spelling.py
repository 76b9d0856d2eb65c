"""Itemsets and rules as Arrow lists and text, a batch at a time."""

import numpy as np
import pyarrow as pa

from dbmine.compute.intrinsics import copy_16_bytes
from dbmine.compute.jit import helper, kernel
from dbmine.rules.trie import Members

Array = np.ndarray

_SEPARATOR = ", "
_ARROW = np.frombuffer(b"} => ", np.uint8)
_NOT = np.frombuffer(b"not ", np.uint8)


class Speller:
    def __init__(self, values: pa.Array, texts: pa.Array, value_of_item: Array) -> None:
        self._values, self._value_of_item = values, value_of_item.astype(np.int32)
        if pa.types.is_integer(values.type):
            self._numbers = values.to_numpy()[value_of_item]
        spelled = [(text + _SEPARATOR).encode() for text in texts.to_pylist()]
        lengths = np.array(list(map(len, spelled)), np.int64)
        self._spans = np.column_stack([np.cumsum(lengths) - lengths, lengths])[value_of_item]
        self._letters = np.frombuffer(b"".join(spelled) + bytes(16), np.uint8)

    def lists(self, members: Members) -> pa.Array:
        offsets, items = members
        if pa.types.is_integer(self._values.type):
            return pa.ListArray.from_arrays(offsets, self._numbers.take(items, mode="wrap"))
        items = self._value_of_item.take(items, mode="wrap")
        return pa.ListArray.from_arrays(offsets, pa.DictionaryArray.from_arrays(items, self._values, safe=False))

    def rules(self, antecedents: Members, consequents: Members, sides: Array) -> pa.Array:
        offsets, letters = _rule_text(antecedents, consequents, sides, self._spans, self._letters)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(letters))


@helper
def _write_side(text: Array, end: int, members: Members, rule: int, negated: bool, spans: Array, letters: Array) -> int:
    """Write the items and then an arrow, and return where the arrow starts."""
    for step in range(len(_NOT) * negated):
        text[end + step] = _NOT[step]
    end += len(_NOT) * negated + 1
    text[end - 1] = ord("{")
    bounds, items = members
    for place in range(bounds[rule], bounds[rule + 1]):
        item = np.uint32(items[np.uint32(place)])
        length = spans[item, 1]
        for step in range(0, length, 16):
            copy_16_bytes(text, end + step, letters, spans[item, 0] + step)
        end += length
    end -= len(_SEPARATOR)
    for step in range(len(_ARROW)):
        text[end + step] = _ARROW[step]
    return end


@kernel
def _rule_text(
    antecedents: Members, consequents: Members, sides: Array, spans: Array, letters: Array
) -> tuple[Array, Array]:
    rules = len(antecedents[0]) - 1
    room = 8 * rules + 32
    for _, items in (antecedents, consequents):
        for item in items:
            room += spans[item, 1]
    text = np.empty(room, np.uint8)
    offsets = np.zeros(rules + 1, np.int64)
    end = 0
    for rule in range(rules):
        end = _write_side(text, end, antecedents, rule, sides[0, rule] < 0, spans, letters) + len(_ARROW)
        # Of the second arrow only the brace stays.
        end = _write_side(text, end, consequents, rule, sides[1, rule] < 0, spans, letters) + 1
        offsets[rule + 1] = end
    return offsets, text
