"""DBSCAN on a k-d tree, with no lists of neighbours.

Counting stops at `min_points`. Core rows are then joined from the leaves up, and a node whose core rows are already in
the asking row's cluster is never entered, so dense regions cost least.
"""

import numpy as np

from dbmine.clustering.disjoint_sets import flatten, root_of, unite
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import STRIP, TOLERANCE, Metric, is_beyond, measure, tie_key
from dbmine.distances.tree import (
    IS_FLAT,
    LEAF_ROWS,
    LEFT,
    START,
    STOP,
    build_tree,
    distinct_count,
    load_point,
    next_leaf,
    start_at,
)

Array = np.ndarray
# What a node's core rows have in common, where that is not one cluster.
_NO_CORE, _MIXED = -1, -2


def dbscan(points: Array, metric: Metric, eps: float, min_points: int, workers: Workers) -> tuple[Array, Array]:
    """Each row's label, -1 for noise, and whether it is a core row."""
    metric = (metric[0], metric[1], np.nan, metric[3])
    tree, stop = build_tree(points, metric, workers), workers.stop
    given = metric, *tree[:3], eps * (1 + TOLERANCE)
    leaves, counts = tree.leaves(), np.empty(len(points), np.int32)
    shares = [leaves[slice(*block)] for block in workers.blocks(len(leaves), LEAF_ROWS * 1024)]
    workers.map(lambda share: _count(*given, share, min_points, counts, stop), shares)
    is_core = counts >= min_points
    parents, shared = np.arange(len(points), dtype=np.int32), np.empty(len(tree.nodes), np.int32)
    for parts in (tree.parts[1:], tree.parts[:1]):
        workers.map(lambda part: _join(*given, part, is_core, parents, shared, stop), parts)
    flatten(parents)
    labels, cores = np.empty(len(points), np.int32), np.empty(len(points), bool)
    found = counts, is_core, parents, shared, tree.rows, labels, cores
    workers.map(lambda share: _label(*given, share, *found, stop), shares)
    return labels, cores


@kernel
def _count(
    metric: Metric,
    columns: Array,
    nodes: Array,
    boxes: Array,
    reach: float,
    leaves: Array,
    enough: int,
    counts: Array,
    stop: Array,
) -> None:
    point, out, spare = np.empty(len(columns)), np.empty(LEAF_ROWS), np.empty(STRIP)
    stack = np.empty(len(nodes) + 4, np.int32)
    for home in leaves:
        first, count = nodes[home, START], 0
        for row in range(first, nodes[home, STOP] if not stop[0] else 0):
            if row == first or not nodes[home, IS_FLAT]:
                load_point(columns, row, point)
                count, leaf = 0, start_at(home, stack)
                while leaf >= 0:
                    near, size = 0, distinct_count(nodes, leaf)
                    measure(metric, point, columns, nodes[leaf, START], out[:size], spare)
                    for step in range(size):
                        near += out[step] <= reach
                    count += near * (nodes[leaf, STOP] - nodes[leaf, START] if nodes[leaf, IS_FLAT] else 1)
                    leaf = next_leaf(metric, nodes, boxes, point, reach, stack) if count < enough else -1
            counts[row] = count


@helper
def _refresh(nodes: Array, node: int, is_core: Array, parents: Array, shared: Array) -> int:
    """The cluster that a node's core rows are all in, if they are by now."""
    if shared[node] == _MIXED:
        found, left = _NO_CORE, nodes[node, LEFT]
        for step in range(2 if left else distinct_count(nodes, node)):
            row = nodes[node, START] + step
            member = shared[left + step] if left else row if is_core[row] else _NO_CORE
            if member == _MIXED or (member >= 0 and found >= 0 and root_of(parents, member) != found):
                return _MIXED
            found = root_of(parents, member) if member >= 0 else found
        shared[node] = found
    return root_of(parents, shared[node]) if shared[node] >= 0 else _NO_CORE


@helper
def _link(
    metric: Metric, columns: Array, nodes: Array, leaf: int, row: int, reach: float, state: tuple[Array, ...]
) -> int:
    """Join a core row to those within reach in a leaf, and count the clusters that this ends."""
    is_core, parents, _, point, out, spare = state
    start, size, ended = nodes[leaf, START], distinct_count(nodes, leaf), 0
    measure(metric, point, columns, start, out[:size], spare)
    root = root_of(parents, row)
    for step in range(size):
        other = np.uint64(start + step)
        if (out[step] <= reach) & is_core[other] & (parents[other] != root):
            ended += unite(parents, root, start + step)
            root = root_of(parents, root)
    return ended


@helper
def _link_below(
    metric: Metric,
    columns: Array,
    nodes: Array,
    boxes: Array,
    top: int,
    row: int,
    reach: float,
    state: tuple[Array, ...],
    stack: Array,
) -> None:
    is_core, parents, shared, point = state[:4]
    stack[0], pending = top, 1
    while pending:
        pending -= 1
        node = stack[pending]
        if shared[node] == _NO_CORE or (shared[node] >= 0 and root_of(parents, shared[node]) == root_of(parents, row)):
            continue
        if is_beyond(metric, point, point, boxes[node, 0], boxes[node, 1], reach):
            continue
        if _refresh(nodes, node, is_core, parents, shared) == root_of(parents, row):
            continue
        if nodes[node, LEFT]:
            stack[pending], stack[pending + 1] = nodes[node, LEFT], nodes[node, LEFT] + 1
            pending += 2
        else:
            _link(metric, columns, nodes, node, row, reach, state)


@kernel
def _join(
    metric: Metric,
    columns: Array,
    nodes: Array,
    boxes: Array,
    reach: float,
    part: Array,
    is_core: Array,
    parents: Array,
    shared: Array,
    stop: Array,
) -> None:
    point = np.empty(len(columns))
    state = is_core, parents, shared, point, np.empty(LEAF_ROWS), np.empty(STRIP)
    waiting, stack = np.empty(len(nodes) + 2, np.int32), np.empty(len(nodes) + 2, np.int32)
    for place in range(len(part) - 1, -1, -1):
        node = part[place]
        first, right, clusters = nodes[node, START], np.int64(nodes[node, LEFT] + 1), 0
        waiting[0], pending = nodes[node, LEFT], np.int64(nodes[node, LEFT] > 0)
        own = range(first, first + distinct_count(nodes, node) * (1 - pending))
        for row in own:
            clusters += is_core[row]
        for row in own:
            if clusters > 1 and is_core[row]:
                load_point(columns, row, point)
                clusters -= _link(metric, columns, nodes, node, np.int64(row), reach, state)
        while pending and not stop[0]:  # The left child's rows that are near the right child.
            pending -= 1
            left = np.int64(waiting[pending])
            cluster = _refresh(nodes, left, is_core, parents, shared)
            if cluster == _NO_CORE or _MIXED != cluster == _refresh(nodes, right, is_core, parents, shared):
                continue
            if is_beyond(metric, boxes[left, 0], boxes[left, 1], boxes[right, 0], boxes[right, 1], reach):
                continue
            if nodes[left, LEFT]:
                waiting[pending], waiting[pending + 1] = nodes[left, LEFT], nodes[left, LEFT] + 1
                pending += 2
                continue
            for row in range(nodes[left, START], nodes[left, START] + distinct_count(nodes, left)):
                if is_core[row]:
                    load_point(columns, row, point)
                    _link_below(metric, columns, nodes, boxes, right, np.int64(row), reach, state, stack)
        shared[node] = _MIXED
        _refresh(nodes, node, is_core, parents, shared)


@helper
def _is_smaller(columns: Array, one: int, other: int) -> bool:
    for axis in range(len(columns)):
        left, right = columns[axis, one], columns[axis, other]
        if left != right and (left == left or right == right):
            return left < right or right != right
    return False


@kernel
def _label(
    metric: Metric,
    columns: Array,
    nodes: Array,
    boxes: Array,
    reach: float,
    leaves: Array,
    counts: Array,
    is_core: Array,
    roots: Array,
    shared: Array,
    rows: Array,
    labels: Array,
    cores: Array,
    stop: Array,
) -> None:
    """A border row joins its nearest core row, the smallest of several."""
    point, out, spare = np.empty(len(columns)), np.empty(LEAF_ROWS), np.empty(STRIP)
    stack = np.empty(len(nodes) + 4, np.int32)
    for home in leaves:
        first, nearest = nodes[home, START], -1
        for row in range(first, nodes[home, STOP] if not stop[0] else 0):
            if row == first or not nodes[home, IS_FLAT]:
                nearest, key, within = row if is_core[row] else -1, np.iinfo(np.int64).max, reach
                leaf = start_at(home, stack) if counts[row] > 1 and not is_core[row] else -1
                load_point(columns, row, point)
                while leaf >= 0:
                    start, size = nodes[leaf, START], distinct_count(nodes, leaf) * (shared[leaf] != _NO_CORE)
                    measure(metric, point, columns, start, out[:size], spare)
                    for step in range(size):
                        if out[step] <= within and is_core[start + step]:
                            own = tie_key(out[step])
                            if own < key or (own == key and _is_smaller(columns, start + step, nearest)):
                                nearest, key, within = start + step, own, min(reach, out[step] * (1 + 100 * TOLERANCE))
                    leaf = next_leaf(metric, nodes, boxes, point, within, stack)
            labels[rows[row]], cores[rows[row]] = roots[nearest] if nearest >= 0 else -1, is_core[row]
