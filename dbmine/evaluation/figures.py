"""Weka's figures for a classifier. Every array's first axis is for groups. NaN is undefined."""

import numpy as np

Array = np.ndarray
_LEAST_CHANCE = 1e-15


def overall(matrix: Array) -> dict[str, Array]:
    """From counts by actual and predicted class. A last, extra column holds the rows with no prediction."""
    actual, predicted, right = _margins(matrix)
    n, correct = actual.sum(axis=1), right.sum(axis=1)
    by_chance = np.vecdot(actual / n[:, None], predicted / n[:, None])
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "n": n,
            "correct": correct,
            "incorrect": n - correct,
            "accuracy": correct / n,
            "baseline_accuracy": actual.max(axis=1) / n,
            "balanced_accuracy": np.nanmean(right / actual, axis=1),
            "kappa": np.where(by_chance < 1, (correct / n - by_chance) / (1 - by_chance), np.nan),
        }


def by_class(matrix: Array) -> dict[str, Array]:
    actual, predicted, right = _margins(matrix)
    with np.errstate(invalid="ignore"):
        return {
            "n": actual,
            "precision": right / predicted,
            "recall": right / actual,
            "f1": np.where((actual > 0) & (predicted > 0), 2 * right / (actual + predicted), np.nan),
            "false_positive_rate": (predicted - right) / (actual.sum(axis=1, keepdims=True) - actual),
        }


def _margins(matrix: Array) -> tuple[Array, Array, Array]:
    return matrix.sum(axis=2), matrix.sum(axis=1)[:, :-1], matrix.diagonal(axis1=1, axis2=2)


def error_sums(actual: Array, chances: Array, groups: Array, count: int) -> tuple[Array, Array]:
    """From rows: how many each class has, and the summed absolute errors, squared errors and losses."""
    own, k = chances.ravel()[np.arange(len(actual)) * chances.shape[1] + actual], chances.shape[1]
    shared, losses = 1 - 2 * own, -np.log(np.maximum(own, _LEAST_CHANCE))
    terms = np.einsum("ij->i", chances) + shared, np.einsum("ij,ij->i", chances, chances) + shared, losses
    sums = np.column_stack([np.bincount(groups, each, count) for each in terms])
    return np.bincount(groups * k + actual, minlength=count * k).reshape(count, k), sums


def of_chances(counts: Array, sums: Array, areas: Array) -> dict[str, Array]:
    """Errors are averaged over rows and classes, and are relative to always giving the classes' shares, plus one."""
    n, k = counts.sum(axis=1), counts.shape[1]
    priors, absolute, squared = (counts + 1) / (n[:, None] + k), sums[:, 0], np.maximum(0.0, sums[:, 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "mae": absolute / (n * k),
            "rmse": np.sqrt(squared / (n * k)),
            "rae": absolute / np.vecdot(counts, 2 - 2 * priors),
            "rrse": np.sqrt(squared / np.vecdot(counts, 1 - 2 * priors + np.vecdot(priors, priors)[:, None])),
            "log_loss": sums[:, 2] / n + 0.0,
            "auc": np.vecdot(np.where(counts, areas, 0), counts) / n,
        }
