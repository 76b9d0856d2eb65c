"""`choose_k`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dbmine.errors import MiningError, show
from dbmine.functions.arguments import GROUP_BY, PREFIX, SEED, Parameter, ValueKind, choice, whole
from dbmine.functions.cluster_options import (
    COVARIANCE,
    PRECLUSTER,
    RESTARTS,
    ROWS,
    SAMPLE,
    MetricInput,
    max_rows,
    metric_options,
    space_options,
)
from dbmine.functions.cluster_reports import FIGURES, SILHOUETTE_ROWS
from dbmine.functions.clustering import GMM, KMEANS, KMEDOIDS
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, in_code
from dbmine.functions.feature_input import Group, group_by_group
from dbmine.functions.hierarchies import hierarchy_settings
from dbmine.functions.reports import as_columns

Array = np.ndarray
Labelling = Callable[[int], tuple[Array, float]]
"""From k to labels that count from 0 with no gaps, and a BIC."""

_SHAPE = Shape(
    "choices",
    {
        "group": "VARCHAR[]",
        "k": "INTEGER",
        **dict.fromkeys((*FIGURES[:3], "pseudo_t2", *FIGURES[3:], "bic"), "DOUBLE"),
        "suggested": "BOOLEAN",
        "reason": "VARCHAR",
        "silhouette_rows": "BIGINT",
    },
)
_ONLY_FOR = {"metric": "kmedoids", "flags": "kmedoids", "sample": "kmedoids", "precluster": "ward"}


def _ks(value: Any) -> list[int] | None:
    listed = [whole(1, 10_000).parse(k) for k in (value if isinstance(value, list) else [value])]
    return None if None in listed or not 0 < len(listed) <= 1000 else sorted(set(listed))


def _labelling(source: MetricInput, arguments: Arguments, group: Group) -> tuple[Array, Any, Labelling] | None:
    """The points, their metric, and the method, with the settings that its own function would have."""
    from dbmine.clustering.hierarchy import Hierarchy
    from dbmine.clustering.medoids import nearest_of
    from dbmine.distances.ordering import distinct_rows
    from dbmine.distances.space import EUCLIDEAN
    from dbmine.features.keys import used_codes
    from dbmine.functions import cluster_fits

    method, workers = arguments["method"], group.workers
    declared = {"gmm": GMM, "kmedoids": KMEDOIDS}.get(method, KMEANS).parameters
    given = {each.name: each.default if arguments.get(each.name) is None else arguments[each.name] for each in declared}
    if method in ("kmeans", "gmm"):
        if not (space := source.space(group)):
            return None

        def fitted(k: int) -> tuple[Array, float]:
            if method == "gmm":
                found = cluster_fits.gmm(space, given | {"k": k}, True, True, workers)
            else:
                found = cluster_fits.kmeans(space, given | {"k": k}, True, None, workers)
            return used_codes(found.fields[0])[1], found.figures.get("bic", np.nan) if len(
                found.model.sizes
            ) == k else np.nan

        return space.points, EUCLIDEAN, fitted
    if not (placed := source.metric_space(group)):
        return None
    if method == "ward":
        tree = Hierarchy(placed.points, placed.metric, hierarchy_settings("ward", arguments), workers)
        return placed.points, placed.metric, lambda k: (used_codes(tree.cut(k))[1], np.nan)
    distinct = distinct_rows(placed.points, workers)

    def around_medoids(k: int) -> tuple[Array, float]:
        medoids = distinct.points[cluster_fits.medoid_rows(distinct, placed, given | {"k": k}, True, workers)[0]]
        labels = nearest_of(placed.metric, distinct.points, np.array(medoids.T, order="C"), workers)[0]
        return used_codes(labels)[1][distinct.of_rows], np.nan

    return placed.points, placed.metric, around_medoids


def _plan(arguments: Arguments) -> Plan:
    method = arguments["method"]
    for option, owner in _ONLY_FOR.items():
        if arguments[option] not in (None, "euclidean") and method != owner:
            raise MiningError(f"{option} is for method := {show(owner)}, but the method is {show(method)}.")
    source = MetricInput(arguments if method == "kmedoids" else {**arguments, "metric": "euclidean"})

    def report(group: Group) -> dict[str, list]:
        from dbmine.clustering.choosing import Candidate, clusters_set_apart, pseudo_t2, suggest
        from dbmine.clustering.quality import Judge, moments

        if not (found := _labelling(source, arguments, group)):
            return {}
        points, metric, labelling = found
        judge, candidates = Judge(points, metric, arguments["silhouette_rows"], group.workers), {}
        rows: dict[int, dict[str, Any]] = {}
        for k in arguments["ks"]:
            labels, bic = labelling(k)
            # A mixture's component may be no row's likeliest.
            if (count := int(labels.max()) + 1) < k and np.isnan(bic):
                rows[k] = {"reason": f"The rows make only {count:,} cluster{'s' * (count > 1)}."}
                continue
            figures, sums, sample = judge.figures(labels, count)
            if method == "ward" and (finer := labelling(k + 1)[0]).max() == k:
                figures["pseudo_t2"] = pseudo_t2(finer, labels, moments(points, finer, k + 1), sums)
            set_apart = clusters_set_apart(sums, sample, figures["silhouette"]) if judge.is_euclidean else None
            rows[k], candidates[k] = figures | {"bic": bic}, Candidate(figures["silhouette"], bic, set_apart)
        best, reason = suggest(candidates, labelling(1)[1] if method == "gmm" else None)
        return as_columns(
            {"k": k, "suggested": k == best, "reason": reason if best in (k, None) else None, **row}
            for k, row in rows.items()
        )

    return source.reporting(_SHAPE, group_by_group(report))


CHOOSE_K = TableFunction(
    name="choose_k",
    description="Clusters with each k, judges the results, and suggests one, or says that there are no clear clusters.",
    returns=f"The `group_by` columns, {in_code(list(_SHAPE.fields)[1:])}",
    example="SELECT k, round(silhouette, 2) AS silhouette, suggested, reason "
    "FROM choose_k('customers', range(2, 6), features := ['age', 'income']) ORDER BY k",
    parameters=(
        ROWS,
        Parameter(
            "ks",
            ValueKind("a list of up to 1,000 whole numbers from 1 to 10,000, such as range(2, 11)", _ks),
            "The numbers of clusters to try.",
            list(range(2, 11)),
        ),
        Parameter(
            "method",
            choice("kmeans", "gmm", "kmedoids", "ward"),
            "`'kmeans'`, `'gmm'`, `'kmedoids'` or `'ward'`.",
            "kmeans",
        ),
        *space_options(),
        *metric_options(None),
        COVARIANCE,
        SAMPLE,
        PRECLUSTER,
        max_rows(None, ", as by `kmedoids` and `hierarchical`"),
        SILHOUETTE_ROWS,
        RESTARTS,
        SEED,
        GROUP_BY,
        PREFIX,
    ),
    shapes=(_SHAPE,),
    plan=_plan,
)
