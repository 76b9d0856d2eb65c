"""Agglomerative clustering of weighted rows. Only complete and average linkage keep a matrix.

A merge is two rows, one from each cluster, and a height. Ties go to the smaller rows.
"""

from typing import NamedTuple

import numpy as np

from dbmine.compute.intrinsics import prefetch
from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import INDEX_MASK, STRIP, Metric, least_key, measure, squares_to, tie_key
from dbmine.distances.tree import load_point

Array = np.ndarray
_WARD, _COMPLETE, _AVERAGE = range(3)
_FAR = 1e308
_AHEAD = 24


class Merges(NamedTuple):
    pairs: Array
    heights: Array


def agglomerate(points: Array, weights: Array, metric: Metric, linkage: str, workers: Workers) -> Merges:
    """In the order in which they happen."""
    rows, stop = len(points), workers.stop
    pairs, heights = np.zeros((rows - 1, 2), np.int32), np.zeros(rows - 1)
    # Centres are means, which are exact only near 0.
    columns = np.array((points - points.min(axis=0) if linkage in ("ward", "centroid") else points).T, order="C")
    if linkage == "centroid":
        _nearest_centres_first(columns, weights.copy(), pairs, heights, stop)
        workers.checkpoint()
        return Merges(pairs, heights)
    if linkage == "single":
        _spanning_tree(metric, columns, pairs, heights, stop)
    else:
        matrix = np.empty(0 if linkage == "ward" else rows * (rows - 1) // 2)
        if len(matrix):
            workers.map(lambda block: _fill(metric, columns, matrix, *block), workers.blocks(rows, columns.size))
        kind = {"ward": _WARD, "complete": _COMPLETE, "average": _AVERAGE}[linkage]
        _chain(kind, columns, matrix, weights.copy(), pairs, heights, stop)
    workers.checkpoint()
    order = np.argsort(_tie_keys(heights), kind="stable")
    return Merges(pairs[order], np.maximum.accumulate(heights[order]))


@kernel
def _tie_keys(heights: Array) -> Array:
    keys = np.empty(len(heights), np.int64)
    for place in range(len(heights)):
        keys[place] = tie_key(heights[place])
    return keys


@helper
def _row_start(rows: int, row: int) -> int:
    """Pair (row, later) is at this plus `later` in the matrix."""
    return row * (2 * rows - row - 3) // 2 - 1


@kernel
def _fill(metric: Metric, columns: Array, matrix: Array, start: int, stop: int) -> None:
    point, spare, rows = np.empty(len(columns)), np.empty(STRIP), columns.shape[1]
    for row in range(start, stop):
        load_point(columns, row, point)
        at = _row_start(rows, row)
        measure(metric, point, columns, row + 1, matrix[at + row + 1 : at + rows], spare)


@helper
def _move_last(columns: Array, values: Array, names: Array, last: int, place: int) -> None:
    for axis in range(len(columns)):
        columns[axis, place] = columns[axis, last]
    values[place], names[place] = values[last], names[last]


@kernel
def _spanning_tree(metric: Metric, columns: Array, pairs: Array, heights: Array, stop: Array) -> None:
    """Prim's algorithm. The rows outside the tree stay at the front."""
    rows = columns.shape[1]
    point, out, spare = np.empty(len(columns)), np.empty(rows), np.empty(STRIP)
    names, places, nearest, gaps = np.arange(rows), np.arange(rows), np.zeros(rows, np.int64), np.full(rows, np.inf)
    place = 0
    for step in range(rows - 1):
        if stop[0]:
            return
        left, newest = rows - 1 - step, names[place]
        load_point(columns, place, point)
        _move_last(columns, gaps, names, left, place)
        nearest[place], places[names[place]] = nearest[left], place
        measure(metric, point, columns, 0, out[:left], spare)
        for other in range(left):
            is_nearer = tie_key(out[other]) < tie_key(gaps[other])
            nearest[other], gaps[other] = (
                newest if is_nearer else nearest[other],
                out[other] if is_nearer else gaps[other],
            )
        place = places[least_key(gaps[:left], names) & INDEX_MASK]
        pairs[step, 0], pairs[step, 1], heights[step] = nearest[place], names[place], gaps[place]


@helper
def _centre_squares(columns: Array, sizes: Array, place: int, is_ward: bool, point: Array, out: Array) -> None:
    load_point(columns, place, point)
    size = sizes[place]
    for first in range(0, len(out), STRIP):
        strip, others = out[first : first + STRIP], sizes[first : first + STRIP]
        squares_to(point, 1.0, columns, first, strip)
        for other in range(len(strip) if is_ward else 0):
            strip[other] *= 2 * size * others[other] / (size + others[other])
    out[place] = _FAR


@helper
def _merge_centres(columns: Array, sizes: Array, kept: int, gone: int) -> None:
    share = sizes[gone] / (sizes[kept] + sizes[gone])
    for axis in range(len(columns)):
        columns[axis, kept] += (columns[axis, gone] - columns[axis, kept]) * share
    sizes[kept] += sizes[gone]


@helper
def _read_row(matrix: Array, starts: Array, names: Array, place: int, out: Array) -> None:
    """The names ascend. Those before the row are each in another line of the matrix."""
    name = names[place]
    for other in range(place):
        prefetch(matrix, starts[names[min(other + _AHEAD, place)]] + name)
        out[other] = matrix[np.uint64(starts[np.uint64(names[other])] + name)]
    out[place] = _FAR
    for other in range(place + 1, len(out)):
        out[np.uint64(other)] = matrix[np.uint64(starts[name] + names[np.uint64(other)])]


@kernel
def _chain(kind: int, columns: Array, matrix: Array, sizes: Array, pairs: Array, heights: Array, stop: Array) -> None:
    """Follow nearest neighbours until two are each other's, and merge those."""
    rows = left = columns.shape[1]
    point, out, before = np.empty(len(columns)), np.empty(rows), np.empty(rows)
    names, places, starts = np.arange(rows), np.arange(rows), np.empty(rows, np.int64)
    chain, is_chained, reached = np.empty(rows + 1, np.int64), np.zeros(rows, np.bool_), np.zeros(rows)
    for row in range(rows):
        starts[row] = _row_start(rows, row)
    length, has_before = 0, False
    while left > 1 and not stop[0]:
        if length == 0:
            chain[0], is_chained[0], length = 0, True, 1
        top = chain[length - 1]
        if kind == _WARD:
            _centre_squares(columns, sizes, places[top], True, point, out[:left])
        else:
            _read_row(matrix, starts, names, places[top], out[:left])
        key = least_key(out[:left], names)
        nearest, previous = key & INDEX_MASK, chain[max(0, length - 2)]
        if length == 1 or not (is_chained[nearest] or tie_key(out[places[previous]]) <= key):
            chain[length], is_chained[nearest], length = nearest, True, length + 1
            out, before, has_before = before, out, True
            continue
        kept, gone, step = min(top, previous), max(top, previous), rows - left
        height = np.sqrt(out[places[previous]]) if kind == _WARD else out[places[previous]]
        reached[kept] = heights[step] = max(height, reached[kept], reached[gone])
        pairs[step, 0], pairs[step, 1], is_chained[top], is_chained[previous] = kept, gone, False, False
        length, left = length - 2, left - 1
        if kind == _WARD:
            _merge_centres(columns, sizes, places[kept], places[gone])
            _move_last(columns, sizes, names, left, places[gone])
            places[names[left]] = places[gone]
            continue
        if not has_before:
            _read_row(matrix, starts, names, places[previous], before[: left + 1])
        share, has_before = sizes[previous] / (sizes[top] + sizes[previous]), False
        sizes[kept] += sizes[gone]
        for other in range(left + 1):
            name, one, another = names[other], out[other], before[other]
            if name != kept:
                at = starts[np.uint64(min(name, kept))] + max(name, kept)
                matrix[np.uint64(at)] = max(one, another) if kind == _COMPLETE else one + (another - one) * share
        for other in range(places[gone], left):
            names[other] = names[other + 1]
            places[names[other]] = other


@kernel
def _nearest_centres_first(columns: Array, sizes: Array, pairs: Array, heights: Array, stop: Array) -> None:
    """Each cluster keeps its nearest. Once that has merged, the distance is a bound, and is found anew if least."""
    rows = left = columns.shape[1]
    point, out, gaps = np.empty(len(columns)), np.empty(rows), np.zeros(rows)
    names, places, nearest = np.arange(rows), np.arange(rows), np.full(rows, -1, np.int64)
    while left > 1 and not stop[0]:
        place = places[least_key(gaps[:left], names) & INDEX_MASK]
        if nearest[place] >= 0:
            kept, gone = min(names[place], nearest[place]), max(names[place], nearest[place])
            pairs[rows - left, 0], pairs[rows - left, 1], heights[rows - left] = kept, gone, np.sqrt(gaps[place])
            left -= 1
            _merge_centres(columns, sizes, places[kept], places[gone])
            _move_last(columns, sizes, names, left, places[gone])
            gaps[places[gone]], nearest[places[gone]], places[names[left]] = gaps[left], nearest[left], places[gone]
            place = places[kept]
            _centre_squares(columns, sizes, place, False, point, out[:left])
            for other in range(left):
                is_nearer = tie_key(out[other]) < tie_key(gaps[other])
                own = -1 if (nearest[other] == kept) | (nearest[other] == gone) else nearest[other]
                nearest[other], gaps[other] = kept if is_nearer else own, out[other] if is_nearer else gaps[other]
        else:
            _centre_squares(columns, sizes, place, False, point, out[:left])
        nearest[place] = least_key(out[:left], names) & INDEX_MASK
        gaps[place] = out[places[nearest[place]]]
