"""Where to cut a column into bins. An edge is the least value of the bin above it."""

import math

import numpy as np

from dbmine.features.ranges import Axis, Number

Array = np.ndarray
_ATOMS = 400


def by_quantile(values: Array, axis: Axis, bins: int) -> list[Number]:
    """The roundest numbers that give the most even bins."""
    return [span.low for span in axis.cut(values, None, bins, 0.0)[1:]]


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


def _information(counts: Array) -> Array:
    """Rows times entropy, in bits, along the last axis."""
    totals = counts.sum(axis=-1)
    return totals * np.log2(np.maximum(totals, 1)) - (counts * np.log2(np.maximum(counts, 1))).sum(axis=-1)


def mdl_cuts(values: Array, classes: Array) -> tuple[Array, Array, Array]:
    """Fayyad and Irani's (1993): split by entropy while the gain pays for describing the split.

    Gives the values in order, where the bins after the first start among them, and each bin's counts by class.
    """
    order = np.argsort(values)
    values, classes = values[order], classes[order]
    is_new = np.append(True, values[1:] != values[:-1])
    runs = np.cumsum(is_new) - 1
    is_mixed = np.zeros(runs[-1] + 1, bool)
    is_mixed[runs[1:][~is_new[1:] & (classes[1:] != classes[:-1])]] = True
    firsts = np.flatnonzero(is_new)
    # The best cut never lies between two values of one and the same class.
    places = np.concatenate(
        [[0], firsts[1:][is_mixed[1:] | is_mixed[:-1] | (classes[firsts[1:]] != classes[firsts[:-1]])], [len(values)]]
    )
    width = int(classes.max()) + 1
    stretches = np.repeat(np.arange(1, len(places)), np.diff(places))
    below = np.bincount(stretches * width + classes, minlength=len(places) * width).reshape(-1, width).cumsum(axis=0)
    cuts, waiting = [], [(0, len(places) - 1)]
    while waiting:
        first, last = waiting.pop()
        if last - first < 2:
            continue
        whole, rows = below[last] - below[first], places[last] - places[first]
        costs = _information(below[first + 1 : last] - below[first]) + _information(
            below[last] - below[first + 1 : last]
        )
        cut = first + 1 + int((costs <= costs.min() + 1e-9 * rows).argmax())
        parts = np.array([whole, below[cut] - below[first], below[last] - below[cut]])
        kinds, entropies = np.count_nonzero(parts, axis=1), _information(parts) / parts.sum(axis=1)
        price = math.log2(rows - 1) + math.log2(3 ** int(kinds[0]) - 2) - (kinds * entropies) @ (1, -1, -1)
        if _information(whole) - costs.min() > price:
            cuts.append(cut)
            waiting += [(first, cut), (cut, last)]
    return values, places[sorted(cuts)], np.diff(below[[0, *sorted(cuts), -1]], axis=0)


def by_mdl(values: Array, classes: Array, axis: Axis) -> list[Number]:
    return _between(*mdl_cuts(values, classes)[:2], axis)


def _between(ascending: Array, cuts: Array, axis: Axis) -> list[Number]:
    """Round numbers near the middles of the gaps, which is where new rows should part."""
    edges = []
    for below, above in zip(ascending[cuts - 1].tolist(), ascending[cuts].tolist(), strict=True):
        middle = -((-below - above) // 2) if axis.is_whole else below / 2 + above / 2
        reach = 0 if axis.is_whole else (above / 2 - below / 2) / 4
        edges.append(axis.roundest(max(below, middle - reach), middle + reach, middle) if below < middle else above)
    return edges


def relevance(counts: Array) -> tuple[float, float, float, int]:
    """From counts by value and class: the information gain in bits, the gain ratio, chi-squared and its freedom."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    by_value, by_class, rows = counts.sum(axis=1), counts.sum(axis=0), counts.sum()
    gain = max(0.0, float(_information(by_class) - _information(counts).sum())) if len(counts) > 1 else 0.0
    expected = np.outer(by_value, by_class / rows)
    ratio = gain / float(_information(by_value)) if gain else 0.0
    return (
        gain / rows,
        ratio,
        float(((counts - expected) ** 2 / expected).sum()) * (len(counts) > 1),
        (len(counts) - 1) * (len(by_class) - 1),
    )
