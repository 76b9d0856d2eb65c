"""What `impute`, `discretize` and `outliers` share: learning from one table, and applying that to streaming rows."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, too_wide
from dbmine.features.matrix import BatchReader, ColumnReader
from dbmine.features.misread import Suspect
from dbmine.features.schema import Column, Kind
from dbmine.features.selection import NUMERIC, Selection, refusing, select_features
from dbmine.features.stacks import by_column
from dbmine.functions.arguments import TABLE, Parameter
from dbmine.functions.declaration import Arguments, Plan, Result, Shape
from dbmine.functions.feature_input import AllGroups, FeatureInput, Group, Tables
from dbmine.functions.models import GroupLookup
from dbmine.syntax import Fields, Node, cast, literal, sql

Array = np.ndarray
Learnt = TypeVar("Learnt")
Apply = Callable[[Array, Array], Sequence[pa.Array]]
"""From float64[rows, features] and each row's group, or -1 if nothing was learnt of it, to a shape's fields."""

_TOO_MANY_DIGITS = "has more digits than the DOUBLE that it would become. Cast it, or exclude it."
REFERENCE = Parameter("reference", TABLE, "Take the statistics from this table, such as the training rows.")


class Preparation:
    def __init__(self, arguments: Arguments, usable: Collection[Kind], reserved: Sequence[str] = ()) -> None:
        """`reserved` are names in the table that is learnt from."""
        self._schema, table = arguments["tbl"], "reference" if arguments["reference"] else "tbl"
        given: dict[str, Any] = {"ordinal": None, "exclude": None, **arguments}
        taken = [*self._schema.find_all(given["group_by"], "group_by"), *filter(None, map(self._schema.get, reserved))]
        own = select_features(self._schema, given, usable, taken)
        self._lookup = GroupLookup(given[table].find_all(given["group_by"], "group_by"))
        if refused := _text_for_numbers(own, given, usable):
            self.table, selection = refused
            self.source = FeatureInput(given, usable, table=self.table, selection=selection)
            self.columns = selection.columns
            return
        names = [each.name for each in own.columns]
        if given["features"] is None and not (names := [name for name in names if given[table].get(name)]):
            raise MiningError(f"reference has none of the features. {given[table].listing()}")
        self.source = FeatureInput(given | {"features": names, "exclude": None}, usable, (), table)
        unused = [given[table].get(each.column.name) for each in own.suspects if each.role == "unused"]
        unused_text = [Suspect(column, "unused") for column in unused if column and column.kind == "text"]
        self.source.selection = replace(self.source.selection, suspects=[*self.source.selection.suspects, *unused_text])
        self.columns = self._schema.find_all(names, "features")
        self.table = table
        for column, feature in zip(self.columns, self.source.selection.features, strict=True):
            ColumnReader(column, feature)  # Refuses a column of another kind than the reference's.

    def plan(
        self,
        shape: Shape,
        learn: Callable[[AllGroups], Apply],
        columns: Fields,
        replaced: Fields,
        reads_rows: bool = True,
    ) -> Plan:
        lookup, source = self._lookup, self.source

        def fit(tables: Tables, workers: Workers) -> Result:
            table = source.read(tables, workers, "C" if source.groups else "F")
            if self.table == "reference" and not len(table.values):
                raise MiningError("reference has no rows to take statistics from.")
            keys = lookup.keys_of_groups(tables[self.table], table.groups)
            # Every group has statistics, unless the table is empty.
            _, model_of_rows = lookup.index(keys, [True if len(table.values) else None] * len(keys))
            apply = learn(table)
            reader = BatchReader(list(map(ColumnReader, self.columns, table.features)) * reads_rows)
            return Result(lambda batch: apply(reader.read(batch), model_of_rows(batch)))

        feeds = source.feeds(lookup.fields([key.sql for key in source.groups]))
        scored = lookup.scored_fields(self._schema, self.columns * reads_rows) if reads_rows or lookup.keys else {}
        return Plan(feeds, fit, shape, columns, extends="tbl", scored=scored, replaced=replaced)


def _text_for_numbers(own: Selection, given: Arguments, usable: Collection[Kind]) -> tuple[str, Selection] | None:
    """The table that has text where there must be none, and the selection that refuses it."""
    if own.refusal:
        return "tbl", own
    for column in [*own.columns, *(each.column for each in own.suspects if each.role == "unused")]:
        twin = given["reference"] and given["reference"].get(column.name)
        if twin and (twin.kind == "text") != (column.kind == "text") and {twin.kind, column.kind} & {*NUMERIC, "time"}:
            table, text = ("tbl", column) if column.kind == "text" else ("reference", twin)
            refusal = f"{show(column.name)} is {column.type}, but is {twin.type} in reference. Cast it."
            return table, refusing([Suspect(text, "unused")], refusal)
    if named := [Suspect(each, "unused") for each in own.columns if each.kind == "text" and "text" not in usable]:
        name = show(named[0].column.name)
        return "tbl", refusing(named, f"{name} is VARCHAR, and only numbers can be used. Cast it, or leave it out.")
    return None


def learnt_of_each(table: AllGroups, learn: Callable[[Group], Learnt]) -> list[Learnt]:
    return table.each(learn) if len(table.values) else []


def summaries(table: AllGroups, places: Sequence[int], summarize: Callable[[Array], Array], size: int) -> Array:
    """float64[groups, these features, size]. An overflow would otherwise pass for an answer."""
    if not (len(table.values) and places):
        return np.zeros((table.groups.count * bool(len(table.values)), len(places), size))
    values = table.values
    if len(places) < len(table.features):  # Each way keeps the layout that it is for.
        values = values.take(places, axis=1) if table.groups.columns else values[:, places]
    found = by_column(summarize, size, values, table.groups, table.workers)
    for group, place, _ in np.argwhere(np.isinf(found))[:1].tolist():
        raise table.groups.blame(group, str(too_wide(table.features[places[place]].name)))
    return found


def element(field: Node, place: int) -> Node:
    return sql("list_extract($field, $place)", field=field, place=literal(place + 1))


def narrowed(value: Node, column: Column, *, lenient: bool = False) -> Node:
    """The reverse of `widened`. A DOUBLE's text has the decimal's digits, and none of the binary fraction's."""
    return cast(cast(value, "VARCHAR") if column.type.startswith("DECIMAL") else value, column.type, lenient=lenient)


def widened(column: Column, function: str, otherwise: str = _TOO_MANY_DIGITS) -> Node:
    """As a floating-point number, which must not change it."""
    if column.type in ("FLOAT", "DOUBLE"):
        return column.sql
    value, places = cast(column.sql, "DOUBLE"), re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", column.type)
    limit = literal(1e15 / 10 ** int(places[1] if places else 0))
    return sql(
        "CASE WHEN abs($value) >= $limit AND $back IS DISTINCT FROM $own THEN error($message) ELSE $value END",
        value=value,
        limit=limit,
        back=narrowed(value, column, lenient=True),
        own=column.sql,
        message=literal(f"{function}: {show(column.name)} {otherwise}"),
    )


def row_lists(flat: Any, rows: int) -> pa.Array:
    """Equally long lists. NaN is NULL."""
    flat = flat if isinstance(flat, pa.Array) else pa.array(flat.ravel(), from_pandas=True)
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * np.int32(len(flat) // rows), flat)


def by_group(learnt: Sequence[Any] | Array, *shape: int) -> Array:
    """Stacked, with NaN at the end for the group -1."""
    return np.concatenate([np.reshape(learnt, (len(learnt), *shape)), np.full((1, *shape), np.nan)])
