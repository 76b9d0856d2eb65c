"""A k-d tree for every metric. Nodes are runs of rows with a box, and equal rows share one flat leaf of any size."""

from typing import NamedTuple

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import GOWER, STRETCH, WEIGHT, Metric, is_beyond

Array = np.ndarray
START, STOP, LEFT, ABOVE, IS_FLAT = range(5)
"""A node's right child follows its left, and both follow the node. A leaf's LEFT is 0."""
LEAF_ROWS = 64
_MISSING = -np.finfo(np.float64).max


class Tree(NamedTuple):
    columns: Array
    nodes: Array
    boxes: Array
    """float64[nodes, 2, axes]. A feature that some row lacks is unbounded."""
    rows: Array
    """Which row each of the columns' entries is. Equal rows keep their order."""
    parts: list[Array]
    """The nodes above the subtrees that threads can share, then each subtree's, from its root down."""

    def leaves(self) -> Array:
        return np.flatnonzero(self.nodes[:, LEFT] == 0)


def build_tree(points: Array, metric: Metric, workers: Workers) -> Tree:
    columns, rows = np.array(points.T, order="C"), np.arange(len(points), dtype=np.int32)
    caps = np.ones((len(columns), 2)) * (np.inf, 1)
    if metric[0] == GOWER:
        columns[np.isnan(columns)] = _MISSING
        caps = np.column_stack([metric[3][:, WEIGHT], metric[3][:, WEIGHT] * np.minimum(metric[3][:, STRETCH], 1e200)])
    share = max(len(points) * 2 // (3 * workers.threads), 8192)
    top, top_boxes = _build(columns, rows, 0, len(points), share, caps, workers.stop)
    roots = np.flatnonzero(top[:, LEFT] == 0).tolist()
    below = workers.map(
        lambda root: _build(columns, rows, int(top[root, START]), int(top[root, STOP]), LEAF_ROWS, caps, workers.stop),
        roots,
    )
    nodes, parts, taken = [top], [np.flatnonzero(top[:, LEFT])], len(top)
    for root, (own, _) in zip(roots, below, strict=True):
        numbers = np.append(root, np.arange(taken, taken + len(own) - 1))
        own[:, LEFT], own[:, ABOVE] = np.where(own[:, LEFT], numbers[own[:, LEFT]], 0), numbers[own[:, ABOVE]]
        top[root, LEFT] = own[0, LEFT]
        nodes.append(own[1:])
        parts.append(numbers)
        taken += len(own) - 1
    boxes = np.concatenate([top_boxes, *(own[1:] for _, own in below)])
    if metric[0] == GOWER:
        columns[columns == _MISSING], lacking = np.nan, boxes[:, 0] == _MISSING
        boxes[:, 0][lacking], boxes[:, 1][lacking] = -np.inf, np.inf
    return Tree(columns, np.concatenate(nodes), boxes, rows, parts)


@helper
def _bound(values: Array, box: Array, axis: int) -> None:
    """On the doubles' bits, made to sort as integers, since that vectorises."""
    low, high, bits = np.iinfo(np.int64).max, np.iinfo(np.int64).min, values.view(np.int64)
    for place in range(len(bits)):
        key = bits[place] ^ (bits[place] >> 63 & np.iinfo(np.int64).max)
        low, high = min(low, key), max(high, key)
    for side, key in enumerate((low, high)):
        box[side, axis] = np.int64(key ^ (key >> 63 & np.iinfo(np.int64).max)).view(np.float64)


@helper
def _pivot(values: Array, low: float, high: float, samples: Array) -> float:
    """About the median. Some value is below it, and some is not."""
    count = min(len(samples), 3 + len(values) // 32 * 2)
    for taken in range(count):
        value, place = values[(2 * taken + 1) * len(values) // (2 * count)], taken
        while place and samples[place - 1] > value:
            samples[place] = samples[place - 1]
            place -= 1
        samples[place] = value
    for value in samples[count // 2 : count]:
        if value > low:
            return value
    return min(high, np.nextafter(low, np.inf))


@helper
def _gather(values: Array, moves: Array, spare: Array) -> None:
    for place in range(len(values)):
        spare[place] = values[moves[place]]
    for place in range(len(values)):
        values[place] = spare[place]


@kernel
def _build(
    columns: Array, rows: Array, first: int, last: int, most: int, caps: Array, cancelled: Array
) -> tuple[Array, Array]:
    """Split the rows in place, until no leaf that is not flat has over `most`."""
    axes, room = len(columns), 8 * ((last - first) // most) + 64
    nodes, boxes = np.zeros((room, 5), np.int32), np.empty((room, 2, axes))
    moves, later = np.empty(last - first + 1, np.uint32), np.empty(last - first + 1, np.uint32)
    spare, samples, waiting = np.empty(last - first), np.empty(63), np.zeros(last - first + 2, np.int32)
    nodes[0, START], nodes[0, STOP], count, pending = first, last, 1, 1
    while pending and not cancelled[0]:
        pending -= 1
        node = waiting[pending]
        start, stop, widest, width = nodes[node, START], nodes[node, STOP], -1, 0.0
        for axis in range(axes):
            _bound(columns[axis, start:stop], boxes[node], axis)
            own = min(caps[axis, 0], (boxes[node, 1, axis] - boxes[node, 0, axis]) * caps[axis, 1])
            if boxes[node, 1, axis] > boxes[node, 0, axis] and (widest < 0 or own > width):
                widest, width = axis, own
        nodes[node, IS_FLAT] = widest < 0
        if widest < 0 or stop - start <= most:
            continue
        values = columns[widest, start:stop]
        pivot, lower, upper = _pivot(values, boxes[node, 0, widest], boxes[node, 1, widest], samples), 0, 0
        for place in range(len(values)):
            moves[np.uint64(lower)] = later[np.uint64(upper)] = place
            lower += values[place] < pivot
            upper += values[place] >= pivot
        for place in range(upper):
            moves[np.uint64(lower + place)] = later[place]
        for axis in range(axes):
            _gather(columns[axis, start:stop], moves, spare)
        _gather(rows[start:stop], moves, later.view(np.int32))
        if count + 2 > len(nodes):
            nodes, boxes = np.concatenate((nodes, np.zeros_like(nodes))), np.concatenate((boxes, boxes))
        nodes[node, LEFT] = count
        for child, (begin, end) in enumerate(((start + 0, start + lower), (start + lower, stop + 0))):
            nodes[count, START], nodes[count, STOP], nodes[count, ABOVE], waiting[pending + child] = (
                begin,
                end,
                node,
                count,
            )
            count += 1
        pending += 2
    return nodes[:count], boxes[:count]


@helper
def distinct_count(nodes: Array, leaf: int) -> int:
    """A flat leaf's first row stands for all."""
    return 1 if nodes[leaf, IS_FLAT] else nodes[leaf, STOP] - nodes[leaf, START]


@helper
def load_point(columns: Array, row: int, point: Array) -> None:
    for axis in range(len(point)):
        point[axis] = columns[axis, np.uint64(row)]


@helper
def next_leaf(metric: Metric, nodes: Array, boxes: Array, point: Array, reach: float, stack: Array) -> int:
    """The next leaf that may have a row within reach, outwards from the one that `start_at` was given, or -1.

    stack[0] counts the nodes waiting, and stack[1] is the node that holds all those seen so far.
    """
    while stack[0] or stack[1]:
        if stack[0]:
            stack[0] -= 1
            node = stack[2 + stack[0]]
        else:
            above = nodes[stack[1], ABOVE]
            node, stack[1] = 2 * nodes[above, LEFT] + 1 - stack[1], above
        if not is_beyond(metric, point, point, boxes[node, 0], boxes[node, 1], reach):
            if nodes[node, LEFT] == 0:
                return node
            stack[2 + stack[0]], stack[3 + stack[0]] = nodes[node, LEFT], nodes[node, LEFT] + 1
            stack[0] += 2
    return -1


@helper
def start_at(leaf: int, stack: Array) -> int:
    stack[0], stack[1] = 0, leaf
    return leaf
