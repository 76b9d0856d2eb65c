"""Products of deviations, on the rows that have both of each two features. Parts of a table merge without loss.

A part is centred before it is multiplied, so a large offset costs no digits. It is kept relative to its own range, so
no square overflows.
"""

from typing import NamedTuple

import numpy as np

Array = np.ndarray
_SAMPLED = 256


class Products(NamedTuple):
    low: Array
    high: Array
    """By feature, and NaN for one with no values."""
    counts: Array
    means: Array
    squares: Array
    """[i, j] is of feature i where j is known too, from `low` in units of `span`. With no gaps they have one column."""
    cross: Array

    @property
    def span(self) -> Array:
        """1 where there is none."""
        with np.errstate(over="ignore"):
            return np.where(self.high > self.low, self.high - self.low, 1.0)

    @classmethod
    def of(cls, columns: Array) -> "Products":
        """Overwrites float64[features, rows]. If a `span` is infinite, the other figures mean nothing."""
        low, high = (each.reduce(columns, axis=1, initial=np.nan) for each in (np.fmin, np.fmax))
        span = cls(low, high, *[low] * 4).span
        with np.errstate(all="ignore"):
            some = (columns[:, :: max(1, columns.shape[1] // _SAMPLED)] - low[:, None]) / span[:, None]
            origin = low + span * (np.nansum(some, axis=1) / np.maximum((some == some).sum(axis=1), 1))
            columns -= origin[:, None]
            unit = 1 / span[:, None]
            if not 1e-100 < span.min() <= span.max() < 1e100:
                columns /= span[:, None]
                unit = np.ones((len(span), 1))
            totals, counts = columns.sum(axis=1, keepdims=True), np.full((1, 1), columns.shape[1], float)
            if np.isnan(totals).any():
                is_known = columns == columns
                known, columns = is_known.astype(float), np.where(is_known, columns, 0)
                cross, totals, counts = columns @ columns.T, columns @ known.T, known @ known.T
                squares = np.square(columns, out=columns) @ known.T
            else:
                cross = columns @ columns.T
                squares = cross.diagonal()[:, None]
            means = totals / np.maximum(counts, 1)
            spreads = squares - totals * means
            spreads *= spreads > 1e-13 * squares  # What is left of a constant is rounding.
            means, cross = means * unit + np.nan_to_num((origin - low) / span)[:, None], cross - totals * means.T
            return cls(low, high, counts, means, spreads * unit**2, cross * unit * unit.T)

    def merged(self, other: "Products") -> "Products":
        whole = self._replace(low=np.fmin(self.low, other.low), high=np.fmax(self.high, other.high))
        with np.errstate(all="ignore"):
            one, other = self._within(whole), other._within(whole)
            counts, gaps = one.counts + other.counts, other.means - one.means
            share = other.counts / np.maximum(counts, 1)
            return whole._replace(
                counts=counts,
                means=one.means + gaps * share,
                squares=one.squares + other.squares + gaps**2 * one.counts * share,
                cross=one.cross + other.cross + gaps * gaps.T * one.counts * share,
            )

    def _within(self, whole: "Products") -> "Products":
        shrink = np.where(self.high > self.low, self.span / whole.span, 0)[:, None]
        means = self.means * shrink + np.nan_to_num((self.low - whole.low) / whole.span)[:, None]
        return self._replace(means=means, squares=self.squares * shrink**2, cross=self.cross * shrink * shrink.T)
