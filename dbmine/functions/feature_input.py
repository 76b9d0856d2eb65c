"""Plans for functions that work on a table's features, a group at a time."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.groups import Groups, Rows, group_fields
from dbmine.features.matrix import feature_fields, read_training_matrix
from dbmine.features.misread import probe_fields
from dbmine.features.positions import Positions
from dbmine.features.schema import Column, Kind
from dbmine.features.selection import Feature, Selection, select_features
from dbmine.features.table import Table
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, arrow_type, group_columns, result_fields
from dbmine.functions.models import group_key, model_columns, model_rows
from dbmine.syntax import Fields

Array = np.ndarray
Output = TypeVar("Output")
Tables = Mapping[str, Table]
NO_ROWS = "the table has no rows to fit."
NO_COMPLETE_ROW = "every row has a missing value. Use missing := 'impute', or other features."


class Group(NamedTuple):
    values: Any
    """Its own copy, to overwrite: an array, or blocks for a fit in passes."""
    features: list[Feature]
    rows: Rows
    """Among all that were fed."""
    extra: Any
    workers: Workers
    is_whole_table: bool

    def check_used(self, count: int) -> bool:
        """Whether there is anything to fit."""
        if len(self.values) and not count and self.is_whole_table:
            raise MiningError(NO_COMPLETE_ROW)
        return count > 0


class Labelled(NamedTuple):
    used: Rows
    fields: Sequence[Array]
    """A matrix becomes a list for each row."""


class FeatureInput:
    def __init__(
        self,
        arguments: Arguments,
        usable: Collection[Kind],
        reserved: Sequence[Column] = (),
        table: str = "tbl",
        selection: Selection | None = None,
    ) -> None:
        self._table = table
        self.groups = arguments[table].find_all(arguments["group_by"], "group_by")
        self.selection = selection or select_features(arguments[table], arguments, usable, [*self.groups, *reserved])
        self._fields: Fields = {}
        self._other_feeds: Mapping[str, Feed] = {}
        self.read_extra: Callable[[Tables, Workers], Any] = lambda tables, workers: None

    def add_extra(
        self, fields: Fields, read: Callable[[Tables, Workers], Any], other_feeds: Mapping[str, Feed] | None = None
    ) -> None:
        """More to feed. Each group gets what `read` makes of it."""
        self._fields, self.read_extra, self._other_feeds = fields, read, other_feeds or {}

    def feeds(self, more: Fields | None = None) -> dict[str, Feed]:
        fields = {**feature_fields(self.selection.columns), **group_fields(self.groups), **self._fields, **(more or {})}
        return {
            self._table: Feed(fields | probe_fields(self.selection.suspects), selection=self.selection),
            **self._other_feeds,
        }

    def each(self, tables: Tables, workers: Workers, fit: Callable[[Group], Output]) -> tuple[Groups, list[Output]]:
        groups, extra = Groups(tables[self._table], self.groups, workers), self.read_extra(tables, workers)
        matrix, features = read_training_matrix(tables[self._table], self.selection, "C", groups.blame_row, workers)
        return groups, groups.each(
            lambda rows: fit(Group(matrix[rows], features, rows, extra, workers, not self.groups))
        )

    def labelling(self, shape: Shape, label: Callable[[Group], Labelled | None]) -> Plan:
        def fit(tables: Tables, workers: Workers) -> Result:
            positions = Positions(tables[self._table])
            fed = positions.pop_fed()

            def placed(group: Group) -> tuple[Array, Sequence[Array]] | None:
                found = label(group) if len(group.values) else None
                return found and (fed[group.rows][found.used], found.fields)

            parts = list(filter(None, self.each(tables, workers, placed)[1]))
            if not parts:
                return Result.of_labels(
                    positions, [pa.nulls(positions.size, arrow_type(kind)) for kind in shape.fields.values()]
                )
            return Result.of_labels(positions, positions.place(parts))

        return Plan(self.feeds(), fit, shape, result_fields(*shape.fields), extends="tbl")

    def modelling(self, shape: Shape, model: Callable[[Group], Mapping[str, Any] | None]) -> Plan:
        """`model` gives a group's fields, `rows_used` among them."""

        def row(group: Group) -> dict[str, Any]:
            if not len(group.values):
                raise MiningError(NO_ROWS)
            fields = model(group) or {"rows_used": 0, "k": 0}
            return {**fields, "rows_skipped": len(group.values) - fields["rows_used"]}

        def fit(tables: Tables, workers: Workers) -> Result:
            return model_rows(shape, *self.each(tables, workers, row))

        return Plan(self.feeds(), fit, shape, model_columns(shape, self.selection), keys=group_key(self.groups))

    def reporting(self, shape: Shape, report: Callable[[Group], Mapping[str, Any]], **columns: Any) -> Plan:
        """`report` gives a group's rows as columns, of which NaN is NULL."""

        def fit(tables: Tables, workers: Workers) -> Result:
            return report_result(
                shape, *self.each(tables, workers, lambda group: report(group) if len(group.values) else {})
            )

        return report_plan(self.feeds(), fit, shape, self.groups, columns)


def report_plan(
    feeds: Mapping[str, Feed],
    fit: Callable[[Tables, Workers], Result],
    shape: Shape,
    keys: Sequence[Column],
    typed: Fields,
) -> Plan:
    """The shape's first field is `group`, and the others are columns, of which `typed` replaces some."""
    return Plan(feeds, fit, shape, {**result_fields(*list(shape.fields)[1:]), **typed}, keys=group_columns(keys))


def report_result(shape: Shape, groups: Groups, parts: Sequence[Mapping[str, Any]]) -> Result:
    counts = [len(next(iter(part.values()), ())) for part in parts]
    owners, fields = np.repeat(np.arange(len(parts)), counts), []
    for name in list(shape.fields)[1:] if len(owners) else ():
        own = (part.get(name, [None] * count) for part, count in zip(parts, counts, strict=True) if count)
        fields.append(pa.concat_arrays([_as_arrow(values, arrow_type(shape.fields[name])) for values in own]))
    return Result(
        lambda rows: [groups.keys(owners[rows.to_numpy()]), *(each.take(rows) for each in fields)], len(owners)
    )


def _as_arrow(values: Any, kind: pa.DataType) -> pa.Array:
    return values.cast(kind) if isinstance(values, pa.Array) else pa.array(values, kind, from_pandas=True)


def as_columns(rows: Iterable[Mapping[str, Any]]) -> dict[str, list]:
    listed = list(rows)
    return {name: [row.get(name) for row in listed] for name in {name for row in listed for name in row}}
