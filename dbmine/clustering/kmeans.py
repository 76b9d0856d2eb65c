"""k-means: choose a start, run Lloyd's algorithm on all rows, and number the clusters."""

import math
from typing import NamedTuple

import numpy as np

from dbmine.clustering.lloyd import UNWEIGHTED, Lloyd
from dbmine.clustering.seeding import choose_rows, importance_sample, row_hashes
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features import statistics

Array = np.ndarray

_ITERATION_LIMIT = 100_000
_SAMPLE_ITERATIONS = 50


class Settings(NamedTuple):
    k: int
    init: str | Array
    restarts: int
    max_iter: int | None
    tol: float
    seed: int
    allow_fewer: bool
    """With fewer distinct rows than k, find that many clusters and don't refuse."""


class Clusters(NamedTuple):
    centres: Array
    """By falling size, then by value."""
    sizes: Array
    labels: Array
    """From 1."""
    squares: Array
    iterations: int
    converged: bool


def cluster(points: Array, extents: Array, settings: Settings, workers: Workers) -> Clusters:
    k = _distinct_rows(points, extents, settings.k, workers)
    if k < settings.k and not settings.allow_fewer:
        raise MiningError(f"k is {settings.k:,}, but there are only {k:,} distinct rows. Lower k.")
    max_iter, tolerance = settings.max_iter or _ITERATION_LIMIT, 0.0
    if settings.tol:
        found = statistics.survey(points, workers)
        deviations = statistics.deviations(points, found, statistics.means_above_low(points, found, workers), workers)
        tolerance = settings.tol * float(np.mean(deviations**2))

    places: Array | slice = slice(None)
    if not isinstance(settings.init, str):
        fit = Lloyd(points, UNWEIGHTED, extents, settings.init[:k], workers).run(max_iter, tolerance)
    elif len(points) <= _sample_size(k):
        order = np.argsort(row_hashes(points, extents, workers))
        ones, random = np.ones(len(points), np.int64), np.random.default_rng(settings.seed)
        fit = _best_restart(points[order], ones, extents, k, settings, random, (max_iter, tolerance), workers)
        places = np.argsort(order)
    else:
        start = _start_from_sample(points, extents, k, settings, workers)
        fit = Lloyd(points, UNWEIGHTED, extents, start, workers).run(max_iter, tolerance)
    if not fit.converged and settings.max_iter is None:
        raise MiningError(f"it has not converged in {max_iter:,} iterations. Set max_iter or tol to stop there.")

    centres, sizes = fit.centres, fit.sizes
    ranking = np.lexsort((*centres.T[::-1], -sizes))
    numbers = (np.argsort(ranking) + 1).astype(np.int32)
    labels, squares = numbers[fit.labels[places]], fit.squares()[places]
    return Clusters(centres[ranking], sizes[ranking], labels, squares, fit.iterations, fit.converged)


def _sample_size(k: int) -> int:
    return max(8192, 128 * k)


def _distinct_rows(points: Array, extents: Array, most: int, workers: Workers) -> int:
    """Counts no further than `most`, which the first rows nearly always reach."""
    if len(set(row_hashes(points[: 2 * most + 16], extents, workers).tolist())) >= most:
        return most
    return min(most, len(np.unique(row_hashes(points, extents, workers))))


def _draws(random: np.random.Generator, restarts: int, k: int) -> Array:
    return random.random((restarts, k, 2 + int(math.log(k))))


def _best_restart(
    points: Array,
    weights: Array,
    extents: Array,
    k: int,
    settings: Settings,
    random: np.random.Generator,
    stopping: tuple[int, float],
    workers: Workers,
) -> Lloyd:
    columns = np.array(points.T, order="C")

    def restart(draws: Array) -> tuple[Lloyd, float]:
        rows = choose_rows(columns, weights, draws, settings.init == "kmeans++", workers.stop)
        workers.checkpoint()
        fit = Lloyd(points, weights, extents, points[rows], workers, threaded=False).run(*stopping)
        return fit, float((fit.squares() * weights).sum())

    best, least = None, math.inf
    for done in range(0, settings.restarts, 16):
        draws = list(_draws(random, min(16, settings.restarts - done), k))
        for fit, sse in workers.map(restart, draws, spread=points.size * k > 1 << 18):
            if sse < least * (1 - 1e-7):  # A tie must not hang on rounding.
                best, least = fit, sse
    assert best is not None
    return best


def _start_from_sample(points: Array, extents: Array, k: int, settings: Settings, workers: Workers) -> Array:
    """The best restart on a weighted sample. Only the start comes from it: Lloyd then runs on every row."""
    random, size = np.random.default_rng(settings.seed), _sample_size(k)
    order = np.argsort(row_hashes(points, extents, workers))
    even = points[order[random.integers(len(points), size=size // 2)]]
    ones, draws = np.ones(len(even), np.int64), _draws(random, 1, k)[0]
    rows = choose_rows(np.array(even.T, order="C"), ones, draws, True, workers.stop)
    workers.checkpoint()
    squares = Lloyd(points, UNWEIGHTED, extents, even[rows], workers).run(0).squares()[order]
    ranks, weights = importance_sample(squares, size, random.random())
    stopping = (_SAMPLE_ITERATIONS, 0.0)
    start = _best_restart(points[order[ranks]], weights, extents, k, settings, random, stopping, workers).centres
    # If the sample had too few distinct rows, the repeated centres come out empty and are moved.
    return np.resize(start, (k, points.shape[1]))
