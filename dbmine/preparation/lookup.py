"""Applying what was learnt of each group to a batch of rows from any groups. Group -1 has nothing."""

import numpy as np

from dbmine.compute.jit import kernel, reordering_helper

Array = np.ndarray
_TILE = 256


@kernel
def bins_of(values: Array, groups: Array, starts: Array, edges: Array) -> tuple[Array, Array]:
    """Row by row, each value's bin from 1, or 0, and its place among all the bins."""
    rows, features = values.shape
    numbers, places = np.zeros(rows * features, np.int32), np.zeros(rows * features, np.int32)
    for feature in range(features):
        for row in range(rows):
            value, own = values[row, feature], groups[row] * features + feature
            if value == value and groups[row] >= 0:
                low, count = starts[own], starts[own + 1] - starts[own]
                while count:
                    is_above = edges[np.uint64(low + count // 2)] <= value
                    low, count = low + is_above * (count // 2 + 1), (count - is_above) // 2
                numbers[row * features + feature], places[row * features + feature] = low - starts[own] + 1, low + own
    return numbers, places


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
    """Each row's highest score by `usual_range` and its feature, and the caps of the values that pass the threshold."""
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
        scores[row], worst[row] = highest if highest >= 0 else np.nan, place
    return scores, worst, caps


@kernel
def project_columns(columns: Array, origins: Array, factors: Array, means: Array, lines: Array) -> tuple[Array, int]:
    """`project` for one group, from float64[features, rows] that are not yet scaled. It counts the NaNs too."""
    out, sums, gaps = np.empty((columns.shape[1], len(lines))), np.empty((len(lines), _TILE)), 0
    for start in range(0, len(out), _TILE):
        size = min(_TILE, len(out) - start)
        sums[:] = 0
        for axis in range(len(columns)):
            own, origin, factor, mean = columns[axis, start : start + size], origins[axis], factors[axis], means[axis]
            for line in range(len(lines)):
                total, weight = sums[line], lines[line, axis]
                for row in range(size):
                    total[row] += ((own[row] - origin) * factor - mean) * weight
        for row in range(size):
            gaps += sums[0, row] != sums[0, row]
            for line in range(len(lines)):
                out[start + row, line] = sums[line, row]
    return out, gaps


def project(points: Array, groups: Array, centres: Array, matrices: Array) -> Array:
    """Each row less its group's centre, times each line of its group's matrix."""
    if len(matrices) != 1 or groups.min() < 0:
        return _project_each(points, groups, centres, matrices)
    out, step = np.empty((len(points), matrices.shape[1])), 1 + (1 << 15) // points.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):  # As in the kernel.
        for start in range(0, len(points), step):
            np.matmul(points[start : start + step] - centres[0], matrices[0].T, out=out[start : start + step])
    return out


@kernel
def _project_each(points: Array, groups: Array, centres: Array, matrices: Array) -> Array:
    out = np.full((len(points), matrices.shape[1]), np.nan)
    if len(matrices):
        _project(points, groups, centres, matrices, out)
    return out
