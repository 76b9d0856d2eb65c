"""`impute`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from dbmine.errors import MiningError, show
from dbmine.features.matrix import all_categories
from dbmine.features.misread import complaint, marker_finding, marker_sql
from dbmine.features.schema import Column
from dbmine.features.selection import CATEGORICAL, NUMERIC, select_features
from dbmine.functions.arguments import FEATURE_OPTIONS, GROUP_BY, TABLE, TEXT_COLUMNS, Parameter, choice, required
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, result_field
from dbmine.functions.feature_input import AllGroups, Group
from dbmine.functions.preparing import (
    REFERENCE,
    Apply,
    Preparation,
    by_group,
    element,
    learnt_of_each,
    narrowed,
    row_lists,
    summaries,
    widened,
)
from dbmine.functions.tree_training import tree_settings
from dbmine.preparation.summaries import typical
from dbmine.syntax import Node, literal, sql

Array = np.ndarray
Fills = Callable[[Array, Array], Array]
_USABLE = (*NUMERIC, *CATEGORICAL)
_TOO_LONG = "has numbers too long to copy exactly. Cast it to VARCHAR."
_SHAPE = Shape("fills", {"numbers": "DOUBLE[]", "texts": "VARCHAR[]"}, extends_rows=True)


def _plan(arguments: Arguments) -> Plan:
    method, preparation = arguments["method"], Preparation(arguments, _USABLE)
    filled = preparation.columns
    for column in filled:
        if column.kind not in _USABLE:
            raise MiningError(
                f"{show(column.name)} is {column.type}, and only numbers, text, enums and booleans are filled."
            )
    if method == "tree":  # Every usable column helps to guess.
        schema, everything = arguments["tbl"], {**arguments, "features": None, "ordinal": None}
        others = select_features(
            schema, everything, _USABLE, schema.find_all(arguments["group_by"], "group_by")
        ).columns
        helping = [each.name for each in others if arguments[preparation.table].get(each.name)]
        preparation = Preparation({**arguments, "features": [*(each.name for each in filled), *helping]}, _USABLE)
    numbers, texts = (
        [place for place, each in enumerate(filled) if (each.kind in NUMERIC) == side] for side in (True, False)
    )

    # A value is copied by way of a DOUBLE, so feeding the rows checks that each comes through unchanged.
    sources = [preparation.source.selection.columns[place] for place in numbers if method in ("mode", "tree")]
    checks = {
        f"exact {each.name}": sql("$value IS NULL", value=widened(each, "impute", _TOO_LONG))
        for each in sources
        if each.type not in ("FLOAT", "DOUBLE")
    }
    preparation.source.add_extra(checks, lambda tables, workers: None)

    def typical_values(table: AllGroups) -> Fills:
        parts = [
            summaries(table, places, partial(typical, method=own), 1)
            for places, own in ((numbers, method), (texts, "mode"))
        ]
        fills = by_group(np.hstack(parts)[:, np.argsort(numbers + texts)], len(filled))
        return lambda _, groups: fills[groups]

    def guesses(table: AllGroups) -> Fills:
        from dbmine.preparation.imputing import Guessers, fit_guesser

        def fit(group: Group) -> list:
            values, is_needed = group.values, np.isnan(group.values).any(axis=0) | (preparation.table == "reference")
            return [
                fit_guesser(values, group.features, place, tree_settings({}), group.workers)
                if is_needed[place]
                else None
                for place in range(len(filled))
            ]

        learnt = learnt_of_each(table, fit)
        guessers = [Guessers([own[place] for own in learnt]) for place in range(len(filled))]
        return lambda values, groups: np.column_stack(
            [each.guess(values, place, groups) for place, each in enumerate(guessers)]
        )

    def learn(table: AllGroups) -> Apply:
        labels, firsts = all_categories([table.features[place] for place in texts])
        fills = guesses(table) if method == "tree" else typical_values(table)

        def apply(values: Array, groups: Array) -> list[pa.Array]:
            own = fills(values, groups)
            codes = pa.array((own[:, texts] + firsts).ravel(), from_pandas=True).cast(pa.int64())
            return [row_lists(own[:, numbers], len(groups)), row_lists(labels.take(codes), len(groups))]

        return apply

    replaced = {
        filled[place].name: _filled(filled[place], element(result_field("numbers"), at), method)
        for at, place in enumerate(numbers)
    }
    replaced |= {
        filled[place].name: _filled(filled[place], element(result_field("texts"), at), "mode")
        for at, place in enumerate(texts)
    }
    for suspect in preparation.source.selection.suspects if arguments["reference"] else ():
        if suspect.column.name in replaced:
            replaced[suspect.column.name] = _refusing_markers(suspect.column, replaced[suspect.column.name])
    return preparation.plan(_SHAPE, learn, {}, replaced, reads_rows=method == "tree")


def _refusing_markers(column: Column, filled: Node) -> Node:
    """With a reference the rows stream past the fit, which would have refused them."""
    finding = marker_finding(column, ["<value>"])
    message = sql(
        "replace($text, '<value>', $marker)", text=literal(f"impute: {complaint([finding])}"), marker=column.sql
    )
    return sql(
        "CASE WHEN $marker IS NULL THEN $filled ELSE error($message) END",
        marker=marker_sql(column),
        filled=filled,
        message=message,
    )


def _filled(column: Column, fill: Node, method: str) -> Node:
    """A mean need not be whole, so whole numbers and decimals become doubles, as with coalesce(x, avg(x))."""
    if column.type in ("FLOAT", "DOUBLE"):  # NaN is missing too.
        return sql(
            "CASE WHEN $value <> 'nan' THEN $value ELSE $fill END", value=column.sql, fill=narrowed(fill, column)
        )
    if method in ("mode", "tree"):
        return sql("coalesce($value, $fill)", value=column.sql, fill=narrowed(fill, column))
    return sql("coalesce($value, $fill)", value=widened(column, "impute"), fill=fill)


IMPUTE = TableFunction(
    name="impute",
    description="Fills missing values in place.",
    returns="The rows of `tbl`",
    example="SELECT plan, count(*) AS customers FROM impute('customers', features := ['plan']) GROUP BY ALL "
    "ORDER BY plan",
    parameters=(
        required("tbl", TABLE, "The rows."),
        Parameter(
            "method",
            choice("mean", "median", "mode", "tree"),
            "`'mean'`, `'median'`, `'mode'`, or `'tree'` for the likeliest value given the other columns. Text "
            "has no mean or median, and gets the mode.",
            "mean",
        ),
        *FEATURE_OPTIONS[:2],
        REFERENCE,
        GROUP_BY,
        TEXT_COLUMNS,
    ),
    shapes=(_SHAPE,),
    plan=_plan,
)
