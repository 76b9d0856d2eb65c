"""`max_bins`: numbers as the codes of their quantile bins, and splits found from a node's histogram.

A histogram's cells stand in for rows, so the same search scores them. A bin's edge is the largest value in it, and the
code after the last bin's means missing.
"""

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.trees.routing import CHILD, EVERY, weigh_children
from dbmine.trees.splits import CUT, GAIN, NEW_VALUE, RATIO, score_numbers

Array = np.ndarray
_CELLS = 4096


def bin_values(values: Array, max_bins: int, edges: Array | None) -> tuple[Array, Array]:
    """The codes of float64[features, rows], and float64[features, max_bins] edges, unless those are given."""
    codes = np.empty(values.shape, np.min_scalar_type(max_bins))
    edges = np.array([_edges(own, max_bins) for own in values]) if edges is None else edges
    for given in zip(values, edges, codes, strict=True):
        code_values(*given)
    return codes, edges


def _edges(values: Array, max_bins: int) -> Array:
    ascending, few = np.sort(values), np.empty(max_bins)
    ascending = ascending[: ascending.searchsorted(np.inf)]
    count = _distinct(ascending, few)
    return padded(
        few[:count] if count <= max_bins else np.unique(ascending[quantile_ranks(len(ascending), max_bins)]), max_bins
    )


def quantile_ranks(count: int, max_bins: int) -> Array:
    return (np.arange(1, max_bins + 1) * count - 1) // max_bins


def padded(edges: Array, max_bins: int) -> Array:
    return np.append(edges, np.full(max_bins - len(edges), np.inf))


def code_values(values: Array, edges: Array, codes: Array) -> None:
    _code(values, edges[: max(1, int(edges.searchsorted(np.inf)))], len(edges), codes)


@kernel
def _distinct(ascending: Array, found: Array) -> int:
    """Stops at one more than there is room for."""
    count = 0
    for value in ascending:
        if count == 0 or value != found[count - 1]:
            if count == len(found):
                return count + 1
            found[count] = value
            count += 1
    return count


@kernel
def _code(values: Array, edges: Array, missing: int, codes: Array) -> None:
    """Equal cells of the range say which few edges to search."""
    low, span = edges[0], edges[max(0, len(edges) - 2)] - edges[0]
    scale, firsts = (_CELLS - 1) / span if 1e-290 < span < np.inf else 0.0, np.zeros(_CELLS + 2, np.uint32)
    for edge in edges[:-1]:
        firsts[_cell(edge, low, scale) + 1] += 1
    for cell in range(_CELLS + 1):
        firsts[cell + 1] += firsts[cell]
    for row, value in enumerate(values):
        cell = _cell(value, low, scale)
        first, last = firsts[cell], firsts[cell + 1]
        while last > first + 1:
            middle = (first + last) // 2
            first, last = (np.uint32(middle + 1), last) if edges[middle] < value else (first, np.uint32(middle))
        codes[row] = first + (edges[first] < value) if value == value else missing


@helper
def _cell(value: float, low: float, scale: float) -> int:
    place = (value - low) * scale
    return np.uint32(place if place < _CELLS else _CELLS) if place > 0 else np.uint32(0)


@helper
def _tally(codes: Array, rows: Array, classes: Array, weights: Array, class_count: int, cells: Array) -> None:
    """Features go in pairs, which share the reading of the slots."""
    for feature in range(0, len(codes), 2):
        one, other = codes[feature], codes[min(feature + 1, len(codes) - 1)]
        first, second = cells[feature], cells[feature + 1]
        for slot in range(len(rows)):
            row, label, weight = rows[slot], np.uint64(classes[slot]), weights[slot]
            first[np.uint64(one[row] * class_count) + label] += weight
            second[np.uint64(other[row] * class_count) + label] += weight


@kernel
def score_bins(
    codes: Array,
    bins: int,
    level: tuple[Array, Array, Array, Array],
    counts: Array,
    rules: tuple[int, float, Array],
    scores: Array,
) -> None:
    """As `score_splits`, but CUT is the last bin below the threshold."""
    (bounds, rows, classes, weights), class_count = level, counts.shape[1]
    size = (bins + 1) * class_count
    cells, known = np.zeros((len(codes) + 1, size)), np.empty(class_count)
    entries, labels, amounts, owners = (
        np.empty(size, np.uint32),
        np.empty(size, np.uint16),
        np.empty(size),
        np.empty(size, np.int32),
    )
    scratch = np.zeros((3, class_count)), np.empty((2, class_count), np.uint32)
    for node in range(len(counts)):
        start, stop = bounds[node], bounds[node + 1]
        _tally(codes, rows[start:stop], classes[start:stop], weights[start:stop], class_count, cells)
        total = counts[node].sum()
        for feature in range(len(codes)):
            filled = _list_cells(cells[feature], counts[node], known, (entries, labels, amounts, owners))
            gain, ratio, cut = score_numbers(entries[:filled], labels, amounts, known, total, total < 0, rules, scratch)
            scores[feature, node, GAIN], scores[feature, node, RATIO] = gain, ratio
            scores[feature, node, CUT] = owners[np.int64(cut) - 1] if cut else 0


@helper
def _list_cells(cells: Array, counts: Array, known: Array, listed: tuple[Array, Array, Array, Array]) -> int:
    """Empty a histogram into entries, and count them."""
    (entries, labels, amounts, owners), class_count, filled = listed, len(known), np.uint64(0)
    missing = len(cells) - class_count
    for label in range(class_count):
        known[label], cells[missing + label] = max(0.0, counts[label] - cells[missing + label]), 0.0
    for code in range(missing // class_count):
        is_new = NEW_VALUE
        for label in range(class_count):
            cell = np.uint64(code * class_count + label)
            entries[filled], labels[filled], amounts[filled], owners[filled] = (
                filled << 2 | is_new,
                label,
                cells[cell],
                code,
            )
            is_used, cells[cell] = cells[cell] > 0, 0.0
            filled += np.uint64(is_used)
            is_new *= not is_used
    return np.int64(filled)


@kernel
def route_binned(
    codes: Array,
    edges: Array,
    nodes: Array,
    features: Array,
    cuts: Array,
    first_child: Array,
    level: tuple[Array, Array, Array, Array],
    routes: Array,
    children: tuple[Array, Array, Array, Array],
    thresholds: Array,
) -> None:
    bounds, rows = level[0], level[1]
    for node in nodes:
        own, cut, missing = codes[features[node]], cuts[node], edges.shape[1]
        above = missing
        for slot in range(np.uint64(bounds[node]), np.uint64(bounds[node + 1])):
            code = np.int64(own[rows[slot]])
            routes[slot, CHILD], above = (
                EVERY if code == missing else np.int64(code > cut),
                min(above, code if code > cut else missing),
            )
        bin_edges = edges[features[node]]
        middle = bin_edges[cut] / 2 + bin_edges[above] / 2
        while cut + 1 < above and bin_edges[cut + 1] <= middle:  # As far into a gap as an exact threshold goes.
            cut += 1
        thresholds[node] = bin_edges[cut]
        weigh_children(node, first_child, level, routes, children)
