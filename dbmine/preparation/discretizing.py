"""Where to cut a column into bins. An edge is the least value of the bin above it."""

import math

import numpy as np

from dbmine.features.ranges import Axis, Number

Array = np.ndarray
_ATOMS = 400


def by_quantile(values: Array, axis: Axis, bins: int) -> list[Number]:
    """The roundest numbers that give the most even bins."""
    return axis.edges(values, bins, 0.0)


def by_width(values: Array, bins: int) -> list[Number]:
    low, high = float(values.min()), float(values.max())
    if low == high:
        return []
    digits = 11 - math.floor(math.log10(high / bins - low / bins))  # So that 0.1 + 0.2 is 0.3.
    return sorted({round(low + (high / bins - low / bins) * step, digits) for step in range(1, bins)} - {low})


def by_kmeans(values: Array, axis: Axis, bins: int) -> list[Number]:
    """The least sum of squares: exactly among up to 800 places, and from there by Lloyd's steps."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= bins:
        return _between(distinct, np.arange(1, len(distinct)), axis)
    scaled = (distinct / 2 - distinct[0] / 2) / (distinct[-1] / 2 - distinct[0] / 2)
    sizes, sums = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum(counts * scaled))
    places = np.arange(len(distinct) + 1)
    if len(distinct) > 2 * _ATOMS:
        evenly = np.linspace(0, 1, _ATOMS + 1)
        places = np.unique([*(evenly * len(distinct)).astype(int), *scaled.searchsorted(evenly)])
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = np.where(
            places > places[:, None],
            (sums[places] - sums[places, None]) ** 2 / (sizes[places] - sizes[places, None]),
            -np.inf,
        )
    best, starts = gains[0], []
    for _ in range(min(bins, len(places) - 1) - 1):
        totals = np.round((best[:, None] + gains) / sizes[-1], 13)
        starts.append(totals.argmax(axis=0))
        best = best[starts[-1]] + gains[starts[-1], np.arange(len(places))]
    ends = [len(places) - 1]
    for own in reversed(starts):
        ends.append(own[ends[-1]])
    cuts = places[ends[:0:-1]]
    for _ in range(1000 * (len(places) <= len(distinct))):
        bounds = np.concatenate([[0], cuts, [len(distinct)]])
        means = np.diff(sums[bounds]) / np.diff(sizes[bounds])
        previous, cuts = cuts, np.unique(scaled.searchsorted((means[1:] + means[:-1]) / 2, "right"))
        if np.array_equal(previous, cuts):
            break
    return _between(distinct, cuts, axis)


def by_mdl(values: Array, classes: Array, axis: Axis) -> list[Number]:
    from dbmine.preparation.entropy import mdl_cuts, weighted_logs

    order, counts = np.argsort(values), np.zeros(classes.max() + 1, np.int64)
    ascending = values[order]
    is_cut = mdl_cuts(ascending.astype(float), classes[order], weighted_logs(len(values)), counts)
    return _between(ascending, np.flatnonzero(is_cut), axis)


def _between(ascending: Array, cuts: Array, axis: Axis) -> list[Number]:
    """Round numbers near the middles of the gaps, which is where new rows should part."""
    edges = []
    for below, above in zip(ascending[cuts - 1].tolist(), ascending[cuts].tolist(), strict=True):
        middle = -((-below - above) // 2) if axis.is_whole else below / 2 + above / 2
        reach = 0 if axis.is_whole else (above / 2 - below / 2) / 4
        edges.append(axis.roundest(max(below, middle - reach), middle + reach, middle) if below < middle else above)
    return edges
