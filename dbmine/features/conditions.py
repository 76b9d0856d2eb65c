"""Tests on a feature as SQL that a user can paste into a WHERE clause."""

from collections.abc import Sequence

from sqlglot import exp

from dbmine.features.ranges import Axis, Number
from dbmine.features.schema import Column
from dbmine.syntax import Node, call, literal, number_literal, sql


def in_range(column: Column, axis: Axis, low: Number | None, high: Number | None, has_nan: bool) -> Node:
    """From `low`, up to but not `high`. Missing values fail."""
    value = call("epoch", column.sql) if column.type == "INTERVAL" else column.sql
    tests: list[Node] = []
    for template, bound in (("$value >= $bound", low), ("$value < $bound", high)):
        if bound is not None:
            text = axis.spell_value(bound)
            is_time = column.kind == "time" and column.type != "INTERVAL"
            tests.append(sql(template, value=value, bound=literal(text) if is_time else number_literal(text)))
    if high is None and has_nan:  # NaN is above all numbers.
        tests.append(sql("NOT isnan($value)", value=value))
    return exp.and_(*tests) if tests else sql("$value IS NOT NULL", value=column.sql)


def among(column: Column, kept: Sequence[str], others: Sequence[str]) -> Node:
    """One of the `kept` values, spelled through the `others` if those are fewer. Missing values fail."""
    if not others:
        return sql("$value IS NOT NULL", value=column.sql)
    if column.kind == "boolean":
        return column.sql if kept[0] == "true" else exp.not_(column.sql)
    listed = kept if len(kept) <= max(3, len(others)) else others
    if len(listed) == 1:
        return sql("$value = $one" if listed is kept else "$value <> $one", value=column.sql, one=literal(listed[0]))
    test = exp.In(this=column.sql, expressions=list(map(literal, listed)))
    return test if listed is kept else exp.not_(test)


def is_missing(column: Column, has_nan: bool) -> Node:
    return sql("coalesce(isnan($value), true)" if has_nan else "$value IS NULL", value=column.sql)
