"""`feature_relevance`."""

from typing import Any

import numpy as np

from dbmine.errors import MiningError
from dbmine.features.keys import factorize, key_sql, used_codes
from dbmine.features.selection import CATEGORICAL, NUMERIC
from dbmine.functions.arguments import FEATURE_OPTIONS, GROUP_BY, PREFIX, TABLE, required
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, in_code
from dbmine.functions.feature_input import FeatureInput, Group, group_by_group
from dbmine.functions.tree_training import MAX_CLASSES, TARGET
from dbmine.preparation.discretizing import mdl_cuts, relevance

Array = np.ndarray
_MOST_COUNTS = 200_000_000
_FIGURES = ("info_gain", "gain_ratio", "chi_squared", "p_value")
_RELEVANCE = Shape("relevance", {"group": "VARCHAR[]", "feature": "VARCHAR", **dict.fromkeys(_FIGURES, "DOUBLE")})


def class_codes(codes: Array, values: int) -> Array:
    """From 0 with no gaps, for counting by class among so many values."""
    used, classes = used_codes(codes)
    if len(used) > MAX_CLASSES or len(used) * values > _MOST_COUNTS:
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

    def report(group: Group) -> dict[str, Any]:
        from scipy.special import chdtrc

        has_class = group.extra[group.rows] >= 0
        if not has_class.any():
            return {}
        classes = class_codes(group.extra[group.rows][has_class], int(has_class.sum()))
        width = int(classes.max()) + 1

        def judge(place: int) -> tuple[float, float, float, int]:
            values = group.values[:, place][has_class]
            is_known, counts = values == values, np.zeros((1, width), np.int64)
            if group.features[place].is_labelled and is_known.any():
                used, codes = used_codes(values[is_known].astype(np.int64))
                counts = np.bincount(
                    codes.astype(np.int64) * width + classes[is_known], minlength=len(used) * width
                ).reshape(-1, width)
            elif is_known.any():
                counts = mdl_cuts(values[is_known], classes[is_known])[2]
                counts = np.pad(counts, ((0, 0), (0, width - counts.shape[1])))
            return relevance(np.vstack([counts, np.bincount(classes[~is_known], minlength=width)]))

        gains, ratios, statistics, freedom = np.array(
            group.workers.map(judge, range(len(group.features)), spread=len(classes) > 20_000)
        ).T
        columns = (
            np.array([each.name for each in group.features], object),
            gains,
            ratios,
            statistics,
            np.where(freedom, chdtrc(np.maximum(freedom, 1), statistics), 1),
        )
        order = np.argsort(-gains.round(12), kind="stable")
        return {name: own[order] for name, own in zip(("feature", *_FIGURES), columns, strict=True)}

    return source.reporting(_RELEVANCE, group_by_group(report))


FEATURE_RELEVANCE = TableFunction(
    name="feature_relevance",
    description="How much each feature, on its own, says about a target.",
    returns=f"The `group_by` columns, `feature`, {in_code(_FIGURES)}",
    example="FROM feature_relevance('history', 'churned') ORDER BY info_gain DESC, feature",
    parameters=(required("tbl", TABLE, "The rows."), TARGET, *FEATURE_OPTIONS, GROUP_BY, PREFIX),
    shapes=(_RELEVANCE,),
    plan=_plan_relevance,
)
