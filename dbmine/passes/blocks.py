"""Blocks of rows, and passes over them.

An algorithm is written once, as steps that make a partial result of one block, and a merge. A table in memory is one
block, whose step may use all the threads. A step is a function of a module, so that it can be sent to another machine.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.spill import KeptArray, KeptBatch, Spill
from dbmine.compute.workers import Workers

Array = np.ndarray
Output = TypeVar("Output")
Given = ParamSpec("Given")
Merge = Callable[[list[Any]], Any]
VALUES = "values"
"""A block's float64[rows, features]."""
LABEL = "label"
"""The codes of a column that is not a feature, such as clusters or classes."""
_DEALT = "dealt"


class Block:
    """Arrays by name. One that is changed must be stored again."""

    def __init__(self, spill: Spill | None = None, **arrays: Array) -> None:
        self.notes: dict[str, Any] = {}
        """Small things, which stay in memory."""
        self.spill = spill
        self._arrays: dict[str, Any] = arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def __getitem__(self, name: str) -> Any:
        return self._arrays[name].open() if self.spill else self._arrays[name]

    def __setitem__(self, name: str, values: Array | pa.RecordBatch | KeptBatch) -> None:
        if self.spill and not isinstance(values, KeptBatch):
            self._arrays.pop(name, None)
            values = (KeptArray if isinstance(values, np.ndarray) else KeptBatch)(self.spill, values)
        self._arrays[name] = values

    def own(self, name: str) -> Array:
        """To change and store again. Copying a spilled array is quicker than changing its mapping page by page."""
        return self[name].copy() if self.spill else self._arrays[name]

    def pop(self, name: str) -> Any:
        values = self[name]
        del self._arrays[name]
        return values

    def drop(self, *names: str) -> None:
        for name in names:
            self._arrays.pop(name, None)

    def deal(self, rows: pa.RecordBatch, part_of_row: Array, parts: int) -> None:
        """For `Blocks.exchange`."""
        self.notes[_DEALT] = np.append(0, np.cumsum(np.bincount(part_of_row, minlength=parts)))
        narrow = part_of_row.astype(np.uint16) if parts < 1 << 16 else part_of_row  # numpy sorts these by digit.
        self[_DEALT] = rows.take(np.argsort(narrow, kind="stable"))

    def keep_rows(self, rows: Array) -> None:
        """While all its arrays are by row."""
        for name in list(self._arrays):
            self[name] = self.pop(name)[rows]


def added(parts: list[Any]) -> Any:
    """Numbers and arrays, or tuples of them, summed."""
    if isinstance(parts[0], tuple):
        return tuple(added(list(own)) for own in zip(*parts, strict=True))
    return None if parts[0] is None else sum(parts[1:], parts[0])


def joined(parts: list[Any]) -> Any:
    """Arrays or lists, or tuples of them, end to end."""
    if isinstance(parts[0], tuple):
        return tuple(joined(list(own)) for own in zip(*parts, strict=True))
    return [item for part in parts for item in part] if isinstance(parts[0], list) else np.concatenate(parts)


@dataclass(frozen=True)
class LowestDistinct:
    most: int | None

    def __call__(self, parts: list[Any]) -> Any:
        """Of arrays, or of tuples of them."""
        if isinstance(parts[0], tuple):
            return tuple(self(list(own)) for own in zip(*parts, strict=True))
        return np.unique(np.concatenate(parts))[: self.most]


union = LowestDistinct(None)


def first_found(parts: list[Any]) -> Any:
    return next((part for part in parts if part is not None), None)


class Blocks:
    """The blocks on this machine. Like a matrix, it has a `shape` and a length."""

    machine, machines, is_local = 0, 1, True

    def __init__(self, blocks: Sequence[Block], shape: tuple[int, ...], workers: Workers, need: int = 0) -> None:
        """`need` is about what a fit would take with all their rows in memory."""
        self.here, self.shape, self.workers, self.need = blocks, shape, workers, need

    @classmethod
    def of(cls, values: "Matrix", workers: Workers, **others: Array) -> "Blocks":
        if isinstance(values, Blocks):
            return values
        return cls([Block(None, values=values, **others)], values.shape, workers)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def room(self) -> int:
        """The memory that a step may take, on the machine with the least."""
        return self.workers.memory.room

    @property
    def whole(self) -> Block | None:
        """The only block, if it is in memory."""
        return self.here[0] if len(self.here) == 1 and not self.here[0].spill else None

    def fold(
        self,
        merge: Merge,
        step: Callable[Concatenate[Block, Workers, Given], Output],
        *given: Given.args,
        **_: Given.kwargs,
    ) -> Output:
        """The merged results of a step that changes nothing. `merge` must take its own results too."""
        blocks, workers = self.here, self.workers
        if len(blocks) == 1:
            return step(blocks[0], workers, *given, **_)

        def run(bounds: tuple[int, int]) -> Output:
            alone = workers.alone()
            found = step(blocks[bounds[0]], alone, *given, **_)
            for block in blocks[bounds[0] + 1 : bounds[1]]:
                alone.checkpoint()
                found = merge([found, step(block, alone, *given, **_)])
            return found

        runs = min(len(blocks), 8 * workers.threads)
        return merge(workers.map(run, list(pairwise(len(blocks) * turn // runs for turn in range(runs + 1)))))

    update = fold
    """The same for a step that changes the blocks. A machine that takes over from a lost one repeats these."""

    def on_machines(self, step: Callable[..., Output], *given: Any, changes: bool = False) -> list[Output]:
        """`step(blocks, *given)` with each machine's own blocks."""
        return [step(self, *given)]

    def exchange(self, parts: int, work: Callable[..., Output], *given: Any) -> Iterator[Output]:
        """`work(pieces, workers, part, *given)` for each part in turn, on the pieces that the blocks have dealt."""
        return (work(self.pieces(part), self.workers, part, *given) for part in range(parts))

    def pieces(self, part: int) -> Iterator[pa.RecordBatch]:
        for block in self.here:
            self.workers.checkpoint()
            start, stop = block.notes[_DEALT][part : part + 2]
            if start < stop:
                yield block[_DEALT].take(np.arange(start, stop))  # A copy, so that the rest needn't stay mapped.


Matrix = Array | Blocks


def packed(needs: Array, most: float) -> list[int]:
    """The bounds of runs that fit together."""
    reach, bounds = np.append(0, np.cumsum(needs)), [0]
    while bounds[-1] < len(needs):
        bounds.append(max(bounds[-1] + 1, int(reach.searchsorted(reach[bounds[-1]] + most, "right")) - 1))
    return bounds


def split_blocks(blocks: Blocks, row_bytes: int) -> None:
    """Before rows grow to this size: cut spilled blocks so that each still fits. All arrays must be by row."""
    if not blocks.whole:
        blocks.on_machines(_split, row_bytes, changes=True)


def _split(blocks: Blocks, row_bytes: int) -> None:
    memory, pieces = blocks.workers.memory, []
    most = max(64, 2 * memory.block_bytes(blocks.workers.threads) // row_bytes)
    rows = [len(block[VALUES]) for block in blocks.here]
    spill = memory.spill if memory.can_spill and 2 * sum(rows) * row_bytes > memory.room else None
    for block, count in zip(blocks.here, rows, strict=True):
        if count <= most and (block.spill or not spill):
            pieces.append(block)
            continue
        arrays = {name: block.pop(name) for name in list(block._arrays)}
        for start in range(0, max(count, 1), most):
            pieces.append(Block(block.spill or spill))
            for name, values in arrays.items():
                pieces[-1][name] = values[start : start + most]
    blocks.here = pieces
