"""Where the labels of a table's rows are kept until SQL asks for them by row id."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.errors import MiningError
from dbmine.features.table import Table

ROW = "row"
"""The field of a labelled table's feed that holds each row's id."""


class Positions:
    """Ids are their own positions, unless deleted or uncommitted rows leave them far apart."""

    def __init__(self, table: Table) -> None:
        chunks = table.pop(ROW)
        ids = np.concatenate([np.zeros(0, np.int64), *chunks])
        self.rows = table.rows
        self.size = int(ids.max(initial=-1)) + 1 if ids.dtype == np.int64 else 0
        self._sparse_ids = None
        if self.size > 2 * self.rows or ids.min(initial=0) < 0:
            self._sparse_ids, ids = np.unique(ids, return_inverse=True)
            self.size = len(self._sparse_ids)
        if self.size < self.rows:
            raise MiningError("the table's rowid does not tell its rows apart. Pass it as a subquery or a view.")
        self._of_fed = [ids.astype(np.uint32)]

    def pop_fed(self) -> np.ndarray:
        """The position of each row in the order fed. Handed over, so that its memory can go."""
        return self._of_fed.pop()

    def place(self, parts: Sequence[tuple[np.ndarray, Sequence[np.ndarray]]]) -> list[pa.Array]:
        """Fields by position, from some positions' values. The rest, and NaN, are NULL. A matrix gives lists."""
        is_null, placed = np.ones(self.size, bool), []
        for places, _ in parts:
            is_null[places] = False
        for field, first in enumerate(parts[0][1]):
            if first.ndim == 2:
                placed.append(self._lists([(places, fields[field]) for places, fields in parts], is_null))
                continue
            spread = np.zeros(self.size, first.dtype)
            for places, fields in parts:
                spread[places] = fields[field]
            mask = is_null | np.isnan(spread) if first.dtype.kind == "f" else is_null
            placed.append(pa.array(spread, mask=mask if mask.any() else None))
        return placed

    def _lists(self, parts: Sequence[tuple[np.ndarray, np.ndarray]], is_null: np.ndarray) -> pa.Array:
        lengths = np.zeros(self.size + 1, np.int64)
        for places, matrix in parts:
            lengths[1:][places] = matrix.shape[1]
        offsets = np.cumsum(lengths)
        flat = np.empty(offsets[-1], parts[0][1].dtype)
        for places, matrix in parts:
            np.lib.stride_tricks.sliding_window_view(flat, matrix.shape[1], writeable=True)[offsets[places]] = matrix
        return pa.LargeListArray.from_arrays(offsets, flat, mask=pa.array(is_null))

    def of(self, ids: pa.Array) -> pa.Array:
        return ids if self._sparse_ids is None else pa.array(np.searchsorted(self._sparse_ids, ids))

    def take(self, fields: Sequence[pa.Array], ids: pa.Array) -> list[pa.Array]:
        positions = self.of(ids)
        first, count = positions[0].as_py(), len(positions)
        # Most batches are a run of rows, and a slice of the labels copies nothing and keeps the GIL.
        if positions.to_numpy().tobytes() == np.arange(first, first + count).tobytes():
            return [values.slice(first, count) for values in fields]
        return [values.take(positions) for values in fields]
