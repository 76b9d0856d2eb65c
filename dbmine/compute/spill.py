"""Bytes kept on disk.

The files have no name, so nobody else can open them, and the system removes them however the process ends. Nothing is
written through a mapping, where a full disk would kill the process.
"""

import mmap
import tempfile
import threading
import weakref
from collections import deque
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.compute.sizes import show_bytes
from dbmine.errors import MiningError, show

_GRAIN = mmap.ALLOCATIONGRANULARITY
_FILES = 4  # A file takes one writer at a time.


class _File:
    def __init__(self, folder: Path) -> None:
        self.stream = tempfile.TemporaryFile(dir=folder, prefix="dbmine-", buffering=0)  # noqa: SIM115
        self.lock = threading.Lock()
        self.size = 0
        weakref.finalize(self, self.stream.close)


class _Mapping(mmap.mmap):
    owner: "Kept"


class Kept:
    """Some bytes of a spill file. Their room is used again once nothing refers to them."""

    def __init__(self, file: _File, start: int, size: int) -> None:
        self._file, self._start, self.size = file, start, size

    def mapped(self) -> Any:
        """Changes to it are private. It is resident only while it is referred to."""
        if not self.size:
            return bytearray()
        mapping = _Mapping(self._file.stream.fileno(), self.size, access=mmap.ACCESS_COPY, offset=self._start)
        mapping.owner = self
        return mapping


class KeptArray:
    def __init__(self, spill: "Spill", values: np.ndarray) -> None:
        self._shape, self._dtype = values.shape, values.dtype
        self._kept = spill.keep(np.ascontiguousarray(values).reshape(-1).view(np.uint8))

    def open(self) -> np.ndarray:
        return np.frombuffer(self._kept.mapped(), self._dtype).reshape(self._shape)


class KeptBatch:
    """In Arrow's IPC format."""

    def __init__(self, spill: "Spill", batch: pa.RecordBatch) -> None:
        sink = _Parts()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        self._kept, self.rows = spill.keep(*sink.parts), batch.num_rows

    def open(self) -> pa.RecordBatch:
        return pa.ipc.open_stream(pa.py_buffer(self._kept.mapped())).read_next_batch()


class _Parts:
    """Collects what Arrow writes without copying it."""

    closed = False

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.write = self.parts.append


class Spill:
    def __init__(self, directory: str, most_bytes: int | None) -> None:
        self._directory, self._most_bytes = directory, most_bytes
        self._files: dict[int, _File] = {}
        self._turns, self._lock = count(), threading.Lock()
        self._free: list[tuple[_File, int, int]] = []
        self._freed: deque[tuple[_File, int, int]] = deque()  # Finalizers may run anywhere, so they take no lock.

    def keep(self, *parts: Any) -> Kept:
        size = sum(memoryview(part).nbytes for part in parts)
        try:
            file, start, room = extent = self._extent(-(-size // _GRAIN) * _GRAIN)
            with file.lock:
                file.stream.seek(start)
                for part in parts:
                    left = memoryview(part).cast("B")
                    while len(left):
                        left = left[file.stream.write(left) :]
        except OSError as error:
            raise MiningError(
                f"the rows don't fit in memory_limit, and can't be written to temp_directory {show(self._directory)}: "
                f"{error.strerror}. Make room there, or SET another."
            ) from None
        kept = Kept(file, start, size)
        if room:
            weakref.finalize(kept, self._freed.append, extent)
        return kept

    def _extent(self, room: int) -> tuple[_File, int, int]:
        with self._lock:
            while self._freed:
                self._free.append(self._freed.popleft())
            for place in range(len(self._free) - 1, max(-1, len(self._free) - 65), -1):
                if self._free[place][2] >= room:
                    file, start, size = self._free.pop(place)
                    if size > room:
                        self._free.insert(0, (file, start + room, size - room))
                    return file, start, room
            if self._most_bytes is not None and sum(f.size for f in self._files.values()) + room > self._most_bytes:
                raise MiningError(
                    "the rows fit neither in memory_limit nor in max_temp_directory_size, "
                    f"{show_bytes(self._most_bytes)}. Raise one of them."
                )
            turn = next(self._turns) % _FILES
            if turn not in self._files:
                # DuckDB makes and removes the directory as it needs it, so until then use the one that it will be in.
                wanted = Path(self._directory).absolute()
                self._files[turn] = _File(wanted if wanted.exists() else wanted.parent)
            file = self._files[turn]
            file.size += room
            return file, file.size - room, room
