"""The distances of all pairs, a block at a time, and each row's nearest neighbours."""

import math

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import STRIP, Metric, measure
from dbmine.distances.nearest import NO_KEY, offer
from dbmine.distances.screening import SCREENED, screen_neighbors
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
_MANY_AXES, _TRIED_LEAVES = 8, 4
_SCREENED_FOR_ONE = 10  # Pairs, in the time that the tree measures one.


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

    def search(own: Array, most: int = 2**62) -> int:
        return _neighbors(metric, *tree[:4], own, found, distances, most, workers.stop)

    if metric[0] in SCREENED and points.shape[1] >= _MANY_AXES and len(leaves) > 8 * _TRIED_LEAVES:
        tried = leaves[:: len(leaves) // _TRIED_LEAVES][:_TRIED_LEAVES].copy()
        budget = int((tree.nodes[tried, STOP] - tree.nodes[tried, START]).sum()) * len(points) // _SCREENED_FOR_ONE
        measured = search(tried, budget)
        found[:], distances[:] = -1, np.inf
        if measured > budget:
            screen_neighbors(points, metric, found, distances, workers)
            return found, distances
    workers.map(lambda block: search(leaves[slice(*block)]), workers.blocks(len(leaves), LEAF_ROWS * 4096))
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
    most: int,
    stop: Array,
) -> int:
    """Counts the pairs that it measures, and gives up after `most`."""
    point, out, spare = np.empty(len(columns)), np.empty(LEAF_ROWS), np.empty(STRIP)
    stack, k = np.empty(len(nodes) + 4, np.int32), found.shape[1]
    keys, measured = np.empty(k, np.int64), 0
    for home in leaves:
        for own in range(nodes[home, START], nodes[home, STOP]):
            if stop[0] or measured > most:
                return measured
            load_point(columns, own, point)
            nearest, near_distances = found[rows[own]], distances[rows[own]]
            keys[:], leaf, reach = NO_KEY, start_at(home, stack), np.inf
            while leaf >= 0:
                start, is_flat = nodes[leaf, START], nodes[leaf, IS_FLAT]
                measure(metric, point, columns, start, out[: distinct_count(nodes, leaf)], spare)
                measured += distinct_count(nodes, leaf)
                for step in range(min(nodes[leaf, STOP] - start, k + 1 if is_flat else LEAF_ROWS)):
                    distance = out[0 if is_flat else step]
                    if distance <= reach and start + step != own:
                        reach = offer(keys, nearest, near_distances, np.int64(rows[start + step]), distance)
                leaf = next_leaf(metric, nodes, boxes, point, reach, stack)
    return measured
