"""Fits on features for a table that is in blocks, and is one group. `feature_input` has those for one in memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.groups import Groups
from dbmine.features.positions import ROW
from dbmine.features.slabs import first_row, read_matrix, vocabulary
from dbmine.functions.declaration import Fit, Result, Shape
from dbmine.functions.feature_input import FeatureInput, Group, Tables, report_result
from dbmine.functions.models import model_rows
from dbmine.passes.blocks import Block, added
from dbmine.passes.shelf import Shelf

Array = np.ndarray
Output = TypeVar("Output")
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

        return lambda tables, workers: model_rows(shape, *self._each(tables, workers, row))

    def reporting(self, shape: Shape, report: Callable[[Group], Mapping[str, Any]]) -> Fit:
        return lambda tables, workers: report_result(shape, *self._each(tables, workers, report))

    def labelling(self, shape: Shape, label: Callable[[Group], FieldsOf | None]) -> Fit:
        def fit(tables: Tables, workers: Workers) -> Result:
            shelf = Shelf(len(shape.fields), workers)

            def shelve(group: Group) -> None:
                if fields_of := label(group):
                    workers.doing = lambda: f"{shelf.rows:,} rows labelled"
                    group.values.fold(added, _shelve, fields_of, shelf)

            self._each(tables, workers, shelve, ROW)
            return Result(shelf.take, tables["tbl"].rows, shelf=shelf)

        return fit

    def _each(
        self, tables: Tables, workers: Workers, fit: Callable[[Group], Output], *plain: str
    ) -> tuple[Groups, list[Output]]:
        source, blocks = self.source, tables["tbl"].blocks
        assert blocks is not None
        first = first_row(blocks)
        groups = Groups(first, source.groups, workers)

        def read_and_fit(rows: Any) -> Output:
            keys = {self.key: vocabulary(blocks, self.key)} if self.key else {}
            extra = keys[self.key] if self.key else source.read_extra({**tables, "tbl": first}, workers)
            features = read_matrix(blocks, source.selection, keys, plain)
            return fit(Group(blocks, features, rows, extra, workers, not source.groups))

        return groups, groups.each(read_and_fit)


def _shelve(block: Block, workers: Workers, fields_of: FieldsOf, shelf: Shelf) -> None:
    if len(ids := block[ROW]):
        shelf.put(ids, list(map(_as_field, fields_of(block, workers))))


def _as_field(values: Array) -> pa.Array:
    if values.ndim == 1:
        return pa.array(values, from_pandas=True)
    return pa.LargeListArray.from_arrays(np.arange(len(values) + 1) * values.shape[1], values.ravel())
