"""Means and products of deviations, and the correlations and inverses made of them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.passes.blocks import VALUES, Block, Blocks, Matrix, first_found

Array = np.ndarray
_CELLS = 1 << 16
_FLAT = 1e-9


class Scatter(NamedTuple):
    rows: int
    means: Array
    products: Array

    @property
    def covariances(self) -> Array:
        return self.products / max(1, self.rows - 1)


def scatter_of(points: Matrix, workers: Workers) -> Scatter:
    """Each part is centred before it is multiplied, so a large offset costs no digits."""
    blocks = Blocks.of(points, workers)
    origin = blocks.fold(first_found, _first_row)
    assert origin is not None
    found = blocks.fold(merged, _block_scatter, origin)
    return found._replace(means=found.means + origin)


def _first_row(block: Block, _: Workers) -> Array | None:
    return next((row.copy() for row in block[VALUES][:1]), None)


def _block_scatter(block: Block, workers: Workers, origin: Array) -> Scatter:
    points, width = block[VALUES], len(origin)
    step = max(256, _CELLS // width)

    def share(rows: tuple[int, int]) -> Scatter:
        return merged([_scatter(points[start : min(start + step, rows[1])] - origin) for start in range(*rows, step)])

    if not len(points):
        return Scatter(0, np.zeros(width), np.zeros((width, width)))
    return merged(workers.map(share, workers.blocks(len(points), width * 16)))


def _scatter(points: Array) -> Scatter:
    means = np.ones(len(points)) @ points / len(points)
    points -= means
    return Scatter(len(points), means, points.T @ points)


def merged(parts: list[Scatter]) -> Scatter:
    counts, means = np.array([part.rows for part in parts]), np.array([part.means for part in parts])
    mean = counts @ means / max(1, counts.sum())
    return Scatter(
        int(counts.sum()), mean, sum(part.products for part in parts) + (means - mean).T * counts @ (means - mean)
    )


def ranks(values: Array) -> Array:
    """Equal values share the mean of theirs."""
    order = np.argsort(values)
    ascending, ranked = values[order], np.empty(len(values))
    bounds = np.append(np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1])), len(values))
    ranked[order] = np.repeat((bounds[:-1] + bounds[1:] - 1) / 2, np.diff(bounds))
    return ranked


def correlations(values: Array, by_rank: bool, workers: Workers) -> tuple[Array, Array]:
    """Of each pair of columns, on the rows that have both, and how many those are. It overwrites `values`."""
    rows, width = values.shape
    if not by_rank:
        return _pairwise(values, workers)
    lacking = np.isnan(values).any(axis=0)
    raw = values.T.copy()

    def rank(place: int) -> None:
        values[:, place] = 0 if lacking[place] else ranks(raw[place])

    workers.map(rank, range(width), spread=rows > 20_000)
    found, counts = _pairwise(values, workers)

    def pair(places: tuple[int, int]) -> None:
        """A rank depends on which rows the pair has."""
        both = ~np.isnan(raw[places[0]]) & ~np.isnan(raw[places[1]])
        own = _pairwise(np.column_stack([ranks(raw[place][both]) for place in places]), Workers(1))
        found[places], counts[places] = own[0][0, 1], own[1][0, 1]

    workers.map(
        pair, [each for each in combinations(range(width), 2) if lacking[list(each)].any()], spread=rows > 20_000
    )
    return found, counts


def _pairwise(values: Array, workers: Workers) -> tuple[Array, Array]:
    from dbmine.features import statistics

    surveyed, (rows, width) = statistics.survey(values, workers), values.shape
    means, shrink = statistics.means_above_low(values, surveyed, workers), 1 / np.maximum(surveyed.span, 1e-300)
    is_complete, step = surveyed.known.min() == rows, max(256, _CELLS // (3 * width))

    def share(block: tuple[int, int]) -> Array:
        """The sums of products, values, squares and rows, of each feature where each other is known."""
        sums = np.zeros((4, width, width))
        for start in range(*block, step):
            own = np.array(values[start : min(start + step, block[1])].T, order="C")
            own = (own - surveyed.low[:, None] - means[:, None]) * shrink[:, None]
            is_known = np.ones((1, own.shape[1])) if is_complete else own == own
            own, known = own if is_complete else np.where(is_known, own, 0), is_known.astype(float)
            for total, (one, other) in zip(
                sums, ((own, own), (own, known), (own * own, known), (known, known)), strict=True
            ):
                total += one @ other.T
        return sums

    products, totals, squares, counts = np.sum(workers.map(share, workers.blocks(rows, 16 * width)), axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        spreads = squares - totals**2 / counts
        spreads = np.where(spreads > 1e-13 * squares, spreads, np.nan)  # What is left of a constant is rounding.
        return np.clip((products - totals * totals.T / counts) / np.sqrt(spreads * spreads.T), -1, 1), counts.astype(
            np.int64
        )


def whitening(found: Scatter) -> tuple[Array, Array]:
    """Lines that turn deviations into uncorrelated ones of variance 1, each nearest its feature, and their rank."""
    spreads = np.sqrt(found.covariances.diagonal())
    scales = 1 / np.where(spreads > 1e-300, spreads, np.maximum(abs(found.means), 1))
    variances, vectors = np.linalg.eigh(found.covariances * scales * scales[:, None])
    # A direction with no variance keeps a little, so that a new row which strays along it stands out.
    return vectors / np.sqrt(np.maximum(variances, _FLAT)) @ vectors.T * scales, (variances > _FLAT).sum()
