"""Clusters of dense grid cells: DBSCAN joins the cells that touch."""

import numpy as np

from dbmine.clustering.dbscan import dbscan
from dbmine.compute.workers import Workers
from dbmine.distances.metric import MINKOWSKI, TOLERANCE
from dbmine.distances.ordering import distinct_rows
from dbmine.distances.space import EUCLIDEAN, NO_TABLE
from dbmine.features.keys import used_codes

Array = np.ndarray


def grid_cluster(points: Array, extents: Array, cells: int, min_points: int, diagonal: bool, workers: Workers) -> Array:
    """Points lie between 0 and `extents`. A value on a border is in the upper cell."""
    places = np.minimum(np.floor(points * (cells / np.maximum(extents, 1e-200)) * (1 + TOLERANCE)), cells - 1)
    corners, sizes, of_rows = _cells(places, cells, workers)
    labels, is_dense = np.full(len(corners), -1, np.int32), sizes >= min_points
    if is_dense.any():
        metric = (MINKOWSKI, np.inf, 1.0, NO_TABLE) if diagonal else EUCLIDEAN
        labels[is_dense] = dbscan(corners[is_dense], metric, 1.0, 1, workers)[0]
    return labels[of_rows]


def _cells(places: Array, cells: int, workers: Workers) -> tuple[Array, Array, Array]:
    """Those that have rows, their sizes, and each row's. Counting beats sorting, if a number can name a cell."""
    if cells ** places.shape[1] > 2**52:
        return distinct_rows(places, workers)
    steps = cells ** np.arange(places.shape[1])
    used, of_rows = used_codes(np.einsum("ij,j->i", places, steps.astype(float)).astype(np.int64))
    return (used[:, None] // steps % cells).astype(float), np.bincount(of_rows), of_rows
