"""`evaluate`, `class_metrics` and `confusion_matrix`, for predictions from anywhere."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.evaluation import figures
from dbmine.features.basket_columns import common_item
from dbmine.features.groups import Groups, Rows, group_fields
from dbmine.features.keys import comparable, factorize, key_sql, key_text, used_codes
from dbmine.features.schema import Column
from dbmine.features.selection import NUMERIC
from dbmine.features.table import Table, doubles
from dbmine.functions.arguments import COLUMN, GROUP_BY, PREFIX, TABLE, Parameter, required
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, in_code, result_field
from dbmine.functions.feature_input import report_plan, report_result
from dbmine.syntax import Node, call, cast, column, sql

Array = np.ndarray
_MAX_CLASSES = 2000
_OF_CHANCES = ("mae", "rmse", "rae", "rrse", "log_loss", "auc")
PREDICTIONS = required("tbl", TABLE, "Predicted rows.")
ACTUAL = required("actual", COLUMN, "The column of true classes. Rows where it is NULL are left out.")
_PROBABILITIES = Parameter("probabilities", COLUMN, "A MAP from each class to its probability.")


class _Outcomes(NamedTuple):
    classes: pa.Array
    matrix: Array
    actual: Array
    chances: Array
    """These two are for the rows that have probabilities."""


Report = Callable[[_Outcomes], Mapping[str, Any]]


def _as_class(own: Column, common: Column, value: Node) -> Node:
    return key_sql(common, value if own.type == common.type else cast(value, common.type))


def _common_class(columns: list[Column]) -> Column:
    kinds = {each.kind for each in columns} - {"null"}
    if len({each.type for each in columns}) > 1 and kinds <= {"boolean", *NUMERIC} and kinds - {"integer"}:
        # 1.0 and 1 are one class, and so are true and 1.
        return Column("class", "DOUBLE", "real") if "real" in kinds else Column("class", "BIGINT", "integer")
    return common_item(columns)


def _plan(report: Report, shape: Shape, arguments: Arguments) -> Plan:
    schema = arguments["tbl"]
    actual, predicted = (schema.find(arguments[name], name) for name in ("actual", "predicted"))
    keys, maps = schema.find_all(arguments["group_by"], "group_by"), _probabilities(arguments, shape)
    common = _common_class([actual, predicted, *(maps.children[:1] if maps else ())])
    fields = {
        "actual": _as_class(actual, common, comparable(actual)),
        "predicted": _as_class(predicted, common, comparable(predicted)),
    }
    fields |= group_fields(keys)
    feed = Feed(fields | {"count": sql("count(*)")}, group_by=[comparable(each) for each in (actual, predicted, *keys)])
    if maps:
        each = _as_class(maps.children[0], common, column("__dbmine_class"))
        listed = sql("list_transform(map_keys($maps), LAMBDA __dbmine_class: $each)", maps=maps.sql, each=each)
        feed = Feed(fields | {"classes": listed, "chances": cast(call("map_values", maps.sql), "DOUBLE[]")})

    def fit(tables: Mapping[str, Table], workers: Workers) -> Result:
        groups, outcomes = Groups(tables["tbl"], keys, workers), _reader(tables["tbl"], common, workers)
        return report_result(
            shape, groups, groups.each(lambda rows: report(found) if (found := outcomes(rows)) else {})
        )

    typed = {
        name: cast(result_field(name), common.type) for name in ("class", "actual", "predicted") if name in shape.fields
    }
    plan = report_plan({"tbl": feed}, fit, shape, keys, typed)
    unwanted = _OF_CHANCES if "accuracy" in shape.fields and not maps else ()
    return replace(plan, columns={name: value for name, value in plan.columns.items() if name not in unwanted})


def _probabilities(arguments: Arguments, shape: Shape) -> Column | None:
    schema, name = arguments["tbl"], arguments.get("probabilities")
    if name is None:
        found = (
            schema.get("probabilities") if "class" in shape.fields and arguments["predicted"] == "prediction" else None
        )
        return found if found and found.kind == "map" else None
    found = schema.find(name, "probabilities")
    if found.kind != "map" or found.children[1].kind not in NUMERIC:
        raise MiningError(
            f"probabilities must name a MAP from class to number, but {show(found.name)} is {found.type}. "
            "For two classes, make one as in MAP {true: p, false: 1 - p}."
        )
    return found


def _reader(table: Table, common: Column, workers: Workers) -> Callable[[Rows], _Outcomes | None]:
    counts, has_chances = table.doubles("count") if table.has("count") else None, table.has("chances")
    starts, listed, chances = np.zeros(table.rows + 1, np.int64), list[pa.Array](), np.zeros(0)
    if has_chances:
        from dbmine.features.lists import unnest

        (starts, listed), chances = unnest(table.pop("classes")), doubles(unnest(table.pop("chances"))[1])
        if (wrong := ~((chances >= 0) & (chances <= 1 + 1e-9))).any():
            raise MiningError(f"a probability is from 0 to 1, but one is {chances[wrong][0]:g}.".replace("nan", "NULL"))
    codes, values = factorize([*table.pop("actual"), *table.pop("predicted"), *listed], workers)
    (actuals, predictions, keys), texts = np.split(codes, [table.rows, 2 * table.rows]), key_text(common, values)

    def outcomes(rows: Rows) -> _Outcomes | None:
        rows = np.arange(table.rows)[rows]
        rows = rows[actuals[rows] >= 0]
        if not len(rows):
            return None
        lengths = starts[rows + 1] - starts[rows]
        entries = np.arange(lengths.sum()) + np.repeat(starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        guesses = np.where(predictions[rows] < 0, len(texts), predictions[rows])
        used, places = used_codes(np.concatenate([actuals[rows], guesses, keys[entries], [len(texts)]]))
        actual, guessed, named = np.split(places[:-1], [len(rows), 2 * len(rows)])
        if (k := len(used) - 1) > _MAX_CLASSES:
            raise MiningError(
                f"there are {k:,} classes, and the limit is {_MAX_CLASSES:,}. Are these the right columns?"
            )
        matrix = np.bincount(actual * (k + 1) + guessed, None if counts is None else counts[rows], k * (k + 1))
        spread = np.zeros((np.count_nonzero(lengths), k))
        spread[np.repeat(np.arange(len(spread)), lengths[lengths > 0]), named] = chances[entries]
        return _Outcomes(texts.take(used[:-1]), matrix.reshape(k, k + 1).astype(np.int64), actual[lengths > 0], spread)

    return outcomes


def _overall(found: _Outcomes) -> dict[str, list]:
    row = figures.overall(found.matrix) | (figures.of_chances(found.actual, found.chances) if len(found.actual) else {})
    return {name: [value] for name, value in row.items()}


def _by_class(found: _Outcomes) -> dict[str, Any]:
    return {"class": found.classes, **figures.by_class(found.matrix), "auc": figures.areas(found.actual, found.chances)}


def _cells(found: _Outcomes) -> dict[str, Any]:
    matrix = found.matrix if found.matrix[:, -1].any() else found.matrix[:, :-1]
    actual, predicted = np.divmod(np.arange(matrix.size), matrix.shape[1])
    guesses = pa.array(predicted, mask=predicted == len(matrix))
    return {"actual": found.classes.take(actual), "predicted": found.classes.take(guesses), "count": matrix.ravel()}


def _declare(name: str, report: Report, description: str, fields: dict[str, str], *options: Parameter) -> TableFunction:
    shape = Shape(name, {"group": "VARCHAR[]", **fields})
    return TableFunction(
        name=name,
        description=description,
        returns=f"The `group_by` columns, {in_code(fields)}",
        example=f"WITH tested AS (FROM tree_cross_validate('history', 'churned')) FROM {name}('tested', 'churned')",
        parameters=(
            PREDICTIONS,
            ACTUAL,
            Parameter("predicted", COLUMN, "The column of predictions.", "prediction"),
            *options,
            GROUP_BY,
            PREFIX,
        ),
        shapes=(shape,),
        plan=partial(_plan, report, shape),
    )


EVALUATE = _declare(
    "evaluate",
    _overall,
    "How often predictions are right. The columns from `mae` on come with `probabilities`.",
    dict.fromkeys(("n", "correct", "incorrect"), "BIGINT")
    | dict.fromkeys(("accuracy", "baseline_accuracy", "balanced_accuracy", "kappa", *_OF_CHANCES), "DOUBLE"),
    _PROBABILITIES,
)

CLASS_METRICS = _declare(
    "class_metrics",
    _by_class,
    "How well each class is predicted.",
    {"class": "VARCHAR", "n": "BIGINT"}
    | dict.fromkeys(("precision", "recall", "f1", "false_positive_rate", "auc"), "DOUBLE"),
    replace(
        _PROBABILITIES,
        help="A MAP from each class to its probability, for `auc`. By default the one beside `prediction`.",
    ),
)

CONFUSION_MATRIX = _declare(
    "confusion_matrix",
    _cells,
    "How many rows of each class are predicted as each, zeros included.",
    {"actual": "VARCHAR", "predicted": "VARCHAR", "count": "BIGINT"},
)
