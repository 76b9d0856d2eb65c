"""Weka's figures for a classifier. NaN is undefined."""

import numpy as np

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


def error_sums(actual: Array, chances: Array) -> tuple[Array, Array]:
    """Each class's rows, and the summed absolute errors, squared errors and losses."""
    own = chances[np.arange(len(actual)), actual]
    shared, losses = (1 - 2 * own).sum(), -np.log(np.maximum(own, _LEAST_CHANCE))
    sums = [chances.sum() + shared, np.einsum("ij,ij->", chances, chances) + shared, losses.sum()]
    return np.bincount(actual, minlength=chances.shape[1]), np.array(sums)


def of_chances(counts: Array, sums: Array, areas: Array) -> dict[str, float]:
    """Errors are averaged over rows and classes, and are relative to always giving the classes' shares, plus one."""
    n, k = counts.sum(), len(counts)
    priors, absolute, squared = (counts + 1) / (n + k), sums[0], max(0.0, sums[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "mae": absolute / (n * k),
            "rmse": np.sqrt(squared / (n * k)),
            "rae": absolute / (counts @ (2 - 2 * priors)),
            "rrse": np.sqrt(squared / (counts @ (1 - 2 * priors + priors @ priors))),
            "log_loss": sums[2] / n + 0.0,
            "auc": areas[counts > 0] @ counts[counts > 0] / n,
        }
