"""Figures about labels from anywhere: `cluster_quality`, `_variance`, `_profile` and `_contrast`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.keys import used_codes
from dbmine.features.stacks import by_column
from dbmine.functions.arguments import FEATURE_OPTIONS, Parameter, whole
from dbmine.functions.cluster_options import MetricInput, metric_options, space_options
from dbmine.functions.declaration import Arguments
from dbmine.functions.feature_input import NO_COMPLETE_ROW, AllGroups, FeatureInput, Group, group_by_group
from dbmine.functions.labels import NOISE, declare
from dbmine.functions.reports import Part, as_columns
from dbmine.passes.blocks import VALUES, Block, Blocks, added
from dbmine.preparation.summaries import quantiles

if TYPE_CHECKING:
    from dbmine.clustering.summary import Summary

Array = np.ndarray
FIGURES = ("sse", "r_squared", "pseudo_f", "ccc", "silhouette", "davies_bouldin")
SILHOUETTE_ROWS = Parameter(
    "silhouette_rows", whole(10), "With more rows, the silhouette is estimated from about this many.", 10_000
)
_ENDS = {"minmax": [0.0, 1.0], "robust": [0.25, 0.75]}


def _quality(source: MetricInput, arguments: Arguments, table: AllGroups) -> list[Part]:
    from dbmine.clustering.quality import Judge

    def rows(group: Group) -> list[dict[str, Any]]:
        if not (space := source.metric_space(group)):
            return []
        codes = group.extra.codes[group.rows][space.used]
        is_kept, noise = (codes >= 0) & (codes != group.extra.noise), int((codes == group.extra.noise).sum())
        (clusters, labels), points = (
            used_codes(codes[is_kept]),
            space.points if is_kept.all() else space.points[is_kept],
        )
        k = len(clusters)
        judge = Judge(points, space.metric, arguments["silhouette_rows"], group.workers) if k else None
        share = noise / (noise + len(labels)) if noise or k else None
        return [
            {"k": k, "rows_used": len(labels), "noise_share": share, **(judge.figures(labels, k)[0] if judge else {})}
        ]

    return group_by_group(lambda group: as_columns(rows(group)))(table)


def _summary(table: AllGroups) -> "Summary":
    from dbmine.clustering.summary import summarise

    labels = table.extra
    return summarise(table.values, labels.codes, len(labels.texts), table.groups, table.features, table.workers)


def _profile(_: FeatureInput, __: Arguments, table: AllGroups, *, in_pairs: bool = False) -> list[Part]:
    from dbmine.clustering.profiles import contrasts, profiles

    summary = _summary(table)
    summary = summary.only(summary.labels >= 0)
    return [(contrasts if in_pairs else profiles)(summary, table.features, table.groups)] if len(summary.sizes) else []


def _variance(source: MetricInput, arguments: Arguments, table: AllGroups) -> list[Part]:
    """Noise and rows with no label count for the scale, as they do in `cluster_quality`."""
    from dbmine.clustering.explained import imputed, variances
    from dbmine.features.encoding import scale_factors

    summary, scale = _summary(table), arguments["scale"]
    if arguments["missing"] != "impute" and (summary.moments.known < summary.sizes[:, None]).any():
        summary = _of_complete_rows(table, summary, arguments["missing"])
    known, means, squares = summary.pooled(table.features, table.groups)
    deviations = np.sqrt(squares / np.maximum(known - 1, 1))
    widths = _widths(table, _ENDS[scale]) if scale in _ENDS else deviations
    factors = scale_factors(table.features, scale, deviations, widths, source.weights)
    if arguments["missing"] == "impute":
        summary = imputed(summary, means[summary.groups])
    summary = summary.only((summary.labels >= 0) & (summary.labels != table.extra.noise) & (summary.sizes > 0))
    return [variances(summary, table.features, factors)] if len(summary.sizes) else []


def _of_complete_rows(table: AllGroups, whole: "Summary", missing: str | None) -> "Summary":
    from dbmine.features.encoding import check_loss

    Blocks.of(table.values, table.workers).update(added, _blank_incomplete)
    summary = _summary(table)
    summary = summary._replace(sizes=summary.moments.known[:, 0].astype(np.int64))
    counts = whole.sizes, summary.sizes, whole.moments.known.astype(np.int64)
    rows, kept, known = (np.add.reduceat(each, whole.starts) for each in counts)
    for group in np.flatnonzero(kept < rows).tolist():
        try:
            check_loss(rows[group] - kept[group], rows[group], rows[group] - known[group], table.features, missing)
        except MiningError as error:
            raise table.groups.blame(group, str(error)) from None
    if not (kept.any() or table.groups.columns):
        raise MiningError(NO_COMPLETE_ROW)
    return summary


def _blank_incomplete(block: Block, _: Workers) -> None:
    values = block.own(VALUES)
    values[np.flatnonzero(np.isnan(values)) // values.shape[1]] = np.nan
    block[VALUES] = values


def _widths(table: AllGroups, shares: list[float]) -> Array:
    """float64[groups, features]: how far apart two quantiles are."""
    from dbmine.features.statistics import quantiles_above_low, survey

    if isinstance(table.values, Blocks):
        ends = quantiles_above_low(table.values, survey(table.values, table.workers), shares, table.workers)[None]
    else:
        ends = by_column(partial(quantiles, shares=shares), 2, table.values, table.groups, table.workers)
    return np.nan_to_num(np.diff(ends)[..., 0])


CLUSTER_QUALITY = declare(
    "cluster_quality",
    _quality,
    "How compact and how far apart the clusters are. Noise is left out.",
    {
        "k": "INTEGER",
        **dict.fromkeys(FIGURES, "DOUBLE"),
        "silhouette_rows": "BIGINT",
        "rows_used": "BIGINT",
        "noise_share": "DOUBLE",
    },
    (*space_options(), *metric_options("euclidean"), NOISE, SILHOUETTE_ROWS),
    "k, round(r_squared, 3) AS r_squared, round(silhouette, 3) AS silhouette",
    spills=False,
)

CLUSTER_VARIANCE = declare(
    "cluster_variance",
    _variance,
    "How much of each feature's variance the clusters explain, and then of all, as `(overall)`. Noise is left out.",
    {"feature": "VARCHAR", **dict.fromkeys(("total_std", "within_std", "r_squared", "r_squared_ratio"), "DOUBLE")},
    (*space_options(), NOISE),
    "feature, round(r_squared, 3) AS r_squared",
    spills=True,
)

CLUSTER_PROFILE = declare(
    "cluster_profile",
    _profile,
    "Each cluster's mean, or its shares of values, for each feature.",
    {
        **{"cluster": "VARCHAR", "feature": "VARCHAR", "size": "BIGINT", "mean": "DOUBLE", "z_mean": "DOUBLE"},
        **{"top_value": "VARCHAR", "top_share": "DOUBLE", "shares": "MAP(VARCHAR, DOUBLE)", "missing": "BIGINT"},
    },
    FEATURE_OPTIONS,
    "cluster, feature, round(z_mean, 2) AS z_mean, top_value",
    spills=True,
)

CLUSTER_CONTRAST = declare(
    "cluster_contrast",
    partial(_profile, in_pairs=True),
    "For each two clusters, the features ranked by how far they set them apart.",
    {
        **{"cluster_a": "VARCHAR", "cluster_b": "VARCHAR", "rank": "INTEGER", "feature": "VARCHAR"},
        **{"effect_size": "DOUBLE", "value": "VARCHAR", "mean_a": "DOUBLE", "mean_b": "DOUBLE"},
    },
    FEATURE_OPTIONS,
    "cluster_a, cluster_b, rank, feature, round(effect_size, 2) AS effect_size",
    spills=True,
)
