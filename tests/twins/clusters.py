"""Clusterings from a full matrix of distances, and mixtures by the textbook's steps."""

from itertools import combinations

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def partition(labels):
    return {frozenset(row for row, own in enumerate(labels) if own == label) for label in set(labels)}


def dbscan(matrix, eps, min_points):
    """Which rows are core rows, their clusters, and for each other row the nearest core rows within eps."""
    near = matrix <= eps * (1 + 1e-11)
    is_core, labels = near.sum(axis=1) >= min_points, np.arange(len(matrix))
    linked = near & is_core & is_core[:, None]
    while ((lowest := np.where(linked, labels, labels[:, None]).min(axis=1)) != labels).any():
        labels = lowest
    reach = np.where(near & is_core, matrix, np.inf)
    nearest = [np.flatnonzero((row < np.inf) & (row <= row.min() * (1 + 1e-9))) for row in reach]
    return is_core, labels, nearest


def agglomerate(matrix, linkage, points=None):
    """Each merge's rows and height."""

    def between(one, other):
        if linkage in ("ward", "centroid"):
            gap = np.linalg.norm(points[one].mean(axis=0) - points[other].mean(axis=0))
            return gap * (2 / (1 / len(one) + 1 / len(other))) ** (0.5 * (linkage == "ward"))
        return {"single": np.min, "complete": np.max, "average": np.mean}[linkage](matrix[np.ix_(one, other)])

    clusters, merges = [[row] for row in range(len(matrix))], []
    while len(clusters) > 1:
        one, other = min(combinations(clusters, 2), key=lambda pair: between(*pair))
        merges.append((frozenset(one + other), between(one, other)))
        clusters = [each for each in clusters if each not in (one, other)] + [one + other]
    return merges


def divide(matrix, rows=None):
    """Each cluster that is split, and its diameter."""
    rows = list(range(len(matrix))) if rows is None else rows
    if len(rows) < 2:
        return []
    rest, splinter = list(rows), []

    def gain(row):
        return matrix[row, rest].sum() / (len(rest) - 1) - (matrix[row, splinter].mean() if splinter else 0)

    while len(rest) > 1 and (not splinter or max(map(gain, rest)) > 0):
        splinter.append(max(rest, key=gain))
        rest.remove(splinter[-1])
    return [(frozenset(rows), matrix[np.ix_(rows, rows)].max()), *divide(matrix, splinter), *divide(matrix, rest)]


def best_swap_cost(matrix, medoids, candidates):
    return min(
        matrix[:, [*(set(medoids) - {leaving}), joining]].min(axis=1).sum()
        for leaving in medoids
        for joining in candidates
    )


def mixture(points, labels, covariance, steps):
    """The chances and log densities after an M step from the labels, and some steps of EM."""
    chances, axes = np.eye(labels.max() + 1)[labels], points.shape[1]
    for _ in range(steps + 1):
        weights = chances.mean(axis=0)
        means = [np.average(points, axis=0, weights=own) for own in chances.T]
        spreads = [np.cov(points.T, aweights=own, ddof=0).reshape(axes, axes) for own in chances.T]
        spreads = {
            "full": spreads,
            "diag": [np.diag(np.diag(own)) for own in spreads],
            "spherical": [np.eye(axes) * np.trace(own) / axes for own in spreads],
            "tied": [np.average(spreads, axis=0, weights=weights)] * len(spreads),
        }[covariance]
        logs = np.log(weights) + np.column_stack(
            [multivariate_normal(*each).logpdf(points) for each in zip(means, spreads, strict=True)]
        )
        densities = logsumexp(logs, axis=1)
        chances = np.exp(logs - densities[:, None])
    return chances, densities
