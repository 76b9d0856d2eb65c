"""Divisive clustering (DIANA; Kaufman and Rousseeuw, 1990) in linear memory.

The widest cluster is split next. Its most remote row starts a splinter group, and rows follow while they are on average
nearer to that than to the rest. A cluster is a run of the columns, and each row keeps its summed distance to its own
cluster and a bound on its farthest row there.
"""

import heapq

import numpy as np

from dbmine.clustering.linkage import Merges
from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.distances.metric import STRIP, Metric, measure
from dbmine.distances.tree import load_point

Array = np.ndarray
_WEIGHT, _SUM, _FARTHEST, _NAME = range(4)
_TIE = 1e-10
# Sums come by subtraction, so they are made anew once a cluster is this much narrower than the one that made them.
_DRIFT = 1e-3


def divide(points: Array, weights: Array, metric: Metric, most: int, lowest: float, workers: Workers) -> Merges:
    """The splits, last first, as merges. It stops at `most` clusters, or where none is wider than `lowest`."""
    columns, state = np.array(points.T, order="C"), np.zeros((4, len(points)))
    state[_WEIGHT], state[_NAME] = weights, np.arange(len(points))
    waiting: list[tuple[float, float, int, int, float, float]] = []

    def wait(start: int, stop: int, summed_at: float) -> None:
        if stop - start > 1:
            width = _diameter(metric, columns, state, start, stop) if summed_at < np.inf else 0.0
            if width < summed_at * _DRIFT:
                blocks = workers.blocks(stop - start, (stop - start) * len(columns))
                workers.map(lambda block: _survey(metric, columns, state, start, stop, *block), blocks)
                width = summed_at = state[_FARTHEST, start:stop].max()
            heapq.heappush(waiting, (-float(f"{width:.9e}"), state[_NAME, start], start, stop, width, summed_at))

    wait(0, len(points), np.inf)
    pairs, heights = list[tuple[float, float]](), list[float]()
    while waiting and len(pairs) + 1 < most and waiting[0][4] > lowest:
        *_, start, stop, width, summed_at = heapq.heappop(waiting)
        middle = _split(metric, columns, state, start, stop, workers.stop)
        workers.checkpoint()
        pairs.append((state[_NAME, start], state[_NAME, middle]))
        heights.append(width)
        wait(start, middle, summed_at)
        wait(middle, stop, summed_at)
    for *_, start, stop, _, _ in waiting:
        pairs += [(state[_NAME, start], name) for name in state[_NAME, start + 1 : stop].tolist()]
    heights += [0.0] * (len(pairs) - len(heights))
    return Merges(np.array(pairs[::-1], np.int32).reshape(-1, 2), np.maximum.accumulate(heights[::-1]))


@kernel
def _survey(metric: Metric, columns: Array, state: Array, start: int, stop: int, first: int, last: int) -> None:
    point, out, spare, weights = (
        np.empty(len(columns)),
        np.empty(stop - start),
        np.empty(STRIP),
        state[_WEIGHT, start:stop],
    )
    for row in range(start + first, start + last):
        load_point(columns, row, point)
        measure(metric, point, columns, start, out, spare)
        total = farthest = 0.0
        for other in range(len(out)):
            total, farthest = total + weights[other] * out[other], max(farthest, out[other])
        state[_SUM, row], state[_FARTHEST, row] = total, farthest


@kernel
def _diameter(metric: Metric, columns: Array, state: Array, start: int, stop: int) -> float:
    point, out, spare, widest = np.empty(len(columns)), np.empty(stop - start), np.empty(STRIP), 0.0
    bounds = state[_FARTHEST, start:stop]
    while bounds.max() > widest:
        row = bounds.argmax()
        load_point(columns, start + row, point)
        measure(metric, point, columns, start, out, spare)
        bounds[row] = out.max()
        widest = max(widest, bounds[row])
    return widest


@kernel
def _split(metric: Metric, columns: Array, state: Array, start: int, stop: int, cancelled: Array) -> int:
    """Move the splinter group to the front, and give where it ends."""
    count, weights, sums = stop - start, state[_WEIGHT, start:stop], state[_SUM, start:stop]
    point, out, spare = np.empty(len(columns)), np.empty(count), np.empty(STRIP)
    to_splinter, has_moved = np.zeros(count), np.zeros(count, np.bool_)
    rest, splinter, moved = weights.sum(), 0.0, 0
    tie = _TIE * sums.max() / rest
    while moved < count - 1 and not cancelled[0]:
        best, gain, per_rest, per_splinter = -1, 0.0 if moved else -np.inf, 1 / (rest - 1), 1 / max(splinter, 1.0)
        for row in range(count):
            own = (sums[row] - to_splinter[row]) * per_rest - to_splinter[row] * per_splinter
            if own > gain + tie and not has_moved[row]:
                best, gain = row, own
        if best < 0:
            break
        load_point(columns, start + best, point)
        measure(metric, point, columns, start, out, spare)
        weight = weights[best]
        for row in range(count):
            to_splinter[row] += weight * out[row]
        has_moved[best], rest, splinter, moved = True, rest - weight, splinter + weight, moved + 1
    order, front, back = np.empty(count, np.int64), 0, moved
    for row in range(count):
        sums[row] = to_splinter[row] if has_moved[row] else sums[row] - to_splinter[row]
        order[front if has_moved[row] else back] = row
        front, back = front + has_moved[row], back + (not has_moved[row])
    for table in (columns, state):
        for line in table:
            for row in range(count):
                out[row] = line[start + order[row]]
            for row in range(count):
                line[start + row] = out[row]
    return start + moved
