"""`evaluate`, `class_metrics` and `confusion_matrix`, for predictions from anywhere."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.evaluation import figures
from dbmine.evaluation.outcomes import Outcomes, in_memory, in_passes
from dbmine.features.basket_columns import common_item
from dbmine.features.groups import group_fields
from dbmine.features.keys import comparable, key_sql
from dbmine.features.schema import Column
from dbmine.features.selection import NUMERIC
from dbmine.features.slabs import groups_in
from dbmine.features.table import Table
from dbmine.functions.arguments import COLUMN, GROUP_BY, PREFIX, TABLE, Parameter, required
from dbmine.functions.declaration import Arguments, Feed, Plan, Result, Shape, TableFunction, in_code, result_field
from dbmine.functions.reports import Part, report_plan, report_result
from dbmine.syntax import Node, call, cast, column, sql

_OF_CHANCES = ("mae", "rmse", "rae", "rrse", "log_loss", "auc")
PREDICTIONS = required("tbl", TABLE, "Predicted rows.")
ACTUAL = required("actual", COLUMN, "The column of true classes. Rows where it is NULL are left out.")
_PROBABILITIES = Parameter("probabilities", COLUMN, "A MAP from each class to its probability.")


Report = Callable[[Outcomes, Workers], Part]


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
        table = tables["tbl"]
        groups = groups_in(table, keys, workers)
        found = (
            in_memory(table, groups, common, workers)
            if table.blocks is None
            else in_passes(table.blocks, groups, common)
        )
        return report_result(shape, groups, (report(each, workers) for each in found))

    typed = {
        name: cast(result_field(name), common.type) for name in ("class", "actual", "predicted") if name in shape.fields
    }
    plan = report_plan({"tbl": feed}, fit, shape, keys, typed)
    unwanted = _OF_CHANCES if "accuracy" in shape.fields and not maps else ()
    columns = {name: value for name, value in plan.columns.items() if name not in unwanted}
    return replace(plan, columns=columns, in_passes=fit, growth=4)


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


def _overall(found: Outcomes, workers: Workers) -> Part:
    of_chances = figures.of_chances(*found.errors, found.areas(workers)) if found.errors[0].any() else {}
    return {"group": found.groups, **figures.overall(found.matrix), **of_chances}


def _by_class(found: Outcomes, workers: Workers) -> Part:
    columns = figures.by_class(found.matrix) | ({"auc": found.areas(workers)} if found.errors[0].any() else {})
    groups = np.repeat(found.groups, found.matrix.shape[1])
    return {"group": groups, "class": found.classes, **{name: each.ravel() for name, each in columns.items()}}


def _cells(found: Outcomes, _: Workers) -> Part:
    k, is_listed = found.matrix.shape[1], np.ones(found.matrix.shape, bool)
    is_listed[..., k] = found.matrix[..., k].any(axis=1, keepdims=True)
    places, actual, predicted = np.nonzero(is_listed)
    return {
        "group": found.groups[places],
        "actual": found.classes.take(places * k + actual),
        "predicted": found.classes.take(pa.array(places * k + predicted, mask=predicted == k)),
        "count": found.matrix[is_listed],
    }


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
