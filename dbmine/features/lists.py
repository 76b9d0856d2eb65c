"""Lists of codes as two flat arrays: list i is members[offsets[i] : offsets[i + 1]]. A negative code is missing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.jit import kernel

Array = np.ndarray


class Lists(NamedTuple):
    offsets: Array
    """int64"""
    members: Array
    """int32"""

    @classmethod
    def of_pairs(cls, owners: Array, members: Array, count: int) -> "Lists":
        """Each of `count` owners' distinct members, ascending."""
        pairs = np.sort(owners.astype(np.int64) << 32 | members)
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return cls(offsets_of([np.bincount(pairs >> 32, minlength=count)]), pairs.astype(np.int32))

    def owners(self) -> Array:
        """Each member's list."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    def alphabetical(self) -> Array:
        """Each list's rank, by its first member, then its second, and so on."""
        lengths = np.diff(self.offsets)
        padded = np.full((len(lengths), lengths.max(initial=1)), -1, np.int32)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = self.members
        return np.argsort(np.lexsort(padded.T[::-1]))


def offsets_of(lengths: Sequence[Array]) -> Array:
    return np.cumsum(np.concatenate([[0], *lengths]))


def unnest(chunks: Sequence[pa.Array]) -> tuple[Array, list[pa.Array]]:
    """The offsets of Arrow lists, and their values in pieces that threads can share. NULL is an empty list."""
    offsets = offsets_of([pc.list_value_length(chunk).fill_null(0).to_numpy() for chunk in chunks])
    return offsets, [piece for chunk in chunks for piece in _pieces(chunk.flatten())]


def _pieces(values: pa.Array) -> list[pa.Array]:
    # Pieces of coded text would each repeat its dictionary.
    size = len(values) + 1 if pa.types.is_dictionary(values.type) else 1 << 19
    return [values[start : start + size] for start in range(0, len(values), size)]


@kernel
def transpose(offsets: Array, members: Array, names: Array, count: int) -> tuple[Array, Array]:
    """For each of `count` codes, the names of the lists that hold it, in their order."""
    starts = np.zeros(count + 2, np.int64)
    for member in members:
        if member >= 0:
            starts[np.uint32(member) + 2] += 1
    for member in range(count):
        starts[member + 2] += starts[member + 1]
    holders = np.empty(starts[count + 1], np.int32)
    for index, name in enumerate(names):
        for member in members[offsets[index] : offsets[index + 1]]:
            if member >= 0:
                holders[np.uint64(starts[np.uint32(member) + 1])] = name
                starts[np.uint32(member) + 1] += 1
    return starts[:-1], holders


@kernel
def replaced_offsets(offsets: Array, members: Array, starts: Array) -> Array:
    """The offsets once `replace` has run."""
    new_offsets = np.zeros(len(offsets), np.int64)
    for index in range(len(offsets) - 1):
        total = new_offsets[index]
        for member in members[offsets[index] : offsets[index + 1]]:
            if member >= 0:
                total += starts[member + 1] - starts[member]
        new_offsets[index + 1] = total
    return new_offsets


@kernel
def replace(members: Array, starts: Array, replacements: Array, replaced: Array) -> None:
    """Write each member's list of replacements in its place."""
    filled = np.uint64(0)
    for member in members:
        if member >= 0:
            for place in range(np.uint64(starts[member]), np.uint64(starts[member + 1])):
                replaced[filled] = replacements[place]
                filled += np.uint64(1)
