"""The distances of all pairs, a block at a time, and each row's nearest neighbours."""

import math

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import STRIP, TOLERANCE, Metric, measure, tie_key
from dbmine.distances.tree import (
    IS_FLAT,
    LEAF_ROWS,
    START,
    STOP,
    build_tree,
    distinct_count,
    load_point,
    next_leaf,
    start_at,
)

Array = np.ndarray


def pair_block(metric: Metric, columns: Array, names: Array, first: int, count: int) -> tuple[Array, Array, Array]:
    """Pairs (0, 1), (0, 2), ... (1, 2), ... from the `first` on: both rows' names, and their distance."""
    rows = columns.shape[1]
    from_end = (math.isqrt(8 * (rows * (rows - 1) // 2 - first - 1) + 1) - 1) // 2
    row = rows - 2 - from_end
    return _pairs(metric, columns, names, row, first - row * (2 * rows - row - 1) // 2 + row + 1, count)


@kernel
def _pairs(
    metric: Metric, columns: Array, names: Array, row: int, other: int, count: int
) -> tuple[Array, Array, Array]:
    ones, others, distances = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    point, spare, done = np.empty(len(columns)), np.empty(STRIP), 0
    while done < count:
        run = min(count - done, columns.shape[1] - other)
        load_point(columns, row, point)
        measure(metric, point, columns, other, distances[done : done + run], spare)
        for step in range(run):
            ones[np.uint64(done + step)], others[np.uint64(done + step)] = names[row], names[np.uint64(other + step)]
        done, row, other = done + run, row + 1, row + 2
    return ones, others, distances


def nearest_neighbors(points: Array, metric: Metric, k: int, workers: Workers) -> tuple[Array, Array]:
    """int32[rows, k] and their distances, with -1 where there are too few. Ties go to the earlier row."""
    tree = build_tree(points, metric, workers)
    found, distances = np.full((len(points), k), -1, np.int32), np.full((len(points), k), np.inf)
    leaves = tree.leaves()
    blocks = workers.blocks(len(leaves), LEAF_ROWS * 4096)
    workers.map(
        lambda block: _neighbors(metric, *tree[:4], leaves[slice(*block)], found, distances, workers.stop), blocks
    )
    return found, distances


@kernel
def _neighbors(
    metric: Metric,
    columns: Array,
    nodes: Array,
    boxes: Array,
    rows: Array,
    leaves: Array,
    found: Array,
    distances: Array,
    stop: Array,
) -> None:
    point, out, spare = np.empty(len(columns)), np.empty(LEAF_ROWS), np.empty(STRIP)
    stack, k = np.empty(len(nodes) + 4, np.int32), found.shape[1]
    keys = np.empty(k, np.int64)
    for home in leaves:
        for own in range(nodes[home, START], nodes[home, STOP] if not stop[0] else 0):
            load_point(columns, own, point)
            row, leaf, reach = rows[own], start_at(home, stack), np.inf
            for place in range(k):
                keys[place] = np.iinfo(np.int64).max
            while leaf >= 0:
                start, is_flat = nodes[leaf, START], nodes[leaf, IS_FLAT]
                measure(metric, point, columns, start, out[: distinct_count(nodes, leaf)], spare)
                for step in range(min(nodes[leaf, STOP] - start, k + 1 if is_flat else LEAF_ROWS)):
                    distance = out[0 if is_flat else step]
                    if distance <= reach and start + step != own:
                        place, key, other = k, tie_key(distance), rows[start + step]
                        while place and (key, other) < (keys[place - 1], found[row, place - 1]):
                            if place < k:
                                keys[place], found[row, place] = keys[place - 1], found[row, place - 1]
                                distances[row, place] = distances[row, place - 1]
                            place -= 1
                        if place < k:
                            keys[place], found[row, place], distances[row, place] = key, other, distance
                            reach = distances[row, k - 1] * (1 + 100 * TOLERANCE)
                leaf = next_leaf(metric, nodes, boxes, point, reach, stack)
