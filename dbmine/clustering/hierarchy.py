"""A hierarchy of a table's rows: building it on distinct rows or micro-clusters, cutting it, and listing its merges."""

from typing import NamedTuple

import numpy as np

from dbmine.clustering.disjoint_sets import root_of
from dbmine.clustering.divisive import divide
from dbmine.clustering.linkage import agglomerate
from dbmine.clustering.lloyd import Lloyd
from dbmine.clustering.medoids import nearest_of, spread_rows
from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import EUCLIDEAN, TOLERANCE, Metric
from dbmine.distances.ordering import Distinct, distinct_rows, stratified_sample
from dbmine.errors import MiningError

Array = np.ndarray
_LLOYD_STEPS = 3


class Settings(NamedTuple):
    linkage: str
    precluster: int | None
    max_rows: int
    seed: int


class Hierarchy:
    def __init__(
        self,
        points: Array,
        metric: Metric,
        settings: Settings,
        workers: Workers,
        most: int | None = None,
        lowest: float = -1.0,
    ) -> None:
        """It need only be right up to `most` clusters, and above the height `lowest`."""
        self.leaves = distinct_rows(points, workers)
        count = min(len(self.leaves.points), settings.precluster or len(points))
        if count > settings.max_rows:
            raise MiningError(
                f"{settings.linkage} linkage compares every pair of {count:,} distinct rows, and max_rows is "
                f"{settings.max_rows:,}. Summarise them first with precluster := {min(2000, settings.max_rows)}, or "
                "raise max_rows."
            )
        self.is_summary = count < len(self.leaves.points)
        if self.is_summary:
            self.leaves = _summary(self.leaves, metric, count, settings.seed, workers)
        if settings.linkage == "divisive":
            self.merges = divide(*self.leaves[:2], metric, most or count, lowest * (1 + TOLERANCE), workers)
        else:
            self.merges = agglomerate(*self.leaves[:2], metric, settings.linkage, workers)

    def cut(self, k: int) -> Array:
        """Each row's label, for k clusters or one for each leaf."""
        return self._labels(np.arange(len(self.merges.heights)) < len(self.leaves.points) - k)

    def cut_at(self, height: float) -> Array:
        return self._labels(self.merges.heights <= height * (1 + TOLERANCE))

    def steps(self, row_numbers: Array, ranks: Array) -> tuple[Array, Array, Array]:
        """Each merge's two nodes, height and size. A leaf is minus its row's number, and a cluster its step."""
        (pairs, heights), (_, weights, of_rows) = self.merges, self.leaves
        if self.is_summary:
            row_numbers = np.arange(1, len(weights) + 1)
        else:  # Equal rows merge first, by their `ranks`.
            order = np.lexsort((row_numbers, ranks, of_rows))
            firsts, is_copy = (
                order[(np.cumsum(weights) - weights).astype(np.int64)],
                np.diff(of_rows[order], prepend=-1) == 0,
            )
            copies = np.column_stack([firsts[of_rows[order[is_copy]]], order[is_copy]])
            pairs, heights = np.concatenate([copies, firsts[pairs]]), np.append(np.zeros(len(copies)), heights)
            weights = np.ones(len(order))
        nodes, sizes = _nodes(pairs.astype(np.int32), -row_numbers, weights.astype(np.int64))
        return nodes, heights, sizes

    def _labels(self, is_made: Array) -> Array:
        return _roots(self.merges.pairs, is_made)[self.leaves.of_rows]


def _summary(distinct: Distinct, metric: Metric, count: int, seed: int, workers: Workers) -> Distinct:
    """Micro-clusters around rows that lie far apart. In Euclidean space they then settle on their means."""
    (points, weights, of_rows), random = distinct, np.random.default_rng(seed)
    rows, shares = stratified_sample(
        np.zeros(len(points), np.int8), weights, max(20 * count, 50_000), 1, random.random()
    )
    centres = points[
        rows[spread_rows(metric, np.array(points[rows].T, order="C"), shares, random.random(count), workers.stop)]
    ]
    workers.checkpoint()
    if metric[0] == EUCLIDEAN:
        low = points.min(axis=0)
        points -= low
        fit = Lloyd(points, weights.astype(np.int64), points.max(axis=0), centres - low, workers).run(_LLOYD_STEPS)
        labels, centres = fit.labels, fit.means()
    else:
        labels = nearest_of(metric, points, np.array(centres.T, order="C"), workers)[0]
    sizes = np.bincount(labels, weights, len(centres))
    return Distinct(centres[sizes > 0], sizes[sizes > 0], (np.cumsum(sizes > 0, dtype=np.int32) - 1)[labels][of_rows])


@kernel
def _roots(pairs: Array, is_made: Array) -> Array:
    """Centroid linkage can merge lower than before, and such a merge counts only if those below it do."""
    whole, parents = np.arange(len(pairs) + 1).astype(np.int32), np.arange(len(pairs) + 1).astype(np.int32)
    is_intact = np.ones(len(pairs) + 1, np.bool_)
    for step in range(len(pairs)):
        one, other = root_of(whole, pairs[step, 0]), root_of(whole, pairs[step, 1])
        whole[other], is_intact[one] = one, is_made[step] and is_intact[one] and is_intact[other]
        if is_intact[one]:
            parents[other] = one
    for leaf in range(len(parents)):
        parents[leaf] = root_of(parents, leaf)
    return parents


@kernel
def _nodes(pairs: Array, names: Array, weights: Array) -> tuple[Array, Array]:
    parents, nodes, sizes = (
        np.arange(len(names)).astype(np.int32),
        np.empty((len(pairs), 2), np.int64),
        np.empty(len(pairs), np.int64),
    )
    for step in range(len(pairs)):
        one, other = root_of(parents, pairs[step, 0]), root_of(parents, pairs[step, 1])
        left, right = min(names[one], names[other]), max(names[one], names[other])
        nodes[step, 0], nodes[step, 1] = (right, left) if right < 0 else (left, right)
        parents[other], names[one] = one, step + 1
        weights[one] = sizes[step] = weights[one] + weights[other]
    return nodes, sizes
