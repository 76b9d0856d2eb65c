"""Distances, neighbours and medoids, by SciPy, scikit-learn and the kmedoids package."""

import numpy as np
from kmedoids import fasterpam
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from benchmarks.usual_routes.case import Route, codes, matrix, scattered, stacked, to_arrow
from benchmarks.usual_routes.clusters import RESTARTS, K, threads_for

SAMPLE, NEIGHBORS = 1000, 3


class Gower:
    """The gower package is much slower than this, and takes no NULLs."""

    def __init__(self, numbers, words):
        low, high = np.nanmin(numbers, axis=0), np.nanmax(numbers, axis=0)
        self.numbers, self.words = np.nan_to_num((numbers - low) / (high - low), copy=False), words
        self.lacking = np.isnan(numbers).astype(float)
        self.known = np.hstack([1 - self.lacking, ~np.isnan(words)])

    def between(self, these=slice(None), those=slice(None)):
        a, b = self.numbers[these], self.numbers[those]
        # A NULL stands as 0, so its difference is the other value, which is taken off again.
        total = cdist(a, b, "cityblock") - a @ self.lacking[those].T - self.lacking[these] @ b.T
        for word in self.words.T:
            total += abs(word[these, None] - word[those]) > 0
        return total / (self.known[these] @ self.known[those].T)


def _mixed(case, table):
    return matrix(table, case.numbers), np.column_stack([codes(table[name]) for name in case.words])


def _medoids(gower):
    """The best start's medoids, and every row's distances to them."""
    rows, random = len(gower.numbers), np.random.default_rng(0)
    if rows <= SAMPLE:
        pairs = gower.between()
        starts = (fasterpam(pairs, K, random_state=seed) for seed in range(RESTARTS))
        medoids = min(starts, key=lambda found: found.loss).medoids
        return medoids, pairs[:, medoids]
    samples = (random.choice(rows, SAMPLE, replace=False) for _ in range(RESTARTS))
    starts = (own[fasterpam(gower.between(own, own), K, random_state=0).medoids] for own in samples)
    return min(((own, gower.between(those=own)) for own in starts), key=lambda found: found[1].min(axis=1).sum())


def _medoids_by_group(case, table):
    numbers, words = _mixed(case, table)
    return ((own, *_medoids(Gower(numbers[own], words[own]))) for own in case.groups(table).values())


def kmedoids(case):
    table, parts = case.whole(), []
    for own, medoids, gaps in _medoids_by_group(case, table):
        is_medoid = np.zeros(len(own), bool)
        is_medoid[medoids] = True
        parts.append((own, {"cluster": gaps.argmin(1), "cluster_distance": gaps.min(1), "is_medoid": is_medoid}))
    return scattered(table, parts)


def kmedoids_fit(case):
    return [own[medoids] for own, medoids, _ in _medoids_by_group(case, case.fetch(case.numbers + case.words))]


def distances(case):
    table = case.fetch(["id", *case.numbers, *case.words], "fewer").sort_by("id")
    a, b = np.triu_indices(len(table), 1)
    gower = Gower(*_mixed(case, table))
    pairs, is_skipped = gower.between(), ~gower.known.all(axis=1)
    pairs[is_skipped] = pairs[:, is_skipped] = np.nan
    return to_arrow({"a": table["id"].take(a), "b": table["id"].take(b), "distance": pairs[a, b]})


def neighbors(case):
    table, parts = case.fetch(["id", *case.numbers]), {}
    for key, own, points in case.complete_groups(table):
        gaps, found = NearestNeighbors(n_neighbors=NEIGHBORS, n_jobs=threads_for(points)).fit(points).kneighbors()
        ranks = np.tile(np.arange(1, NEIGHBORS + 1), len(own))
        parts[key] = {
            "id": own.repeat(NEIGHBORS),
            "neighbor": own[found.ravel()],
            "rank": ranks,
            "distance": gaps.ravel(),
        }
    pairs = stacked(parts)
    for name in ("id", "neighbor"):
        pairs = pairs.set_column(pairs.column_names.index(name), name, table["id"].take(pairs[name]))
    return pairs


ROUTES = {
    "kmedoids": Route("Gower by `cdist`, `fasterpam` on 4 samples", kmedoids),
    "kmedoids_fit": Route("Gower by `cdist`, `fasterpam` on 4 samples", kmedoids_fit),
    "distances": Route("Gower by `cdist`", distances),
    "neighbors": Route("`NearestNeighbors`", neighbors),
}
