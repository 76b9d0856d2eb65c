"""`correlations`."""

from typing import Any

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, too_wide
from dbmine.features.groups import Groups
from dbmine.features.selection import NUMERIC
from dbmine.features.table import Table
from dbmine.functions.arguments import FEATURE_OPTIONS, GROUP_BY, PREFIX, TABLE, Parameter, choice, number, required
from dbmine.functions.declaration import Arguments, Plan, Result, Shape, TableFunction
from dbmine.functions.feature_input import FeatureInput, report_result
from dbmine.functions.summing import Sums, can_sum, summing
from dbmine.preparation.products import Products
from dbmine.preparation.scatter import correlations, products_of, rank_correlations

Array = np.ndarray
_PAIRS = Shape(
    "correlations",
    {
        "group": "VARCHAR[]",
        "a": "VARCHAR",
        "b": "VARCHAR",
        "correlation": "DOUBLE",
        "redundant": "BOOLEAN",
        "n": "BIGINT",
    },
)


def _plan_correlations(arguments: Arguments) -> Plan:
    source = FeatureInput(arguments, NUMERIC)
    for column, feature in zip(source.selection.columns, source.selection.features, strict=True):
        if feature.type == "category" and column.kind != "boolean":
            raise MiningError(
                f"{show(column.name)} has no order to correlate. Give one with ordinal, or use feature_relevance."
            )
    names = np.array([column.name for column in source.selection.columns], object)
    pairs = np.triu_indices(len(names), 1)

    def rows(found: Array, counts: Array) -> dict[str, Any]:
        is_redundant = abs(found[pairs]) >= arguments["threshold"] - 1e-12
        return {
            "a": names[pairs[0]],
            "b": names[pairs[1]],
            "correlation": found[pairs],
            "redundant": is_redundant,
            "n": counts[pairs],
        }

    def pearson(found: Products) -> dict[str, Any]:
        if (wide := np.isinf(found.span)).any():
            raise too_wide(names[wide.argmax()])
        return rows(*correlations(found))

    def of_sums(sums: Sums, count: int, workers: Workers) -> Result:
        return report_result(_PAIRS, Groups(Table(), (), workers), [pearson(sums.products) if count else {}])

    if arguments["method"] == "spearman":
        return source.reporting(_PAIRS, lambda group: rows(*rank_correlations(group.values, group.workers)))
    plan = source.reporting(_PAIRS, lambda group: pearson(products_of(group.values, group.workers)))
    return summing(plan, source, of_sums, only_complete=False) if can_sum(source) else plan


CORRELATIONS = TableFunction(
    name="correlations",
    description="The correlation of each two features, on the rows that have both.",
    returns="The `group_by` columns, `a`, `b`, `correlation`, `redundant`, `n`",
    example="FROM correlations('customers') ORDER BY a, b",
    parameters=(
        required("tbl", TABLE, "The rows."),
        Parameter("method", choice("pearson", "spearman"), "`'pearson'` or `'spearman'`.", "pearson"),
        Parameter(
            "threshold",
            number("in (0, 1]", lambda value: 0 < value <= 1),
            "A pair this correlated, either way, is `redundant`.",
            0.9,
        ),
        *FEATURE_OPTIONS,
        GROUP_BY,
        PREFIX,
    ),
    shapes=(_PAIRS,),
    plan=_plan_correlations,
)
