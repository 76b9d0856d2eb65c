"""Each metric from its definition, on rows as Python values with None for missing."""

import math
import statistics


def zscored(rows):
    columns = [(statistics.fmean(column), statistics.stdev(column) or 1) for column in zip(*rows, strict=True)]
    return [[(value - mean) / spread for value, (mean, spread) in zip(row, columns, strict=True)] for row in rows]


def minkowski(a, b, q, weights=None):
    gaps = [abs(x - y) for x, y in zip(a, b, strict=True)]
    if q == math.inf:
        return max(gaps)
    return sum(weight * gap**q for weight, gap in zip(weights or [1] * len(a), gaps, strict=True)) ** (1 / q)


def cosine(a, b):
    return 1 - sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def sine(a, b):
    area = math.hypot(*(a[i] * b[j] - a[j] * b[i] for i in range(len(a)) for j in range(i)))
    return area / math.hypot(*a) / math.hypot(*b)


def haversine(a, b):
    (north, east), (other_north, other_east) = map(math.radians, a), map(math.radians, b)
    half = math.sin((north - other_north) / 2) ** 2
    half += math.cos(north) * math.cos(other_north) * math.sin((east - other_east) / 2) ** 2
    return 2 * 6371.0088 * math.asin(math.sqrt(half))


def gower(a, b, kinds, weights=None):
    """A kind is 'flag', 'nominal', or a number's range."""
    known = [part for part in zip(a, b, kinds, weights or [1] * len(a), strict=True) if None not in part]
    parts = [
        (weight, float(x != y) if kind in ("flag", "nominal", 0) else min(1, abs(x - y) / kind))
        for x, y, kind, weight in known
        if kind != "flag" or x or y
    ]
    if not parts:
        return 0.0 if known else None
    return sum(weight * part for weight, part in parts) / sum(weight for weight, _ in parts)
