"""Measures of a rule's 2 x 2 table: `both` of `n` baskets hold it, `x` its antecedent and `y` its consequent."""

import math

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.compute.workers import Workers

Array = np.ndarray


def measures(both: Array, x: Array, y: Array, n: Array, groups: Array, workers: Workers) -> dict[str, Array]:
    """From int64 counts, whose products are exact. NaN is undefined."""
    p_values = np.empty(len(both))
    workers.map(lambda block: _fisher(both, x, y, n, p_values, *block), workers.blocks(len(both), 256))
    excess, either = (both * n - x * y).astype(float), x + y - both
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "chi_squared": n * (excess / (x * (n - x))) * (excess / (y * (n - y))),
            "p_value": p_values,
            "p_adjusted": _holm(p_values, groups),
            "kulczynski": (both / x + both / y) / 2,
            "imbalance": abs(x - y) / either,
            "cosine": both / np.sqrt(x * y),
            "jaccard": both / either,
            "zhang": excess / np.maximum(both * (n - x), x * (y - both)),
        }


def _holm(p_values: Array, groups: Array) -> Array:
    adjusted = np.empty(len(p_values))
    _step_down(p_values, groups, np.argsort(p_values), np.bincount(groups), adjusted)
    return adjusted


@kernel
def _step_down(p_values: Array, groups: Array, order: Array, left: Array, adjusted: Array) -> None:
    highest = np.zeros(len(left))
    for rule in order:
        group = groups[rule]
        highest[group] = adjusted[rule] = max(highest[group], min(1.0, p_values[rule] * left[group]))
        left[group] -= 1


@helper
def _stirling_rest(count: float) -> float:
    """log(count!) less its leading terms, count * log(count) - count."""
    if count < 30:
        return math.lgamma(count + 1) - (count * math.log(count) - count if count else 0.0)
    return 0.5 * math.log(2 * math.pi * count) + (1 / 12 - (1 / 360 - 1 / 1260 / count**2) / count**2) / count


@helper
def _log_chance(both: int, x: int, y: int, n: int) -> float:
    """Of exactly this table. Written as deviations from the expected cells, since the factorials would cancel."""
    total = -_stirling_rest(n)
    for margin in (x, n - x, y, n - y):
        total += _stirling_rest(margin)
    for cell, expected in (
        (both, x * y),
        (x - both, x * (n - y)),
        (y - both, (n - x) * y),
        (n - x - y + both, (n - x) * (n - y)),
    ):
        total -= _stirling_rest(cell) + (cell * math.log1p((cell * n - expected) / expected) if cell else 0.0)
    return total


@kernel
def _fisher(both: Array, xs: Array, ys: Array, ns: Array, p_values: Array, start: int, stop: int) -> None:
    """The chance of `both` or more. The tail away from the mean is summed, since its terms fall quickly."""
    for rule in range(start, stop):
        count, x, y, n = both[rule], xs[rule], ys[rule], ns[rule]
        if count <= max(0, x + y - n):
            p_values[rule] = 1.0
            continue
        is_upper = count * n > x * y
        if not is_upper:
            count, y = x - count + 1, n - y
        first, term, tail = _log_chance(count, x, y, n), 1.0, 0.0
        while term > 1e-17 * tail:
            tail += term
            term *= (x - count) * (y - count) / ((count + 1) * (n - x - y + count + 1))
            count += 1
        tail = math.exp(first + math.log(tail))
        p_values[rule] = tail if is_upper else 1 - tail
