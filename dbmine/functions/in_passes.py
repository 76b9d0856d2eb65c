"""Fits on features for a table that is in blocks, and is one group. `feature_input` has those for one in memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.groups import Groups, Rows
from dbmine.features.positions import ROW
from dbmine.features.slabs import first_row, read_matrix, vocabulary
from dbmine.functions.declaration import Fit, Result, Shape
from dbmine.functions.feature_input import AllGroups, FeatureInput, Group, Tables
from dbmine.functions.models import model_rows
from dbmine.functions.reports import Part, report_result
from dbmine.passes.blocks import Block, added
from dbmine.passes.shelf import Shelf

Array = np.ndarray
FieldsOf = Callable[[Block, Workers], Sequence[Array]]


class InPasses(NamedTuple):
    """A group's `values` are then its blocks."""

    source: FeatureInput
    key: str | None = None
    """A field that the blocks get as codes. Its values are then the group's `extra`."""

    def modelling(self, shape: Shape, model: Callable[[Group], Mapping[str, Any] | None]) -> Fit:
        def row(group: Group) -> dict[str, Any]:
            rows, fields = len(group.values), model(group) or {"rows_used": 0, "k": 0}
            return {**fields, "rows_skipped": rows - fields["rows_used"]}

        def fit(tables: Tables, workers: Workers) -> Result:
            table = self._read(tables, workers)
            return model_rows(shape, table.groups, table.each(row))

        return fit

    def reporting(self, shape: Shape, report: Callable[[AllGroups], Iterable[Part]]) -> Fit:
        def fit(tables: Tables, workers: Workers) -> Result:
            table = self._read(tables, workers)
            return report_result(shape, table.groups, report(table))

        return fit

    def labelling(self, shape: Shape, label: Callable[[Group], FieldsOf | None]) -> Fit:
        def fit(tables: Tables, workers: Workers) -> Result:
            shelf = Shelf(len(shape.fields), workers)

            def shelve(group: Group) -> None:
                if fields_of := label(group):
                    workers.doing = lambda: f"{shelf.rows:,} rows labelled"
                    group.values.fold(added, _shelve, fields_of, shelf)

            self._read(tables, workers, ROW).each(shelve)
            return Result(shelf.take, tables["tbl"].rows, shelf=shelf)

        return fit

    def _read(self, tables: Tables, workers: Workers, *plain: str) -> AllGroups:
        source, blocks = self.source, tables["tbl"].blocks
        assert blocks is not None
        first = first_row(blocks)
        groups = Groups(first, source.groups, workers)

        def read(_: Rows) -> AllGroups:
            keys = {self.key: vocabulary(blocks, self.key)} if self.key else {}
            extra = keys[self.key] if self.key else source.read_extra({**tables, "tbl": first}, workers)
            return AllGroups(blocks, read_matrix(blocks, source.selection, keys, plain), groups, extra, workers)

        return groups.each(read)[0]  # So that an error names the group.


def _shelve(block: Block, workers: Workers, fields_of: FieldsOf, shelf: Shelf) -> None:
    if len(ids := block[ROW]):
        shelf.put(ids, list(map(_as_field, fields_of(block, workers))))


def _as_field(values: Array) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values, from_pandas=True)
    return pa.LargeListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())
