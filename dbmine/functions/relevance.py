"""`feature_relevance`."""

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.keys import factorize, key_sql, used_codes
from dbmine.features.selection import CATEGORICAL, NUMERIC
from dbmine.features.stacks import Stack, map_stacks
from dbmine.functions.arguments import FEATURE_OPTIONS, GROUP_BY, PREFIX, TABLE, required
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, in_code
from dbmine.functions.feature_input import AllGroups, FeatureInput
from dbmine.functions.reports import Part
from dbmine.functions.tree_training import MAX_CLASSES, TARGET

Array = np.ndarray
_FIGURES = ("info_gain", "gain_ratio", "chi_squared", "p_value")
_RELEVANCE = Shape("relevance", {"group": "VARCHAR[]", "feature": "VARCHAR", **dict.fromkeys(_FIGURES, "DOUBLE")})


def class_codes(codes: Array) -> Array:
    """From 0 with no gaps."""
    used, classes = used_codes(codes)
    if len(used) > MAX_CLASSES:
        raise MiningError(
            f"the target has {len(used):,} distinct values, which is too many. Cut it into ranges with discretize."
        )
    return classes


def _plan_relevance(arguments: Arguments) -> Plan:
    target = arguments["tbl"].find(arguments["target"], "target")
    source = FeatureInput(arguments, (*NUMERIC, *CATEGORICAL), [target])
    source.add_extra(
        {"target": key_sql(target)}, lambda tables, workers: factorize(tables["tbl"].pop("target"), workers).codes
    )
    return source.reporting(_RELEVANCE, _report)


def _report(table: AllGroups) -> list[Part]:
    labels, names = table.extra, pa.array([feature.name for feature in table.features])
    class_count = int(labels.max()) + 1
    if class_count > MAX_CLASSES:
        table.groups.each(lambda rows: class_codes((own := labels[rows])[own >= 0]))

    def of_stack(stack: Stack, workers: Workers) -> Part:
        from scipy.special import chdtrc

        from dbmine.preparation.entropy import relevance, weighted_logs

        own = labels[None] if stack.rows is None else np.where(stack.rows < 0, np.int32(-1), labels[stack.rows])
        logs = weighted_logs(own.shape[1])

        def judge(place: int) -> Array:
            columns, orders = stack.ordered(place)
            return relevance(columns, orders, own, table.features[place].is_labelled, logs, class_count)

        found = np.stack(workers.map(judge, range(len(names))), axis=1)
        is_judged = found[:, 0, 0] >= 0
        order = np.argsort(-found[is_judged, :, 0].round(12), axis=1, kind="stable")
        *figures, freedom = np.take_along_axis(found[is_judged], order[..., None], axis=1).reshape(-1, 4).T
        chances = np.where(freedom, chdtrc(np.maximum(freedom, 1), figures[2]), 1)
        return {
            "group": stack.groups[is_judged].repeat(len(names)),
            "feature": names.take(order.ravel()),
            **dict(zip(_FIGURES, [*figures, chances], strict=True)),
        }

    return map_stacks(of_stack, table.values, table.groups, table.workers)


FEATURE_RELEVANCE = TableFunction(
    name="feature_relevance",
    description="How much each feature, on its own, says about a target.",
    returns=f"The `group_by` columns, `feature`, {in_code(_FIGURES)}",
    example="FROM feature_relevance('history', 'churned') ORDER BY info_gain DESC, feature",
    parameters=(required("tbl", TABLE, "The rows."), TARGET, *FEATURE_OPTIONS, GROUP_BY, PREFIX),
    shapes=(_RELEVANCE,),
    plan=_plan_relevance,
)
