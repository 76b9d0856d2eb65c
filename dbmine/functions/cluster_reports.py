"""Judging and explaining labels from anywhere: `cluster_quality`, `_variance`, `_profile`, `_contrast` and `_rules`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features import conditions
from dbmine.features.groups import Rows
from dbmine.features.keys import factorize, key_sql, key_text, used_codes
from dbmine.features.matrix import feature_field
from dbmine.features.ranges import Axis
from dbmine.features.schema import Column
from dbmine.features.selection import CATEGORICAL, NUMERIC, Feature
from dbmine.functions.arguments import (
    COLUMN,
    FEATURE_OPTIONS,
    GROUP_BY,
    PREFIX,
    TABLE,
    VALUE,
    Parameter,
    required,
    whole,
)
from dbmine.functions.cluster_options import MetricInput, metric_options, space_options
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, in_code, result_field
from dbmine.functions.feature_input import FeatureInput, Group, Tables, as_columns
from dbmine.functions.in_passes import InPasses
from dbmine.passes.blocks import LABEL, Blocks
from dbmine.syntax import Node, cast, render

if TYPE_CHECKING:
    from dbmine.clustering.profiles import Summary

Array = np.ndarray
Row = dict[str, Any]
FIGURES = ("sse", "r_squared", "pseudo_f", "ccc", "silhouette", "davies_bouldin")
SILHOUETTE_ROWS = Parameter(
    "silhouette_rows", whole(10), "With more rows, the silhouette is estimated from about this many.", 10_000
)
_MOST_DESCRIBED = 10_000  # Each takes passes over all the rows.
_LABEL_FIELDS = ("cluster", "cluster_a", "cluster_b")
_NOISE = Parameter(
    "noise",
    VALUE,
    "The label of rows in no cluster. By default -1 if a row has that, and else 0 in a column named as dbscan's is.",
)


class _Labels(NamedTuple):
    codes: Array
    """For each row fed, or -1."""
    texts: pa.Array
    noise: int
    """Its code, or one that no row has."""
    has_nan: list[bool]
    """By feature."""


Report = Callable[[Any, Arguments, Group], Iterable[Row]]


def _plan(report: Report, shape: Shape, arguments: Arguments) -> Plan:
    label = arguments["tbl"].find(arguments["cluster"], "cluster")
    source = (
        MetricInput(arguments, label)
        if "scale" in arguments
        else FeatureInput(arguments, (*NUMERIC, *CATEGORICAL), [label])
    )

    def noise_among(texts: pa.Array, occurs: Callable[[int], Any]) -> int:
        plain = pc.replace_substring_regex(texts, r"\.0+$", "") if label.kind == "real" else texts
        options = (
            [arguments["noise"]] if arguments.get("noise") else ["-1", *["0"] * label.name.lower().endswith("cluster")]
        )
        return next((code for text in options if (code := pc.index(plain, text).as_py()) >= 0 and occurs(code)), -2)

    def read(tables: Tables, workers: Workers) -> _Labels:
        codes, values = factorize(tables["tbl"].pop(LABEL), workers)
        texts, has_nan = key_text(label, values), []
        for column in source.selection.columns:
            chunks = tables["tbl"].column(feature_field(column)) if column.type in ("FLOAT", "DOUBLE") else []
            has_nan.append(any(pc.any(pc.is_nan(chunk)).as_py() for chunk in chunks))
        return _Labels(codes, texts, noise_among(texts, lambda code: (codes == code).any()), has_nan)

    def rows(group: Group) -> dict[str, list]:
        return as_columns(report(source, arguments, group))

    def rows_of_blocks(group: Group) -> dict[str, list]:
        texts = key_text(label, group.extra)
        return rows(group._replace(extra=_Labels(np.zeros(0), texts, noise_among(texts, lambda _: True), [])))

    source.add_extra({LABEL: key_sql(label)}, read)
    typed = {name: cast(result_field(name), label.type) for name in _LABEL_FIELDS if name in shape.fields}
    plan = source.reporting(shape, rows, **typed)
    if report in (_quality, _rules):
        return replace(plan, advice="give it a sample, as in (FROM t USING SAMPLE 1000000)", growth=3)
    return replace(plan, in_passes=InPasses(source, LABEL).reporting(shape, rows_of_blocks))


def _clustered(group: Group, used: Any, points: Array) -> tuple[Array, Array, int, int]:
    """The points and labels that are neither noise nor NULL, their k, and how many rows are noise."""
    codes = group.extra.codes[group.rows][used]
    is_kept = (codes >= 0) & (codes != group.extra.noise)
    clusters, labels = used_codes(codes[is_kept])
    return (
        points if is_kept.all() else points[is_kept],
        labels,
        len(clusters),
        int((codes == group.extra.noise).sum()),
    )


def _quality(source: MetricInput, arguments: Arguments, group: Group) -> Iterator[Row]:
    from dbmine.clustering.quality import Judge

    if space := source.metric_space(group):
        points, labels, k, noise = _clustered(group, space.used, space.points)
        judge = Judge(points, space.metric, arguments["silhouette_rows"], group.workers) if k else None
        share = noise / (noise + len(labels)) if noise or k else None
        yield {"k": k, "rows_used": len(labels), "noise_share": share, **(judge.figures(labels, k)[0] if judge else {})}


def _summary(group: Group, used: Rows, values: Any, labelled: list[int], left_out: int = -1) -> "Summary":
    """Its clusters are codes of the labels."""
    from dbmine.clustering.profiles import summarise

    if isinstance(values, Blocks):
        return summarise(values, len(group.extra.texts), labelled, left_out)
    codes = group.extra.codes[group.rows][used]
    if len(group.extra.texts) <= len(codes) // 64:
        return summarise(Blocks.of(values, group.workers, label=codes), len(group.extra.texts), labelled, left_out)
    clusters, labels = used_codes(np.append(0, np.where(codes == left_out, 0, codes + 1)))
    found = summarise(Blocks.of(values, group.workers, label=labels[1:] - 1), len(clusters) - 1, labelled)
    return found._replace(clusters=clusters[1:] - 1)


def _variance(source: MetricInput, _: Arguments, group: Group) -> Iterator[Row]:
    from dbmine.clustering.profiles import variances

    if space := source.space(group):
        summary = _summary(group, space.used, space.points, [], group.extra.noise)
        if len(summary.sizes):
            yield from variances(
                summary, [(each.feature.name, len(each.axes()), each.factor) for each in space.encoding]
            )


def _labelled(group: Group) -> tuple[Array, Array, list[str]]:
    """The values and labels of the rows that have one, and the labels' text."""
    codes = group.extra.codes[group.rows]
    clusters, labels = used_codes(codes[codes >= 0])
    values = group.values if len(labels) == len(codes) else group.values[codes >= 0]
    return values, labels, group.extra.texts.take(clusters).to_pylist()


def _profile(_: FeatureInput, __: Arguments, group: Group, *, contrasts: bool = False) -> Iterator[Row]:
    from dbmine.clustering.profiles import Profiles

    labelled = [place for place, feature in enumerate(group.features) if feature.is_labelled]
    summary = _summary(group, slice(None), group.values, labelled)
    if names := group.extra.texts.take(summary.clusters).to_pylist():
        profiles = Profiles(summary, group.features)
        for row in profiles.contrasts() if contrasts else profiles.rows():
            yield row | {field: names[row[field]] for field in _LABEL_FIELDS if field in row}


def _rules(source: FeatureInput, arguments: Arguments, group: Group) -> Iterator[Row]:
    from dbmine.clustering.describing import bin_categories, bin_numbers, describe

    (values, labels, names), columns = _labelled(group), source.selection.columns
    if len(names) > _MOST_DESCRIBED:
        raise MiningError(
            f"there are {len(names):,} clusters, and the limit is {_MOST_DESCRIBED:,}. "
            "Filter to the clusters that matter."
        )

    def binned(place: int) -> Any:
        feature, own = group.features[place], np.ascontiguousarray(values[:, place])
        if feature.is_labelled:
            return bin_categories(own, len(feature.categories))
        return bin_numbers(own, Axis(columns[place], feature), labels, len(names))

    features = group.workers.map(binned, range(len(columns) if names else 0), spread=len(values) > 50_000)
    for cluster, name in enumerate(names):
        is_member = labels == cluster
        for rank, rule in enumerate(
            describe(features, is_member, arguments["max_len"], arguments["max_rules"], group.workers), 1
        ):
            tests = [
                _test(columns[place], group.features[place], features[place].edges, kept, group.extra.has_nan[place])
                for place, kept in rule.tests.items()
            ]
            yield {
                "cluster": name,
                "rank": rank,
                "condition": render(exp.and_(*tests, wrap=False) if tests else exp.true()),
                "precision": rule.hits / rule.rows,
                "recall": rule.hits / np.count_nonzero(is_member),
                "covered": rule.rows,
            }


def _test(column: Column, feature: Feature, edges: list | None, kept: Array, has_nan: bool) -> Node:
    missing, bins = conditions.is_missing(column, has_nan), np.flatnonzero(kept[:-1]).tolist()
    if not bins:
        return missing
    if edges is None:
        listed = [[feature.categories[code] for code in np.flatnonzero(kept[:-1] == side)] for side in (True, False)]
        test = conditions.among(column, *listed)
    else:
        bounds = [None, *edges, None]
        test = conditions.in_range(column, Axis(column, feature), bounds[bins[0]], bounds[bins[-1] + 1], has_nan)
    return exp.Paren(this=exp.or_(test, missing, wrap=False)) if kept[-1] else test


def _declare(
    name: str, report: Report, description: str, fields: Mapping[str, str], options: tuple[Parameter, ...], select: str
) -> TableFunction:
    shape = Shape(name, {"group": "VARCHAR[]", **fields})
    return TableFunction(
        name=name,
        description=description,
        returns=f"The `group_by` columns, {in_code(fields)}",
        example="WITH segments AS (FROM kmeans('customers', 3, features := ['age', 'income'])) "
        f"SELECT {select} FROM {name}('segments') ORDER BY ALL LIMIT 8",
        parameters=(
            required("tbl", TABLE, "Labelled rows. Those whose label is NULL are left out."),
            Parameter("cluster", COLUMN, "The column of labels.", "cluster"),
            *options,
            GROUP_BY,
            PREFIX,
        ),
        shapes=(shape,),
        plan=partial(_plan, report, shape),
    )


CLUSTER_QUALITY = _declare(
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
    (*space_options(), *metric_options("euclidean"), _NOISE, SILHOUETTE_ROWS),
    "k, round(r_squared, 3) AS r_squared, round(silhouette, 3) AS silhouette",
)

CLUSTER_VARIANCE = _declare(
    "cluster_variance",
    _variance,
    "How much of each feature's variance the clusters explain, and then of all, as `(overall)`. Noise is left out.",
    {"feature": "VARCHAR", **dict.fromkeys(("total_std", "within_std", "r_squared", "r_squared_ratio"), "DOUBLE")},
    (*space_options(), _NOISE),
    "feature, round(r_squared, 3) AS r_squared",
)

CLUSTER_PROFILE = _declare(
    "cluster_profile",
    _profile,
    "Each cluster's mean, or its shares of values, for each feature.",
    {
        **{"cluster": "VARCHAR", "feature": "VARCHAR", "size": "BIGINT", "mean": "DOUBLE", "z_mean": "DOUBLE"},
        **{"top_value": "VARCHAR", "top_share": "DOUBLE", "shares": "MAP(VARCHAR, DOUBLE)", "missing": "BIGINT"},
    },
    FEATURE_OPTIONS,
    "cluster, feature, round(z_mean, 2) AS z_mean, top_value",
)

CLUSTER_CONTRAST = _declare(
    "cluster_contrast",
    partial(_profile, contrasts=True),
    "For each two clusters, the features ranked by how far they set them apart.",
    {
        **{"cluster_a": "VARCHAR", "cluster_b": "VARCHAR", "rank": "INTEGER", "feature": "VARCHAR"},
        **{"effect_size": "DOUBLE", "value": "VARCHAR", "mean_a": "DOUBLE", "mean_b": "DOUBLE"},
    },
    FEATURE_OPTIONS,
    "cluster_a, cluster_b, rank, feature, round(effect_size, 2) AS effect_size",
)

CLUSTER_RULES = _declare(
    "cluster_rules",
    _rules,
    "Each cluster as one or a few short SQL conditions.",
    {
        "cluster": "VARCHAR",
        "rank": "INTEGER",
        "condition": "VARCHAR",
        "precision": "DOUBLE",
        "recall": "DOUBLE",
        "covered": "BIGINT",
    },
    (
        *FEATURE_OPTIONS,
        Parameter("max_len", whole(1), "The most features in a condition.", 3),
        Parameter("max_rules", whole(1), "The most conditions for a cluster.", 3),
    ),
    'cluster, condition, round("precision", 2) AS "precision", round(recall, 2) AS recall',
)
