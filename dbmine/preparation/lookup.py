"""Applying what was learnt of each group to a batch of rows from any groups. Group -1 has nothing."""

import numpy as np

from dbmine.compute.jit import kernel, reordering_helper

Array = np.ndarray


@kernel
def bins_of(values: Array, groups: Array, starts: Array, edges: Array) -> tuple[Array, Array]:
    """Row by row, each of float64[features, rows] values' bin from 1, or 0, and its place among all the bins."""
    features, rows = values.shape
    numbers, places = np.zeros(rows * features, np.int32), np.zeros(rows * features, np.int32)
    for feature in range(features):
        for row in range(rows):
            value, own = values[feature, row], groups[row] * features + feature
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
def project(points: Array, groups: Array, centres: Array, matrices: Array) -> Array:
    """Each row less its group's centre, times each line of its group's matrix."""
    out = np.full((len(points), matrices.shape[1]), np.nan)
    if len(matrices):
        _project(points, groups, centres, matrices, out)
    return out
