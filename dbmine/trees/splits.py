"""Scoring and choosing C4.5's splits, for a level of nodes at a time.

A node's rows are a range of slots. Each feature lists those slots in the order of its values, missing last, as
entries of `slot << 2 | MISSING | NEW_VALUE`, so that a search reads no values at all.
"""

import numpy as np

from dbmine.compute.jit import allocating_helper, helper, kernel

Array = np.ndarray

NEW_VALUE, MISSING = 1, 2
GAIN, RATIO, CUT = range(3)
"""A split's score. CUT is the first entry above a numeric threshold, or a category's number of branches."""

CLOSE = 1e-6
"""Weights and gains this near count as equal, so that no choice hangs on rounding."""
_NO_SPLIT = (-1.0, 0.0, 0.0)
_LN2 = float(np.log(2))


def entropy_steps(rows: int) -> Array:
    """How much n·ln(n) grows from each n to n + 1."""
    n = np.arange(1.0, rows + 1)
    return np.concatenate([[0.0], np.log(n + 1) + n * np.log1p(1 / n)])


@kernel
def list_entries(values: Array, order: Array) -> Array:
    """The lists of a root, from float64[features, rows] values and their sorting order."""
    lists = np.empty((len(order), order.shape[1] + 1), np.uint32)
    for feature in range(len(order)):
        previous = np.nan
        for place in range(order.shape[1]):
            value = values[feature, np.uint64(order[feature, place])]
            lists[feature, place] = order[feature, place] << 2 | MISSING * (value != value) | (value != previous)
            previous = value
    return lists


@helper
def _xlogx(x: float) -> float:
    return x * np.log(x) if x > CLOSE else 0.0


@helper
def _impurity(counts: Array) -> tuple[float, float]:
    """The total weight, and that times the entropy."""
    total = terms = 0.0
    for count in counts:
        total += count
        terms += _xlogx(count)
    return total, _xlogx(total) - terms


@helper
def _ratio(gain: float, branch_terms: float, unknown: float, total: float) -> float:
    """Gain ratio. Rows that lack the value count as one more branch."""
    split_information = (_xlogx(total) - branch_terms - _xlogx(unknown)) / _LN2
    return gain * total / split_information if split_information > CLOSE else 0.0


@helper
def _score_categories(
    entries: Array, classes: Array, weights: Array, known: Array, total: float, min_leaf: float, branch: Array
) -> tuple[float, float, float]:
    known_weight, removed = _impurity(known)
    branches = large_branches = 0
    branch_terms = 0.0
    for place in range(len(entries)):
        slot = entries[place] >> 2
        branch[classes[slot]] += weights[slot]
        if place + 1 == len(entries) or entries[place + 1] & NEW_VALUE:
            weight, impurity = _impurity(branch)
            removed -= impurity
            branch_terms += _xlogx(weight)
            branches += 1
            large_branches += weight > min_leaf - CLOSE
            for label in range(len(branch)):
                branch[label] = 0.0
    if large_branches < 2:
        return _NO_SPLIT
    gain = removed / _LN2 / total if removed > CLOSE else 0.0
    return gain, _ratio(gain, branch_terms, total - known_weight, total), float(branches)


@helper
def _best_whole_cut(
    entries: Array, classes: Array, known: Array, least: int, better: float, steps: Array, counts: Array
) -> tuple[float, int, float, int]:
    """The impurity that the best cut removes, its place, the weight below it, and the number of cuts tried.

    For rows that all weigh 1: moving one across changes the impurity by four table entries.
    """
    rows = len(entries)
    for label in range(len(known)):
        counts[0, label], counts[1, label] = 0, np.uint32(known[label] + 0.5)
    removed, best, needed, cut, tried = 0.0, 0.0, better, 0, 0
    for place in range(rows - least):
        label = classes[entries[place] >> 2]
        below, above = counts[0, label], np.uint32(counts[1, label] - 1)
        counts[0, label], counts[1, label] = below + 1, above
        removed += (steps[below] - steps[above]) + (steps[np.uint32(rows - 1 - place)] - steps[place])
        allowed = entries[place + 1] & NEW_VALUE & (place + 1 >= least)
        tried += allowed
        if removed * allowed > needed:
            best, needed, cut = removed, removed + better, place + 1
    return best, cut, float(cut), tried


@allocating_helper
def _best_weighted_cut(
    entries: Array, classes: Array, weights: Array, known: Array, least: float, better: float, below: Array
) -> tuple[float, int, float, int]:
    """The same for any weights. Logarithms are taken only where chi-squared, an upper bound, allows a new best."""
    total, impurity = _impurity(known)
    shares, inverses = known / total, total / np.maximum(known, CLOSE)
    weight, best, cut, cut_weight, tried, charge = 0.0, 0.0, 0, 0.0, 0, 0.0
    for place in range(len(entries) - 1):
        slot = entries[place] >> 2
        below[classes[slot]] += weights[slot]
        weight += weights[slot]
        if not entries[place + 1] & NEW_VALUE or min(weight, total - weight) <= least - CLOSE:
            continue
        tried += 1
        if tried & (tried - 1) == 0:
            charge = np.log(tried) - 1  # Less than a cut must remove to pay for those tried.
        spread = 0.0
        for label in range(len(known)):
            spread += (below[label] - weight * shares[label]) ** 2 * inverses[label]
        if spread * total > max(best, charge) * weight * (total - weight):
            removed = impurity - _xlogx(weight) - _xlogx(total - weight)
            for label in range(len(known)):
                removed += _xlogx(below[label]) + _xlogx(known[label] - below[label])
            if removed > best + better:
                best, cut, cut_weight = removed, place + 1, weight
    for label in range(len(known)):
        below[label] = 0.0
    return best, cut, cut_weight, tried


@kernel
def score_splits(
    lists: Array,
    nominal: Array,
    bounds: Array,
    counts: Array,
    whole: Array,
    classes: Array,
    weights: Array,
    min_leaf: float,
    steps: Array,
    scores: Array,
) -> None:
    """Fill float64[features, nodes, 3] `scores`. The gain is negative where a feature offers no split."""
    class_count = counts.shape[1]
    known, scratch, whole_scratch = np.empty(class_count), np.zeros(class_count), np.empty((2, class_count), np.uint32)
    for feature in range(len(lists)):
        for node in range(len(counts)):
            start, stop, total = bounds[node], bounds[node + 1], 0.0
            for label in range(class_count):
                known[label] = counts[node, label]
                total += known[label]
            known_weight = total
            while stop > start and lists[feature, stop - 1] & MISSING:
                stop -= 1
                slot = lists[feature, stop] >> 2
                known[classes[slot]] -= weights[slot]
                known_weight -= weights[slot]
            entries, score = lists[feature, start:stop], _NO_SPLIT
            least = max(min_leaf, min(25.0, 0.1 * known_weight / class_count))
            if nominal[feature]:
                score = _score_categories(entries, classes, weights, known, total, min_leaf, scratch)
            elif known_weight > 2 * (least - CLOSE):
                better = CLOSE * _LN2 * min(total, 1e6)
                if whole[node]:
                    rows = np.int64(np.ceil(least - CLOSE))
                    found = _best_whole_cut(entries, classes, known, rows, better, steps, whole_scratch)
                else:
                    found = _best_weighted_cut(entries, classes, weights, known, least, better, scratch)
                removed, cut, below, tried = found
                # Release 8 charges a numeric feature for the thresholds that it could choose from.
                gain = (removed - np.log(max(tried, 1))) / _LN2 / total
                if gain >= CLOSE:
                    terms = _xlogx(below) + _xlogx(known_weight - below)
                    score = (gain, _ratio(gain, terms, total - known_weight, total), float(cut))
            scores[feature, node, GAIN], scores[feature, node, RATIO], scores[feature, node, CUT] = score


@kernel
def choose_splits(scores: Array, averaged: Array) -> Array:
    """For each node, the feature with the best gain ratio among those of about average gain or more, or -1."""
    chosen = np.empty(scores.shape[1], np.int32)
    for node in range(len(chosen)):
        gains, offers, best = 0.0, 0, 0.0
        for feature in range(len(scores)):
            if averaged[feature] and scores[feature, node, GAIN] >= 0:
                gains += scores[feature, node, GAIN]
                offers += 1
        chosen[node] = -1
        for feature in range(len(scores) if offers else 0):
            if scores[feature, node, GAIN] >= gains / offers - 1e-3 and scores[feature, node, RATIO] > best + CLOSE:
                chosen[node], best = feature, scores[feature, node, RATIO]
    return chosen
