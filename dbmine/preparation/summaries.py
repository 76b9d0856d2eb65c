"""Typical values and usual ranges of float64[columns, rows], which they overwrite.

NaN is missing, and is the answer if all are. The answer is infinite where a sum has overflowed.
"""

from collections.abc import Sequence

import numpy as np

Array = np.ndarray


def typical(columns: Array, method: str) -> Array:
    """A tie for the mode goes to the smaller value."""
    if method == "mean":
        return _centre(columns)[0]
    known = _sort(columns)
    if method == "median":
        low, high = _around(columns, known, 0.5)
        return np.where(low == high, low, (low + high) / 2)
    is_new = np.ones(columns.shape, bool)
    np.not_equal(columns[:, 1:], columns[:, :-1], out=is_new[:, 1:])
    flat, runs = columns.ravel(), np.flatnonzero(is_new)
    merits = np.diff(runs, append=columns.size) * (flat[runs] < np.inf) * columns.size - runs
    best = np.maximum.reduceat(merits, runs.searchsorted(np.arange(0, columns.size, columns.shape[1])))
    return np.where(known, flat[-best % columns.size], np.nan)


def quantiles(columns: Array, shares: Sequence[float]) -> Array:
    """float64[shares, columns], between the two nearest values."""
    known, found = _sort(columns), []
    for share in shares:
        low, high = _around(columns, known, share)
        found.append(low + (high - low) * ((known - 1) * share % 1))
    return np.array(found)


def usual_range(columns: Array, method: str) -> Array:
    """Where a score starts to count downwards and upwards, and its unit: the quartiles, or the mean twice."""
    if method != "iqr":
        mean, deviation = _mean_and_deviation(columns)
        return np.array([mean, mean, deviation])
    lower, upper = quantiles(columns, (0.25, 0.75))
    units = upper - lower
    # Where most values are equal the quartiles meet, and every other value would be infinitely far out.
    if len(meeting := columns[units == 0]):
        meeting[meeting == np.inf] = np.nan
        units[units == 0] = _mean_and_deviation(meeting)[1]
    return np.array([lower, upper, units])


def _sort(columns: Array) -> Array:
    """How many each has. numpy's vectorised sort is quicker than its selection, but gives up on NaN."""
    np.fmin(columns, np.inf, out=columns).sort()
    return np.count_nonzero(columns < np.inf, axis=1) if len(columns) > 1 else columns[0].searchsorted([np.inf])


def _around(ascending: Array, known: Array, share: float) -> tuple[Array, Array]:
    places, each = np.maximum(known - 1, 0) * share, np.arange(len(known))
    low, high = (np.where(known, ascending[each, near(places).astype(int)], np.nan) for near in (np.floor, np.ceil))
    return low, high


def _centre(columns: Array) -> tuple[Array, Array, Array]:
    """The means, and which values are missing, and how many are not. Those become gaps to one of them, the rest 0."""
    is_missing = np.isnan(columns)
    known, first = (~is_missing).sum(axis=1), columns[np.arange(len(columns)), is_missing.argmin(axis=1)]
    columns -= first[:, None]
    np.putmask(columns, is_missing, 0)
    return (
        first + np.nan_to_num(columns.sum(axis=1), nan=np.inf, posinf=np.inf, neginf=np.inf) / known,
        is_missing,
        known,
    )


def _mean_and_deviation(columns: Array) -> tuple[Array, Array]:
    means, is_missing, known = _centre(columns)
    columns -= (columns.sum(axis=1) / known)[:, None]
    np.putmask(columns, is_missing, 0)
    largest = np.maximum(np.maximum(columns.max(axis=1), -columns.min(axis=1)), 1e-300)
    columns /= largest[:, None]
    deviations = largest * np.sqrt(np.square(columns, out=columns).sum(axis=1) / np.maximum(1, known - 1))
    return means, np.where(known, np.where(np.isnan(deviations), np.inf, deviations), np.nan)
