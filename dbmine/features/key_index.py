"""A hash table of byte strings that is built once. Arrow's own is built again for each batch that is looked up."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from dbmine.compute.intrinsics import value_at
from dbmine.compute.jit import brief_kernel, helper, kernel

Array = np.ndarray
_ODD = np.uint64(0x9E3779B97F4A7C15)
Index = tuple[Array, Array, Array]
"""The slots, and the keys' offsets and bytes."""


def key_index(runs: Sequence[Sequence[bytes | str]]) -> Index:
    """Each run of distinct keys is looked up by itself. Keys are numbered on through them all."""
    keys = pa.array(chain.from_iterable(runs), pa.large_binary())
    _, offsets, data = keys.buffers()
    slots = np.full(2 << len(keys).bit_length(), -1, np.int32)
    index = slots, np.frombuffer(offsets, np.int64, len(keys) + 1).copy(), np.frombuffer(data, np.uint8).copy()
    _fill(index, np.cumsum([0, *map(len, runs)]))
    return index


def find_keys(index: Index, keys: pa.Array) -> Array:
    """Each one's number in an index of one run, or -1."""
    keys = keys if keys.type == pa.binary() else keys.cast(pa.binary())
    keys = keys.fill_null(b"") if keys.null_count else keys
    _, offsets, data = keys.buffers()
    return _find(index, offsets.address + 4 * keys.offset, data.address if data else 0, len(keys))


@helper
def slot_of(index: Index, address: int, size: int, first: int, stop: int) -> int:
    """The slot of these bytes among the keys numbered from `first` to `stop`. It holds their number, or -1."""
    (slots, offsets, data), mixed = index, np.uint64(first + 1) * _ODD
    for place in range(size):
        mixed = (mixed ^ np.uint64(value_at(address, place, np.uint8))) * _ODD
    slot = np.int64(mixed >> np.uint64(32)) & len(slots) - 1
    while slots[np.uint64(slot)] >= 0:
        key = np.uint32(slots[np.uint64(slot)])
        start, same = offsets[key], 0
        if first <= key < stop and offsets[key + 1] - start == size:
            while same < size and data[np.uint64(start + same)] == value_at(address, same, np.uint8):
                same += 1
            if same == size:
                break
        slot = slot + 1 & len(slots) - 1
    return slot


@kernel
def _fill(index: Index, bounds: Array) -> None:
    slots, offsets, data = index
    for run in range(len(bounds) - 1):
        for key in range(bounds[run], bounds[run + 1]):
            address, size = np.int64(data.ctypes.data) + offsets[key], offsets[key + 1] - offsets[key]
            slots[slot_of(index, address, size, bounds[run], bounds[run + 1])] = key


@brief_kernel
def _find(index: Index, offsets: int, data: int, count: int) -> Array:
    found = np.empty(count, np.int32)
    for row in range(count):
        start, stop = np.int64(value_at(offsets, row, np.int32)), np.int64(value_at(offsets, row + 1, np.int32))
        found[row] = index[0][slot_of(index, data + start, stop - start, 0, len(index[1]))]
    return found
