"""Fitting one group by each method that makes a model. This imports kernels, so import it on first use."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dbmine.clustering.kmeans import Settings, cluster, possible_k
from dbmine.clustering.lloyd import LABELS, SQUARES
from dbmine.clustering.medoids import find_medoids, nearest_of
from dbmine.clustering.mixture import Components, Mixture, chances_of, fit_mixture, parameter_count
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
from dbmine.passes.blocks import VALUES, Block, Blocks, added, split_blocks

Array = np.ndarray
_ITERATION_LIMIT = 20_000
_CHANCES_AT_ONCE = 1 << 22
_MOST_COVARIANCES = 50_000_000
_MANY_CHANCES = 5_000_000_000


class Fitted(NamedTuple):
    model: ClusterModel
    fields: list[Array]
    """For each row used, its cluster and then the method's other columns. Empty if the rows are blocks."""
    figures: dict[str, Any]
    fields_of: Callable[[Block, Workers], list[Array]] | None = None


def _fitted(model: ClusterModel, figures: dict[str, Any], fields_of: Any, space: Space, blocks: Blocks) -> Fitted:
    return Fitted(model, [] if space.points is blocks else fields_of(blocks.whole, blocks.workers), figures, fields_of)


def _start(space: Space, given: Arguments) -> str | Array:
    return given["init"] if isinstance(given["init"], str) else encode_centres(given["init"], space.encoding)


def kmeans(space: Space, given: Arguments, allow_fewer: bool, earlier: ClusterModel | None, workers: Workers) -> Fitted:
    refinement = Refinement(given["split_sse"], given["merge_distance"], given["min_size"])
    stopping, blocks = (given["max_iter"], given["tol"]), Blocks.of(space.points, workers)
    settings = Settings(given["k"], _start(space, given), given["restarts"], *stopping, given["seed"], allow_fewer)
    found = cluster(blocks, space.extents, settings, refinement)
    numbers = np.arange(1, len(found.centres) + 1, dtype=np.int32)
    if earlier:
        numbers = _aligned(found.centres, space.encoding, earlier)
    model = ClusterModel(
        space.encoding, given["scale"], given["missing"] or "skip", found.centres, found.sizes, numbers
    )

    def fields_of(block: Block, _: Workers) -> list[Array]:
        squares = block.pop(SQUARES)
        return [numbers[found.numbers - 1][block.pop(LABELS)], np.sqrt(squares, out=None if block.spill else squares)]

    figures = {"iterations": found.iterations, "converged": found.converged, "sse": found.sse}
    return _fitted(model, figures, fields_of, space, blocks)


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


def gmm(space: Space, given: Arguments, allow_fewer: bool, labels_rows: bool, workers: Workers) -> Fitted:
    blocks, extents, start = Blocks.of(space.points, workers), space.extents, _start(space, given)
    if given["k"] * blocks.shape[1] ** 2 > _MOST_COVARIANCES:
        raise MiningError(f"{given['k']:,} covariances of {blocks.shape[1]:,} axes are too large. Use fewer of either.")
    settings = Settings(given["k"], start, given["restarts"], None, 1e-4, given["seed"], allow_fewer)
    k, keeps_chances = possible_k(blocks, extents, settings), labels_rows and space.points is not blocks
    if keeps_chances and k * len(blocks) >= _MANY_CHANCES:
        workers.memory.require(16 * k * len(blocks), f"lower k, which is {k:,} for {len(blocks):,} rows")
    split_blocks(blocks, 8 * (blocks.shape[1] + k))
    centres = cluster(blocks, extents, settings, Refinement()).centres if isinstance(start, str) else start[:k]
    encoding, floors = _floors(blocks, space.encoding, given["min_variance"], given["covariance"])
    fit = fit_mixture(blocks, centres, given["covariance"], floors, given["max_iter"] or _ITERATION_LIMIT, given["tol"])
    if not (fit.converged or given["max_iter"]):
        raise MiningError(
            f"it has not converged in {_ITERATION_LIMIT:,} iterations. Set max_iter or tol to stop there."
        )
    order = order_by_centre(fit.mixture.means, extents)
    mixture = Mixture(*(part[order] for part in fit.mixture))
    components = mixture.components(floors > 0)
    sizes, likelihood = blocks.fold(added, _sizes_and_likelihood, components, keeps_chances)
    numbers = numbers_by_size(sizes)
    in_units = float(np.log(axis_factors(encoding)[floors > 0]).sum())  # A density is per unit of the data's own.
    likelihood += in_units * len(blocks)
    parameters = parameter_count(given["covariance"], len(order), int((floors > 0).sum()))

    def fields_of(block: Block, workers: Workers) -> list[Array]:
        labels, chances, densities = block.notes.pop("chances", None) or chances_of(block[VALUES], components, workers)
        own = chances[np.arange(len(labels)), labels]
        return [numbers[labels], own, chances.take(np.argsort(numbers), axis=1), densities + in_units]

    model = ClusterModel(encoding, given["scale"], given["missing"] or "skip", mixture.means, sizes, numbers, mixture)
    figures = {
        "iterations": fit.iterations,
        "converged": fit.converged,
        "log_likelihood": likelihood,
        "bic": parameters * np.log(len(blocks)) - 2 * likelihood,
    }
    return _fitted(model, figures, fields_of, space, blocks) if labels_rows else Fitted(model, [], figures)


def _sizes_and_likelihood(block: Block, workers: Workers, components: Components, keeps: bool) -> tuple[Array, float]:
    points, k, parts = block[VALUES], len(components[0]), []
    step = len(points) if keeps else _CHANCES_AT_ONCE // k
    for start in range(0, len(points) or 1, max(step, 1)):
        labels, _, densities = found = chances_of(points[start : start + max(step, 1)], components, workers)
        parts.append((np.bincount(labels, minlength=k), float(densities.sum())))
    if keeps:
        block.notes["chances"] = found
    return added(parts)


def _floors(blocks: Blocks, given: list[Encoded], share: float, covariance: str) -> tuple[list[Encoded], Array]:
    """The encoding without its constant features, and each axis's least variance."""
    floors = share * statistics.variances(blocks, blocks.workers)
    if covariance == "spherical":
        floors[floors > 0] = floors.max()
    encoding, start = [], 0
    for encoded in given:
        own = floors[start : start + len(encoded.axes())]
        start += len(own)
        if not own.any():
            encoded = encoded._replace(factor=0.0)
            blocks.update(added, _clear, slice(start - len(own), start))
        elif encoded.feature.type == "category":  # Or a mismatch would outweigh all else.
            own[:] = encoded.factor**2 / 4
        encoding.append(encoded)
    return encoding, floors


def _clear(block: Block, _: Workers, axes: slice) -> None:
    if (points := block[VALUES])[:, axes].any():
        points[:, axes] = 0
        block[VALUES] = points


def medoid_rows(
    distinct: Distinct, space: MetricSpace, given: Arguments, allow_fewer: bool, workers: Workers
) -> tuple[Array, int]:
    """The medoids among the distinct rows, in the order of their values, and the passes made."""
    k, sample = given["k"], given["sample"]
    if sample and sample <= k:
        raise MiningError(f"sample must be above k = {k}, but is {sample}. Try sample := {max(1000, 40 * k)}.")
    if (count := min(len(distinct.points), sample or 2**62)) > given["max_rows"]:
        most = given["max_rows"]
        advice = f"Find the medoids on samples with sample := {min(max(2000, 2 * k), most)}"
        raise MiningError(
            f"k-medoids compares every pair of {count:,} distinct rows, and max_rows is {most:,}. "
            f"{advice if k < most else f'No sample within that has room for k = {k:,}. Lower k'}, or raise max_rows."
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
