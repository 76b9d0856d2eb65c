"""Means and products of deviations, and the correlations and inverses made of them."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers

Array = np.ndarray
_CELLS = 1 << 16


class Scatter(NamedTuple):
    rows: int
    means: Array
    products: Array

    @property
    def covariances(self) -> Array:
        return self.products / max(1, self.rows - 1)


def scatter_of(points: Array, workers: Workers) -> Scatter:
    """Each block is centred before it is multiplied, so a large offset costs no digits."""
    step = max(256, _CELLS // points.shape[1])

    def share(block: tuple[int, int]) -> Scatter:
        return merged(
            [_scatter(points[start : min(start + step, block[1])] - points[0]) for start in range(*block, step)]
        )

    found = merged(workers.map(share, workers.blocks(len(points), points.shape[1] * 16)))
    return found._replace(means=found.means + points[0])


def _scatter(points: Array) -> Scatter:
    means = np.ones(len(points)) @ points / len(points)
    points -= means
    return Scatter(len(points), means, points.T @ points)


def merged(parts: list[Scatter]) -> Scatter:
    counts, means = np.array([part.rows for part in parts]), np.array([part.means for part in parts])
    mean = counts @ means / counts.sum()
    return Scatter(
        int(counts.sum()), mean, sum(part.products for part in parts) + (means - mean).T * counts @ (means - mean)
    )


def _as_correlations(products: Array) -> Array:
    spreads = np.sqrt(products.diagonal())
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.clip(products / spreads / spreads[:, None], -1, 1)


def ranks(values: Array) -> Array:
    """Equal values share the mean of theirs."""
    order = np.argsort(values)
    ascending, ranked = values[order], np.empty(len(values))
    bounds = np.append(np.flatnonzero(np.append(True, ascending[1:] != ascending[:-1])), len(values))
    ranked[order] = np.repeat((bounds[:-1] + bounds[1:] - 1) / 2, np.diff(bounds))
    return ranked


def correlations(values: Array, by_rank: bool, workers: Workers) -> tuple[Array, Array]:
    """Of each pair of columns, on the rows that have both, and how many those are. It overwrites `values`."""
    (rows, width), is_known = values.shape, values == values
    lacking = ~is_known.all(axis=0)
    raw = {place: values[:, place].copy() for place in range(width)} if lacking.any() else {}

    def rank(place: int) -> None:
        values[:, place] = 0 if lacking[place] else ranks(np.ascontiguousarray(values[:, place]))

    workers.map(rank, range(width) if by_rank else np.flatnonzero(lacking).tolist(), spread=rows > 20_000)
    found, counts = _as_correlations(scatter_of(values, workers).products), np.full((width, width), rows)

    def pair(places: tuple[int, int]) -> None:
        one, other = (raw[place] for place in places)
        both = (one == one) & (other == other)
        counts[places], found[places] = np.count_nonzero(both), np.nan
        if counts[places] > 1:
            one, other = (ranks(own[both]) if by_rank else own[both] - own[both.argmax()] for own in (one, other))
            one, other = one - one.mean(), other - other.mean()
            found[places] = _as_correlations(np.array([[one @ one, one @ other], [0, other @ other]]))[0, 1]

    workers.map(
        pair, [each for each in combinations(range(width), 2) if lacking[list(each)].any()], spread=rows > 20_000
    )
    return found, counts


def whitening(found: Scatter) -> tuple[Array, Array]:
    """Lines that turn deviations into uncorrelated ones of variance 1, each nearest its feature, and their rank."""
    spreads = np.sqrt(found.covariances.diagonal())
    scales = (spreads > 0) / np.maximum(spreads, 1e-300)
    variances, vectors = np.linalg.eigh(found.covariances * scales * scales[:, None])
    is_kept = variances > 1e-11 * max(variances.max(), 1e-300)
    return vectors[:, is_kept] / np.sqrt(variances[is_kept]) @ vectors[:, is_kept].T * scales, is_kept.sum()
