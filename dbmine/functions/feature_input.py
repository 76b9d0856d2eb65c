"""Plans for functions that work on a table's features, by group."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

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
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, arrow_type, result_fields
from dbmine.functions.models import group_key, model_columns, model_rows
from dbmine.functions.reports import Part, in_turn, report_plan, report_result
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


class AllGroups(NamedTuple):
    values: Any
    """An array, or the blocks of one group."""
    features: list[Feature]
    groups: Groups
    extra: Any
    workers: Workers

    def each(self, fit: Callable[[Group], Output]) -> list[Output]:
        def own(rows: Rows) -> Output:
            values = self.values if self.groups.count == 1 else self.values.take(rows, axis=0)
            return fit(Group(values, self.features, rows, self.extra, self.workers, not self.groups.columns))

        return self.groups.each(own)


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

    def read(self, tables: Tables, workers: Workers, order: Literal["C", "F"] = "C") -> AllGroups:
        groups, extra = Groups(tables[self._table], self.groups, workers), self.read_extra(tables, workers)
        matrix, features = read_training_matrix(tables[self._table], self.selection, order, groups.blame_row, workers)
        return AllGroups(matrix, features, groups, extra, workers)

    def labelling(self, shape: Shape, label: Callable[[Group], Labelled | None]) -> Plan:
        def fit(tables: Tables, workers: Workers) -> Result:
            positions = Positions(tables[self._table])
            fed = positions.pop_fed()

            def placed(group: Group) -> tuple[Array, Sequence[Array]] | None:
                found = label(group) if len(group.values) else None
                return found and (fed[group.rows][found.used], found.fields)

            parts = list(filter(None, self.read(tables, workers).each(placed)))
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
            table = self.read(tables, workers)
            return model_rows(shape, table.groups, table.each(row))

        return Plan(self.feeds(), fit, shape, model_columns(shape, self.selection), keys=group_key(self.groups))

    def reporting(self, shape: Shape, report: Callable[[AllGroups], Iterable[Part]], **columns: Any) -> Plan:
        """`report` is not asked about a table with no rows."""

        def fit(tables: Tables, workers: Workers) -> Result:
            table = self.read(tables, workers)
            return report_result(shape, table.groups, report(table) if len(table.values) else ())

        return report_plan(self.feeds(), fit, shape, self.groups, columns)


def group_by_group(report: Callable[[Group], Part]) -> Callable[[AllGroups], list[Part]]:
    """For `reporting`, from what gives one group's columns."""
    return lambda table: in_turn(table.each(report))
