"""How well scores rank the positive rows. A curve comes in parts, since it may be as long as the table."""

from collections.abc import Iterator

import numpy as np

from dbmine.evaluation.ranking import Ranking

Array = np.ndarray


def area_under_curve(ranking: Ranking) -> float:
    if not (ranking.positives and ranking.negatives):
        return np.nan
    twice = sum(np.diff(alarms) @ (hits[1:] + hits[:-1]).astype(float) for _, hits, alarms in ranking.steps())
    return float(twice / (2 * ranking.positives * ranking.negatives))


def roc_curve(ranking: Ranking) -> Iterator[dict[str, Array]]:
    for turn, steps in enumerate(ranking.steps()):
        thresholds, hits, alarms = (each[bool(turn) :] for each in steps)
        with np.errstate(invalid="ignore"):
            part = {
                "threshold": thresholds,
                "false_positive_rate": alarms / ranking.negatives,
                "true_positive_rate": hits / ranking.positives,
                "precision": hits / (hits + alarms),
                "true_positives": hits,
                "false_positives": alarms,
            }
        yield part


def lift_table(ranking: Ranking, parts: int) -> Iterator[dict[str, Array]]:
    """Equal scores that straddle two parts give each its share of their positives."""
    positives, total = ranking.positives, ranking.positives + ranking.negatives
    ends = -(-np.arange(min(parts, total) + 1) * total // min(parts, total))
    found, lowest, highest = np.zeros(len(ends)), np.empty(len(ends)), np.empty(len(ends))
    for scores, hits, alarms in ranking.steps():
        reach = hits + alarms
        ending, starting = slice(*ends.searchsorted(reach[[0, -1]], "right")), slice(*ends.searchsorted(reach[[0, -1]]))
        found[ending] = np.interp(ends[ending], reach, hits)
        lowest[ending] = scores[reach.searchsorted(ends[ending])]
        highest[starting] = scores[reach.searchsorted(ends[starting] + 1)]
    sizes = np.diff(ends)
    with np.errstate(invalid="ignore"):
        table = {
            "decile": np.arange(1, len(ends)),
            "n": sizes,
            "positives": np.diff(found),
            "response_rate": np.diff(found) / sizes,
            "lift": np.diff(found) * total / (sizes * float(positives)),
            "cumulative_lift": found[1:] * total / (ends[1:] * float(positives)),
            "captured": found[1:] / positives,
            "min_score": lowest[1:],
            "max_score": highest[:-1],
        }
    yield table
