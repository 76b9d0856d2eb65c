"""`outliers`."""

from functools import partial

import numpy as np
import pyarrow as pa

from dbmine.errors import MiningError, show
from dbmine.features.selection import NUMERIC
from dbmine.functions.arguments import FEATURE_OPTIONS, GROUP_BY, POSITIVE, PREFIX, TABLE, Parameter, choice, required
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, result_field, result_fields
from dbmine.functions.feature_input import AllGroups, Group
from dbmine.functions.preparing import (
    REFERENCE,
    Apply,
    Preparation,
    by_group,
    element,
    learnt_of_each,
    row_lists,
    summaries,
    widened,
)
from dbmine.preparation.scatter import scatter_of, whitening
from dbmine.preparation.summaries import usual_range
from dbmine.syntax import array, cast, literal, sql

Array = np.ndarray
_SHAPE = Shape(
    "outliers",
    {"outlier_score": "DOUBLE", "feature": "INTEGER", "caps": "DOUBLE[]"},
    extends_rows=True,
)
_RARE = 0.001
_TIE = 1 + 1e-11


def _verdicts(scores: Array, worst: Array, caps: Array | None) -> list[pa.Array]:
    """`worst` is an outlier's feature, from 1, and 0 for any other row."""
    from dbmine.features import outgoing

    known = outgoing.known_in(scores)
    listed = pa.nulls(len(scores), pa.list_(pa.float64())) if caps is None else row_lists(caps, len(scores))
    return [outgoing.numbers(scores, known), outgoing.numbers(worst, known), listed]


def _by_feature(method: str, threshold: float, clips: bool, table: AllGroups) -> Apply:
    from dbmine.preparation.lookup import worst_features

    width = len(table.features)
    ranges = by_group(summaries(table, range(width), partial(usual_range, method=method), 3), width, 3)

    def apply(values: Array, groups: Array) -> list[pa.Array]:
        scores, worst, caps = worst_features(values, groups, ranges, threshold, _TIE, clips)
        return _verdicts(scores, worst, caps if clips else None)

    return apply


def _together(threshold: float | None, table: AllGroups) -> Apply:
    from scipy.special import chdtri

    from dbmine.preparation.lookup import project

    width = len(table.features)

    def learn(group: Group) -> tuple[Array, Array, float]:
        points = group.values[~np.isnan(group.values).any(axis=1)]
        if len(points) < 2:
            return np.full(width, np.nan), np.zeros((width, width)), np.nan
        if abs(points).max() > 1e140:
            raise MiningError("the features' values can't be squared in a DOUBLE. Scale them down, or use 'iqr'.")
        found = scatter_of(points, group.workers)
        lines, rank = whitening(found)
        return found.means, lines, threshold or float(np.sqrt(chdtri(max(rank, 1), _RARE)))

    learnt = learnt_of_each(table, learn)
    centres, lines, limits = (
        by_group([own[part] for own in learnt], *shape) for part, shape in enumerate(((width,), (width, width), ()))
    )

    def apply(values: Array, groups: Array) -> list[pa.Array]:
        squares = project(values, groups, centres[:-1], lines[:-1]) ** 2
        scores = np.sqrt(squares.sum(axis=1))
        return _verdicts(scores, (squares.argmax(axis=1).astype(np.int32) + 1) * (scores > limits[groups] * _TIE), None)

    return apply


def _plan(arguments: Arguments) -> Plan:
    method, clips, preparation = arguments["method"], arguments["action"] == "clip", Preparation(arguments, NUMERIC)
    for column in preparation.columns:
        if column.kind not in NUMERIC:
            raise MiningError(f"{show(column.name)} is {column.type}, and only numbers can be outliers here.")
    if method == "mahalanobis" and clips:
        raise MiningError("'mahalanobis' judges whole rows, so it has no value to clip. Use 'iqr' or 'zscore'.")
    threshold = arguments["threshold"] or {"iqr": 1.5, "zscore": 3.0}.get(method)
    learn = (
        partial(_together, threshold)
        if method == "mahalanobis"
        else partial(_by_feature, method, threshold or 0, clips)
    )
    names = array(literal(column.name) for column in preparation.columns)
    columns = {"is_outlier": sql("$place > 0", place=result_field("feature")), **result_fields("outlier_score")}
    columns["outlier_feature"] = sql("list_extract($names, $place)", names=names, place=result_field("feature"))
    replaced = {}
    for place, column in enumerate(preparation.columns if clips else ()):
        kind = "FLOAT" if column.type == "FLOAT" else "DOUBLE"
        cap = cast(element(result_field("caps"), place), kind)
        replaced[column.name] = sql("coalesce($cap, $value)", cap=cap, value=widened(column, "outliers"))
    return preparation.plan(_SHAPE, learn, columns, replaced)


OUTLIERS = TableFunction(
    name="outliers",
    description="Marks the rows with unusual numbers, and can cap those.",
    returns="The rows of `tbl`, with `is_outlier`, `outlier_score`, `outlier_feature`",
    example="SELECT id, income, outlier_feature FROM outliers('customers') WHERE is_outlier ORDER BY "
    "outlier_score DESC, id LIMIT 5",
    parameters=(
        required("tbl", TABLE, "The rows."),
        Parameter("method", choice("iqr", "zscore", "mahalanobis"), "`'iqr'`, `'zscore'` or `'mahalanobis'`.", "iqr"),
        Parameter(
            "threshold",
            POSITIVE,
            "A higher score is an outlier. By default 1.5, 3, or what one normal row in 1,000 passes.",
        ),
        Parameter("action", choice("flag", "clip"), "`'clip'` also caps the values at the threshold.", "flag"),
        *FEATURE_OPTIONS[:2],
        REFERENCE,
        GROUP_BY,
        PREFIX,
    ),
    shapes=(_SHAPE,),
    plan=_plan,
)
