"""`group_by`: which rows belong together, and how a group is named in results and errors."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.keys import MISSING, Coded, factorize, key_sql, key_text, pair_up, stable_order, used_codes
from dbmine.features.schema import Column
from dbmine.features.table import Table
from dbmine.syntax import Node

Output = TypeVar("Output")
Rows = np.ndarray | slice


def group_fields(columns: Sequence[Column]) -> dict[str, Node]:
    return {f"group{index}": key_sql(column) for index, column in enumerate(columns)}


class Groups:
    """Groups numbered in the order of their keys, NULL last. Without `group_by` all rows are group 0."""

    def __init__(self, table: Table, columns: Sequence[Column], workers: Workers) -> None:
        self.columns = columns
        self.codes = np.zeros(table.rows if columns else 0, np.int32)
        self.count = 1
        self._workers = workers
        self._keys: list[pa.Array] = []
        parts = [_with_null(factorize(table.pop(f"group{index}"), workers)) for index in range(len(columns))]
        for index, part in enumerate(parts):
            used, self.codes = used_codes(pair_up(self.codes, part, workers).codes if index else part.codes)
            self.count = len(used)
        self.members = np.zeros(self.count, np.int64)
        """One row of each group."""
        self.members[self.codes] = np.arange(len(self.codes))
        for column, part in zip(columns, parts, strict=True):
            self._keys.append(key_text(column, part.values.take(part.codes[self.members])))

    def keys(self, groups: np.ndarray) -> pa.Array:
        """For each group given, the list of its key's values as text."""
        width = len(self._keys)
        offsets = np.arange(len(groups) + 1, dtype=np.int32) * np.int32(width)
        if not width:
            return pa.ListArray.from_arrays(offsets, pa.array([], pa.string()))
        by_column = pa.concat_arrays([key.take(groups) for key in self._keys])
        return pa.ListArray.from_arrays(offsets, by_column.take(np.arange(len(by_column)).reshape(width, -1).T.ravel()))

    def blame(self, group: int, message: str) -> MiningError:
        if not self.columns:
            return MiningError(message)
        pairs = zip(self.columns, self._keys, strict=True)
        key = ", ".join(f"{column.name} = {show(values[group].as_py())}" for column, values in pairs)
        return MiningError(f"in the group {key}: {message}")

    def blame_row(self, row: int, message: str) -> MiningError:
        return self.blame(int(self.codes[row]) if self.columns else 0, message)

    def sorted_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows by group, and where each group starts among them, and the last ends."""
        return stable_order(self.codes), np.append(0, np.cumsum(np.bincount(self.codes)))

    def each(self, fit: Callable[[Rows], Output]) -> list[Output]:
        """`fit` of each group's rows."""
        if not self.columns:
            return [fit(slice(None))]
        order, starts = self.sorted_rows()
        outputs, (before, total) = [], self._workers.groups_done
        for group, (start, stop) in enumerate(pairwise(starts.tolist())):
            self._workers.checkpoint()
            self._workers.groups_done = before + group, max(total, self.count)
            try:
                outputs.append(fit(order[start:stop]))
            except MiningError as error:
                raise self.blame(group, str(error)) from None
        return outputs


def _with_null(coded: Coded) -> Coded:
    coded.codes[coded.codes == MISSING] = len(coded.values)
    return Coded(coded.codes, pa.concat_arrays([coded.values, pa.nulls(1, coded.values.type)]))
