"""Clusters are numbered from 1 by falling size, and ties by centre."""

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.distances.ordering import row_hashes
from dbmine.features import statistics

Array = np.ndarray


def numbers_by_size(sizes: Array) -> Array:
    """For clusters that are in the order of their centres."""
    return (np.argsort(np.argsort(-sizes, kind="stable")) + 1).astype(np.int32)


def order_by_centre(centres: Array, extents: Array) -> Array:
    """Rounded first, since equal means differ in their last digits with the rows' order."""
    return np.lexsort(np.round(centres / np.maximum(extents, 1e-200), 9).T[::-1])


def numbered(labels: Array, points: Array, workers: Workers) -> Array:
    """From labels that count from 0, with gaps. A negative one is noise, and becomes 0."""
    sizes = np.bincount(labels + 1, minlength=1)[1:]
    used = np.flatnonzero(sizes)
    if len(np.unique(sizes[used])) < len(used):
        is_tied = np.append(np.bincount(sizes)[sizes] > 1, False)
        rows = np.flatnonzero(is_tied[labels])
        own, tied = labels[rows], points[rows]
        found = statistics.survey(tied, workers)
        smallest = np.full(len(sizes), np.inf)  # Settles clusters that lie around one centre.
        np.minimum.at(smallest, own, row_hashes(tied, found.span, workers, found.low))
        tied = np.where(np.isnan(tied), 2 * found.span, tied - found.low)
        sums = np.column_stack([np.bincount(own, axis, len(sizes)) for axis in tied.T])
        used = used[np.argsort(smallest[used])]
        used = used[order_by_centre(sums[used] / sizes[used, None], found.span)]
    numbers = np.zeros(len(sizes) + 1, np.int32)
    numbers[used] = numbers_by_size(sizes[used])
    return numbers[labels]
