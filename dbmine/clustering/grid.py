"""Clusters of dense grid cells: DBSCAN joins the cells that touch."""

import numpy as np

from dbmine.clustering.dbscan import dbscan
from dbmine.compute.workers import Workers
from dbmine.distances.metric import MINKOWSKI, TOLERANCE
from dbmine.distances.ordering import distinct_rows
from dbmine.distances.space import EUCLIDEAN, NO_TABLE

Array = np.ndarray


def grid_cluster(points: Array, extents: Array, cells: int, min_points: int, diagonal: bool, workers: Workers) -> Array:
    """Points lie between 0 and `extents`. A value on a border is in the upper cell."""
    places = np.minimum(np.floor(points * (cells / np.maximum(extents, 1e-200)) * (1 + TOLERANCE)), cells - 1)
    found = distinct_rows(places, workers)
    labels, is_dense = np.full(len(found.points), -1, np.int32), found.weights >= min_points
    if is_dense.any():
        metric = (MINKOWSKI, np.inf, 1.0, NO_TABLE) if diagonal else EUCLIDEAN
        labels[is_dense] = dbscan(found.points[is_dense], metric, 1.0, 1, workers)[0]
    return labels[found.of_rows]
