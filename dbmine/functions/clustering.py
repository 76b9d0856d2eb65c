"""The methods that make a model: `kmeans`, `gmm` and `kmedoids`, and their `_fit` functions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.groups import Rows
from dbmine.features.schema import folded
from dbmine.functions.arguments import FROM_ZERO, GROUP_BY, POSITIVE, PREFIX, SEED, TABLE, Parameter, number, whole
from dbmine.functions.cluster_options import (
    COVARIANCE,
    INIT,
    MAX_ITER,
    RESTARTS,
    ROWS,
    SAMPLE,
    K,
    MetricInput,
    max_rows,
    metric_options,
    space_options,
)
from dbmine.functions.declaration import Arguments, Plan, Shape, TableFunction, in_code
from dbmine.functions.feature_input import Group, Labelled, Tables
from dbmine.functions.in_passes import InPasses
from dbmine.functions.models import MODEL_COLUMNS, StoredModels, model_shape
from dbmine.syntax import call

if TYPE_CHECKING:
    from dbmine.clustering.model import ClusterModel
    from dbmine.functions.cluster_fits import Fitted

Fit = Callable[[Group], "tuple[Rows, Fitted] | None"]
Method = Callable[[MetricInput, Arguments], Fit]
_ADVICE = "fit on a sample with kmedoids_fit and label the table with cluster_predict"


def _check_init(arguments: Arguments) -> None:
    if isinstance(arguments["init"], list) and len(arguments["init"]) != arguments["k"]:
        raise MiningError(f"init must list k = {arguments['k']} centres, but lists {len(arguments['init'])}.")


def _kmeans(source: MetricInput, arguments: Arguments) -> Fit:
    _check_init(arguments)
    if arguments["align_to"]:
        _feed_earlier_models(source, arguments)

    def fit(group: Group) -> "tuple[Rows, Fitted] | None":
        from dbmine.functions.cluster_fits import kmeans

        space, earlier = source.space(group), group.extra and group.extra(group.rows)
        return space and (space.used, kmeans(space, arguments, not group.is_whole_table, earlier, group.workers))

    return fit


def _feed_earlier_models(source: MetricInput, arguments: Arguments) -> None:
    stored = StoredModels(arguments["align_to"], "align_to")
    keys = [key.name for key in stored.lookup.keys]
    if not set(map(folded, keys)) <= {folded(column.name) for column in source.groups}:
        raise MiningError(f"the models in align_to are by group. Give the same group_by := {show(keys)}.")

    def read(tables: Tables, _: Workers) -> Callable[[Rows], "ClusterModel | None"]:
        from dbmine.clustering.model import ClusterModel

        models = dict(zip(*stored.load(tables["align_to"], ClusterModel.from_text), strict=True))
        of_rows = pa.chunked_array(tables["tbl"].pop("key")) if keys and tables["tbl"].rows else None
        return lambda rows: models.get(None if of_rows is None or isinstance(rows, slice) else of_rows[rows[0]].as_py())

    source.add_extra(stored.lookup.scored_fields(arguments["tbl"], []) if keys else {}, read, stored.feeds())


def _gmm(source: MetricInput, arguments: Arguments) -> Fit:
    _check_init(arguments)

    def fit(group: Group) -> "tuple[Rows, Fitted] | None":
        from dbmine.functions.cluster_fits import gmm

        space = source.space(group)
        return space and (
            space.used,
            gmm(space, arguments, not group.is_whole_table, "prefix" in arguments, group.workers),
        )

    return fit


def _kmedoids(source: MetricInput, arguments: Arguments) -> Fit:
    others = arguments["tbl"].without(source.selection.columns)
    if others:
        hashed = call("hash", *(column.sql for column in others))
        source.add_extra(
            {"others": hashed}, lambda tables, _: np.concatenate([np.zeros(0, np.uint64), *tables["tbl"].pop("others")])
        )

    def fit(group: Group) -> "tuple[Rows, Fitted] | None":
        from dbmine.distances.ordering import distinct_rows
        from dbmine.functions.cluster_fits import kmedoids

        raw = group.values if source.metric in ("gower", "matching", "jaccard", "haversine") else group.values.copy()
        if not (space := source.metric_space(group)):
            return None
        ties = group.extra[group.rows][space.used] if others else np.zeros(len(space.points), np.uint8)
        given = raw[space.used], group.features, ties, source.metric, arguments, not group.is_whole_table
        return space.used, kmedoids(space, distinct_rows(space.points, group.workers), *given, group.workers)

    return fit


def _plan_labels(method: Method, shape: Shape, arguments: Arguments) -> Plan:
    source = MetricInput(arguments)
    fit = method(source, arguments)

    def label(group: Group) -> Labelled | None:
        if not (found := fit(group)):
            return None
        used, fields = found[0], found[1].fields
        if not fields[0].all():  # Under Gower a row may share no feature with any medoid.
            return Labelled(np.arange(len(group.values))[used][fields[0] > 0], [each[fields[0] > 0] for each in fields])
        return Labelled(used, fields)

    plan = source.labelling(shape, label)
    in_passes = InPasses(source).labelling(shape, lambda group: (found := fit(group)) and found[1].fields_of)
    if method is _gmm:  # Each row gets its k probabilities, which are copied on their way out.
        plan = replace(plan, growth=plan.growth + 3 * arguments["k"] / (len(source.selection.columns) + 3))
    return replace(plan, advice=_ADVICE) if method is _kmedoids else replace(plan, in_passes=in_passes)


def _plan_model(method: Method, shape: Shape, arguments: Arguments) -> Plan:
    source = MetricInput(arguments)
    fit = method(source, arguments)

    def row(group: Group) -> dict[str, Any] | None:
        if not (found := fit(group)):
            return None
        model, _, figures, _ = found[1]
        return {"model": model.to_text(), "rows_used": int(model.sizes.sum()), "k": len(model.sizes), **figures}

    plan, in_passes = source.modelling(shape, row), InPasses(source).modelling(shape, row)
    return replace(plan, advice=_ADVICE) if method is _kmedoids else replace(plan, in_passes=in_passes, on_workers=True)


def _declare(
    method: Method,
    description: str,
    parameters: tuple[Parameter, ...],
    labels: dict[str, str],
    figures: dict[str, str],
    arguments: str,
) -> tuple[TableFunction, TableFunction]:
    name, figures = (
        method.__name__.lstrip("_"),
        {"k": "INTEGER", "iterations": "INTEGER", "converged": "BOOLEAN"} | figures,
    )
    label_shape = Shape(f"{name}_labels", {"cluster": "INTEGER", **labels}, extends_rows=True)
    model = model_shape(name, **figures)
    return TableFunction(
        name=name,
        description=description,
        returns=f"The rows of `tbl`, with {in_code(label_shape.fields)}",
        example="SELECT cluster, count(*) AS customers, round(avg(age)) AS age, round(avg(income)) AS income "
        f"FROM {name}('customers', 3{arguments}) GROUP BY ALL ORDER BY cluster",
        parameters=(*parameters, PREFIX),
        shapes=(label_shape,),
        plan=partial(_plan_labels, method, label_shape),
    ), TableFunction(
        name=f"{name}_fit",
        description=f"Fits as `{name}` does, and returns a model row to keep.",
        returns=f"{MODEL_COLUMNS}, {in_code(figures)}",
        example=f"SELECT features, rows_used, converged, {list(figures)[3]} FROM {name}_fit('customers', 3)",
        parameters=parameters,
        shapes=(model,),
        plan=partial(_plan_model, method, model),
    )


KMEANS, KMEANS_FIT = _declare(
    _kmeans,
    "Labels each row with the nearest of k centres. Clusters are numbered from 1 by falling size.",
    (
        ROWS,
        K,
        *space_options(),
        INIT,
        RESTARTS,
        MAX_ITER,
        Parameter(
            "tol",
            FROM_ZERO,
            "Stop once the centres' squared moves total no more than this times the features' mean variance.",
            0,
        ),
        SEED,
        GROUP_BY,
        Parameter("split_sse", POSITIVE, "Split each cluster whose sum of squares, in scaled units, is above this."),
        Parameter("merge_distance", POSITIVE, "Merge clusters whose centres are nearer than this, in scaled units."),
        Parameter("min_size", whole(1), "Dissolve clusters with fewer rows."),
        Parameter("align_to", TABLE, "Earlier models, whose cluster numbers are kept."),
    ),
    {"cluster_distance": "DOUBLE"},
    {"sse": "DOUBLE"},
    ", features := ['age', 'income']",
)

GMM, GMM_FIT = _declare(
    _gmm,
    "Labels each row with the likeliest component of a Gaussian mixture.",
    (
        ROWS,
        K,
        COVARIANCE,
        *space_options(),
        INIT,
        replace(RESTARTS, help="How many random starts the k-means before EM compares."),
        MAX_ITER,
        Parameter(
            "tol",
            FROM_ZERO,
            "Stop once the log-likelihood for each row gains no more than this. By default 1e-5 or less.",
        ),
        Parameter(
            "min_variance",
            number("a share in [1e-12, 1]", lambda value: 1e-12 <= value <= 1),
            "A component's least variance, as a share of the feature's own.",
            1e-6,
        ),
        SEED,
        GROUP_BY,
    ),
    {"cluster_probability": "DOUBLE", "cluster_probabilities": "DOUBLE[]", "log_density": "DOUBLE"},
    {"log_likelihood": "DOUBLE", "bic": "DOUBLE"},
    ", features := ['age', 'income']",
)

KMEDOIDS, KMEDOIDS_FIT = _declare(
    _kmedoids,
    "Labels each row with the nearest of k typical rows, by any metric. It takes text, flags and NULLs.",
    (
        ROWS,
        K,
        *metric_options(None),
        *space_options(),
        SAMPLE,
        max_rows(30_000, ", without `sample`"),
        RESTARTS,
        SEED,
        GROUP_BY,
    ),
    {"cluster_distance": "DOUBLE", "is_medoid": "BOOLEAN"},
    {"cost": "DOUBLE", "metric": "VARCHAR"},
    "",
)
