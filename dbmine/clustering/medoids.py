"""k-medoids by eager swaps (FasterPAM; Schubert and Rousseeuw, 2021), with distances made as needed, and CLARA."""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper, kernel, reordering_helper
from dbmine.compute.workers import Workers
from dbmine.distances.metric import GOWER, INDEX_MASK, STRIP, Metric, least_key, measure
from dbmine.distances.ordering import Distinct, stratified_sample
from dbmine.distances.tree import load_point

Array = np.ndarray
_TIE = 1e-10
_NEARLY_AS_COMPLETE = 0.9
# A row's distances to its two nearest medoids, and their places.
_FIRST, _SECOND = range(2)


class Medoids(NamedTuple):
    rows: Array
    """Among the distinct rows, ascending. Fewer than k if no more are apart."""
    cost: float
    passes: int

    def or_better(self, other: "Medoids") -> "Medoids":
        return other if (-len(other.rows), other.cost) < (-len(self.rows), self.cost * (1 - 1e-9)) else self


def find_medoids(
    distinct: Distinct, metric: Metric, k: int, restarts: int, sample: int | None, seed: int, workers: Workers
) -> Medoids:
    points, weights, _ = distinct
    eligible = _most_complete(points, k) if metric[0] == GOWER else np.ones(len(points), bool)
    is_sampled = sample is not None and sample < len(points)
    all_columns = None if is_sampled else np.array(points.T, order="C")

    def restart(number: int) -> Medoids:
        random, rows, own = np.random.default_rng([seed, number]), np.arange(len(points)), weights
        if sample and is_sampled:
            rows, own = stratified_sample(
                eligible.astype(np.int8), weights, sample, max(k, sample // 4), random.random()
            )
        columns = np.array(points[rows].T, order="C") if all_columns is None else all_columns
        medoids = spread_rows(metric, columns, own * eligible[rows], random.random(k), workers.stop)
        candidates = random.permutation(np.flatnonzero(eligible[rows]))
        cost, passes = _swap(metric, columns, own, candidates, medoids, workers.stop)
        chosen = np.sort(rows[medoids])
        if is_sampled:
            cost = float((nearest_of(metric, points, np.array(points[chosen].T, order="C"))[1] * weights).sum())
        return Medoids(chosen, cost, passes)

    best, *others = workers.map(restart, range(restarts), spread=len(points) > 256)
    for other in others:
        best = best.or_better(other)
    return best


def _most_complete(points: Array, k: int) -> Array:
    """A row with few values seems near to every other, and would make a medoid that says nothing."""
    known = (points == points).sum(axis=1)
    kth_best = np.partition(known, max(0, len(known) - k))[max(0, len(known) - k)]
    return known >= min(kth_best, _NEARLY_AS_COMPLETE * known.max())


@kernel
def spread_rows(metric: Metric, columns: Array, weights: Array, draws: Array, stop: Array) -> Array:
    """A row for each uniform draw, likelier the farther it is from those before. Fewer if no more are apart."""
    rows = columns.shape[1]
    point, out, spare, nearest = np.empty(len(columns)), np.empty(rows), np.empty(STRIP), np.ones(rows)
    chosen = np.empty(len(draws), np.int64)
    for turn, draw in enumerate(draws):
        total = 0.0
        for row in range(rows):
            total += weights[row] * nearest[row] ** 2
            out[row] = total
        if not total > 0 or stop[0]:
            return chosen[:turn]
        chosen[turn] = np.searchsorted(out, draw * total, side="right")
        load_point(columns, chosen[turn], point)
        measure(metric, point, columns, 0, out, spare)
        for row in range(rows):
            nearest[row] = min(nearest[row], out[row]) if turn else out[row]
    return chosen


def nearest_of(metric: Metric, points: Array, centres: Array, workers: Workers | None = None) -> tuple[Array, Array]:
    """Each row's nearest column of `centres`, and its distance."""
    firsts = np.array([0, centres.shape[1]])

    def nearest(block: tuple[int, int]) -> tuple[Array, Array]:
        return nearest_medoids(metric, points[slice(*block)], np.zeros(block[1] - block[0], np.int32), firsts, centres)

    parts = (
        workers.map(nearest, workers.blocks(len(points), 4 * centres.size)) if workers else [nearest((0, len(points)))]
    )
    return np.concatenate([labels for labels, _ in parts]), np.concatenate([distances for _, distances in parts])


@kernel
def nearest_medoids(metric: Metric, points: Array, models: Array, firsts: Array, centres: Array) -> tuple[Array, Array]:
    """The first of each row's nearest medoids, or -1 if it has no model or no distance to any.

    A model's medoids are the columns from firsts[model], and the models' tables follow one another in the metric.
    """
    labels, distances = np.full(len(points), -1, np.int32), np.full(len(points), np.nan)
    _nearest_medoids(
        metric,
        points,
        models,
        firsts,
        centres,
        np.empty(centres.shape[1]),
        np.empty(STRIP),
        np.arange(centres.shape[1]),
        labels,
        distances,
    )
    return labels, distances


@helper
def _nearest_medoids(
    metric: Metric,
    points: Array,
    models: Array,
    firsts: Array,
    centres: Array,
    room: Array,
    spare: Array,
    indexes: Array,
    labels: Array,
    distances: Array,
) -> None:
    kind, power, undefined, tables = metric
    axes = len(tables) // (len(firsts) - 1)
    for row, model in enumerate(models):
        if model >= 0:
            out = room[: firsts[model + 1] - firsts[model]]
            measure((kind, power, undefined, tables[model * axes :]), points[row], centres, firsts[model], out, spare)
            for place in range(len(out)):
                out[place] = out[place] if out[place] == out[place] else np.inf
            nearest = least_key(out, indexes) & INDEX_MASK
            if out[nearest] < np.inf:
                labels[row], distances[row] = nearest, out[nearest]


@helper
def _two_nearest(out: Array, row: int, gaps: Array, owners: Array) -> None:
    gaps[_FIRST, row] = gaps[_SECOND, row] = np.inf
    owners[_FIRST, row] = owners[_SECOND, row] = 0
    for medoid in range(len(out)):
        _offer(row, medoid, out[medoid], gaps, owners)


@helper
def _offer(row: int, medoid: int, distance: float, gaps: Array, owners: Array) -> None:
    if distance < gaps[_FIRST, row]:
        gaps[_SECOND, row], owners[_SECOND, row] = gaps[_FIRST, row], owners[_FIRST, row]
        gaps[_FIRST, row], owners[_FIRST, row] = distance, medoid
    elif distance < gaps[_SECOND, row]:
        gaps[_SECOND, row], owners[_SECOND, row] = distance, medoid


@reordering_helper
def _cost_with(out: Array, first: Array, second: Array, weights: Array, losses: Array) -> float:
    """The cost with a new medoid added. `losses` get what each row would lose with its own medoid."""
    cost = 0.0
    for row in range(len(out)):
        kept = out[row] if out[row] < first[row] else first[row]
        cost += weights[row] * kept
        losses[row] = weights[row] * ((out[row] if out[row] < second[row] else second[row]) - kept)
    return cost


@kernel
def _swap(
    metric: Metric, columns: Array, weights: Array, candidates: Array, medoids: Array, stop: Array
) -> tuple[float, int]:
    """Improve `medoids` until no swap with a candidate does. Gives the cost, and the passes begun."""
    (axes, rows), k = columns.shape, len(medoids)
    point, out, losses, spare = np.empty(axes), np.empty(rows), np.empty(rows), np.empty(STRIP)
    centres, to_centres, by_medoid = np.empty((axes, k)), np.empty(k), np.empty((4, k))
    gaps, owners, is_medoid = np.empty((2, rows)), np.empty((2, rows), np.uint32), np.zeros(rows, np.bool_)
    for place, medoid in enumerate(medoids):
        load_point(columns, medoid, centres[:, place])
        is_medoid[medoid] = True
    cost = 0.0
    for row in range(rows):
        load_point(columns, row, point)
        measure(metric, point, centres, 0, to_centres, spare)
        _two_nearest(to_centres, row, gaps, owners)
        cost += weights[row] * gaps[_FIRST, row]
    turn = since_swap = 0
    while since_swap < len(candidates) and k and not stop[0]:
        candidate = candidates[turn % len(candidates)]
        turn, since_swap = turn + 1, since_swap + 1
        if is_medoid[candidate]:
            continue
        load_point(columns, candidate, point)
        measure(metric, point, columns, 0, out, spare)
        with_both = _cost_with(out, gaps[_FIRST], gaps[_SECOND], weights, losses)
        by_medoid[:] = 0
        for row in range(rows):  # Four sums for each, or neighbouring rows would wait for one another.
            by_medoid[row & 3, owners[_FIRST, row]] += losses[row]
        leaving, least = 0, np.inf
        for place in range(k):
            total = with_both + by_medoid[0, place] + by_medoid[1, place] + by_medoid[2, place] + by_medoid[3, place]
            if total < least * (1 - _TIE):
                leaving, least = place, total
        if least < cost * (1 - _TIE) or (least <= cost * (1 + _TIE / 1000) and candidate < medoids[leaving]):
            is_medoid[medoids[leaving]], is_medoid[candidate], medoids[leaving] = False, True, candidate
            load_point(columns, candidate, centres[:, leaving])
            cost, since_swap = least, 0
            for row in range(rows):
                if owners[_FIRST, row] == leaving or owners[_SECOND, row] == leaving:
                    load_point(columns, row, point)
                    measure(metric, point, centres, 0, to_centres, spare)
                    _two_nearest(to_centres, row, gaps, owners)
                else:
                    _offer(row, leaving, out[row], gaps, owners)
    return cost, (turn + len(candidates) - 1) // max(1, len(candidates))
