"""Fits that need only products of deviations, which are summed as the rows are fed, so that none is kept."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.matrix import BatchReader, ColumnReader, check_text
from dbmine.features.selection import NUMERIC, Selection
from dbmine.features.slabs import long_extremes, refuse_long
from dbmine.functions.declaration import Plan, Result
from dbmine.functions.feature_input import FeatureInput, Tables
from dbmine.passes.blocks import joined
from dbmine.preparation.products import Products

_WIDEST = 512  # Beyond it the products are larger than the rows in a slab.


class Sums:
    def __init__(self, selection: Selection, only_complete: bool) -> None:
        self._selection, self._only_complete = selection, only_complete
        self._readers = list(map(ColumnReader, selection.columns, selection.features))
        self._batches = BatchReader(self._readers, "F")
        self._lock = threading.Lock()
        self.products = Products.of(np.zeros((len(self._readers), 0)))
        self.lacking = np.zeros(len(self._readers), np.int64)
        """By feature, if only complete rows count."""
        self.extremes: list[tuple[list, ...]] = []

    def __call__(self, slab: pa.RecordBatch) -> pa.RecordBatch:
        columns, lacking = self._batches.read(slab.to_struct_array()).T, 0
        if self._only_complete and np.isnan(columns.min()):
            is_missing = np.isnan(columns)
            columns, lacking = columns.compress(~is_missing.any(axis=0), axis=1), is_missing.sum(axis=1)
        found, extremes = Products.of(columns), long_extremes(slab, self._selection)
        with self._lock:
            self.products, self.lacking = self.products.merged(found), self.lacking + lacking
            self.extremes = [joined([*self.extremes, extremes])]
        return slab.drop_columns([reader.field for reader in self._readers])


def can_sum(source: FeatureInput) -> bool:
    columns = source.selection.columns
    is_plain = all(column.kind in NUMERIC for column in columns) and not (source.groups or source.selection.refusal)
    return is_plain and len(columns) <= _WIDEST


def summing(
    plan: Plan, source: FeatureInput, finish: Callable[[Sums, int, Workers], Result], *, only_complete: bool
) -> Plan:
    """`finish` gets the number of rows too. A cluster's workers still run the plan's own `in_passes`."""

    def fit(tables: Tables, workers: Workers) -> Result:
        table = tables["tbl"]
        if not isinstance(sums := table.digest, Sums):
            return (plan.fit if table.blocks is None else plan.in_passes or plan.fit)(tables, workers)
        if table.blocks is None:
            check_text(table, source.selection)
        if sums.extremes:
            refuse_long(sums.extremes[0], source.selection)
        return finish(sums, table.rows, workers)

    return replace(plan, fit=fit, in_passes=fit, digest=partial(Sums, source.selection, only_complete))
