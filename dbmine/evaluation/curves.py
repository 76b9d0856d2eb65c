"""How well scores rank the positive rows. Rows with equal scores have no order, so they always count together."""

import numpy as np

Array = np.ndarray


def _from_the_top(positives: Array, negatives: Array) -> tuple[Array, Array, Array]:
    """Infinity and then each distinct score, falling, and how many positives and negatives reach it."""
    positives, scores = np.sort(positives), np.sort(np.concatenate([positives, negatives]))
    firsts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))[: len(scores)]
    hits = (len(positives) - positives.searchsorted(scores[firsts]))[::-1]
    return (
        np.append(np.inf, scores[firsts][::-1]),
        np.append(0, hits),
        np.append(0, (len(scores) - firsts)[::-1] - hits),
    )


def area_under_curve(positives: Array, negatives: Array) -> float:
    if not (len(positives) and len(negatives)):
        return np.nan
    _, hits, alarms = _from_the_top(positives, negatives)
    return float(np.diff(alarms) @ (hits[1:] + hits[:-1]) / (2 * len(positives) * len(negatives)))


def roc_curve(positives: Array, negatives: Array) -> dict[str, Array]:
    thresholds, hits, alarms = _from_the_top(positives, negatives)
    with np.errstate(invalid="ignore"):
        return {
            "threshold": thresholds,
            "false_positive_rate": alarms / alarms[-1],
            "true_positive_rate": hits / hits[-1],
            "precision": hits / (hits + alarms),
            "true_positives": hits,
            "false_positives": alarms,
        }


def lift_table(positives: Array, negatives: Array, parts: int) -> dict[str, Array]:
    """Equal scores that straddle two parts give each its share of their positives."""
    scores, hits, alarms = _from_the_top(positives, negatives)
    reach, total = hits + alarms, int(hits[-1] + alarms[-1])
    ends = -(-np.arange(min(parts, total) + 1) * total // min(parts, total))
    found, sizes = np.interp(ends, reach, hits), np.diff(ends)
    with np.errstate(invalid="ignore"):
        return {
            "decile": np.arange(1, len(ends)),
            "n": sizes,
            "positives": np.diff(found),
            "response_rate": np.diff(found) / sizes,
            "lift": np.diff(found) * total / (sizes * hits[-1]),
            "cumulative_lift": found[1:] * total / (ends[1:] * hits[-1]),
            "captured": found[1:] / hits[-1],
            "min_score": scores[reach.searchsorted(ends[1:])],
            "max_score": scores[reach.searchsorted(ends[:-1] + 1)],
        }
