"""The two halves of a Lloyd iteration, and the nearest centre of a new row.

Three things make an iteration cheap without changing its result:

- Hamerly's bounds, folded into one number. A row is `due` again when its cluster's `drift`, the sum of how much
  its margin may have shrunk, reaches the margin that it had.
- Distances in single precision, many rows at a time. A margin within their rounding error is redone in double.
- Fixed-point sums, which only the rows that move need to touch, and which depend on no order.
"""

import numpy as np

from dbmine.compute.intrinsics import (
    LANES,
    lanes_add_squared_gap,
    lanes_fill,
    lanes_if_less,
    lanes_load,
    lanes_store,
    prefetch,
)
from dbmine.compute.jit import helper, kernel

Array = np.ndarray

CENTRES_AT_ONCE = 4
_TILE = 2 * LANES
_SCAN = 1 << 14
_RUN = 128
_TIE = 1e-12  # So that rounding, which changes with the features' units, decides no tie.


@helper
def _two_nearest(point: Array, centres: Array, squares: Array) -> tuple[int, float, float]:
    """The nearest of float64[axes, k] centres, a tie going to the smaller one, and the two least squared distances."""
    axes, k = centres.shape
    for centre in range(k):
        squares[centre] = 0.0
    for axis in range(axes):
        for centre in range(k):
            squares[centre] += (point[axis] - centres[axis, centre]) ** 2
    best, second = 0, np.inf
    for centre in range(1, k):
        wins = squares[centre] < squares[best]
        if abs(squares[centre] - squares[best]) <= _TIE * squares[best]:
            for axis in range(axes):
                if abs(centres[axis, centre] - centres[axis, best]) > _TIE * abs(centres[axis, best]):
                    wins = centres[axis, centre] < centres[axis, best]
                    break
        second = min(second, max(squares[centre], squares[best]))
        best = centre if wins else best
    return best, squares[best], second


@helper
def _rank(square: Array, centre: Array, ranking: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    best, second, which = ranking
    loser = lanes_if_less(square, best, best, square)
    return (
        lanes_if_less(square, best, square, best),
        lanes_if_less(loser, second, loser, second),
        lanes_if_less(square, best, centre, which),
    )


@helper
def _rank_tile(tile: Array, centres: Array, ranked: Array) -> None:
    """For each row of a float32[axes, _TILE] tile: the two least squared distances, and the nearest centre."""
    zero, far = lanes_fill(np.float32(0)), lanes_fill(np.float32(1e36))
    left = right = (far, far, zero)
    for first in range(0, len(centres), CENTRES_AT_ONCE):
        centre = np.uint32(first)
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero
        for axis in range(centres.shape[1]):
            a, b = lanes_load(tile, axis * _TILE), lanes_load(tile, axis * _TILE + LANES)
            value = lanes_fill(centres[centre, axis])
            a0, b0 = lanes_add_squared_gap(a0, a, value), lanes_add_squared_gap(b0, b, value)
            value = lanes_fill(centres[centre + 1, axis])
            a1, b1 = lanes_add_squared_gap(a1, a, value), lanes_add_squared_gap(b1, b, value)
            value = lanes_fill(centres[centre + 2, axis])
            a2, b2 = lanes_add_squared_gap(a2, a, value), lanes_add_squared_gap(b2, b, value)
            value = lanes_fill(centres[centre + 3, axis])
            a3, b3 = lanes_add_squared_gap(a3, a, value), lanes_add_squared_gap(b3, b, value)
        number = lanes_fill(np.float32(first))
        left, right = _rank(a0, number, left), _rank(b0, number, right)
        number = lanes_fill(np.float32(first + 1))
        left, right = _rank(a1, number, left), _rank(b1, number, right)
        number = lanes_fill(np.float32(first + 2))
        left, right = _rank(a2, number, left), _rank(b2, number, right)
        number = lanes_fill(np.float32(first + 3))
        left, right = _rank(a3, number, left), _rank(b3, number, right)
    for field in range(3):
        lanes_store(ranked, field * _TILE, left[field])
        lanes_store(ranked, field * _TILE + LANES, right[field])


@kernel
def assign(
    points: Array,
    weights: Array,
    centres: Array,
    shrink: float,
    units: Array,
    unit: float,
    drift: Array,
    labels: Array,
    due: Array,
    sums: Array,
    start: int,
    stop: int,
    cancelled: Array,
) -> int:
    """Label the rows that are due, keep int64[k + 1, 2 * axes + 1] `sums` in step, and count the rows that moved.

    Label k means none yet. Distances and drifts are multiplied by `shrink`, which brings coordinates within 1.
    """
    axes, k = centres.shape
    rough = np.empty(((k + CENTRES_AT_ONCE - 1) // CENTRES_AT_ONCE * CENTRES_AT_ONCE, axes), np.float32)
    squares, rounding = np.empty(k), np.empty(k)
    for centre in range(len(rough)):
        length = 0.0
        for axis in range(axes):
            rough[centre, axis] = centres[axis, centre] * shrink if centre < k else np.inf
            length += np.float64(rough[centre, axis]) ** 2
        if centre < k:
            rounding[centre] = 6e-7 * np.sqrt(length) + 1e-17  # From storing a centre, and a row near it, as floats.
    relative = 6e-8 * (axes + 16)
    tile, ranked = np.zeros((axes, _TILE), np.float32), np.empty((3, _TILE), np.float32)
    pending = np.empty(min(_SCAN, stop - start) + 1, np.uint32)
    moved = 0
    for first in range(start, stop, _SCAN):
        if cancelled[0]:
            break
        waiting = np.uint64(0)
        for row in range(np.uint64(first), np.uint64(min(first + _SCAN, stop))):
            pending[waiting] = row
            waiting += np.uint64(due[row] <= drift[labels[row]])
        for base in range(0, np.int64(waiting), _TILE):
            rows = pending[base : min(base + _TILE, np.int64(waiting))]  # type: ignore[misc]
            for ahead in range(base + _TILE, min(base + 2 * _TILE, np.int64(waiting))):
                for axis in range(0, min(axes + 7, 24), 8):
                    prefetch(points, pending[ahead] * axes + min(axis, axes - 1))
            for lane in range(len(rows)):
                for axis in range(axes):
                    tile[axis, lane] = points[rows[lane], axis] * shrink
            _rank_tile(tile, rough, ranked)
            for lane in range(_TILE):
                ranked[0, lane], ranked[1, lane] = np.sqrt(ranked[0, lane]), np.sqrt(ranked[1, lane])
            for lane in range(len(rows)):
                row, label = rows[lane], np.uint32(ranked[2, lane])
                margin = ranked[1, lane] * (1 - relative) - ranked[0, lane] * (1 + relative) - rounding[label]
                if not margin > 0:
                    nearest, least, second = _two_nearest(points[row], centres, squares)
                    label = np.uint32(nearest)
                    margin = min(1e18, (np.sqrt(second) * (1 - 1e-9) - np.sqrt(least)) * shrink)
                due[row] = (margin + drift[label]) * (1 - 2e-7)
                previous = labels[row]
                if label != previous:
                    labels[row] = label
                    moved += 1
                    weight = weights[row] if len(weights) else 1
                    for axis in range(axes):
                        term = points[row, axis] * units[axis]
                        high = np.int64(term)
                        low = np.int64((term - high) * unit)
                        sums[label, axis] += weight * high
                        sums[label, axes + axis] += weight * low
                        if previous < k:
                            sums[previous, axis] -= weight * high
                            sums[previous, axes + axis] -= weight * low
                    sums[label, 2 * axes] += weight
                    sums[previous, 2 * axes] -= weight
    return moved


@kernel
def move_centres(
    sums: Array, units: Array, unit: float, shrink: float, centres: Array, drift: Array, despite_empty: bool
) -> float:
    """Move the centres to their means, from int64[k + 1, 2 * axes + 1] `sums`, and total the squared moves.

    If a cluster is empty it moves none and returns -1, unless told to go on.
    """
    axes, k = centres.shape
    moves = np.zeros(k)
    for centre in range(k):
        if sums[centre, 2 * axes] == 0 and not despite_empty:
            return -1.0
    total = largest = runner_up = 0.0
    for centre in range(k):
        square, size = 0.0, sums[centre, 2 * axes]
        for axis in range(axes if size else 0):
            mean = (sums[centre, axis] + sums[centre, axes + axis] / unit) / size / units[axis]
            square += (mean - centres[axis, centre]) ** 2
            centres[axis, centre] = mean
        total += square
        moves[centre] = np.sqrt(square) * shrink
        largest, runner_up = max(largest, moves[centre]), max(runner_up, min(largest, moves[centre]))
    for centre in range(k):
        drift[centre] += (moves[centre] + (runner_up if moves[centre] == largest else largest)) * (1 + 1e-9)
    return total


@kernel
def squared_distances(points: Array, labels: Array, centres: Array, squares: Array, start: int, stop: int) -> None:
    """From each row to its own of float64[k, axes] centres."""
    for row in range(np.uint64(start), np.uint64(stop)):
        square = 0.0
        for axis in range(points.shape[1]):
            square += (points[row, axis] - centres[labels[row], axis]) ** 2
        squares[row] = square


@kernel
def nearest_centres(points: Array, models: Array, shapes: Array, centres: Array) -> tuple[Array, Array]:
    """Each row's nearest centre and its distance. -1 if it has no model, or a gap.

    A model's row of `shapes` holds where its [axes, k] centres start, then axes and k.
    """
    clusters, distances = np.full(len(points), -1, np.int32), np.zeros(len(points))
    most = first = 0
    for model in models:
        most = max(most, shapes[model, 2] if model >= 0 else 0)
    squares, tile = np.empty(most), np.empty((points.shape[1] + 4, _RUN))
    while first < len(points):
        model, stop = models[first], first + 1
        while stop < min(len(points), first + _RUN) and models[stop] == model:
            stop += 1
        if model >= 0:
            start, axes, k = shapes[model, 0], shapes[model, 1], shapes[model, 2]
            own = centres[start : start + axes * k].reshape(axes, k)
            _label_run(points[first:stop], own, squares, tile, clusters[first:stop], distances[first:stop])
        first = stop
    return clusters, distances


@helper
def _label_run(points: Array, centres: Array, squares: Array, tile: Array, clusters: Array, distances: Array) -> None:
    """The rows go side by side, which vectorises however few the centres are. Only a near tie is looked at alone."""
    (axes, k), size = centres.shape, len(points)
    best, least, second, own = tile[-1], tile[-2], tile[-3], tile[-4]
    for row in range(size):
        best[row], least[row], second[row] = 0, np.inf, np.inf
        for axis in range(axes):
            tile[axis, row] = points[row, axis]
    for centre in range(k if size >= 8 else 0):
        for row in range(size):
            own[row] = 0.0
        for axis in range(axes):
            values, at = tile[axis], centres[axis, centre]
            for row in range(size):
                own[row] += (values[row] - at) ** 2
        for row in range(size):
            is_nearer = own[row] < least[row]
            second[row] = least[row] if is_nearer else min(second[row], own[row])
            best[row], least[row] = centre if is_nearer else best[row], own[row] if is_nearer else least[row]
    for row in range(size):
        nearest, square = np.int64(best[row]), least[row]
        if not second[row] > square * (1 + 4 * _TIE):
            nearest, square, _ = _two_nearest(points[row], centres, squares)
        if square == square:
            clusters[row], distances[row] = nearest, np.sqrt(square)
