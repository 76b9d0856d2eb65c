"""The best split of ID3 and of CART, by trying every one. A row is (values, class, weight), with nothing missing."""

from collections import Counter
from itertools import combinations
from math import log2


def impurity(rows, algorithm):
    counts = Counter()
    for _, label, weight in rows:
        counts[label] += weight
    total = sum(counts.values())
    return sum(part * (1 - part / total if algorithm == "cart" else log2(total / part)) for part in counts.values())


def splits(rows, place, algorithm):
    values = sorted({row[0][place] for row in rows})
    if not isinstance(values[0], str):
        sides = [values[:count] for count in range(1, len(values))]
    elif algorithm == "cart":
        sides = [side for count in range(1, len(values)) for side in combinations(values[1:], count)]
    else:
        return [[[row for row in rows if row[0][place] == value] for value in values]]
    return [[[row for row in rows if (row[0][place] in side) == half] for half in (True, False)] for side in sides]


def least_impurity(rows, algorithm, min_leaf):
    """After one split, or none."""
    allowed = [
        parts
        for place in range(len(rows[0][0]))
        for parts in splits(rows, place, algorithm)
        if sum(sum(row[2] for row in part) >= min_leaf for part in parts) >= 2
    ]
    return min(sum(impurity(part, algorithm) for part in parts) for parts in [[rows], *allowed])
