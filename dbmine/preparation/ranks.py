"""Spearman's correlations. Each feature is sorted once, though a rank depends on which rows a pair has."""

from itertools import combinations

import numpy as np

from dbmine.compute.jit import helper, kernel, reordering_helper
from dbmine.compute.workers import Workers
from dbmine.features.stacks import Stack
from dbmine.preparation.scatter import correlations, products_of

Array = np.ndarray


def rank_correlations(stack: Stack, workers: Workers) -> tuple[Array, Array]:
    """As `correlations`, by group."""
    count, width, height = stack.shape
    levels = np.empty((count, width, height), np.uint32)

    def level(features: tuple[int, int]) -> None:
        for place in range(*features):
            _number_levels(*stack.ordered(place), levels, place)

    workers.map(level, workers.blocks(width, 16 * count * height))
    found, counts = np.empty((count, width, width)), np.empty((count, width, width), np.int64)
    pairs = np.array(list(combinations(range(width), 2)), np.int64).reshape(-1, 2)
    is_whole = levels[0].all(axis=1)
    if count == 1 and (whole := np.flatnonzero(is_whole)).size > 2:  # Their ranks are the same in every pair.
        ranks = np.empty((len(whole), height))
        workers.map(lambda at: _rank_whole(levels[0, whole[at]], ranks[at]), range(len(whole)))
        places = np.ix_(np.arange(1), whole, whole)
        found[places], counts[places] = correlations(products_of(Stack.of(ranks.T), workers))
        pairs = pairs[~is_whole[pairs].all(axis=1)]
    blocks = workers.blocks(len(pairs), 16 * count * height)
    workers.map(lambda own: _correlate(levels, pairs[slice(*own)], found, counts), blocks)
    return found, counts


@kernel
def _number_levels(columns: Array, orders: Array, levels: Array, place: int) -> None:
    """Equal values get one number, from 1 up. Infinity, which stands for a missing value, gets 0."""
    for group in range(len(columns)):
        level, last = 0, -np.inf
        for row in orders[group]:
            value = columns[group, np.uint64(row)]
            level, last = level + (value > last), value
            levels[group, place, np.uint64(row)] = level if value < np.inf else 0


@helper
def _rank_levels(own: Array, other: Array, ranks: Array) -> tuple[int, float]:
    """Each level's mean rank less the mean of all, among the rows that both have. Gives their number and squares."""
    ranks[:] = 0
    for row in range(len(own)):
        ranks[own[row]] += other[row] > 0
    ranks[0] = 0
    rows, below, squares = ranks.sum(), 0.0, 0.0
    for level in range(1, len(ranks)):
        size = ranks[level]
        ranks[level] = below + (size - rows) / 2
        below, squares = below + size, squares + size * ranks[level] ** 2
    return int(rows), squares


@kernel
def _rank_whole(levels: Array, out: Array) -> None:
    ranks = np.empty(len(levels) + 1)
    _rank_levels(levels, levels, ranks)
    for row in range(len(levels)):
        out[row] = ranks[levels[row]]


@reordering_helper
def _cross(one: Array, other: Array, ranks: Array) -> float:
    total = 0.0
    for row in range(len(one)):
        total += ranks[0, one[row]] * ranks[1, other[row]]
    return total


@kernel
def _correlate(levels: Array, pairs: Array, found: Array, counts: Array) -> None:
    ranks = np.empty((2, levels.shape[2] + 1))
    for group in range(len(levels)):
        for first, second in pairs:
            one, other = levels[group, first], levels[group, second]
            counts[group, first, second], squares = _rank_levels(one, other, ranks[0])
            spread = np.sqrt(squares * _rank_levels(other, one, ranks[1])[1])
            found[group, first, second] = max(-1.0, min(_cross(one, other, ranks) / spread, 1.0)) if spread else np.nan
