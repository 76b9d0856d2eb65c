"""Products of deviations, on the rows that have both of each two features. Parts of a table merge without loss.

A part is centred before it is multiplied, so a large offset costs no digits. It is kept relative to its own range, so
no square overflows.
"""

from typing import NamedTuple

import numpy as np

Array = np.ndarray
_SAMPLED = 256


class Products(NamedTuple):
    """All may have a first axis more, for groups."""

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
        """Overwrites float64[..., features, rows]. If a `span` is infinite, the other figures mean nothing."""
        low, high = (each.reduce(columns, axis=-1, initial=np.nan) for each in (np.fmin, np.fmax))
        least, span = low[..., None], cls(low, high, *[low] * 4).span[..., None]
        with np.errstate(all="ignore"):
            some = (columns[..., :: max(1, columns.shape[-1] // _SAMPLED)] - least) / span
            sampled = np.maximum((some == some).sum(axis=-1, keepdims=True), 1)
            origin = least + span * (np.nansum(some, axis=-1, keepdims=True) / sampled)
            columns -= origin
            unit = 1 / span
            if not 1e-100 < span.min() <= span.max() < 1e100:
                columns /= span
                unit = np.ones(span.shape)
            totals = columns.sum(axis=-1, keepdims=True)
            if np.isnan(totals).any():
                is_missing = np.isnan(columns)
                np.putmask(columns, is_missing, 0)
                known = (~is_missing).astype(float)
                cross, totals, counts = columns @ columns.mT, columns @ known.mT, known @ known.mT
                squares = np.square(columns, out=columns) @ known.mT
            else:
                cross, counts = columns @ columns.mT, np.full((*low.shape[:-1], 1, 1), columns.shape[-1], float)
                squares = np.linalg.diagonal(cross)[..., None]
            means = totals / np.maximum(counts, 1)
            spreads = squares - totals * means
            spreads *= spreads > 1e-13 * squares  # What is left of a constant is rounding.
            means, cross = means * unit + np.nan_to_num((origin - least) / span), cross - totals * means.mT
            return cls(low, high, counts, means, spreads * unit**2, cross * unit * unit.mT)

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
                cross=one.cross + other.cross + gaps * gaps.mT * one.counts * share,
            )

    def _within(self, whole: "Products") -> "Products":
        shrink = np.where(self.high > self.low, self.span / whole.span, 0)[..., None]
        means = self.means * shrink + np.nan_to_num((self.low - whole.low) / whole.span)[..., None]
        return self._replace(means=means, squares=self.squares * shrink**2, cross=self.cross * shrink * shrink.mT)
