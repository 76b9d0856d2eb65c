"""Rows that arrive from DuckDB in small batches, kept as large slabs: in memory, or past its limit on disk."""

import mmap
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.sizes import show_bytes
from dbmine.compute.spill import KeptBatch
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.passes.blocks import Block, Blocks

SLAB = "slab"
"""A block's rows as they were fed."""
BY_ITEM = "item"
"""A field of a feed that lists each item's baskets. Its slabs hold no whole baskets, so they stay in memory."""
_SLAB_BYTES = 1 << 22
_WIDE = 32
_SIZING_SECONDS = 1.0
# A session's settings can make DuckDB send views, which Arrow can't sort.
_TEXT_TYPES = {
    **dict.fromkeys((pa.string(), pa.string_view()), pa.string()),
    **dict.fromkeys((pa.binary(), pa.binary_view()), pa.binary()),
}

Slab = dict[str, pa.Array]
Digest = Callable[[pa.RecordBatch], pa.RecordBatch]
"""Sums up each slab as it is fed, on DuckDB's threads, and gives what must still be kept of it."""


class Appetite(NamedTuple):
    """What a fit does with a table's rows."""

    growth: float = 2.0
    """How many times their size as doubles it takes at its peak."""
    spills: bool = False
    advice: str = "give it fewer rows or columns"
    """For when it can't spill."""
    digest: Callable[[], Digest] | None = None


class Table:
    """Slabs in no particular order. Algorithms must not depend on it."""

    def __init__(self, workers: Workers | None = None, appetite: Appetite = Appetite()) -> None:  # noqa: B008
        self.slabs: list[Slab] = []
        self.rows = 0
        self.need = 0
        """About how much memory a fit on all the rows takes."""
        self.blocks: Blocks | None = None
        """In place of `slabs`, if the rows are on disk or on other machines."""
        self.is_part = False
        """Whether it holds only some of the rows that were fed, which were then checked as a whole."""
        self._workers, self.appetite = workers, appetite
        self.digest = appetite.digest and appetite.digest()
        self._spilled: list[KeptBatch] | None = None
        self._refused_at: float | None = None
        self._block_bytes = workers.memory.block_bytes(workers.threads) if workers else _SLAB_BYTES
        self._slab_bytes = min(_SLAB_BYTES, self._block_bytes)
        self._pending: list[pa.StructArray] = []
        self._pending_bytes = 0
        self._lock = threading.Lock()

    @classmethod
    def of(cls, batches: Iterable[pa.RecordBatch]) -> "Table":
        table = cls()
        table.is_part = True
        for batch in batches:
            table.slabs += [as_slab(batch)] if batch.num_rows else []
            table.rows += batch.num_rows
        return table

    @classmethod
    def of_blocks(cls, blocks: Blocks, appetite: Appetite) -> "Table":
        table = cls(None, appetite._replace(digest=None))
        table.blocks, table.rows = blocks, len(blocks)
        return table

    def copy(self) -> "Table":
        """For a fit to empty."""
        return Table.of(map(pa.record_batch, self.slabs))

    def add(self, batch: pa.StructArray) -> None:
        """Called by DuckDB's threads, once for each batch."""
        rows, size = len(batch), batch.get_total_buffer_size()
        with self._lock:
            self.rows += rows
            self._pending.append(batch)
            self._pending_bytes += size
            full = self._pending_bytes >= self._slab_bytes
        if full:
            self._flush()

    def finish(self) -> None:
        self._flush()
        if self._refused_at is not None:
            raise self._refusal("about")
        if self._spilled is not None:
            self.blocks = self.as_blocks()

    def as_blocks(self) -> Blocks:
        """It empties the table."""
        assert self._workers
        spill = None if self._spilled is None else self._workers.memory.spill
        batches = self._spilled or [pa.record_batch(slab) for slab in self.slabs]
        blocks = [Block(spill) for _ in batches]
        for block, batch in zip(blocks, batches, strict=True):
            block[SLAB] = batch
        self.slabs, self._spilled = [], None
        return Blocks(blocks, (self.rows,), self._workers, self.need)

    def _flush(self) -> None:
        """Join the waiting batches. Arrow releases the GIL for it, so other threads go on feeding."""
        with self._lock:
            batches, self._pending, self._pending_bytes = self._pending, [], 0
        if not batches:
            return
        joined = pa.concat_arrays(batches) if len(batches) > 1 else batches[0]
        del batches
        slab = pa.record_batch({name: _packed(joined.field(name)) for name in joined.type.names})
        if self.digest and not (slab := self.digest(slab)).num_columns:
            return
        self._account(int(self.appetite.growth * size_in_fit(slab)), BY_ITEM not in slab.schema.names)
        if self._spilled is None and self._refused_at is None:
            is_large = self.rows > len(joined) and slab.num_columns > _WIDE
            self.slabs.append(as_slab(_in_own_mapping(slab) if is_large else slab))
        else:
            self.slabs.append(as_slab(slab))
        if self._spilled is not None or self._refused_at is not None:
            self._unload()

    def _account(self, need: int, can_split: bool) -> None:
        with self._lock:
            self.need += need
            if not self._workers or self._spilled is not None or self._refused_at is not None:
                return
            memory = self._workers.memory
            memory.claimed += need
            if can_split and self.appetite.spills and memory.can_spill and memory.claimed > memory.room:
                self._spilled, self._slab_bytes = [], self._block_bytes
                memory.claimed -= self.need
            elif memory.claimed > memory.limit:
                self._refused_at = time.monotonic()

    def _unload(self) -> None:
        assert self._workers
        had_many = len(self.slabs) > self._workers.threads
        while True:
            with self._lock:
                if not self.slabs:
                    break
                slab = self.slabs.pop()
            if self._spilled is not None:
                self._spilled.append(KeptBatch(self._workers.memory.spill, pa.record_batch(slab)))
        if had_many:
            pa.default_memory_pool().release_unused()
        # A table that is too large is counted a little longer, so that the error can say how large.
        if self._refused_at is not None and time.monotonic() > self._refused_at + _SIZING_SECONDS:
            raise self._refusal("over")

    def _refusal(self, how: str) -> MiningError:
        assert self._workers
        memory = self._workers.memory
        advice = memory.spill_advice if self.appetite.spills else self.appetite.advice
        return memory.refusal(f"{how} {show_bytes(max(self.need, memory.claimed))}", advice)

    def has(self, field: str) -> bool:
        """False for every field of an empty table."""
        return bool(self.slabs) and field in self.slabs[0]

    def column(self, field: str) -> list[pa.Array]:
        return [slab[field] for slab in self.slabs]

    def pop(self, field: str) -> list[pa.Array]:
        """A column that is needed only once, so that its memory can go."""
        return [slab.pop(field) for slab in self.slabs]

    def doubles(self, field: str) -> np.ndarray:
        """A column of numbers, with NaN for NULL."""
        return doubles(self.pop(field))

    def values(self, field: str) -> list:
        return [value for chunk in self.column(field) for value in chunk.to_pylist()]


def doubles(chunks: list[pa.Array]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(chunk.to_numpy(zero_copy_only=False) for chunk in chunks)])


def size_in_fit(slab: pa.RecordBatch) -> int:
    return 16 * slab.num_rows + sum(map(_size_in_fit, slab.columns))


def _size_in_fit(values: pa.Array) -> int:
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return 8 * len(values) + 3 * _size_in_fit(values.flatten()) // 2
    if pa.types.is_struct(values.type):
        return sum(map(_size_in_fit, values.flatten()))
    return 8 * len(values) + (values.dictionary.nbytes if pa.types.is_dictionary(values.type) else 0)


def as_slab(batch: pa.RecordBatch) -> Slab:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _in_own_mapping(slab: pa.RecordBatch) -> pa.RecordBatch:
    """Allocators keep small freed arrays for later, but a mapping goes back to the system with its last column."""
    if any(pa.types.is_dictionary(kind) for kind in slab.schema.types):
        return slab
    size = slab.schema.serialize().size + pa.ipc.get_record_batch_size(slab)
    memory = pa.py_buffer(mmap.mmap(-1, size + mmap.PAGESIZE))
    with pa.ipc.new_stream(pa.FixedSizeBufferWriter(memory), slab.schema) as writer:
        writer.write_batch(slab)
    return pa.ipc.open_stream(memory).read_next_batch()


def _packed(values: pa.Array) -> pa.Array:
    """Text is kept as codes, which are smaller, and are what it would be turned into later."""
    if pa.types.is_list(values.type) and values.type.value_type in _TEXT_TYPES:
        return pa.ListArray.from_arrays(values.offsets, _packed(values.values), mask=values.is_null())
    if values.type in _TEXT_TYPES:
        return values.cast(_TEXT_TYPES[values.type]).dictionary_encode()
    return values
