"""Fitting one group by each method that makes a model. This imports kernels, so import it on first use."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dbmine.clustering.kmeans import Settings, cluster, possible_k
from dbmine.clustering.medoids import find_medoids, nearest_of
from dbmine.clustering.mixture import Mixture, chances_of, fit_mixture, parameter_count
from dbmine.clustering.model import ClusterModel, StoredMetric, axis_factors, axis_names, encode_centres
from dbmine.clustering.numbering import numbers_by_size, order_by_centre
from dbmine.clustering.refinement import Refinement, aligned_numbers
from dbmine.compute.workers import Workers
from dbmine.distances.ordering import Distinct
from dbmine.distances.space import MetricSpace, is_unencoded
from dbmine.errors import MiningError, show, too_few_rows
from dbmine.features import statistics
from dbmine.features.encoding import Encoded, Space
from dbmine.features.matrix import keep_seen_categories
from dbmine.features.schema import folded
from dbmine.features.selection import Feature
from dbmine.functions.declaration import Arguments

Array = np.ndarray
_ITERATION_LIMIT = 20_000
_MOST_COVARIANCES = 50_000_000


class Fitted(NamedTuple):
    model: ClusterModel
    fields: list[Array]
    """For each row used, its cluster and then the method's other columns."""
    figures: dict[str, Any]


def _start(space: Space, given: Arguments) -> str | Array:
    return given["init"] if isinstance(given["init"], str) else encode_centres(given["init"], space.encoding)


def kmeans(space: Space, given: Arguments, allow_fewer: bool, earlier: ClusterModel | None, workers: Workers) -> Fitted:
    refinement = Refinement(given["split_sse"], given["merge_distance"], given["min_size"])
    stopping = given["max_iter"], given["tol"]
    settings = Settings(given["k"], _start(space, given), given["restarts"], *stopping, given["seed"], allow_fewer)
    found = cluster(space.points, space.extents, settings, refinement, workers)
    numbers, labels = np.arange(1, len(found.centres) + 1, dtype=np.int32), found.labels
    if earlier:
        numbers = _aligned(found.centres, space.encoding, earlier)
        labels = numbers[labels - 1]
    model = ClusterModel(
        space.encoding, given["scale"], given["missing"] or "skip", found.centres, found.sizes, numbers
    )
    figures = {"iterations": found.iterations, "converged": found.converged, "sse": float(found.squares.sum())}
    return Fitted(model, [labels, np.sqrt(found.squares, out=found.squares)], figures)


def _aligned(centres: Array, encoding: Sequence[Encoded], earlier: ClusterModel) -> Array:
    """Compared on the features that both have, in the new model's scale."""
    known = {folded(each.feature.name) for each in earlier.encoding}
    is_shared = np.array([folded(each.feature.name) in known for each in encoding for _ in each.axes()])
    if not is_shared.any():
        names = show([each.feature.name for each in earlier.encoding])
        raise MiningError(f"the model in align_to shares no feature with this one. Its features are {names}.")
    by_name = [{folded(name): value for name, value in centre.items()} for centre in earlier.centres_in_units()]
    theirs = [[centre.get(folded(axis)) or 0.0 for axis in axis_names(encoding)] for centre in by_name]
    return aligned_numbers(centres[:, is_shared], encode_centres(theirs, encoding)[:, is_shared], earlier.numbers)


def gmm(space: Space, given: Arguments, allow_fewer: bool, workers: Workers) -> Fitted:
    points, extents, start = space.points, space.extents, _start(space, given)
    if given["k"] * points.shape[1] ** 2 > _MOST_COVARIANCES:
        raise MiningError(f"{given['k']:,} covariances of {points.shape[1]:,} axes are too large. Use fewer of either.")
    settings = Settings(given["k"], start, given["restarts"], None, 1e-4, given["seed"], allow_fewer)
    if isinstance(start, str):
        centres = cluster(points, extents, settings, Refinement(), workers).centres
    else:
        centres = start[: possible_k(points, extents, settings, workers)]
    encoding, floors = _floors(space, given["min_variance"], given["covariance"], workers)
    fit = fit_mixture(
        points, centres, given["covariance"], floors, given["max_iter"] or _ITERATION_LIMIT, given["tol"], workers
    )
    if not (fit.converged or given["max_iter"]):
        raise MiningError(
            f"it has not converged in {_ITERATION_LIMIT:,} iterations. Set max_iter or tol to stop there."
        )
    order = order_by_centre(fit.mixture.means, extents)
    mixture = Mixture(*(part[order] for part in fit.mixture))
    labels, chances, densities = chances_of(points, mixture.components(floors > 0), workers)
    sizes = np.bincount(labels, minlength=len(order))
    numbers = numbers_by_size(sizes)
    densities += np.log(axis_factors(encoding)[floors > 0]).sum()  # Per unit of the data's own.
    likelihood, parameters = (
        float(densities.sum()),
        parameter_count(given["covariance"], len(order), int((floors > 0).sum())),
    )
    return Fitted(
        ClusterModel(encoding, given["scale"], given["missing"] or "skip", mixture.means, sizes, numbers, mixture),
        [
            numbers[labels],
            chances[np.arange(len(labels)), labels],
            chances.take(np.argsort(numbers), axis=1),
            densities,
        ],
        {
            "iterations": fit.iterations,
            "converged": fit.converged,
            "log_likelihood": likelihood,
            "bic": parameters * np.log(len(points)) - 2 * likelihood,
        },
    )


def _floors(space: Space, share: float, covariance: str, workers: Workers) -> tuple[list[Encoded], Array]:
    """The encoding without its constant features, and each axis's least variance."""
    floors = share * statistics.variances(space.points, workers)
    if covariance == "spherical":
        floors[floors > 0] = floors.max()
    encoding, start = [], 0
    for encoded in space.encoding:
        own = floors[start : start + len(encoded.axes())]
        start += len(own)
        if not own.any():
            encoded = encoded._replace(factor=0.0)
            space.points[:, start - len(own) : start] = 0
        elif encoded.feature.type == "category":  # Or a mismatch would outweigh all else.
            own[:] = encoded.factor**2 / 4
        encoding.append(encoded)
    return encoding, floors


def medoid_rows(
    distinct: Distinct, space: MetricSpace, given: Arguments, allow_fewer: bool, workers: Workers
) -> tuple[Array, int]:
    """The medoids among the distinct rows, in the order of their values, and the passes made."""
    k, sample = given["k"], given["sample"]
    if sample and sample <= k:
        raise MiningError(f"sample must be above k = {k}, but is {sample}. Try sample := {max(1000, 40 * k)}.")
    if (count := min(len(distinct.points), sample or 2**62)) > given["max_rows"]:
        raise MiningError(
            f"k-medoids compares every pair of {count:,} distinct rows, and max_rows is {given['max_rows']:,}. Find "
            f"the medoids on samples with sample := {min(2000, given['max_rows'])}, or raise max_rows."
        )
    found = find_medoids(distinct, space.metric, min(k, count), given["restarts"], sample, given["seed"], workers)
    if len(found.rows) < k and not allow_fewer:
        raise too_few_rows(k, len(found.rows))
    return found.rows[np.lexsort(np.round(distinct.points[found.rows], 12).T[::-1])], found.passes


def kmedoids(
    space: MetricSpace,
    distinct: Distinct,
    raw: Array,
    features: Sequence[Feature],
    tie_breaks: Array,
    metric: str,
    given: Arguments,
    allow_fewer: bool,
    workers: Workers,
) -> Fitted:
    """`raw` and `tie_breaks` are for the rows used. Of equal rows, the one with the least tie-break is the medoid."""
    medoids, passes = medoid_rows(distinct, space, given, allow_fewer, workers)
    columns, undefined_is_null = (
        np.array(distinct.points[medoids].T, order="C"),
        (*space.metric[:2], np.nan, space.metric[3]),
    )
    labels, distances = (
        each[distinct.of_rows] for each in nearest_of(undefined_is_null, distinct.points, columns, workers)
    )
    sizes = np.bincount(labels + 1, minlength=len(medoids) + 1)[1:]
    numbers = numbers_by_size(sizes)
    equals = np.flatnonzero(np.isin(distinct.of_rows, medoids))
    equals = equals[np.lexsort((tie_breaks[equals], distinct.of_rows[equals]))]
    rows, is_medoid = equals[distinct.of_rows[equals].searchsorted(medoids)], np.zeros(len(labels), bool)
    is_medoid[rows] = True
    encoding, centres = _in_units(raw[rows], features, space)
    missing = given["missing"] or ("use" if len(space.metric[3]) else "skip")
    stored = StoredMetric(metric, space.metric[1], space.metric[3])
    return Fitted(
        ClusterModel(encoding, given["scale"], missing, centres, sizes, numbers, metric=stored),
        [np.append(numbers, np.int32(0))[labels], distances, is_medoid],
        {"iterations": passes, "converged": True, "cost": float(np.nansum(distances)), "metric": metric},
    )


def _in_units(raw: Array, features: Sequence[Feature], space: MetricSpace) -> tuple[list[Encoded], Array]:
    encoding, axes = [], []
    for values, feature, encoded in zip(raw.T.copy(), features, space.encoding, strict=True):
        if feature.type != "category":
            axes.append(values if encoded.fill is None else np.nan_to_num(values, nan=encoded.origin + encoded.fill))
        elif is_unencoded(space.metric[0]):
            if feature.categories != ("false", "true"):  # Only the medoids' own matter, but a flag's codes must stay.
                encoded = encoded._replace(feature=keep_seen_categories(values, feature))
            axes.append(values)
        else:
            names = np.array(
                [None if code != code else feature.categories[int(code)] for code in values.tolist()], object
            )
            axes += [names == each for each in (*encoded.feature.categories, *[None] * encoded.missing_category)]
        encoding.append(encoded)
    return encoding, np.column_stack(axes).astype(float)
