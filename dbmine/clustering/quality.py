"""How good a labelling is. Labels count from 0 with no gaps, and NaN is undefined."""

from typing import Any, NamedTuple

import numpy as np

from dbmine.clustering.silhouette import silhouette
from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import EUCLIDEAN, Metric
from dbmine.distances.ordering import ranked_rows, stratified_sample
from dbmine.errors import MiningError

Array = np.ndarray
_LEAST_SAMPLED = 50
_MOST_CLUSTERS = 50_000  # Every pair of them is compared.


class Moments(NamedTuple):
    """By cluster and axis, of the known values."""

    known: Array
    means: Array
    squares: Array
    """About the means."""
    reach: Array
    """By cluster: the summed distances to the mean."""

    def pooled(self, starts: Any = (0,)) -> tuple[Array, Array, Array]:
        """By run of clusters and axis: the count, the mean and the squares of them together."""
        known, sizes = np.add.reduceat(self.known, starts), np.diff(starts, append=len(self.known))

        def weighed(terms: Array) -> Array:
            return np.add.reduceat(np.where(self.known, self.known * terms, 0), starts)

        with np.errstate(all="ignore"):
            origin = np.fmax.reduceat(self.means, starts)  # So that a constant's mean is exact.
            mean = origin + weighed(self.means - origin.repeat(sizes, axis=0)) / known
            return (
                known,
                mean,
                np.add.reduceat(self.squares, starts) + weighed((self.means - mean.repeat(sizes, axis=0)) ** 2),
            )


class Sample(NamedTuple):
    """Rows by cluster, each standing for its weight."""

    points: Array
    labels: Array
    weights: Array


def moments(points: Array, labels: Array, k: int) -> Moments:
    return Moments(*_moments(points, labels.astype(np.int32, copy=False), k))


class Judge:
    """Judges any number of labellings of the same points."""

    def __init__(self, points: Array, metric: Metric, silhouette_rows: int, workers: Workers) -> None:
        self._points, self._metric, self._most, self._workers = points, metric, silhouette_rows, workers
        self._order = ranked_rows(points, workers)[0] if len(points) > silhouette_rows else np.arange(len(points))
        self.is_euclidean = metric[0] == EUCLIDEAN
        self._spreads = _principal_spreads(points) if self.is_euclidean and len(points) > 1 else np.zeros(0)

    def figures(self, labels: Array, k: int) -> tuple[dict[str, float], Moments, Sample]:
        if k > (limit := max(self._most, _MOST_CLUSTERS)):
            raise MiningError(
                f"there are {k:,} clusters, and the limit is {limit:,}. "
                "Filter to the clusters that matter, or raise silhouette_rows above their number."
            )
        rows, found = len(labels), moments(self._points, labels, k)
        least = max(2, min(_LEAST_SAMPLED, self._most // k))
        chosen, weights = stratified_sample(labels[self._order], np.ones(rows), self._most, least, 0.5)
        sample = Sample(self._points[self._order[chosen]], labels[self._order[chosen]], weights)
        figures = {
            "silhouette": silhouette(*sample, k, self._metric, self._workers) if k > 1 else np.nan,
            "silhouette_rows": len(chosen),
        }
        if self.is_euclidean:
            sse, total = found.squares.sum(), found.pooled()[2].sum()
            with np.errstate(divide="ignore", invalid="ignore"):
                figures |= {"sse": sse, "r_squared": 1 - sse / total}
                if k > 1:
                    figures["pseudo_f"] = (total - sse) / (k - 1) / (sse / np.float64(rows - k))
                    figures["ccc"] = _cubic_criterion(self._spreads, rows, k, sse / total)
                    figures["davies_bouldin"] = _davies_bouldin(found.means, found.reach / found.known[:, 0])
        return figures, found, sample


def _principal_spreads(points: Array) -> Array:
    mean, scatter = points.mean(axis=0), np.zeros((points.shape[1],) * 2)
    for start in range(0, len(points), 8192):
        centred = points[start : start + 8192] - mean
        scatter += centred.T @ centred
    variances = np.linalg.eigvalsh(scatter / (len(points) - 1))[::-1]
    return np.sqrt(variances[variances > 1e-14 * variances[0]])


def _cubic_criterion(spreads: Array, rows: int, k: int, unexplained: float) -> float:
    """Sarle's (SAS Technical Report A-108): R² against that of a uniform box cut into k cubes."""
    for between in range(min(k - 1, len(spreads)), 0, -1):
        edges = spreads / np.exp((np.log(spreads[:between]).sum() - np.log(k)) / between)
        if edges[between - 1] >= 1 and rows > k:
            parts = np.append(np.ones(between), edges[between:] ** 2) / (rows + edges)
            expected = parts.sum() / (edges**2).sum() * (rows - k) ** 2 / rows * (1 + 4 / rows)
            return np.log(expected / unexplained) * np.sqrt(rows * between / 2) / (1.001 - expected) ** 1.2
    return np.nan


@kernel
def _moments(points: Array, labels: Array, k: int) -> tuple[Array, Array, Array, Array]:
    """Sums are taken from a value of the cluster's own, so that a large offset costs no digits."""
    shape = k, points.shape[1]
    known, origins, shifts, squares, reach = (
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(k),
    )
    for row in range(len(points)):
        label = np.uint32(labels[row])
        for axis in range(shape[1]):
            if points[row, axis] == points[row, axis]:
                if known[label, axis] == 0:
                    origins[label, axis] = points[row, axis]
                known[label, axis] += 1
                shifts[label, axis] += points[row, axis] - origins[label, axis]
    for label in range(k):
        for axis in range(shape[1]):
            shifts[label, axis] /= known[label, axis]
    for row in range(len(points)):
        label, total = np.uint32(labels[row]), 0.0
        for axis in range(shape[1]):
            square = (points[row, axis] - origins[label, axis] - shifts[label, axis]) ** 2
            squares[label, axis] += square if square == square else 0.0
            total += square
        reach[label] += np.sqrt(total)
    for label in range(k):
        for axis in range(shape[1]):
            origins[label, axis] += shifts[label, axis]
    return known, origins, squares, reach


@kernel
def _davies_bouldin(centres: Array, radii: Array) -> float:
    total = 0.0
    for one in range(len(centres)):
        worst = 0.0
        for other in range(len(centres)):
            square = 0.0
            for axis in range(centres.shape[1]):
                square += (centres[one, axis] - centres[other, axis]) ** 2
            if other != one:
                worst = max(worst, (radii[one] + radii[other]) / np.sqrt(square) if square else np.inf)
        total += worst
    return total / len(centres)
