"""Results too large for memory, kept on disk until SQL asks for them by position."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.spill import KeptBatch
from dbmine.compute.workers import Workers

Array = np.ndarray
_PAGE_BITS = 15


class Shelf:
    """Rows arrive in any order. They are asked for in runs, so a page of neighbouring positions is read at a time."""

    def __init__(self, fields: int, workers: Workers) -> None:
        self._fields, self._memory, self._most_open = fields, workers.memory, 2 * workers.threads + 2
        self._pieces: defaultdict[int, list[tuple[KeptBatch | pa.RecordBatch, int, int]]] = defaultdict(list)
        self._open: OrderedDict[int, tuple[Array, list[pa.Array]]] = OrderedDict()
        self._lock = threading.Lock()
        self.rows = 0

    def put(self, positions: Array, fields: Sequence[pa.Array]) -> None:
        if not len(positions):
            return
        batch = pa.record_batch([pa.array(positions, pa.int64()), *fields], list(map(str, range(len(fields) + 1))))
        if (positions[1:] < positions[:-1]).any():
            order = np.argsort(positions, kind="stable")
            positions, batch = positions[order], batch.take(order)
        kept = KeptBatch(self._memory.spill, batch) if self._memory.can_spill else batch
        with self._lock:
            self.rows += len(positions)
            for page, start, stop in _runs(positions):
                self._pieces[page].append((kept, start, stop))

    def append(self, fields: Sequence[pa.Array]) -> None:
        self.put(np.arange(self.rows, self.rows + len(fields[0])), fields)

    def absorb(self, other: "Shelf") -> None:
        self.rows += other.rows
        for page, pieces in other._pieces.items():
            self._pieces[page] += pieces

    def take(self, asked: pa.Array) -> list[pa.Array]:
        positions = asked.to_numpy()
        parts = [self._from_page(page, positions[start:stop]) for page, start, stop in _runs(positions)]
        if len(parts) == 1:
            return parts[0]
        kinds = [
            next((each.type for each in own if each.null_count < len(each)), own[0].type)
            for own in zip(*parts, strict=True)
        ]
        return [
            pa.concat_arrays([each.cast(kind) for each in own])
            for own, kind in zip(zip(*parts, strict=True), kinds, strict=True)
        ]

    def _from_page(self, page: int, positions: Array) -> list[pa.Array]:
        if page not in self._pieces:
            return [pa.nulls(len(positions))] * self._fields
        known, fields = self._opened(page)
        first = int(known.searchsorted(positions[0]))
        if known[first : first + len(positions)].tobytes() == positions.tobytes():
            return [each.slice(first, len(positions)) for each in fields]
        places = np.minimum(known.searchsorted(positions), len(known) - 1)
        chosen = pa.array(places, mask=known[places] != positions)
        return [each.take(chosen) for each in fields]

    def _opened(self, page: int) -> tuple[Array, list[pa.Array]]:
        with self._lock:
            if page not in self._open:
                parts = [
                    (kept.open() if isinstance(kept, KeptBatch) else kept).take(np.arange(start, stop))
                    for kept, start, stop in self._pieces[page]
                ]
                table = pa.concat_tables([pa.table(part) for part in parts], promote_options="permissive")
                if len(parts) > 1:
                    table = table.take(np.argsort(table["0"].to_numpy(), kind="stable"))
                known, *fields = (each.combine_chunks() for each in table.columns)
                self._open[page] = known.to_numpy(), fields
                if len(self._open) > self._most_open:
                    self._open.popitem(last=False)
            self._open.move_to_end(page)
            return self._open[page]


def _runs(positions: Array) -> list[tuple[int, int, int]]:
    """Each run of positions in one page: the page, and where the run starts and stops."""
    pages = positions >> _PAGE_BITS
    bounds = [0, *(np.flatnonzero(pages[1:] != pages[:-1]) + 1).tolist(), len(pages)]
    return list(zip(pages[bounds[:-1]].tolist(), bounds, bounds[1:], strict=False))
