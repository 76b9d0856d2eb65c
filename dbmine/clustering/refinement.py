"""After k-means: splitting loose clusters, merging near ones, dissolving small ones, and keeping earlier numbers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dbmine.clustering.lloyd import LABELS, Lloyd
from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import TOLERANCE, tie_key
from dbmine.passes.blocks import VALUES, Block, added

Array = np.ndarray


class Refinement(NamedTuple):
    split_sse: float | None = None
    merge_distance: float | None = None
    min_size: int | None = None


def refine(fit: Lloyd, wanted: Refinement, settle: Callable[[Array], Lloyd]) -> Lloyd:
    """Lloyd's algorithm runs after each change. Splitting comes first, so the other two hold at the end."""
    while wanted.split_sse and (centres := _split(fit, wanted.split_sse)) is not None:
        fit = settle(centres)
    while len(fit.sizes) > 1:
        order = np.lexsort(fit.centres.T[::-1])
        centres, sizes = fit.centres[order], fit.sizes[order]
        kept, gone, distance = _nearest_pair(centres) if wanted.merge_distance else (0, 0, np.inf)
        if distance < (wanted.merge_distance or 0) * (1 - TOLERANCE):
            centres[kept] += (centres[gone] - centres[kept]) * sizes[gone] / max(1, sizes[kept] + sizes[gone])
        elif sizes.min() < (wanted.min_size or 0):
            gone = int(sizes.argmin())
        else:
            break
        fit = settle(np.delete(centres, gone, axis=0))
    return fit


def _split(fit: Lloyd, most: float) -> Array | None:
    """The centres, with each loose cluster cut in two across its widest feature."""
    centres, k = fit.centres, len(fit.sizes)
    squares = fit.blocks.fold(added, _squares_by_axis, centres)
    sse = squares.sum(axis=1)
    widest = np.round(squares / np.maximum(sse, 1e-300)[:, None], 9).argmax(axis=1)
    borders = np.where(sse > most * (1 + TOLERANCE), centres[np.arange(k), widest] * (1 + TOLERANCE), np.inf)
    sums, sizes = fit.blocks.fold(added, _halves, widest, borders)
    return sums[sizes > 0] / sizes[sizes > 0, None] if np.count_nonzero(sizes) > k else None


def _squares_by_axis(block: Block, _: Workers, centres: Array) -> Array:
    labels, axes = block[LABELS].astype(np.intp), zip(block[VALUES].T, centres.T, strict=True)
    return np.column_stack([np.bincount(labels, (own - centre[labels]) ** 2, len(centres)) for own, centre in axes])


def _halves(block: Block, _: Workers, widest: Array, borders: Array) -> tuple[Array, Array]:
    points, labels, count = block[VALUES], block[LABELS].astype(np.intp), 2 * len(widest)
    halves = 2 * labels + (points[np.arange(len(points)), widest[labels]] > borders[labels])
    return np.column_stack([np.bincount(halves, own, count) for own in points.T]), np.bincount(halves, None, count)


@kernel
def _nearest_pair(centres: Array) -> tuple[int, int, float]:
    first, second, least = 0, 0, np.inf
    for one in range(len(centres)):
        for other in range(one + 1, len(centres)):
            square = 0.0
            for axis in range(centres.shape[1]):
                square += (centres[one, axis] - centres[other, axis]) ** 2
            if tie_key(square) < tie_key(least):
                first, second, least = one, other, square
    return first, second, np.sqrt(least)


def aligned_numbers(centres: Array, earlier: Array, numbers: Array) -> Array:
    """The `numbers` of the earlier centres, matched with the least squared distance in all. New clusters follow."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    own, theirs = linear_sum_assignment(cdist(centres, earlier, "sqeuclidean"))
    aligned = np.zeros(len(centres), np.int32)
    aligned[own] = numbers[theirs]
    aligned[aligned == 0] = numbers.max() + 1 + np.arange(len(centres) - len(own))
    return aligned
