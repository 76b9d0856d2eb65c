"""The mean silhouette. A row that is alone in its cluster has 0.

Euclidean distances on many axes come from matrix products. Those lose digits for rows that are near each other, which
are then measured.
"""

import numpy as np

from dbmine.compute.jit import helper, kernel, reordering_helper
from dbmine.compute.workers import Workers
from dbmine.distances.metric import EUCLIDEAN, STRIP, Metric, measure

Array = np.ndarray
_MANY_AXES, _PRODUCTS_AT_ONCE, _NEAR = 32, 1 << 21, 1e-5


def silhouette(points: Array, labels: Array, weights: Array, k: int, metric: Metric, workers: Workers) -> float:
    """The labels rise."""
    starts, found = labels.searchsorted(np.arange(k + 1)), np.empty(len(points))
    if metric[0] == EUCLIDEAN and points.shape[1] >= _MANY_AXES:
        centred, step = points - points.mean(axis=0), 1 + _PRODUCTS_AT_ONCE // len(points)
        given = centred, np.einsum("ij,ij->i", centred, centred), starts, found
        tiles = range(0, len(points), step)
        workers.map(lambda first: _from_products(*given, centred[first : first + step] @ centred.T, first), tiles)
    else:
        columns, blocks = np.array(points.T, order="C"), workers.blocks(len(points), points.size)
        workers.map(lambda block: _measuring(metric, points, columns, starts, found, *block), blocks)
    return float((found * weights).sum() / weights.sum())


@reordering_helper
def _of_row(distances: Array, row: int, starts: Array) -> float:
    own, other = np.nan, np.inf
    for cluster in range(len(starts) - 1):
        start, stop, total = starts[cluster], starts[cluster + 1], 0.0
        for place in range(np.uint64(start), np.uint64(stop)):
            total += distances[place]
        if start <= row < stop:
            own = total / (stop - start - 1)
        else:
            other = min(other, total / (stop - start))
    return (other - own) / max(own, other) if own == own and max(own, other) > 0 else 0.0


@kernel
def _measuring(
    metric: Metric, points: Array, columns: Array, starts: Array, found: Array, first: int, last: int
) -> None:
    distances, spare = np.empty(len(points)), np.empty(STRIP)
    for row in range(first, last):
        measure(metric, points[row], columns, 0, distances, spare)
        found[row] = _of_row(distances, row, starts)


@reordering_helper
def _square(one: Array, other: Array) -> float:
    total = 0.0
    for axis in range(len(one)):
        total += (one[axis] - other[axis]) ** 2
    return total


@helper
def _to_distances(products: Array, row: int, points: Array, squares: Array) -> None:
    for other in range(len(points)):
        products[other] = squares[row] + squares[other] - 2 * products[other]
    for other in range(len(points)):
        if products[other] <= _NEAR * squares[row]:
            products[other] = _square(points[row], points[other])
    for other in range(len(points)):
        products[other] = np.sqrt(products[other])


@kernel
def _from_products(points: Array, squares: Array, starts: Array, found: Array, products: Array, first: int) -> None:
    for turn in range(len(products)):
        _to_distances(products[turn], first + turn, points, squares)
        found[first + turn] = _of_row(products[turn], first + turn, starts)
