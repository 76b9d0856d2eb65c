"""Means and products of deviations, and the correlations and inverses made of them."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.features.stacks import CELLS, Stack
from dbmine.passes.blocks import VALUES, Block, Blocks, Matrix
from dbmine.preparation.products import Products

Array = np.ndarray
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
    return Products(*(each[0] for each in products_of(Stack.of(block[VALUES]), workers)))


def products_of(stack: Stack, workers: Workers) -> Products:
    _, width, height = stack.shape
    step = max(1024, CELLS // width)

    def share(rows: tuple[int, int]) -> Products:
        parts = (stack.read(rows=slice(start, min(start + step, rows[1]))) for start in range(*rows, step) or [0])
        return reduce(Products.merged, map(Products.of, parts))

    return _merged(workers.map(share, workers.blocks(height, width * 16)))


def _merged(parts: list[Products]) -> Products:
    return reduce(Products.merged, parts)


def correlations(found: Products) -> tuple[Array, Array]:
    """Of each pair of columns, on the rows that have both, and how many those are."""
    spreads = np.sqrt(np.where(found.squares > 1e-26 * found.counts, found.squares, np.nan))
    counts = np.broadcast_to(found.counts, found.cross.shape).astype(np.int64)
    return np.clip(found.cross / spreads / spreads.mT, -1, 1), counts


def whitening(found: Scatter) -> tuple[Array, Array]:
    """Lines that turn deviations into uncorrelated ones of variance 1, each nearest its feature, and their rank."""
    spreads = np.sqrt(found.covariances.diagonal())
    scales = 1 / np.where(spreads > 1e-300, spreads, np.maximum(abs(found.means), 1))
    variances, vectors = np.linalg.eigh(found.covariances * scales * scales[:, None])
    # A direction with no variance keeps a little, so that a new row which strays along it stands out.
    return vectors / np.sqrt(np.maximum(variances, _FLAT)) @ vectors.T * scales, (variances > _FLAT).sum()
