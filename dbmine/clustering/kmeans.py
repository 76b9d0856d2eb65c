"""k-means: choose a start, run Lloyd's algorithm on all rows, and number the clusters."""

import math
from typing import NamedTuple

import numpy as np

from dbmine.clustering.lloyd import UNWEIGHTED, Lloyd
from dbmine.clustering.refinement import Refinement, refine
from dbmine.clustering.seeding import (
    cheapest_merge,
    choose_rows,
    even_sample,
    forget_hashes,
    hash_rows,
    importance_sample,
)
from dbmine.compute.workers import Workers
from dbmine.distances.ordering import row_hashes
from dbmine.errors import MiningError, too_few_rows
from dbmine.features import statistics
from dbmine.passes.blocks import VALUES, Block, Blocks, LowestDistinct, joined

Array = np.ndarray

_ITERATION_LIMIT = 100_000
_SAMPLE_ITERATIONS = 50
_SWAP_TRIALS = 32
_MOST_START_PAIRS = 500_000_000_000  # Of a row and a centre. A restart has one thread, and would take hours.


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
    numbers: Array
    """From 1, for the labels that the blocks now hold beside their squares."""
    sse: float
    iterations: int
    converged: bool


class _Attempt(NamedTuple):
    fit: Lloyd
    squares: Array
    sse: float

    def or_better(self, other: "_Attempt") -> "_Attempt":
        return other if other.sse < self.sse * (1 - 1e-7) else self  # A tie must not hang on rounding.


def cluster(blocks: Blocks, extents: Array, settings: Settings, refinement: Refinement) -> Clusters:
    k, workers = possible_k(blocks, extents, settings), blocks.workers
    max_iter, tolerance = settings.max_iter or _ITERATION_LIMIT, 0.0
    if settings.tol:
        tolerance = settings.tol * float(statistics.variances(blocks, workers).mean())

    def settle(start: Array) -> Lloyd:
        fit = Lloyd(blocks, UNWEIGHTED, extents, start, workers)
        workers.doing = fit.progress
        return fit.run(max_iter, tolerance)

    if isinstance(settings.init, str):
        _check_start(k, min(len(blocks), _sample_size(k)))
    workers.doing = lambda: "choosing a start"
    if not isinstance(settings.init, str):
        fit = settle(settings.init[:k])
    elif len(blocks) <= _sample_size(k):
        points = blocks.fold(joined, _points)
        order = np.argsort(row_hashes(points, extents, workers))
        ones, random = np.ones(len(points), np.int64), np.random.default_rng(settings.seed)
        best = _best_restart(points[order], ones, extents, k, settings, random, (max_iter, tolerance), workers)
        fit = Lloyd(blocks, UNWEIGHTED, extents, best.centres, workers).run(0)
        fit.iterations, fit.converged = best.iterations, best.converged
    else:
        fit = settle(_start_from_sample(blocks, extents, k, settings))
    if any(refinement):
        fit = refine(fit, refinement, settle)
    if not fit.converged and settings.max_iter is None:
        raise MiningError(f"it has not converged in {max_iter:,} iterations. Set max_iter or tol to stop there.")

    centres, sizes = fit.centres, fit.sizes
    ranking = np.lexsort((*centres.T[::-1], -sizes))
    numbers = (np.argsort(ranking) + 1).astype(np.int32)
    return Clusters(centres[ranking], sizes[ranking], numbers, fit.measure(), fit.iterations, fit.converged)


def possible_k(blocks: Blocks, extents: Array, settings: Settings) -> int:
    k = len(blocks.fold(LowestDistinct(settings.k), _some_hashes, extents, settings.k))
    if k < settings.k and not settings.allow_fewer:
        raise too_few_rows(settings.k, k)
    return k


def _check_start(k: int, rows: int) -> None:
    if k * rows > _MOST_START_PAIRS:
        raise MiningError(
            f"k is {k:,}, and choosing so many centres among {rows:,} rows would take hours. The limit is "
            f"{_MOST_START_PAIRS:,} pairs of a row and a centre. Lower k, or use fewer rows."
        )


def _points(block: Block, _: Workers) -> Array:
    return block[VALUES]


def _sample_size(k: int) -> int:
    return max(8192, 128 * k)


def _some_hashes(block: Block, workers: Workers, extents: Array, most: int) -> Array:
    """Up to `most` distinct ones, which the first rows nearly always reach."""
    points = block[VALUES]
    found = np.unique(row_hashes(points[: 2 * most + 16], extents, workers))
    return (found if len(found) >= most else np.unique(row_hashes(points, extents, workers)))[:most]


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
    columns, greedy = np.array(points.T, order="C"), settings.init == "kmeans++"

    def settle(start: Array) -> _Attempt:
        workers.checkpoint()
        fit = Lloyd(points, weights, extents, start, workers, threaded=False).run(*stopping)
        squares = fit.squares()
        return _Attempt(fit, squares, float((squares * weights).sum()))

    def restart(draws: Array) -> _Attempt:
        return settle(points[choose_rows(columns, weights, np.full(len(points), np.inf), draws, greedy, workers.stop)])

    def swap(attempt: _Attempt) -> _Attempt:
        """Merge two clusters and put the spare centre where it is needed more, which Lloyd alone can't do."""
        centres, nearest = attempt.fit.centres, attempt.squares.copy()
        kept, spare, cost = cheapest_merge(centres, attempt.fit.sizes)
        rows = choose_rows(columns, weights, nearest, random.random((1, _SWAP_TRIALS)), True, workers.stop)
        if attempt.sse - (nearest * weights).sum() <= cost / 3:  # Settling seldom triples a new centre's gain.
            return attempt
        centres[kept], centres[spare] = (centres[kept] + centres[spare]) / 2, points[rows[0]]
        return attempt.or_better(settle(centres))

    best: _Attempt | None = None
    for done in range(0, settings.restarts, 16):
        draws = list(_draws(random, min(16, settings.restarts - done), k))
        for attempt in workers.map(restart, draws, spread=points.size * k > 1 << 18):
            best = best.or_better(attempt) if best else attempt
    assert best is not None
    for _ in range(k - 1 if greedy else 0):
        previous, best = best, swap(best)
        if best is previous:
            break
    return best.fit


def _start_from_sample(blocks: Blocks, extents: Array, k: int, settings: Settings) -> Array:
    """The best restart on a weighted sample. Only the start comes from it: Lloyd then runs on every row."""
    random, size, workers = np.random.default_rng(settings.seed), _sample_size(k), blocks.workers
    workers.memory.require(64 * size * blocks.shape[1], "lower k, or give the centres as init")
    top = hash_rows(blocks, extents)
    even = even_sample(blocks, top, size // 2, random.random())
    ones, draws = np.ones(len(even), np.int64), _draws(random, 1, k)[0]
    rows = choose_rows(np.array(even.T, order="C"), ones, np.full(len(even), np.inf), draws, True, workers.stop)
    workers.checkpoint()
    sse = Lloyd(blocks, UNWEIGHTED, extents, even[rows], workers).run(0).measure()
    points, weights = importance_sample(blocks, top, sse / len(blocks), size, random.random())
    forget_hashes(blocks)
    start = _best_restart(points, weights, extents, k, settings, random, (_SAMPLE_ITERATIONS, 0.0), workers).centres
    # If the sample had too few distinct rows, the repeated centres come out empty and are moved.
    return np.resize(start, (k, blocks.shape[1]))
