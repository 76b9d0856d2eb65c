"""`correlations`."""

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, too_wide
from dbmine.features.groups import Groups
from dbmine.features.selection import NUMERIC
from dbmine.features.stacks import Stack, map_stacks
from dbmine.features.table import Table
from dbmine.functions.arguments import FEATURE_OPTIONS, GROUP_BY, PREFIX, TABLE, Parameter, choice, number, required
from dbmine.functions.declaration import Arguments, Plan, Result, Shape, TableFunction
from dbmine.functions.feature_input import AllGroups, FeatureInput
from dbmine.functions.reports import Part, report_result
from dbmine.functions.summing import Sums, can_sum, summing
from dbmine.preparation.products import Products
from dbmine.preparation.scatter import correlations, products_of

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
    names = pa.array([column.name for column in source.selection.columns])
    pairs = np.triu_indices(len(names), 1)

    def rows(groups: Array, found: Array, counts: Array) -> Part:
        """From [groups, features, features]."""
        own = found[:, *pairs].ravel()
        return {
            "group": np.repeat(groups, len(pairs[0])),
            "a": names.take(np.tile(pairs[0], len(groups))),
            "b": names.take(np.tile(pairs[1], len(groups))),
            "correlation": own,
            "redundant": abs(own) >= arguments["threshold"] - 1e-12,
            "n": counts[:, *pairs].ravel(),
        }

    def pearson(groups: Groups, own: Array, found: Products) -> Part:
        for place, feature in np.argwhere(np.isinf(found.span))[:1].tolist():
            raise groups.blame(own[place], str(too_wide(names[feature].as_py())))
        return rows(own, *correlations(found))

    def of_sums(sums: Sums, count: int, workers: Workers) -> Result:
        groups, found = Groups(Table(), (), workers), Products(*(each[None] for each in sums.products))
        return report_result(_PAIRS, groups, [pearson(groups, np.zeros(1, int), found)] if count else [])

    def report(table: AllGroups) -> list[Part]:
        def of_stack(stack: Stack, workers: Workers) -> Part:
            if arguments["method"] == "pearson":
                return pearson(table.groups, stack.groups, products_of(stack, workers))
            from dbmine.preparation.ranks import rank_correlations

            return rows(stack.groups, *rank_correlations(stack, workers))

        return map_stacks(of_stack, table.values, table.groups, table.workers, len(names))

    plan = source.reporting(_PAIRS, report)
    is_summed = arguments["method"] == "pearson" and can_sum(source)
    return summing(plan, source, of_sums, only_complete=False) if is_summed else plan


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
