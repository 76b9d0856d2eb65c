"""`discretize`."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.errors import MiningError, show
from dbmine.features.keys import factorize, key_sql
from dbmine.features.ranges import Axis
from dbmine.features.selection import NUMERIC
from dbmine.functions.arguments import (
    COLUMN,
    COLUMNS,
    GROUP_BY,
    PREFIX,
    TABLE,
    Parameter,
    ValueKind,
    choice,
    is_number,
    per_column,
    required,
    whole,
)
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, result_field
from dbmine.functions.feature_input import AllGroups, Group
from dbmine.functions.preparing import REFERENCE, Apply, Preparation, element, learnt_of_each, row_lists
from dbmine.functions.relevance import class_codes
from dbmine.preparation import discretizing
from dbmine.syntax import struct

Array = np.ndarray
_SHAPE = Shape("bins", {"bins": "INTEGER[]", "labels": "VARCHAR[]"}, extends_rows=True)


def _edges(value: Any) -> list | None:
    fits = isinstance(value, list) and all(map(is_number, value)) and all(low < high for low, high in pairwise(value))
    return value if fits else None


def _for_all_or_each(wanted: str, parse: Any) -> ValueKind:
    return ValueKind(
        f"{wanted}, or a struct of such lists by feature",
        lambda value: per_column("", parse).parse(value) if isinstance(value, dict) else parse(value),
    )


def _by_feature(preparation: Preparation, arguments: Arguments, option: str) -> dict[int, list]:
    given = arguments[option]
    if isinstance(given, list):
        return dict.fromkeys(range(len(preparation.columns)), given)
    return preparation.source.selection.per_feature(given, option)


def _plan(arguments: Arguments) -> Plan:
    method, bins = arguments["method"], arguments["bins"]
    if (method == "mdl") != (arguments["target"] is not None):
        raise MiningError("method := 'mdl' and target go together. Give both, or neither.")
    if method == "kmeans" and bins > 100:
        raise MiningError(f"method := 'kmeans' makes at most 100 bins, but bins is {bins:,}.")
    preparation = Preparation(arguments, NUMERIC, [arguments["target"]] if arguments["target"] else [])
    columns, fixed, names = (
        preparation.columns,
        *(_by_feature(preparation, arguments, option) for option in ("edges", "labels")),
    )
    for place, column in enumerate(columns):
        if column.kind not in (*NUMERIC, *["time"] * (place not in fixed)):
            raise MiningError(
                f"{show(column.name)} is {column.type}, which can't be cut at numbers. Cast it, or leave it out."
            )
    if arguments["target"]:
        target = key_sql(arguments[preparation.table].find(arguments["target"], "target"))
        preparation.source.add_extra(
            {"target": target},
            lambda tables, workers: factorize(tables[preparation.table].pop("target"), workers).codes,
        )
    axes = list(map(Axis, preparation.source.selection.columns, preparation.source.selection.features))

    def edges_of(group: Group, place: int) -> list:
        values, axis = group.values[:, place], axes[place]
        is_known = (values == values) & (group.extra[group.rows] >= 0 if method == "mdl" else True)
        values = values[is_known]
        if place in fixed or not len(values):
            return fixed.get(place, [])
        values = values.astype(np.int64) if axis.is_whole and abs(values).max() < 2**62 else values
        if method == "mdl":
            return discretizing.by_mdl(values, class_codes(group.extra[group.rows][is_known]), axis)
        if method == "width":
            return discretizing.by_width(values, bins)
        return (discretizing.by_quantile if method == "quantile" else discretizing.by_kmeans)(values, axis, bins)

    def cut(group: Group) -> list[tuple[list, list[str]]]:
        found = group.workers.map(
            lambda place: edges_of(group, place), range(len(columns)), spread=len(group.values) > 50_000
        )
        return [
            (edges, _labels(columns[place].name, axes[place], edges, names.get(place)))
            for place, edges in enumerate(found)
        ]

    def learn(table: AllGroups) -> Apply:
        from dbmine.features import outgoing
        from dbmine.preparation.lookup import bins_of

        # SQL compares a FLOAT with a typed number as two FLOATs.
        listed = [
            (np.clip(own, -3e38, 3e38).astype(np.float32) if column.type == "FLOAT" else own, names)
            for group in learnt_of_each(table, cut)
            for column, (own, names) in zip(columns, group, strict=True)
        ]
        starts, edges = (
            np.cumsum([0, *(len(own) for own, _ in listed)]),
            np.array([edge for own, _ in listed for edge in own], float),
        )
        labels = pa.array([label for _, own in listed for label in own], pa.string())

        def apply(values: Array, groups: Array) -> list[pa.Array]:
            numbers, places, known = bins_of(values, groups, starts, edges)
            bins, codes = (outgoing.numbers(each, pa.py_buffer(known)) for each in (numbers, places))
            return [row_lists(bins, len(groups)), row_lists(outgoing.texts(labels, codes), len(groups))]

        return apply

    added = {
        name: struct({column.name: element(result_field(field), place) for place, column in enumerate(columns)})
        for name, field in (("bins", "bins"), ("bin_labels", "labels"))
    }
    return preparation.plan(_SHAPE, learn, added, {})


def _labels(name: str, axis: Axis, edges: list, given: list[str] | None) -> list[str]:
    if given is not None and len(given) != len(edges) + 1:
        raise MiningError(
            f"{show(name)} has {len(edges) + 1} bins, but labels lists {len(given)}. Edges lie between the bins, so "
            "there is one label more than edges. Equal values may leave fewer bins than asked for."
        )
    ends = ["-inf", *(axis.spell_value(edge).removesuffix(".0") for edge in edges), "inf"]
    return given or [f"{'[' if place else '('}{low}, {high})" for place, (low, high) in enumerate(pairwise(ends))]


DISCRETIZE = TableFunction(
    name="discretize",
    description="Cuts numbers into bins, numbered from 1. Equal values share a bin, so there may be fewer than "
    "asked for.",
    returns="The rows of `tbl`, with `bins` and `bin_labels`: structs with a field for each feature",
    example="SELECT bins.age AS bin, bin_labels.age AS label, count(*) AS customers "
    "FROM discretize('customers', ['age']) GROUP BY ALL ORDER BY bin",
    parameters=(
        required("tbl", TABLE, "The rows."),
        Parameter(
            "features",
            COLUMNS,
            "The columns to cut. By default every numeric one, except keys and results.",
            positional=True,
        ),
        Parameter("bins", whole(2, 10_000), "How many bins.", 4),
        Parameter(
            "method",
            choice("quantile", "width", "kmeans", "mdl"),
            "`'quantile'`, `'width'`, `'kmeans'`, or `'mdl'` with `target`.",
            "quantile",
        ),
        Parameter("target", COLUMN, "For `'mdl'`: the classes that the bins should tell apart."),
        Parameter(
            "edges",
            _for_all_or_each("a list of rising numbers", _edges),
            "Cut here instead: `[18, 65]`, or `{'age': [18, 65]}`.",
        ),
        Parameter(
            "labels", _for_all_or_each("a list of texts", COLUMNS.parse), "The bins' names, one more than the edges."
        ),
        Parameter("exclude", COLUMNS, "Columns to leave out."),
        REFERENCE,
        GROUP_BY,
        PREFIX,
    ),
    shapes=(_SHAPE,),
    plan=_plan,
)
