"""What all `*_fit` functions return, and how scoring finds each row's model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.groups import Groups
from dbmine.features.keys import sort_key, without_nan
from dbmine.features.matrix import feature_field, feature_fields
from dbmine.features.schema import Column, Schema
from dbmine.features.selection import FEATURE_KINDS, Selection
from dbmine.features.table import Table
from dbmine.functions.arguments import TABLE, required
from dbmine.functions.declaration import Feed, Plan, Result, Shape, group_columns, if_read, result_field, result_fields
from dbmine.syntax import Fields, Node, array, cast, literal, sql, struct

Model = TypeVar("Model")

MODELS = required("models", TABLE, "Model rows, as the fitting function returned them.")
MODEL_COLUMNS = "`group_key` (under `group_by`), `model`, `features`, `features_ignored`, `rows_used`, `rows_skipped`"


def model_shape(name: str, **figures: str) -> Shape:
    return Shape(
        name, {"group": "VARCHAR[]", "model": "VARCHAR", "rows_used": "BIGINT", "rows_skipped": "BIGINT", **figures}
    )


def model_columns(shape: Shape, selection: Selection) -> dict[str, Node]:
    def names(listed: Sequence[str]) -> Node:
        return cast(array(map(literal, listed)), "VARCHAR[]")

    return {
        "model": cast(result_field("model"), "JSON"),
        "features": names([feature.name for feature in selection.features]),
        "features_ignored": names(selection.ignored),
        **result_fields(*list(shape.fields)[2:]),
    }


def group_key(columns: Sequence[Column]) -> Fields:
    return {"group_key": struct(group_columns(columns))} if columns else {}


def model_rows(shape: Shape, groups: Groups, rows: Sequence[Mapping[str, Any]]) -> Result:
    """One row for each group, by the shape's field names. What a row leaves out is NULL."""
    keys, (_, *names) = groups.keys(np.arange(len(rows))).to_pylist(), shape.fields
    return Result.of_rows(shape, [(key, *map(row.get, names)) for key, row in zip(keys, rows, strict=True)])


class GroupLookup:
    """Finds each scored row's model by its group's value. A join would reorder the rows and lose the NULL group."""

    def __init__(self, keys: Sequence[Column]) -> None:
        self.keys = keys

    def fields(self, values: Sequence[Node]) -> dict[str, Node]:
        """What the models' side feeds, given the SQL of its key's values."""
        return {"key": _key(list(map(without_nan, self.keys, values)))} if self.keys else {}

    def scored_fields(self, schema: Schema, features: Sequence[Column]) -> Fields:
        fields = feature_fields([column for column in features if column.kind in FEATURE_KINDS])
        values, conditions = [], []
        for part in self.keys:
            column = schema.find(part.name, "the models' group_by")
            value = without_nan(column, column.sql)
            if column.type != part.type:
                # A value that the model's type would round, or can't hold, is in no group.
                own, value = value, cast(value, part.type, lenient=True)
                back = cast(value, column.type, lenient=True)
                conditions.append(sql("$back IS NOT DISTINCT FROM $own", back=back, own=own))
            values.append(value)
        key = _key(values) if values else literal(True)
        for condition in conditions:
            key = sql("CASE WHEN $condition THEN $key END", condition=condition, key=key)
        return {**fields, "key": key} if self.keys or not fields else fields

    def keys_of_groups(self, table: Table, groups: Groups) -> list:
        """From a training table that was fed `fields`."""
        if not self.keys or not table.rows:
            return [None] * groups.count
        return pa.chunked_array(table.pop("key")).take(groups.members).to_pylist()

    def index(self, keys: list, models: Sequence[Model | None]) -> tuple[list[Model], Callable[[pa.Array], np.ndarray]]:
        """The models that exist, and what gives a scored batch's indexes into them: -1 for a row with none."""
        fitted = [(key, model) for key, model in zip(keys, models, strict=True) if model is not None]
        if not self.keys:
            same = lru_cache(4)(lambda rows: np.full(rows, len(fitted) - 1, np.int32))
            return [model for _, model in fitted], lambda batch: same(len(batch))
        from dbmine.features.key_index import find_keys, key_index

        index = key_index([[key for key, _ in fitted]])
        return [model for _, model in fitted], lambda batch: find_keys(index, batch.field("key"))


class StoredModels:
    """The plan's view of a table of model rows."""

    def __init__(self, schema: Schema, parameter: str = "models") -> None:
        self._parameter = parameter
        model, key = schema.get("model"), schema.get("group_key")
        if model is None:
            raise MiningError(
                f"{parameter} must be rows from a _fit function, with a 'model' column. {schema.listing()}"
            )
        if model.type not in ("JSON", "VARCHAR"):
            raise MiningError("the 'model' column must be JSON or VARCHAR. Keep models in a table or in Parquet.")
        if key and not (key.kind == "struct" and key.children):
            raise MiningError(f"group_key must be a struct, as the _fit function returned it, but is {key.type}.")
        self.model = cast(model.sql, "VARCHAR")
        self.lookup = GroupLookup(key.children if key else ())
        self.key_values = [
            sql("struct_extract(group_key, $name)", name=literal(part.name)) for part in self.lookup.keys
        ]

    def feeds(self) -> dict[str, Feed]:
        return {self._parameter: Feed({"model": self.model, **self.lookup.fields(self.key_values)})}

    def report(self, shape: Shape, rows: Callable[[str], Iterable[Sequence[Any]]], **columns: Node) -> Plan:
        """A plan that lists each model's `rows`. The shape's first field is `group`."""
        group = cast(array(cast(value, "VARCHAR") for value in self.key_values), "VARCHAR[]")

        def fit(tables: Mapping[str, Table], _: Workers) -> Result:
            models = zip(*map(tables[self._parameter].values, ("group", "model")), strict=True)
            return Result.of_rows(
                shape, [(key, *row) for key, text in models if text is not None for row in rows(text)]
            )

        feeds = {self._parameter: Feed({"model": self.model, "group": group})}
        return Plan(
            feeds, fit, shape, result_fields(*list(shape.fields)[1:]) | columns, keys=group_key(self.lookup.keys)
        )

    def scored_fields(self, schema: Schema) -> Fields:
        """Every column that could be a feature, since only running the query shows which ones the models use.

        Text is slow to pass, so it is left empty unless the result `reads` it.
        """
        texts = {feature_field(column) for column in schema.columns if column.kind == "text"}
        fields = self.lookup.scored_fields(schema, schema.columns)
        return {name: if_read(name, value) if name in texts else value for name, value in fields.items()}

    def load(self, table: Table, parse: Callable[[str], Model]) -> tuple[list, list[Model | None]]:
        """Each row's key and model."""
        texts = table.values("model")
        if not self.lookup.keys and len(texts) != 1:
            advice = "Keep their group_key column, or filter them to one." if texts else "Fit one first."
            raise MiningError(f"{self._parameter} has {len(texts):,} rows, and one model is needed. {advice}")
        keys = table.values("key") if self.lookup.keys else [None]
        if len(set(keys)) < len(keys):
            names = show([part.name for part in self.lookup.keys])
            raise MiningError(f"{self._parameter} has several rows for one group of {names}. Filter them to one each.")
        return keys, [None if text is None else parse(text) for text in texts]


def _key(values: Sequence[Node]) -> Node:
    return sort_key(struct({f"part{index}": value for index, value in enumerate(values)}))
