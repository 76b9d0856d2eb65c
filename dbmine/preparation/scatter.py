"""Means and products of deviations, and the correlations and inverses made of them."""

from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.passes.blocks import VALUES, Block, Blocks, Matrix
from dbmine.preparation.products import Products

Array = np.ndarray
_CELLS = 1 << 18
_FLAT = 1e-9


class Scatter(NamedTuple):
    rows: int
    means: Array
    products: Array

    @classmethod
    def of(cls, found: Products, low: Array | float, span: Array) -> "Scatter":
        """With each feature's range moved to start at `low` and be `span` long."""
        return cls(int(found.counts[0, 0]), low + found.means[:, 0] * span, found.cross * span * span[:, None])

    @property
    def covariances(self) -> Array:
        return self.products / max(1, self.rows - 1)


def scatter_of(points: Matrix, workers: Workers) -> Scatter:
    """Of points that lack no value."""
    found = Blocks.of(points, workers).fold(_merged, _block_products)
    return Scatter.of(found, found.low, found.span)


def _block_products(block: Block, workers: Workers) -> Products:
    return products_of(block[VALUES], workers)


def products_of(values: Array, workers: Workers) -> Products:
    step = max(1024, _CELLS // values.shape[1])

    def share(rows: tuple[int, int]) -> Products:
        starts = range(*rows, step) or [0]
        parts = (np.array(values[start : min(start + step, rows[1])].T, order="C") for start in starts)
        return reduce(Products.merged, map(Products.of, parts))

    return _merged(workers.map(share, workers.blocks(len(values), values.shape[1] * 16)))


def _merged(parts: list[Products]) -> Products:
    return reduce(Products.merged, parts)


def ranks(values: Array) -> Array:
    """Equal values share the mean of theirs."""
    order = np.argsort(values)
    ascending, ranked = values[order], np.empty(len(values))
    bounds = np.append(np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1])), len(values))
    ranked[order] = np.repeat((bounds[:-1] + bounds[1:] - 1) / 2, np.diff(bounds))
    return ranked


def rank_correlations(values: Array, workers: Workers) -> tuple[Array, Array]:
    """As `correlations`. It overwrites `values`."""
    rows, width = values.shape
    lacking = np.isnan(values).any(axis=0)
    raw = values.T.copy()

    def rank(place: int) -> None:
        values[:, place] = 0 if lacking[place] else ranks(raw[place])

    workers.map(rank, range(width), spread=rows > 20_000)
    found, counts = correlations(products_of(values, workers))

    def pair(places: tuple[int, int]) -> None:
        """A rank depends on which rows the pair has."""
        both = ~np.isnan(raw[places[0]]) & ~np.isnan(raw[places[1]])
        own = correlations(Products.of(np.array([ranks(raw[place][both]) for place in places])))
        found[places], counts[places] = own[0][0, 1], own[1][0, 1]

    workers.map(
        pair, [each for each in combinations(range(width), 2) if lacking[list(each)].any()], spread=rows > 20_000
    )
    return found, counts


def correlations(found: Products) -> tuple[Array, Array]:
    """Of each pair of columns, on the rows that have both, and how many those are."""
    spreads = np.sqrt(np.where(found.squares > 1e-26 * found.counts, found.squares, np.nan))
    counts = np.broadcast_to(found.counts, found.cross.shape).astype(np.int64)
    return np.clip(found.cross / spreads / spreads.T, -1, 1), counts


def whitening(found: Scatter) -> tuple[Array, Array]:
    """Lines that turn deviations into uncorrelated ones of variance 1, each nearest its feature, and their rank."""
    spreads = np.sqrt(found.covariances.diagonal())
    scales = 1 / np.where(spreads > 1e-300, spreads, np.maximum(abs(found.means), 1))
    variances, vectors = np.linalg.eigh(found.covariances * scales * scales[:, None])
    # A direction with no variance keeps a little, so that a new row which strays along it stands out.
    return vectors / np.sqrt(np.maximum(variances, _FLAT)) @ vectors.T * scales, (variances > _FLAT).sum()
