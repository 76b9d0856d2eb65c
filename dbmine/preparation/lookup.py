"""Applying what was learnt of each group to a batch of rows from any groups. Group -1 has nothing."""

import numpy as np

from dbmine.compute.jit import kernel, reordering_helper
from dbmine.features.encoding import FACTOR, FILL, ORIGIN

Array = np.ndarray
_TILE = 256


@kernel
def bins_of(values: Array, groups: Array, starts: Array, edges: Array) -> tuple[Array, Array, Array]:
    """Row by row, each value's bin from 1, its place among all the bins, and a bit for whether it has one."""
    rows, features = values.shape
    numbers, places = np.zeros(values.size, np.int32), np.zeros(values.size, np.int32)
    known = np.zeros((values.size + 7) // 8, np.uint8)
    for row in range(rows):
        for feature in range(features if groups[row] >= 0 else 0):
            value, own, at = values[row, feature], groups[row] * features + feature, np.uint64(row * features + feature)
            first = low = starts[np.uint64(own)]
            count = starts[np.uint64(own + 1)] - first
            while count > 8:
                is_above = edges[np.uint64(low + count // 2)] <= value
                low, count = low + is_above * (count // 2 + 1), (count - is_above) // 2
            for place in range(low, low + count):
                low += edges[np.uint64(place)] <= value
            numbers[at], places[at] = low - first + 1, low + own
            known[at >> 3] |= (value == value) << (at & 7)
    return numbers, places, known


@reordering_helper
def _project(points: Array, groups: Array, centres: Array, matrices: Array, out: Array) -> None:
    for row in range(len(points)):
        point, centre, matrix = points[row], centres[max(groups[row], 0)], matrices[max(groups[row], 0)]
        for line in range(len(matrix)):
            total = 0.0
            for axis in range(len(point)):
                total += (point[axis] - centre[axis]) * matrix[line, axis]
            out[row, line] = total if groups[row] >= 0 else np.nan


@kernel
def worst_features(
    values: Array, groups: Array, ranges: Array, threshold: float, tie: float, clips: bool
) -> tuple[Array, Array, Array]:
    """Each row's highest score by `usual_range` and, if that passes the threshold, its feature from 1 and the caps."""
    scores, worst = np.empty(len(values)), np.empty(len(values), np.int32)
    caps = np.full((len(values) * clips, values.shape[1]), np.nan)
    for row in range(len(values)):
        own, highest, place = ranges[groups[row]], -1.0, 0
        for feature in range(values.shape[1]):
            value, lower, upper, unit = values[row, feature], own[feature, 0], own[feature, 1], own[feature, 2]
            beyond = np.maximum(lower - value, value - upper)
            score = 0.0 if beyond <= 0 else beyond / unit
            highest, place = score if score > highest else highest, feature if score > highest else place
            if clips and score > threshold * tie:
                caps[row, feature] = lower - threshold * unit if value < lower else upper + threshold * unit
        scores[row], worst[row] = highest if highest >= 0 else np.nan, (place + 1) * (highest > threshold * tie)
    return scores, worst, caps


@kernel
def project_columns(columns: Array, slots: Array, means: Array, lines: Array) -> Array:
    """`project` for one group, from float64[features, rows] that are not yet encoded."""
    out, sums, point = np.empty((columns.shape[1], len(lines))), np.empty((len(lines), _TILE)), np.empty(_TILE)
    for start in range(0, len(out), _TILE):
        size = min(_TILE, len(out) - start)
        sums[:] = 0
        for axis in range(len(columns)):
            own, slot, mean = columns[axis, start : start + size], slots[axis], means[axis]
            origin, factor, fill = slot[ORIGIN], slot[FACTOR], slot[FILL]
            for row in range(size):
                point[row] = (own[row] - origin if own[row] == own[row] else fill) * factor - mean
            for line in range(len(lines)):
                total, weight = sums[line], lines[line, axis]
                for row in range(size):
                    total[row] += point[row] * weight
        for row in range(size):
            for line in range(len(lines)):
                out[start + row, line] = sums[line, row]
    return out


def project(points: Array, groups: Array, centres: Array, matrices: Array) -> Array:
    """Each row less its group's centre, times each line of its group's matrix."""
    if len(matrices) != 1 or groups.min() < 0:
        return project_each(points, groups, centres, matrices)
    out, step = np.empty((len(points), matrices.shape[1])), 1 + (1 << 15) // points.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):  # As in the kernel.
        for start in range(0, len(points), step):
            np.matmul(points[start : start + step] - centres[0], matrices[0].T, out=out[start : start + step])
    return out


@kernel
def project_each(points: Array, groups: Array, centres: Array, matrices: Array) -> Array:
    out = np.full((len(points), matrices.shape[1]), np.nan)
    if len(matrices):
        _project(points, groups, centres, matrices, out)
    return out
