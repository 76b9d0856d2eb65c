"""C4.5's pessimistic pruning, which ID3's trees get too, with subtree raising."""

from statistics import NormalDist
from typing import Any

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.trees.growing import LEAF, Examples, Grown
from dbmine.trees.splits import CLOSE

Array = np.ndarray

# A node's row of links.
FEATURE, BRANCH, FIRST_CHILD, SIBLING, HAD_MISSING = range(5)
_NONE = -1
# A simpler tree may have this many more estimated errors.
_TOLERATED = 0.1 + CLOSE
_WORTH_A_SPLIT = 1e-3

_Pile = tuple[Array, Array, Array, Array, Array]
"""Rows, their weights, their branches plus 1, room to sort in, and saved weights.

A visit's rows are a range of these. The rows that lack the value travel from branch to branch, in front of each
one's own.
"""

# Why a node is visited: to prune it, or to estimate its errors on other rows. Those are all of its rows, or, where
# no value is missing so that counts simply add, only the rows that it lacks.
_PRUNE, _ESTIMATE, _ESTIMATE_EXTRA = range(3)
# What a visit does next.
_ENTER, _NEXT_BRANCH, _AFTER_BRANCH, _AFTER_EXTRA, _AFTER_ESTIMATE = range(5)

_VISIT = np.dtype(
    [(name, np.int64) for name in ("node", "purpose", "phase", "start", "stop", "lacking", "saved", "place", "child")]
    + [("is_raised", np.int64)]  # Its counts are then no longer those that it grew with.
    + [(name, np.float64) for name in ("known_weight", "errors", "largest_weight", "largest_errors")]
    + [(name, np.int64) for name in ("largest", "first", "last")]  # The heaviest child so far, and its rows.
)


def simplify(
    grown: Grown, values: Array, nominal: Array, examples: Examples, confidence: float | None, workers: Workers
) -> tuple[Array, Array, Array, Array, Array]:
    """The pruned tree's features, thresholds, branches, numbers of children and counts, breadth first.

    Splits that don't lower the training errors go even without a `confidence`.
    """
    nodes, room = len(grown.parents), 2
    while True:
        links = _links(grown, room * nodes)
        thresholds, counts = np.zeros(len(links)), np.zeros((len(links), grown.counts.shape[1]))
        thresholds[:nodes], counts[:nodes] = grown.thresholds, grown.counts
        _collapse(grown.parents, counts, links)
        if confidence is None:
            break
        limits = confidence, NormalDist().inv_cdf(1 - confidence)
        rows, classes, weights = examples.rows.copy(), np.zeros(values.shape[1], np.uint16), np.zeros(values.shape[1])
        classes[rows], weights[rows] = examples.classes, examples.weights
        spare, saved = np.empty((len(rows) + 257, 2), np.uint32), np.empty((room * len(rows), 2))
        pile, visits = (rows, weights, np.empty_like(rows), spare, saved), np.empty(nodes + 2, _VISIT)
        fitted = _prune(
            (links, thresholds, counts), nodes, (values, nominal, classes), limits, pile, visits, workers.stop
        )
        workers.checkpoint()
        if fitted:
            break
        room *= 4
    order, children = _breadth_first(links)
    return links[order, FEATURE], thresholds[order] * (children > 0), links[order, BRANCH], children, counts[order]


def leaf_errors(counts: Array, confidence: float | None) -> tuple[Array, float]:
    """Each node's errors as a leaf, pessimistic given a `confidence`, and how many of them a split must save."""
    if confidence is None:
        return counts.sum(axis=1) - counts.max(axis=1), _WORTH_A_SPLIT
    return _all_errors(counts, (confidence, NormalDist().inv_cdf(1 - confidence))), _TOLERATED


@kernel
def _all_errors(counts: Array, limits: tuple[float, float]) -> Array:
    errors = np.empty(len(counts))
    for node in range(len(counts)):
        errors[node] = _pessimistic_errors(counts[node], limits)
    return errors


def breadth_first(grown: Grown) -> tuple[Array, Array]:
    """The nodes in that order, and their numbers of children."""
    return _breadth_first(_links(grown, len(grown.parents)))


def _links(grown: Grown, room: int) -> Array:
    links, nodes = np.full((room, 5), _NONE, np.int32), len(grown.parents)
    links[:nodes, FEATURE], links[:nodes, BRANCH] = grown.features, grown.branches
    is_first = np.diff(grown.parents[1:], prepend=-1) != 0
    links[grown.parents[1:][is_first], FIRST_CHILD] = 1 + np.flatnonzero(is_first)
    links[np.flatnonzero(~is_first), SIBLING] = 1 + np.flatnonzero(~is_first)
    return links


@helper
def _weight_and_errors(counts: Array) -> tuple[float, float]:
    total = most = 0.0
    for count in counts:
        total += count
        most = max(most, count)
    return total, total - most


@kernel
def _collapse(parents: Array, counts: Array, links: Array) -> None:
    errors_below = np.zeros(len(parents))
    for node in range(len(parents) - 1, -1, -1):
        own = _weight_and_errors(counts[node])[1]
        errors = own if links[node, FEATURE] == LEAF else errors_below[node]
        if errors >= own - _WORTH_A_SPLIT:
            links[node, FEATURE] = LEAF
        if node:
            errors_below[parents[node]] += errors


@kernel
def _breadth_first(links: Array) -> tuple[Array, Array]:
    order, children = np.zeros(len(links), np.int32), np.zeros(len(links), np.int32)
    done, found = 0, 1
    while done < found:
        child = _NONE if links[order[done], FEATURE] == LEAF else links[order[done], FIRST_CHILD]
        while child != _NONE:
            order[found], child = child, links[child, SIBLING]
            children[done] += 1
            found += 1
        done += 1
    return order[:found], children[:found]


@helper
def _pessimistic_errors(counts: Array, limits: tuple[float, float]) -> float:
    """The upper confidence limit of a leaf's errors: exact for none, normal from one up, and linear between."""
    confidence, z = limits
    total, errors = _weight_and_errors(counts)
    if total < CLOSE:
        return 0.0
    seen = max(errors, 1.0)
    extra = max(total - seen, 0.0)
    if seen + 0.5 < total:
        rate = (seen + 0.5) / total
        reach = z * np.sqrt(rate * (1 - rate) / total + z * z / (4 * total * total))
        extra = total * (rate + z * z / (2 * total) + reach) / (1 + z * z / total) - seen
    if errors < 1:
        flawless = total * (1 - confidence ** (1 / total))
        extra = flawless + errors * (extra - flawless)
    return errors + extra


@helper
def _descend(visit: Any, node: int, purpose: int, start: int, stop: int) -> None:
    visit.node, visit.purpose, visit.start, visit.stop, visit.phase = node, purpose, start, stop, _ENTER


@helper
def _sort_rows(visit: Any, column: Array, nominal: bool, threshold: float, pile: _Pile) -> bool:
    """Sort a visit's rows by branch, and save the weights of those that lack the value. False if there is no room."""
    rows, weights, keys, spare, saved = pile
    rows, keys = rows[visit.start : visit.stop], keys[visit.start : visit.stop]
    highest = visit.lacking = 0
    for place in range(len(rows)):
        value = column[rows[place]]
        keys[place] = 0 if value != value else np.int64(value) + 1 if nominal else 1 + (value > threshold)
        highest = max(highest, keys[place])
        visit.lacking += value != value
    if highest <= 2 and not visit.lacking:
        lower = upper = 0
        for place in range(len(rows)):
            rows[np.uint64(lower)] = spare[np.uint64(upper), 0] = rows[place]
            lower, upper = lower + (keys[place] == 1), upper + (keys[place] != 1)
        keys[:lower], keys[lower:], visit.known_weight = 1, 2, 0.0
        for place in range(upper):
            rows[np.uint64(lower + place)] = spare[place, 0]
        return True
    starts, shift = spare[len(spare) - 257 :, 0], 0
    while highest >> shift:
        digits = min(256, (highest >> shift) + 1)
        for digit in range(digits + 1):
            starts[digit] = 0
        for place in range(len(rows)):
            spare[place, 0], spare[place, 1] = rows[place], keys[place]
            starts[(keys[place] >> shift & 255) + 1] += 1
        for digit in range(digits):
            starts[digit + 1] += starts[digit]
        for place in range(len(rows)):
            digit = spare[place, 1] >> shift & 255
            rows[starts[digit]], keys[starts[digit]] = spare[place, 0], spare[place, 1]
            starts[digit] += 1
        shift += 8

    if visit.saved + visit.lacking > len(saved):
        return False
    visit.known_weight = 0.0
    for place in range(len(rows) if visit.lacking else 0):
        if place < visit.lacking:
            saved[visit.saved + place, 0], saved[visit.saved + place, 1] = rows[place], weights[rows[place]]
        else:
            visit.known_weight += weights[rows[place]]
    return True


@helper
def _open_branch(visit: Any, pile: _Pile) -> int:
    """Move `place` past the next branch's rows, give the rows that lack the value its share, and return it."""
    rows, weights, keys, _, saved = pile
    start, stop, beyond = visit.place, visit.place + 1, visit.stop
    while stop < beyond:
        middle = (stop + beyond) // 2
        stop, beyond = (middle + 1, beyond) if keys[middle] == keys[start] else (stop, middle)
    visit.place, share = stop, 0.0
    for place in range(start, stop if visit.lacking else start):
        share += weights[rows[place]]
    for step in range(visit.saved, visit.saved + visit.lacking):
        weights[np.int64(saved[step, 0])] = saved[step, 1] * share / visit.known_weight
    return np.int64(keys[start]) - 1


@helper
def _close_branch(visit: Any, start: int, column: Array, pile: _Pile) -> None:
    """Put the rows that lack the value after the branch's own, with their full weights again."""
    rows, weights, _, _, saved = pile
    for place in range(start, visit.place):
        row = rows[start] = rows[place]
        start += column[row] == column[row]
    for step in range(visit.lacking):
        row = np.int64(saved[visit.saved + step, 0])
        rows[start + step], weights[row] = row, saved[visit.saved + step, 1]


@helper
def _child_on(visit: Any, branch: int, links: Array, unused: int) -> int:
    """The child on a branch after the last one visited. Where there is none, pruning links in the `unused` node."""
    child = links[visit.node, FIRST_CHILD] if visit.child == _NONE else links[visit.child, SIBLING]
    while child != _NONE and links[child, BRANCH] < branch:
        visit.child, child = child, links[child, SIBLING]
    if child == _NONE or links[child, BRANCH] != branch:
        if visit.purpose != _PRUNE:
            return _NONE
        links[unused, BRANCH], links[unused, SIBLING], child = branch, child, unused
        if visit.child == _NONE:
            links[visit.node, FIRST_CHILD] = child
        else:
            links[visit.child, SIBLING] = child
    visit.child = child
    return child


@kernel
def _prune(
    tree: tuple[Array, Array, Array],
    nodes: int,
    training: tuple[Array, Array, Array],
    limits: tuple[float, float],
    pile: _Pile,
    visits: Array,
    cancelled: Array,
) -> bool:
    """Prune bottom up, on a stack of visits, since a tree can be thousands deep. False if it ran out of room."""
    (links, thresholds, counts), (values, nominal, classes), rows, weights = tree, training, pile[0], pile[1]
    tally, depth, errors = np.empty(counts.shape[1]), 0, 0.0
    _descend(visits[0], np.int64(0), np.int64(_PRUNE), np.int64(0), len(rows))
    visits[0].saved = visits[0].is_raised = 0
    while depth >= 0:
        if cancelled[0] or nodes == len(links):
            return False
        visit, below = visits[depth], visits[depth + 1]
        node, pruning = visit.node, visit.purpose == _PRUNE
        feature = LEAF if node == _NONE else links[node, FEATURE]

        if visit.phase == _ENTER:
            adding = visit.purpose == _ESTIMATE_EXTRA and node != _NONE
            if pruning and not visit.is_raised:
                for label in range(len(tally)):
                    tally[label] = counts[node, label]
            elif pruning or feature == LEAF:
                for label in range(len(tally)):
                    tally[label] = counts[node, label] if adding else 0.0
                for place in range(np.uint64(visit.start), np.uint64(visit.stop)):
                    tally[classes[rows[place]]] += weights[rows[place]]
                for label in range(len(tally) if pruning else 0):
                    counts[node, label] = tally[label]
            if feature == LEAF:
                errors = _pessimistic_errors(tally, limits)
                errors -= _pessimistic_errors(counts[node], limits) if adding else 0.0
                depth -= 1
            elif not _sort_rows(visit, values[feature], nominal[feature], thresholds[node], pile):
                return False
            elif adding and (visit.lacking or links[node, HAD_MISSING]):
                errors, depth = np.nan, depth - 1  # The branches' shares would change, so counts don't add.
            else:
                links[node, HAD_MISSING] = visit.lacking if pruning else links[node, HAD_MISSING]
                visit.place, visit.child, visit.errors, visit.largest_weight = visit.start + visit.lacking, _NONE, 0, 0
                visit.phase = _NEXT_BRANCH

        elif visit.phase == _NEXT_BRANCH and visit.place < visit.stop:
            start = visit.place - visit.lacking
            child = _child_on(visit, _open_branch(visit, pile), links, nodes)
            nodes += child == nodes
            _descend(below, child, visit.purpose, start, visit.place)
            below.is_raised = visit.is_raised
            below.saved, visit.phase, depth = visit.saved + visit.lacking, _AFTER_BRANCH, depth + 1

        elif visit.phase == _AFTER_BRANCH:
            visit.errors += errors
            weight = _weight_and_errors(counts[below.node])[0] if pruning else -1.0
            if weight > visit.largest_weight - CLOSE:
                visit.largest, visit.largest_weight, visit.largest_errors = below.node, weight, errors
                visit.first, visit.last = below.start, below.stop
            if visit.lacking:
                _close_branch(visit, below.start, values[feature], pile)
            visit.phase = _NEXT_BRANCH

        elif visit.phase == _NEXT_BRANCH:
            # All branches are done. To prune, estimate the errors of the largest on all of this node's rows.
            if not pruning:
                errors, depth = visit.errors, depth - 1
            elif links[visit.largest, FEATURE] == LEAF:
                errors, visit.phase = _pessimistic_errors(counts[node], limits), _AFTER_ESTIMATE
            elif visit.lacking:
                errors, visit.phase = np.nan, _AFTER_EXTRA
            else:
                for step in range(min(visit.last - visit.first, visit.stop - visit.last)):
                    own, other = visit.first + step, visit.stop - 1 - step
                    rows[own], rows[other] = rows[other], rows[own]
                stop = visit.stop - (visit.last - visit.first)
                _descend(below, visit.largest, np.int64(_ESTIMATE_EXTRA), visit.start, stop)
                visit.phase, depth = _AFTER_EXTRA, depth + 1

        elif visit.phase == _AFTER_EXTRA:
            errors, visit.phase = errors + visit.largest_errors, _AFTER_ESTIMATE
            if np.isnan(errors):
                _descend(below, visit.largest, np.int64(_ESTIMATE), visit.start, visit.stop)
                depth += 1

        else:
            as_leaf, raised, kept = _pessimistic_errors(counts[node], limits), errors, visit.errors
            if as_leaf < min(raised, kept) + _TOLERATED:
                links[node, FEATURE], errors, depth = LEAF, as_leaf, depth - 1
            elif raised < kept + _TOLERATED:
                links[node, FEATURE], thresholds[node] = links[visit.largest, FEATURE], thresholds[visit.largest]
                links[node, FIRST_CHILD], visit.phase, visit.is_raised = links[visit.largest, FIRST_CHILD], _ENTER, 1
            else:
                errors, depth = kept, depth - 1
    return True
