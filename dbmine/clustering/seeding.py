"""Random starting centres that depend on the rows' values and the seed, and never on the rows' order.

Draws pick ranks in the order of `distances/ordering.py`. Equal rows take neighbouring ranks, so each is drawn alone.
"""

import math

import numpy as np

from dbmine.compute.jit import helper, kernel

Array = np.ndarray
_STRIP = 256
_BUCKETS = 1 << 17


def even_sample(hashes: Array, size: int, offset: float) -> Array:
    """Rows at evenly spaced ranks."""
    return _rows_at(hashes, np.zeros(0), 1.0, size, offset)[0]


def importance_sample(hashes: Array, squares: Array, size: int, offset: float) -> tuple[Array, Array]:
    """About `size` rows that stand for all of them, and their whole weights.

    Half the chance goes by `squares`, the distances to a rough solution, so that a small far cluster is not missed.
    """
    fraction, exponent = math.frexp(squares.mean() or 1.0)
    typical = math.ldexp(round(fraction, 2), exponent)  # Its last digits depend on the rows' order.
    rows, step = _rows_at(hashes, squares, typical, size, offset)
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    rows, times = rows[firsts], np.diff(firsts, append=size)
    return rows, np.maximum(1, np.rint(times * step / _chances(squares, typical, rows))).astype(np.int64)


def _rows_at(hashes: Array, squares: Array, typical: float, size: int, offset: float) -> tuple[Array, float]:
    """Lay the rows' chances end to end by rank, and take the row at each step. Only buckets that are hit get sorted."""
    scale = (_BUCKETS - 1) / (hashes.max() or 1.0)
    totals = _bucket_totals(hashes, scale, squares, typical)
    ends = np.cumsum(totals)
    step = ends[-1] / size
    marks = np.minimum(((np.arange(size) + offset) * step).astype(np.int64), ends[-1] - 1)
    buckets, hit = np.searchsorted(ends, marks, side="right"), np.zeros(_BUCKETS, bool)
    hit[buckets] = True
    rows = _rows_in(hashes, scale, hit)
    rows = rows[np.argsort(hashes[rows])]
    skipped = np.cumsum(totals * ~hit)[buckets]
    return rows[np.searchsorted(np.cumsum(_chances(squares, typical, rows)), marks - skipped, side="right")], step


@helper
def _chance(squares: Array, typical: float, row: int) -> int:
    """A whole number, so that sums depend on no order."""
    return np.int64(1024 * (1 + squares[row] / typical)) if len(squares) else 1


@kernel
def _chances(squares: Array, typical: float, rows: Array) -> Array:
    chances = np.empty(len(rows), np.int64)
    for place in range(len(rows)):
        chances[place] = _chance(squares, typical, rows[place])
    return chances


@kernel
def _bucket_totals(hashes: Array, scale: float, squares: Array, typical: float) -> Array:
    totals = np.zeros(_BUCKETS, np.int64)
    for row in range(len(hashes)):
        totals[np.uint32(hashes[row] * scale)] += _chance(squares, typical, row)
    return totals


@kernel
def _rows_in(hashes: Array, scale: float, hit: Array) -> Array:
    rows, count = np.empty(len(hashes) + 1, np.int64), 0
    for row in range(len(hashes)):
        rows[count] = row
        count += hit[np.uint32(hashes[row] * scale)]
    return rows[:count]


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
def choose_rows(
    columns: Array, weights: Array, nearest: Array, draws: Array, by_distance: bool, cancelled: Array
) -> Array:
    """Greedy k-means++ on float64[axes, rows], with uniform draws[k, trials]. Or else distinct rows at random.

    `nearest` holds each row's squared distance to the centres so far, infinity at first, and is kept up to date.
    It returns fewer than k rows if there are no more distinct ones.
    """
    (k, trials), rows = draws.shape, columns.shape[1]
    chosen, candidates = np.empty(k, np.int64), np.empty(trials, np.int64)
    reach, tried = np.empty(rows), np.empty((trials, rows))
    for centre in range(k):
        greedy = by_distance and nearest[0] < np.inf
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


@kernel
def cheapest_merge(centres: Array, sizes: Array) -> tuple[int, int, float]:
    """The two clusters whose union adds least to the SSE, and how much it adds."""
    first, second, least = 0, 0, np.inf
    for one in range(len(centres)):
        for other in range(one):
            square = 0.0
            for axis in range(centres.shape[1]):
                square += (centres[one, axis] - centres[other, axis]) ** 2
            cost = square * sizes[one] * sizes[other] / max(1, sizes[one] + sizes[other])
            if cost < least * (1 - 1e-7):
                first, second, least = one, other, cost
    return first, second, least
