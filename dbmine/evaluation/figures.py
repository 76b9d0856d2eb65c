"""Weka's figures for a classifier. NaN is undefined."""

import numpy as np

from dbmine.evaluation.curves import area_under_curve

Array = np.ndarray
_LEAST_CHANCE = 1e-15


def overall(matrix: Array) -> dict[str, float]:
    """From counts by actual and predicted class. A last, extra column holds the rows with no prediction."""
    actual, predicted, right = matrix.sum(axis=1), matrix.sum(axis=0)[:-1], matrix.diagonal()
    n, by_chance = actual.sum(), (actual / actual.sum()) @ (predicted / actual.sum())
    return {
        "n": n,
        "correct": right.sum(),
        "incorrect": n - right.sum(),
        "accuracy": right.sum() / n,
        "baseline_accuracy": actual.max() / n,
        "balanced_accuracy": (right[actual > 0] / actual[actual > 0]).mean(),
        "kappa": (right.sum() / n - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan,
    }


def by_class(matrix: Array) -> dict[str, Array]:
    actual, predicted, right = matrix.sum(axis=1), matrix.sum(axis=0)[:-1], matrix.diagonal()
    with np.errstate(invalid="ignore"):
        return {
            "n": actual,
            "precision": right / predicted,
            "recall": right / actual,
            "f1": np.where((actual > 0) & (predicted > 0), 2 * right / (actual + predicted), np.nan),
            "false_positive_rate": (predicted - right) / (actual.sum() - actual),
        }


def areas(actual: Array, chances: Array) -> Array:
    """Each class against the rest."""
    return np.array(
        [area_under_curve(own[actual == label], own[actual != label]) for label, own in enumerate(chances.T)]
    )


def of_chances(actual: Array, chances: Array) -> dict[str, float]:
    """Errors are averaged over rows and classes, and are relative to always giving the classes' shares, plus one."""
    (n, k), counts = chances.shape, np.bincount(actual, minlength=chances.shape[1])
    own, priors = chances[np.arange(n), actual], (counts + 1) / (n + k)
    absolute = chances.sum() + (1 - 2 * own).sum()
    squared = max(0.0, np.einsum("ij,ij->", chances, chances) + (1 - 2 * own).sum())
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "mae": absolute / (n * k),
            "rmse": np.sqrt(squared / (n * k)),
            "rae": absolute / (counts @ (2 - 2 * priors)),
            "rrse": np.sqrt(squared / (counts @ (1 - 2 * priors + priors @ priors))),
            "log_loss": -np.log(np.maximum(own, _LEAST_CHANCE)).mean() + 0.0,
            "auc": areas(actual, chances)[counts > 0] @ counts[counts > 0] / n,
        }
