"""How well scores rank each group's positive rows. A curve comes in parts, since it may be as long as the table."""

from collections.abc import Iterator

import numpy as np

from dbmine.evaluation.ranking import Ranking
from dbmine.features.keys import runs

Array = np.ndarray


def areas_under_curves(ranking: Ranking) -> Array:
    twice, before = np.zeros(len(ranking.positives)), _before(ranking.positives)
    for _, hits, alarms in ranking.steps():
        groups = ranking.groups_of(hits + alarms)
        heights = (hits[1:] + hits[:-1] - 2 * before[groups]).astype(float)
        twice += np.bincount(groups, np.diff(alarms) * heights, len(twice))
    with np.errstate(invalid="ignore"):
        return twice / (2.0 * ranking.positives * ranking.negatives)


def roc_curve(ranking: Ranking) -> Iterator[dict[str, Array]]:
    """Each group's starts at a threshold of infinity, which no row reaches."""
    starts = _before(ranking.positives + ranking.negatives)
    for scores, hits, alarms in ranking.steps():
        groups = ranking.groups_of(reach := hits + alarms)
        firsts = np.flatnonzero(reach[:-1] == starts[groups])
        hits = np.insert(hits[1:] - _before(ranking.positives)[groups], firsts, 0)
        alarms = np.insert(alarms[1:] - _before(ranking.negatives)[groups], firsts, 0)
        groups = np.insert(groups, firsts, groups[firsts])
        with np.errstate(invalid="ignore"):
            part = {
                "group": groups,
                "threshold": np.insert(scores[1:], firsts, np.inf),
                "false_positive_rate": alarms / ranking.negatives[groups],
                "true_positive_rate": hits / ranking.positives[groups],
                "precision": hits / (hits + alarms),
                "true_positives": hits,
                "false_positives": alarms,
            }
        yield part


def lift_table(ranking: Ranking, parts: int) -> Iterator[dict[str, Array]]:
    """Equal scores that straddle two parts give each its share of their positives."""
    totals = ranking.positives + ranking.negatives
    counts = np.minimum(totals, min(parts, totals.max()))
    groups = np.repeat(np.arange(len(totals)), counts)
    numbers = runs(np.ones_like(counts), counts)
    total, positives = totals[groups], ranking.positives[groups].astype(float)
    starts, ends = (-(-own * total // counts[groups]) for own in (numbers - 1, numbers))
    firsts, lasts = _before(totals)[groups] + [starts + 1, ends]
    found, lowest, highest = np.empty((3, len(groups)))
    for scores, hits, alarms in ranking.steps():
        reach = hits + alarms
        starting, ending = (slice(*own.searchsorted(reach[[0, -1]], "right")) for own in (firsts, lasts))
        at = reach.searchsorted(lasts[ending])
        beyond = (reach[at] - lasts[ending]) * (hits[at] - hits[at - 1]) / (reach[at] - reach[at - 1])
        found[ending] = hits[at] - _before(ranking.positives)[groups[ending]] - beyond
        lowest[ending], highest[starting] = scores[at], scores[reach.searchsorted(firsts[starting])]
    own, sizes = found - np.roll(found, 1) * (numbers > 1), ends - starts
    with np.errstate(invalid="ignore"):
        table = {
            "group": groups,
            "decile": numbers,
            "n": sizes,
            "positives": own,
            "response_rate": own / sizes,
            "lift": own * total / (sizes * positives),
            "cumulative_lift": found * total / (ends * positives),
            "captured": found / positives,
            "min_score": lowest,
            "max_score": highest,
        }
    yield table


def _before(counts: Array) -> Array:
    return np.cumsum(counts) - counts
