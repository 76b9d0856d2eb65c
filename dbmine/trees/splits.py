"""Scoring and choosing splits, for a level of nodes at a time.

A node's rows are a range of slots. Each feature lists those slots in the order of its values, missing last, as
entries of `slot << 2 | MISSING | NEW_VALUE`, so that a search reads no values at all.

C4.5 and ID3 measure entropy and give each category a branch. CART measures Gini's impurity, and always splits in two.
"""

import numpy as np

from dbmine.compute.intrinsics import lowest_bit
from dbmine.compute.jit import allocating_helper, helper, kernel

Array = np.ndarray

C45, ID3, CART = range(3)
NEW_VALUE, MISSING = 1, 2
GAIN, RATIO, CUT = range(3)
"""A split's score. CUT is the first entry above a numeric threshold, or a category's number of branches."""

CLOSE = 1e-6
"""Weights and gains this near count as equal, so that no choice hangs on rounding."""
_GINI_CLOSE = 1e-10
_NO_SPLIT = (-1.0, 0.0, 0.0)
_LN2 = float(np.log(2))
_MOST_FOR_ALL_SUBSETS = 10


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


@kernel
def keep_entries(lists: Array, slots: Array, count: int) -> Array:
    """A root's lists for `count` of its rows, given each row's new slot, or -1."""
    kept = np.empty((len(lists), count + 1), np.uint32)
    for feature in range(len(lists)):
        filled, is_new = np.uint64(0), 0
        for entry in lists[feature, :-1]:
            slot = slots[entry >> 2]
            is_new |= entry & NEW_VALUE
            kept[feature, filled] = slot << 2 | entry & MISSING | is_new
            filled += np.uint64(slot >= 0)
            is_new *= slot < 0
    return kept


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


@helper
def _best_weighted_cut(
    entries: Array,
    classes: Array,
    weights: Array,
    known: Array,
    least: float,
    better: float,
    is_charged: bool,
    scratch: Array,
) -> tuple[float, int, float, int]:
    """The same for any weights. Logarithms are taken only where chi-squared, an upper bound, allows a new best."""
    total, impurity = _impurity(known)
    shares, inverses, below = scratch[1], scratch[2], scratch[0]
    for label in range(len(known)):
        shares[label], inverses[label] = known[label] / total, total / max(known[label], CLOSE)
    weight, best, cut, cut_weight, tried, charge = 0.0, 0.0, 0, 0.0, 0, 0.0
    for place in range(len(entries) - 1):
        slot = entries[place] >> 2
        below[classes[slot]] += weights[slot]
        weight += weights[slot]
        if not entries[place + 1] & NEW_VALUE or min(weight, total - weight) <= least - CLOSE:
            continue
        tried += 1
        if is_charged and tried & (tried - 1) == 0:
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


@helper
def _squares(counts: Array) -> tuple[float, float]:
    total = squares = 0.0
    for count in counts:
        total, squares = total + count, squares + count * count
    return total, squares


@helper
def _best_gini_cut(
    entries: Array, classes: Array, weights: Array, known: Array, least: float, better: float, below: Array
) -> tuple[float, int, float, int]:
    """A side's impurity is its weight less its squared counts over its weight."""
    total, high = _squares(known)
    weight, low, cut, base = 0.0, 0.0, 0, high / total
    needed, best = base + better, base
    for place in range(len(entries) - 1):
        slot = entries[place] >> 2
        label, own = classes[slot], weights[slot]
        low, high = low + own * (2 * below[label] + own), high - own * (2 * (known[label] - below[label]) - own)
        below[label] += own
        weight += own
        rest = total - weight
        if (
            low * rest + high * weight > needed * weight * rest
            and entries[place + 1] & NEW_VALUE
            and min(weight, rest) > least - CLOSE
        ):
            best, cut = low / weight + high / rest, place + 1
            needed = best + better
    for label in range(len(known)):
        below[label] = 0.0
    return best - base, cut, 0.0, 1


@helper
def _gini_removed(part: Array, known: Array, least: float) -> float:
    (weight, low), (total, squares), high = _squares(part), _squares(known), 0.0
    for label in range(len(known)):
        high += (known[label] - part[label]) ** 2
    return (
        low / weight + high / (total - weight) - squares / total if min(weight, total - weight) > least - CLOSE else 0.0
    )


@allocating_helper
def best_subset(entries: Array, classes: Array, weights: Array, class_count: int, least: float) -> tuple[float, Array]:
    """The Gini impurity that the best split of the categories present removes, and which are on its lighter side.

    Up to ten are tried in every way. More are ordered by each class's share, which for two classes finds the best.
    """
    present = 0
    for entry in entries:
        present += entry & NEW_VALUE
    counts, known, part, category = np.zeros((present, class_count)), np.zeros(class_count), np.zeros(class_count), -1
    for entry in entries:
        category += entry & NEW_VALUE
        counts[category, classes[entry >> 2]] += weights[entry >> 2]
        known[classes[entry >> 2]] += weights[entry >> 2]
    total, best, listed, trial = _squares(known)[0], 0.0, np.zeros(present, np.bool_), np.zeros(present, np.bool_)
    tries_all, shares = present <= _MOST_FOR_ALL_SUBSETS, np.empty(present)
    for ordering in range(0 if present < 2 else 1 if tries_all or class_count == 2 else class_count):
        for category in range(present):
            shares[category], trial[category] = (
                np.rint(1e9 * counts[category, ordering] / _squares(counts[category])[0]),
                False,
            )
        order, part[:], best_step = np.argsort(shares, kind="mergesort"), 0, 0
        for step in range(1, 1 << present - 1 if tries_all else present):
            category = lowest_bit(np.uint64(step)) if tries_all else order[step - 1]  # A Gray code.
            trial[category] = not trial[category]
            for label in range(class_count):
                part[label] += counts[category, label] if trial[category] else -counts[category, label]
            removed = _gini_removed(part, known, least)
            if removed > best + _GINI_CLOSE * total:
                best, best_step = removed, step
        for place in range(present if best_step else 0):
            listed[place if tries_all else order[place]] = (
                (best_step ^ best_step >> 1) >> place & 1 if tries_all else place < best_step
            )
    weight = 0.0
    for category in range(present):
        weight += listed[category] * _squares(counts[category])[0]
    for category in range(present if 2 * weight > total + CLOSE else 0):
        listed[category] = not listed[category]
    return best, listed


@helper
def score_numbers(
    entries: Array,
    classes: Array,
    weights: Array,
    known: Array,
    total: float,
    is_whole: bool,
    rules: tuple[int, float, Array],
    scratch: tuple[Array, Array],
) -> tuple[float, float, float]:
    """`known` are the entries' weights by class, and `total` also counts the rows that lack the value."""
    (algorithm, least, steps), known_weight = rules, _squares(known)[0]
    if algorithm == C45:
        least = max(least, min(25.0, 0.1 * known_weight / len(known)))
    if known_weight <= 2 * (least - CLOSE):
        return _NO_SPLIT
    better = CLOSE * _LN2 * min(total, 1e6)
    if algorithm == CART:
        removed, cut, _, _ = _best_gini_cut(entries, classes, weights, known, least, _GINI_CLOSE * total, scratch[0][0])
        return (removed / total, removed / total, float(cut)) if cut else _NO_SPLIT
    if is_whole:
        found = _best_whole_cut(entries, classes, known, np.int64(np.ceil(least - CLOSE)), better, steps, scratch[1])
    else:
        found = _best_weighted_cut(entries, classes, weights, known, least, better, algorithm == C45, scratch[0])
    removed, cut, below, tried = found
    # C4.5's release 8 charges a numeric feature for the thresholds that it could choose from.
    gain = (removed - (np.log(max(tried, 1)) if algorithm == C45 else 0.0)) / _LN2 / total
    if gain < CLOSE:
        return _NO_SPLIT
    return gain, _ratio(gain, _xlogx(below) + _xlogx(known_weight - below), total - known_weight, total), float(cut)


@kernel
def score_splits(
    lists: Array,
    nominal: Array,
    bounds: Array,
    counts: Array,
    whole: Array,
    classes: Array,
    weights: Array,
    rules: tuple[int, float, Array],
    scores: Array,
) -> None:
    """Fill float64[features, nodes, 3] `scores`. The gain is negative where a feature offers no split.

    `rules` are the algorithm, the least weight of a branch, and `entropy_steps`.
    """
    class_count, (algorithm, min_leaf, _) = counts.shape[1], rules
    known, scratch = np.empty(class_count), (np.zeros((3, class_count)), np.empty((2, class_count), np.uint32))
    for feature in range(len(lists)):
        for node in range(len(counts)):
            start, stop, total = bounds[node], bounds[node + 1], 0.0
            for label in range(class_count):
                known[label] = counts[node, label]
                total += known[label]
            while stop > start and lists[feature, stop - 1] & MISSING:
                stop -= 1
                slot = lists[feature, stop] >> 2
                known[classes[slot]] -= weights[slot]
            entries = lists[feature, start:stop]
            if not nominal[feature]:
                score = score_numbers(entries, classes, weights, known, total, whole[node], rules, scratch)
            elif algorithm == CART:
                gain = best_subset(entries, classes, weights, class_count, min_leaf)[0] / total
                score = (gain, gain, 2.0) if gain else _NO_SPLIT
            else:
                score = _score_categories(entries, classes, weights, known, total, min_leaf, scratch[0][0])
            scores[feature, node, GAIN], scores[feature, node, RATIO], scores[feature, node, CUT] = score


@kernel
def choose_splits(scores: Array, averaged: Array, algorithm: int) -> Array:
    """Each node's best feature, or -1. For C4.5 that is by gain ratio, among those of about average gain or more."""
    chosen = np.empty(scores.shape[1], np.int32)
    for node in range(len(chosen)):
        gains, offers, best = 0.0, 0, 0.0
        for feature in range(len(scores)):
            if averaged[feature] and scores[feature, node, GAIN] >= 0:
                gains += scores[feature, node, GAIN]
                offers += 1
        chosen[node] = -1
        for feature in range(len(scores) if algorithm != C45 else 0):
            if scores[feature, node, GAIN] > best + (CLOSE if algorithm == ID3 else _GINI_CLOSE):
                chosen[node], best = feature, scores[feature, node, GAIN]
        for feature in range(len(scores) if offers and algorithm == C45 else 0):
            if scores[feature, node, GAIN] >= gains / offers - 1e-3 and scores[feature, node, RATIO] > best + CLOSE:
                chosen[node], best = feature, scores[feature, node, RATIO]
    return chosen
