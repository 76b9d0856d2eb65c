"""A hash table of byte strings that is built once. Arrow's own is built again for each batch that is looked up."""

import numpy as np
import pyarrow as pa

from dbmine.compute.jit import helper, kernel

Array = np.ndarray
_Strings = tuple[Array, Array]


class KeyIndex:
    def __init__(self, keys: list[bytes]) -> None:
        self._keys = _strings(pa.array(keys, pa.large_binary()))
        self._slots = np.full(4 << len(keys).bit_length(), -1, np.int32)
        _find(self._slots, self._keys, self._keys, True)

    def find(self, keys: pa.Array) -> Array:
        """Each one's place, or -1. NULL is looked up as no bytes."""
        return _find(self._slots, self._keys, _strings(keys.cast(pa.large_binary()).fill_null(b"")), False)


def _strings(values: pa.Array) -> _Strings:
    _, offsets, data = values.buffers()
    parts = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset), np.frombuffer(data or b"", np.uint8)
    for part in parts:
        part.flags.writeable = False  # Or the kernel would be compiled for each kind.
    return parts


@helper
def _same(one: Array, other: Array) -> bool:
    differences = len(one) ^ len(other)
    for place in range(min(len(one), len(other))):
        differences |= one[place] ^ other[place]
    return differences == 0


@kernel
def _find(slots: Array, known: _Strings, wanted: _Strings, adds: bool) -> Array:
    found, mask = np.empty(len(wanted[0]) - 1, np.int32), np.uint64(len(slots) - 1)
    for row in range(len(found)):
        key, mixed = wanted[1][wanted[0][row] : wanted[0][row + 1]], np.uint64(0)
        for byte in key:
            mixed = (mixed ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
        slot = mixed >> np.uint64(32) & mask
        while slots[slot] >= 0 and not _same(key, known[1][known[0][slots[slot]] : known[0][slots[slot] + 1]]):
            slot = slot + np.uint64(1) & mask
        if adds:
            slots[slot] = row
        found[row] = slots[slot]
    return found
