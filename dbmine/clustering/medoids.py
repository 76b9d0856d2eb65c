"""k-medoids by eager swaps (FasterPAM; Schubert and Rousseeuw, 2021), and CLARA.

Distances are made as needed, unless the rows are few and each distance is costly.
"""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper, kernel, reordering_helper
from dbmine.compute.workers import Workers
from dbmine.distances.metric import GOWER, INDEX_MASK, LOOKED_UP, STRIP, Metric, least_key, measure
from dbmine.distances.ordering import Distinct, stratified_sample
from dbmine.distances.tree import load_point

Array = np.ndarray
_TIE = 1e-10
_NEARLY_AS_COMPLETE = 0.9
_LEAST_SAMPLE = 1500
_AT_ONCE, _BATCH = 16, 512
_MOST_TABULATED, _MANY_AXES = 2000, 12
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
    """On a large table the restarts run on samples. Without `sample`, the best then goes on with all rows."""
    points, weights, _ = distinct
    eligible = _most_complete(points, k) if metric[0] == GOWER else np.ones(len(points), bool)
    size = sample or max(_LEAST_SAMPLE, 40 * k)
    is_sampled = len(points) > size * (1 if sample else 2)

    def laid_out(rows: Array) -> tuple[Metric, Array]:
        columns = np.array(points[rows].T, order="C")
        if len(rows) > _MOST_TABULATED or (metric[0] != GOWER and len(columns) < _MANY_AXES):
            return metric, columns
        return (LOOKED_UP, 0.0, 0.0, _all_distances(metric, columns)), np.arange(float(len(rows)))[None]

    whole = None if is_sampled else laid_out(np.arange(len(points)))

    def settle(rows: Array, own: Array, start: Array | None, random: np.random.Generator, threaded: bool) -> Medoids:
        space = whole or laid_out(rows)
        if start is None:
            start = spread_rows(*space, own * eligible[rows], random.random(k), workers.stop)
        candidates = random.permutation(np.flatnonzero(eligible[rows]))
        cost, passes = _improve(*space, own, candidates, start, workers, threaded)
        return Medoids(np.sort(rows[start]), cost, passes)

    def restart(number: int) -> Medoids:
        random, rows, own = np.random.default_rng([seed, number]), np.arange(len(points)), weights
        if is_sampled:
            rows, own = stratified_sample(eligible.astype(np.int8), weights, size, max(k, size // 4), random.random())
        found = settle(rows, own, None, random, False)
        if not is_sampled:
            return found
        distances = nearest_of(metric, points, np.array(points[found.rows].T, order="C"))[1]
        return found._replace(cost=float((distances * weights).sum()))

    best, *others = workers.map(restart, range(restarts), spread=len(points) > 256)
    for other in others:
        best = best.or_better(other)
    if sample or not is_sampled:
        return best
    start = best.rows.copy() if len(best.rows) == k else None
    return settle(np.arange(len(points)), weights, start, np.random.default_rng(seed), True)


def _improve(
    metric: Metric, columns: Array, weights: Array, candidates: Array, medoids: Array, workers: Workers, threaded: bool
) -> tuple[float, int]:
    """Swap `medoids` in place until no candidate improves them. Gives the cost, and the passes begun.

    Threads screen a batch of candidates against the same medoids, and the promising ones are then tried in turn.
    """
    gaps, owners = np.empty((2, len(weights))), np.empty((2, len(weights)), np.uint32)
    given = metric, columns, weights, medoids, gaps, owners
    cost, _ = _swap(*given, candidates[:0], np.inf)
    tried = since_swap = 0
    while since_swap < len(candidates):
        batch = candidates[tried % len(candidates) :][: min(_BATCH, 2 * _AT_ONCE + since_swap + tried // 8)]
        shares = np.array_split(batch, workers.threads) if threaded else [batch]
        totals = np.concatenate(workers.map(lambda share: _screen(*given, share)[0], shares))
        cost, swaps = _swap(*given, batch[totals <= cost * (1 + _TIE)], cost)
        tried, since_swap = tried + len(batch), 0 if swaps else since_swap + len(batch)
    return cost, -(-tried // len(candidates))


def _most_complete(points: Array, k: int) -> Array:
    """A row with few values seems near to every other, and would make a medoid that says nothing."""
    known = (points == points).sum(axis=1)
    kth_best = np.partition(known, max(0, len(known) - k))[max(0, len(known) - k)]
    return known >= min(kth_best, _NEARLY_AS_COMPLETE * known.max())


@kernel
def _all_distances(metric: Metric, columns: Array) -> Array:
    rows = columns.shape[1]
    table, point, spare = np.empty((rows, rows)), np.empty(len(columns)), np.empty(STRIP)
    for row in range(rows):
        load_point(columns, row, point)
        measure(metric, point, columns, row, table[row, row:], spare)
        for other in range(row):
            table[row, other] = table[other, row]
    return table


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
def _screen(
    metric: Metric, columns: Array, weights: Array, medoids: Array, gaps: Array, owners: Array, candidates: Array
) -> tuple[Array, Array]:
    """Each candidate's least cost in a medoid's place, and which. Several share a strip of rows while it is at hand."""
    (axes, rows), k = columns.shape, len(medoids)
    points, out, losses, spare = np.empty((_AT_ONCE, axes)), np.empty(STRIP), np.empty(STRIP), np.empty(STRIP)
    totals, leaving = np.full(len(candidates), np.inf), np.zeros(len(candidates), np.int64)
    sums = np.empty((_AT_ONCE, 4, k + 1))  # Four for each medoid, or neighbouring rows would wait for one another.
    for first in range(0, len(candidates), _AT_ONCE):
        count, sums[:] = min(_AT_ONCE, len(candidates) - first), 0
        for turn in range(count):
            load_point(columns, candidates[first + turn], points[turn])
        for start in range(0, rows, STRIP):
            _add_strip(metric, columns, weights, gaps, owners, start, points[:count], (out, losses, spare), sums)
        for turn in range(count):
            for place in range(k):
                total = sums[turn, 0, k] + sums[turn, :, place].sum()
                if total < totals[first + turn] * (1 - _TIE):
                    totals[first + turn], leaving[first + turn] = total, place
    return totals, leaving


@helper
def _add_strip(
    metric: Metric,
    columns: Array,
    weights: Array,
    gaps: Array,
    owners: Array,
    start: int,
    points: Array,
    scratch: tuple[Array, Array, Array],
    sums: Array,
) -> None:
    own, (out, losses, spare) = weights[start : start + STRIP], scratch
    first, second, nearest = gaps[_FIRST, start:], gaps[_SECOND, start:], owners[_FIRST, start:]
    for turn in range(len(points)):
        measure(metric, points[turn], columns, start, out[: len(own)], spare)
        totals = sums[turn]
        totals[0, -1] += _cost_with(out[: len(own)], first, second, own, losses)
        for row in range(len(own)):
            totals[row & 3, nearest[row]] += losses[row]


@kernel
def _swap(
    metric: Metric,
    columns: Array,
    weights: Array,
    medoids: Array,
    gaps: Array,
    owners: Array,
    candidates: Array,
    cost: float,
) -> tuple[float, int]:
    """Swap in each candidate that lowers the cost, and count them. An infinite cost asks for the gaps to be filled."""
    (axes, rows), k = columns.shape, len(medoids)
    point, out, spare, centres, to_centres = (
        np.empty(axes),
        np.empty(rows),
        np.empty(STRIP),
        np.empty((axes, k)),
        np.empty(k),
    )
    leaving, swaps = -1, 0
    for turn in range(-1 if cost == np.inf else 0, len(candidates)):
        if turn >= 0:
            candidate = candidates[turn]
            if candidate in medoids:
                continue
            totals, places = _screen(metric, columns, weights, medoids, gaps, owners, candidates[turn : turn + 1])
            leaving = places[0]
            is_smaller = totals[0] <= cost * (1 + _TIE / 1000) and candidate < medoids[leaving]
            if not (totals[0] < cost * (1 - _TIE) or is_smaller):
                continue
            medoids[leaving], swaps = candidate, swaps + 1
            load_point(columns, candidate, point)
            measure(metric, point, columns, 0, out, spare)
        for place, medoid in enumerate(medoids):
            load_point(columns, medoid, centres[:, place])
        cost = 0.0
        for row in range(rows):
            if turn < 0 or owners[_FIRST, row] == leaving or owners[_SECOND, row] == leaving:
                load_point(columns, row, point)
                measure(metric, point, centres, 0, to_centres, spare)
                _two_nearest(to_centres, row, gaps, owners)
            else:
                _offer(row, leaving, out[row], gaps, owners)
            cost += weights[row] * gaps[_FIRST, row]
    return cost, swaps
