"""Suggesting a number of clusters, or none.

Any method cuts evenly spread rows into k parts with fair figures. So clusters count as clear only where the rows thin
out on the line between a centre and its nearest neighbour.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dbmine.clustering.quality import Moments, Sample

Array = np.ndarray
# Along the line from one centre, at 0, to the other, at 1.
_HALF_WINDOW, _MIDDLES = 1 / 6, (0.35, 0.5, 0.65)
_THINNER = 0.7
# In standard errors. One gap among many that were looked for has to be surer than gaps around every cluster.
_LIKELY, _SURE = 2.7, 3.8
# Kaufman and Rousseeuw's readings of the silhouette.
_NO_STRUCTURE, _WEAK, _STRONG = 0.25, 0.5, 0.7
# Among very many features and few rows, a gap can be found by chance, but the silhouette stays below this.
_BY_CHANCE = 0.1


class Candidate(NamedTuple):
    silhouette: float
    bic: float
    set_apart: int | None
    """How many clusters have a gap to their nearest neighbour. None if the metric has no centres."""


def clusters_set_apart(found: Moments, sample: Sample, silhouette: float) -> int:
    centres, gaps = found.means, np.zeros(len(found.means))
    starts = sample.labels.searchsorted(np.arange(len(centres) + 1))
    for one, centre in enumerate(centres if silhouette > _BY_CHANCE else ()):
        squares = ((centres - centre) ** 2).sum(axis=1)
        squares[one] = np.inf
        other = int(squares.argmin())
        rows = np.r_[starts[one] : starts[one + 1], starts[other] : starts[other + 1]]
        places = (sample.points[rows] - centre) @ (centres[other] - centre) / max(squares[other], 1e-300)
        windows = abs(places - np.array([0, 1, *_MIDDLES])[:, None]) <= _HALF_WINDOW
        counts, variances = windows @ sample.weights[rows], windows @ sample.weights[rows] ** 2
        end, middle = counts[:2].argmin(), 2 + counts[2:].argmin()
        if silhouette > _STRONG and counts[3] == 0 and min(np.diff(starts)[[one, other]]) > 1:
            gaps[one] = _SURE
        elif counts[middle] < _THINNER * counts[end]:
            gaps[one] = (counts[end] - counts[middle]) / np.sqrt(variances[end] + variances[middle])
    return len(gaps) if gaps.min() >= _LIKELY else int(np.count_nonzero(gaps >= _SURE))


def pseudo_t2(finer: Array, coarser: Array, fine: Moments, coarse: Moments) -> float:
    """Of the merge that makes the `coarser` labels from the `finer`."""
    parents = np.zeros(len(fine.known), np.int64)
    parents[finer] = coarser
    merged = np.bincount(parents).argmax()
    within = fine.squares[parents == merged].sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        return (coarse.squares[merged].sum() - within) / (within / (coarse.known[merged, 0] - 2))


def suggest(candidates: Mapping[int, Candidate], bic_of_one: float | None) -> tuple[int | None, str]:
    """The k and why. A mixture's `bic_of_one` is that of a single Gaussian."""
    several = {k: each for k, each in candidates.items() if k > 1}
    if not several:
        return None, "No clear clusters: no k above 1 could be tried."
    best = max(several, key=lambda k: round(several[k].silhouette, 9))
    if bic_of_one is not None:
        best = min(several, key=lambda k: several[k].bic)
        if several[best].bic >= bic_of_one:
            return None, "No clear clusters: a single Gaussian has a lower BIC than any mixture."
        if not several[best].set_apart:
            return best, "Lowest BIC. But the components overlap, with no gap between any: there are no clear clusters."
        return best, f"Lowest BIC. {_gaps(best, several[best])}"
    top = several[best].silhouette
    if several[best].set_apart is None:
        if not top > _NO_STRUCTURE:
            return None, f"No clear clusters: the best silhouette is {top:.2f}, at k = {best}."
        strength = "strong" if top > _STRONG else "reasonable" if top > _WEAK else "weak, and may be chance"
        return best, f"Highest silhouette, {top:.2f}, which is {strength}."
    clear = [k for k, each in several.items() if each.set_apart == k and each.silhouette >= 0.7 * top]
    if clear:
        own = several[max(clear)].silhouette
        rank = "the highest" if max(clear) == best else f"against {top:.2f} at k = {best}"
        return max(
            clear
        ), f"The largest k at which a gap sets every cluster apart. The silhouette is {own:.2f}, {rank}."
    partly = [k for k, each in several.items() if each.set_apart]
    if not partly:
        return (
            None,
            f"No clear clusters: no k leaves a gap between any two. The best silhouette is {top:.2f}.",
        )
    best = max(partly, key=lambda k: round(several[k].silhouette, 9))
    return best, f"Highest silhouette, {several[best].silhouette:.2f}, of those with gaps. {_gaps(best, several[best])}"


def _gaps(k: int, candidate: Candidate) -> str:
    return f"A gap sets {candidate.set_apart} of the {k} clusters apart from their nearest neighbour."
