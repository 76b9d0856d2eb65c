"""Every metric, as the distances from one point to a run of others, which are columns so that loops vectorise.

Angles and great circles are measured as chords between unit vectors, which is exact for near points too. Matching and
Jaccard distances are Gower's, on nominal columns and on flags.
"""

import numpy as np

from dbmine.compute.jit import helper, reordering_helper

Array = np.ndarray
Metric = tuple[int, float, float, Array]
"""Its kind, Minkowski's q, the distance of rows that share no feature, and Gower's float64[axes, 3] table."""

EUCLIDEAN, MANHATTAN, MINKOWSKI, COSINE, SINE, HAVERSINE, GOWER, LOOKED_UP = range(8)
# For LOOKED_UP a point is one number, its place in a table of all the distances.
# A column's part is its difference times STRETCH, up to 1.
STRETCH, WEIGHT, IS_FLAG = range(3)
NOMINAL = 1e300
EARTH_KILOMETRES = 6371.0088
STRIP = 512
"""How long a `spare` array must be."""

# Distances that differ by less than this share are equal, so that rounding decides no tie.
TOLERANCE = 1e-11
INDEX_BITS = 20
INDEX_MASK = (1 << INDEX_BITS) - 1


@helper
def tie_key(distance: float) -> int:
    """Sorts as a distance does, with its last digits rounded away. An index fits in their place."""
    return (np.float64(distance).view(np.int64) + (1 << INDEX_BITS - 1)) & ~INDEX_MASK


@helper
def least_key(distances: Array, indexes: Array) -> int:
    """The `tie_key` of the least distance, with the least of its indexes."""
    least = np.iinfo(np.int64).max
    for place in range(len(distances)):
        least = min(least, tie_key(distances[place]) | indexes[place])
    return least


@reordering_helper
def squares_to(point: Array, sign: float, columns: Array, start: int, out: Array) -> None:
    """Squared Euclidean distances from `sign` times the point."""
    count, axes = len(out), len(point)
    for place in range(count):
        out[place] = 0.0
    for axis in range(0, axes - 3, 4):  # Four at a time, since memory is slower than arithmetic.
        a, b, c, d = sign * point[axis], sign * point[axis + 1], sign * point[axis + 2], sign * point[axis + 3]
        one, two = columns[axis, start : start + count], columns[axis + 1, start : start + count]
        three, four = columns[axis + 2, start : start + count], columns[axis + 3, start : start + count]
        for place in range(count):
            out[place] += (
                (one[place] - a) ** 2 + (two[place] - b) ** 2 + (three[place] - c) ** 2 + (four[place] - d) ** 2
            )
    for axis in range(axes - axes % 4, axes):
        one, a = columns[axis, start : start + count], sign * point[axis]
        for place in range(count):
            out[place] += (one[place] - a) ** 2


@helper
def _of_chord(kind: int, square: float, opposite: float) -> float:
    if kind == COSINE:
        return square / 2
    if kind == SINE:
        return np.minimum(1.0, np.sqrt(square * opposite) / 2)
    return 2 * EARTH_KILOMETRES * np.arcsin(np.minimum(1.0, np.sqrt(square) / 2))


@helper
def _part(gap: float, stretch: float) -> float:
    return gap * stretch if gap * stretch < 1 else 1.0


@helper
def _gower(metric: Metric, point: Array, columns: Array, start: int, out: Array, weights: Array) -> None:
    count, undefined, table = len(out), metric[2], metric[3]
    for place in range(count):
        out[place] = weights[place] = 0.0
    for axis in range(len(point)):
        value, stretch, weight = point[axis], table[axis, STRETCH], table[axis, WEIGHT]
        # Two absent flags weigh next to nothing, so that rows with no more than that in common are at 0.
        if_equal = 1e-300 if table[axis, IS_FLAG] and value == 0 else weight
        others = columns[axis, start : start + count]
        for place in range(count if value == value else 0):
            gap = abs(others[place] - value)
            out[place] += weight * _part(gap, stretch) if gap > 0 else 0.0
            weights[place] += weight if gap > 0 else if_equal if gap == 0 else 0.0
    for place in range(count):
        out[place] = out[place] / weights[place] if weights[place] > 0 else undefined


@helper
def _minkowski(power: float, point: Array, columns: Array, start: int, out: Array, largest: Array) -> None:
    """Relative to the largest difference, whose power could overflow."""
    count = len(out)
    for place in range(count):
        out[place] = largest[place] = 0.0
    for axis in range(len(point)):
        value, others = point[axis], columns[axis, start : start + count]
        for place in range(count):
            largest[place] = np.maximum(largest[place], abs(others[place] - value))
    for axis in range(len(point) if power < np.inf else 0):
        value, others = point[axis], columns[axis, start : start + count]
        for place in range(count):
            out[place] += (abs(others[place] - value) / largest[place]) ** power
    for place in range(count):
        out[place] = largest[place] * (out[place] ** (1 / power) if out[place] > 0 else 1.0)


@helper
def measure(metric: Metric, point: Array, columns: Array, start: int, distances: Array, spare: Array) -> None:
    """Fill `distances` with those to float64[axes, rows] columns, from `start` on."""
    kind = metric[0]
    for first in range(0, len(distances), STRIP):
        out, at = distances[first : first + STRIP], start + first
        if kind == GOWER:
            _gower(metric, point, columns, at, out, spare)
        elif kind == LOOKED_UP:
            row, others = metric[3][np.int64(point[0])], columns[0, at : at + len(out)]
            for place in range(len(out)):
                out[place] = row[np.uint32(others[place])]
        elif kind == MINKOWSKI:
            _minkowski(metric[1], point, columns, at, out, spare)
        elif kind == MANHATTAN:
            for place in range(len(out)):
                out[place] = 0.0
            for axis in range(len(point)):
                value, others = point[axis], columns[axis, at : at + len(out)]
                for place in range(len(out)):
                    out[place] += abs(others[place] - value)
        else:
            squares_to(point, 1.0, columns, at, out)
            if kind == SINE:
                squares_to(point, -1.0, columns, at, spare[: len(out)])
            if kind == EUCLIDEAN:
                for place in range(len(out)):
                    out[place] = np.sqrt(out[place])
            else:
                for place in range(len(out)):
                    out[place] = _of_chord(kind, out[place], spare[place])


@helper
def is_beyond(metric: Metric, low: Array, high: Array, other_low: Array, other_high: Array, reach: float) -> bool:
    """Whether all points of one box are surely farther than `reach` from all of another. A point is its own box."""
    kind, table, total, other = metric[0], metric[3], 0.0, 0.0
    if kind == EUCLIDEAN:
        for axis in range(len(low)):
            total += max(low[axis] - other_high[axis], other_low[axis] - high[axis], 0.0) ** 2
        return total > reach * reach
    for axis in range(len(low)):
        gap = max(low[axis] - other_high[axis], other_low[axis] - high[axis])
        gap = gap if gap > 0 else 0.0
        if kind == GOWER:
            total += table[axis, WEIGHT] * _part(gap, table[axis, STRETCH])
            other += table[axis, WEIGHT] * (low[axis] == low[axis])
        elif kind == MANHATTAN:
            total += gap
        elif kind == MINKOWSKI:
            total = max(total, gap)
        else:
            total += gap * gap
            other += max(low[axis] + other_low[axis], -high[axis] - other_high[axis], 0.0) ** 2
    if kind == SINE:  # Opposite vectors are near too.
        total = min(total, other, 2.0)
    if kind == GOWER:
        return total > reach * other
    return (total if kind <= MINKOWSKI else _of_chord(kind, total, 4 - total)) > reach
