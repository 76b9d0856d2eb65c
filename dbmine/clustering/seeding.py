"""Random starting centres that depend on the rows' values and the seed, and never on the rows' order.

Rows are ranked by a hash that is a fixed projection of their values, and draws pick ranks. Equal rows take
neighbouring ranks, so each is drawn on its own. Shifting or rescaling a feature leaves the ranks as they are.
"""

from functools import lru_cache

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers

Array = np.ndarray
_STRIP = 256


@lru_cache(maxsize=16)
def _direction(axes: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, axes)


def row_hashes(points: Array, extents: Array, workers: Workers) -> Array:
    direction = _direction(len(extents)) / np.maximum(extents, 1e-200)
    hashes = np.empty(len(points))
    workers.map(lambda block: _project(points, direction, hashes, *block), workers.blocks(*points.shape))
    return hashes


def importance_sample(squares: Array, size: int, offset: float) -> tuple[Array, Array]:
    """Ranks and whole weights of about `size` rows that stand for all of them.

    Half the chance goes by `squares`, the distances to a rough solution, so that a small far cluster is not missed.
    """
    even = squares.mean() or 1.0
    reach = np.cumsum(squares + even)
    step = reach[-1] / size
    drawn = np.searchsorted(reach, (np.arange(size) + offset) * step).clip(max=len(squares) - 1)
    ranks, times = np.unique(drawn, return_counts=True)
    return ranks, np.maximum(1, np.rint(times * step / (squares[ranks] + even))).astype(np.int64)


@kernel
def _project(points: Array, direction: Array, hashes: Array, start: int, stop: int) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total = 0.0
        for axis in range(len(direction)):
            total += points[row, axis] * direction[axis]
        hashes[row] = total


@helper
def _try_rows(columns: Array, candidates: Array, nearest: Array, tried: Array) -> None:
    """tried[c, row]: the row's squared distance to the nearest centre, if candidate c became one."""
    axes, rows = columns.shape
    for first in range(0, rows, _STRIP):
        start, stop = np.uint64(first), np.uint64(min(first + _STRIP, rows))
        for trial in range(len(candidates)):
            for row in range(start, stop):
                tried[trial, row] = 0.0
        for axis in range(axes):
            for trial in range(len(candidates)):
                value = columns[axis, candidates[trial]]
                for row in range(start, stop):
                    tried[trial, row] += (columns[axis, row] - value) ** 2
        for trial in range(len(candidates)):
            for row in range(start, stop):
                tried[trial, row] = min(tried[trial, row], nearest[row])


@kernel
def choose_rows(columns: Array, weights: Array, draws: Array, by_distance: bool, cancelled: Array) -> Array:
    """Greedy k-means++ on float64[axes, rows], with uniform draws[k, trials]. Or else distinct rows at random.

    It returns fewer than k rows if there are no more distinct ones.
    """
    (k, trials), rows = draws.shape, columns.shape[1]
    chosen, candidates = np.empty(k, np.int64), np.empty(trials, np.int64)
    nearest, reach, tried = np.empty(rows), np.empty(rows), np.empty((trials, rows))
    for row in range(rows):
        nearest[row] = np.inf
    for centre in range(k):
        greedy = by_distance and centre > 0
        total = 0.0
        for row in range(rows):
            total += weights[row] * (nearest[row] if greedy else np.float64(nearest[row] > 0))
            reach[row] = total
        if total == 0 or cancelled[0]:
            return chosen[:centre]
        for trial in range(trials):
            low, high = 0, rows - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if reach[middle] > draws[centre, trial] * total else (middle + 1, high)
            candidates[trial] = low
        count = trials if greedy else 1
        _try_rows(columns, candidates[:count], nearest, tried)
        best, least = 0, np.inf
        for trial in range(count):
            cost = 0.0
            for row in range(rows):
                cost += weights[row] * tried[trial, row]
            if cost < least * (1 - 1e-7):  # A tie must not hang on rounding.
                best, least = trial, cost
        chosen[centre] = candidates[best]
        for row in range(rows):
            nearest[row] = tried[best, row]
    return chosen
