"""An order of rows that depends on their values alone, and samples drawn from it.

Rows are ranked by a hash that is a fixed projection of their values. Equal rows are neighbours, smaller rows come
first, and shifting or rescaling a feature leaves the ranks as they are.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.features import statistics

Array = np.ndarray


class Distinct(NamedTuple):
    points: Array
    weights: Array
    """float64: how many rows each stands for."""
    of_rows: Array


@lru_cache(maxsize=16)
def _direction(axes: int) -> Array:
    return np.random.default_rng(0).uniform(1, 2, axes)


def row_hashes(points: Array, extents: Array, workers: Workers, low: Array | None = None) -> Array:
    """Of points between `low`, or 0, and that plus `extents`."""
    low, hashes = np.zeros(len(extents)) if low is None else low, np.empty(len(points))
    given = points, low, _direction(len(extents)) / np.maximum(extents, 1e-200), _direction(len(extents))
    workers.map(lambda block: _project(*given, hashes, *block), workers.blocks(*points.shape))
    return hashes


def ranked_rows(points: Array, workers: Workers) -> tuple[Array, Array]:
    """The rows in order, and whether each differs from the one before."""
    found = statistics.survey(points, workers)
    hashes = row_hashes(points, found.span, workers, found.low)
    order = np.argsort(hashes)
    is_new = _differs(points, order)
    hashes = hashes[order]
    if (collides := is_new[1:] & (hashes[1:] == hashes[:-1])).any():
        unsorted = np.flatnonzero(np.isin(hashes, hashes[1:][collides]))
        order[unsorted] = order[unsorted][np.lexsort((*points[order[unsorted]].T[::-1], hashes[unsorted]))]
        is_new = _differs(points, order)
    return order, is_new


def distinct_rows(points: Array, workers: Workers) -> Distinct:
    order, is_new = ranked_rows(points, workers)
    of_rows, firsts = np.empty(len(order), np.int32), np.flatnonzero(is_new)
    of_rows[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return Distinct(points.take(order[firsts], axis=0), np.diff(firsts, append=len(order)).astype(float), of_rows)


def stratified_sample(strata: Array, weights: Array, size: int, least: int, offset: float) -> tuple[Array, Array]:
    """About `size` rows, by stratum, with `least` or all of each, and the weights that make them stand for the rest.

    Rows are taken at even steps along their weights, from a share `offset` of the first step.
    """
    order = np.argsort(strata.astype(np.int16) if strata.max() < 2**15 else strata, kind="stable")
    if len(order) <= size:
        return order, weights[order]
    reach, counts, totals = np.cumsum(weights[order]), np.bincount(strata), np.bincount(strata, weights)
    wanted = np.maximum(least, np.rint(totals * size / reach[-1])).astype(np.int64)
    is_whole = wanted >= counts
    wanted[is_whole] = 0
    owners = np.repeat(np.arange(len(counts)), wanted)
    steps = totals[owners] / wanted[owners]
    turns = np.arange(len(owners)) - (np.cumsum(wanted) - wanted)[owners]
    hit = reach.searchsorted((np.cumsum(totals) - totals)[owners] + (turns + offset) * steps, "right")
    shares = np.bincount(np.minimum(hit, len(order) - 1), steps, len(order))
    shares = np.where(np.repeat(is_whole, counts), weights[order], shares)
    return order[shares > 0], shares[shares > 0]


@kernel
def _project(
    points: Array, low: Array, direction: Array, if_missing: Array, hashes: Array, start: int, stop: int
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        total = 0.0
        for axis in range(len(direction)):
            value = points[row, axis]
            total += (value - low[axis]) * direction[axis] if value == value else 2.718281828 * if_missing[axis]
        hashes[row] = total


@kernel
def _differs(points: Array, order: Array) -> Array:
    differs = np.zeros(len(order), np.bool_)
    for place in range(len(order)):
        found = place == 0
        for axis in range(points.shape[1]):
            one, other = points[order[place], axis], points[order[place - 1], axis]
            found |= (one != other) & ((one == one) | (other == other))
        differs[place] = found
    return differs
