"""A column's typical value and its usual range. NaN is missing, and is the answer if all are."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from dbmine.errors import too_wide

Array = np.ndarray
Summary = TypeVar("Summary")


def summary_of(name: str, summarize: Callable[[Array, str], Summary], values: Array, method: str) -> Summary:
    """An overflow would otherwise pass for an answer."""
    try:
        with np.errstate(over="raise"):
            return summarize(values, method)
    except FloatingPointError:
        raise too_wide(name) from None


def known(values: Array) -> Array:
    return values[values == values]


def _ascending(values: Array) -> Array:
    """The known ones. numpy's vectorised sort is quicker than its selection, but gives up on NaN."""
    values = np.fmin(values, np.inf)
    values.sort()
    return values[: values.searchsorted(np.inf)]


def _quantile(ascending: Array, share: float) -> float:
    below, part = divmod((len(ascending) - 1) * share, 1)
    low, high = ascending[int(below)], ascending[int(below) + (part > 0)]
    return low + (high - low) * part


def typical(values: Array, method: str) -> float:
    """A tie for the mode goes to the smaller value."""
    if not len(values := known(values)):
        return np.nan
    if method == "mean":
        return values[0] + (values - values[0]).mean()
    if method == "median":
        return float(np.median(values))
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()]


def usual_range(values: Array, method: str) -> tuple[float, float, float]:
    """Where a score starts to count downwards and upwards, and its unit: the quartiles, or the mean twice."""
    if not len(values := _ascending(values) if method == "iqr" else known(values)):
        return np.nan, np.nan, np.nan
    lower, upper = (_quantile(values, 0.25), _quantile(values, 0.75)) if method == "iqr" else (0.0, 0.0)
    if lower < upper:
        return lower, upper, upper - lower
    mean = typical(values, "mean")
    largest = max(abs(values - mean).max(), 1e-300)
    deviation = largest * float(np.sqrt((((values - mean) / largest) ** 2).sum() / max(1, len(values) - 1)))
    # Where most values are equal the quartiles meet, and every other value would be infinitely far out.
    return (lower, upper, deviation) if method == "iqr" else (mean, mean, deviation)
