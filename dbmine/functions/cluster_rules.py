"""`cluster_rules`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlglot import exp

from dbmine.errors import MiningError
from dbmine.features import conditions
from dbmine.features.keys import used_codes
from dbmine.features.matrix import keep_seen_categories
from dbmine.features.ranges import Axis
from dbmine.features.schema import Column
from dbmine.features.selection import Feature
from dbmine.functions.arguments import FEATURE_OPTIONS, Parameter, whole
from dbmine.functions.declaration import Arguments
from dbmine.functions.feature_input import AllGroups, FeatureInput, Group, group_by_group
from dbmine.functions.labels import declare
from dbmine.functions.reports import Part, as_columns
from dbmine.syntax import Node, render

Array = np.ndarray
_MOST_DESCRIBED = 10_000  # Each takes passes over all the rows.


def _report(source: FeatureInput, arguments: Arguments, table: AllGroups) -> list[Part]:
    return group_by_group(lambda group: as_columns(_rules(source, arguments, group)))(table)


def _labelled(group: Group) -> tuple[Array, Array, list[int]]:
    """The values and labels of the rows that have one, and the labels' codes."""
    codes = group.extra.codes[group.rows]
    clusters, labels = used_codes(codes[codes >= 0])
    return group.values if len(labels) == len(codes) else group.values[codes >= 0], labels, clusters.tolist()


def _rules(source: FeatureInput, arguments: Arguments, group: Group) -> Iterator[dict[str, Any]]:
    from dbmine.clustering.describing import bin_categories, bin_numbers, describe

    (values, labels, codes), columns = _labelled(group), source.selection.columns
    if len(codes) > _MOST_DESCRIBED:
        raise MiningError(
            f"there are {len(codes):,} clusters, and the limit is {_MOST_DESCRIBED:,}. "
            "Filter to the clusters that matter."
        )

    seen = list(group.features)

    def binned(place: int) -> Any:
        feature, own = group.features[place], values[:, place].copy()
        if columns[place].kind == "text" and feature.type == "category":
            feature = seen[place] = keep_seen_categories(own, feature)
        if feature.is_labelled:
            return bin_categories(own, len(feature.categories))
        return bin_numbers(own, Axis(columns[place], feature), labels, len(codes))

    features = group.workers.map(binned, range(len(columns) if codes else 0), spread=len(values) > 50_000)
    for cluster, code in enumerate(codes):
        is_member = labels == cluster
        for rank, rule in enumerate(
            describe(features, is_member, arguments["max_len"], arguments["max_rules"], group.workers), 1
        ):
            tests = [
                _test(columns[place], seen[place], features[place].edges, kept, group.extra.has_nan[place])
                for place, kept in rule.tests.items()
            ]
            yield {
                "cluster": code,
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


CLUSTER_RULES = declare(
    "cluster_rules",
    _report,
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
    spills=False,
)
