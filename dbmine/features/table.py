"""Rows that arrive from DuckDB in small batches, kept as large slabs."""

import mmap
import threading

import numpy as np
import pyarrow as pa

_SLAB_BYTES = 1 << 22
_WIDE = 32
# A session's settings can make DuckDB send views, which Arrow can't sort.
_TEXT_TYPES = {
    **dict.fromkeys((pa.string(), pa.string_view()), pa.string()),
    **dict.fromkeys((pa.binary(), pa.binary_view()), pa.binary()),
}

Slab = dict[str, pa.Array]


class Table:
    """Slabs in no particular order. Algorithms must not depend on it."""

    def __init__(self) -> None:
        self.slabs: list[Slab] = []
        self.rows = 0
        self._pending: list[pa.StructArray] = []
        self._pending_bytes = 0
        self._lock = threading.Lock()

    def add(self, batch: pa.StructArray) -> None:
        """Called by DuckDB's threads, once for each batch."""
        rows, size = len(batch), batch.get_total_buffer_size()
        with self._lock:
            self.rows += rows
            self._pending.append(batch)
            self._pending_bytes += size
            full = self._pending_bytes >= _SLAB_BYTES
        if full:
            self.flush()

    def flush(self) -> None:
        """Join the waiting batches. Arrow releases the GIL for it, so other threads go on feeding."""
        with self._lock:
            batches, self._pending, self._pending_bytes = self._pending, [], 0
        if batches:
            joined = pa.concat_arrays(batches) if len(batches) > 1 else batches[0]
            slab = pa.record_batch({name: _packed(joined.field(name)) for name in joined.type.names})
            if self.rows > len(joined) and slab.num_columns > _WIDE:
                slab = _in_own_mapping(slab)
            self.slabs.append(dict(zip(slab.schema.names, slab.columns, strict=True)))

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
