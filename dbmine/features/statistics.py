"""Column statistics that are the same to the last bit in any row order and with any number of threads.

Sums are taken in fixed point, as a high and a low integer, since integer addition has no order.
"""

from typing import Any, NamedTuple

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.passes.blocks import VALUES, Block, Blocks, Matrix, added
from dbmine.passes.ranks import SortedColumns

Array = np.ndarray


class Survey(NamedTuple):
    low: Array
    span: Array
    """Both are 0 for a column with no values."""
    known: Array


def fixed_point_unit(terms: int) -> float:
    """What a number in [0, 1] may be multiplied by, if this many are to be summed in an int64."""
    return 2.0 ** min(52, 61 - terms.bit_length())


def survey(values: Matrix, workers: Workers) -> Survey:
    low, high, known = Blocks.of(values, workers).fold(_widest, _block_extremes)
    low[known == 0] = high[known == 0] = 0
    with np.errstate(over="ignore"):
        return Survey(low, high - low, known)


def means_above_low(values: Matrix, found: Survey, workers: Workers) -> Array:
    return (
        _relative_sums(values, found, np.zeros(len(found.low)), False, workers)
        / np.maximum(found.known, 1)
        * found.span
    )


def deviations(values: Matrix, found: Survey, means: Array, workers: Workers) -> Array:
    """Sample standard deviations, given `means_above_low`."""
    squares = _relative_sums(values, found, means, True, workers)
    return np.sqrt(squares / np.maximum(found.known - 1, 1)) * found.span


def variances(values: Matrix, workers: Workers) -> Array:
    found = survey(values, workers)
    return deviations(values, found, means_above_low(values, found, workers), workers) ** 2


def quantiles_above_low(values: Matrix, found: Survey, shares: list[float], workers: Workers) -> Array:
    """float64[features, shares], between the two nearest values. 0 for a column with none."""
    places = np.outer(np.maximum(found.known - 1, 0), shares)
    ranks = np.hstack([np.floor(places), np.ceil(places)]).astype(np.int64)
    if not len(values):
        return np.zeros(places.shape)
    with SortedColumns(Blocks.of(values, workers), list(range(len(ranks)))) as columns:
        below, above = np.hsplit(np.nan_to_num(columns.at(ranks) - found.low[:, None]), 2)
    return below + (above - below) * (places % 1)


def _block_extremes(block: Block, workers: Workers) -> tuple[Array, Array, Array]:
    values = block[VALUES]
    return _widest(workers.map(lambda rows: _extremes(values, *rows), workers.blocks(*values.shape)))


def _widest(parts: list[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    low, high, known = parts[0]
    for part in parts[1:]:
        low, high, known = np.minimum(low, part[0]), np.maximum(high, part[1]), known + part[2]
    return low, high, known


def _relative_sums(values: Matrix, found: Survey, centre: Array, squared: bool, workers: Workers) -> Array:
    unit, shrink = fixed_point_unit(len(values)), 1 / np.maximum(found.span, 1e-300)
    high, low = Blocks.of(values, workers).fold(added, _block_sums, found.low, centre, shrink, squared, unit)
    return (high + low / unit) / unit


def _block_sums(block: Block, workers: Workers, *given: Any) -> Array:
    values = block[VALUES]
    return added(workers.map(lambda rows: _sums(values, *given, *rows), workers.blocks(*values.shape)))  # type: ignore[call-arg]


@kernel
def _extremes(values: Array, start: int, stop: int) -> tuple[Array, Array, Array]:
    width = values.shape[1]
    low, high, known = np.empty(width), np.empty(width), np.empty(width, np.int64)
    for column in range(width):
        low[column], high[column], known[column] = np.inf, -np.inf, 0
    for row in range(start, stop):
        for column in range(width):
            value = values[np.uint64(row), column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
            known[column] += value == value
    return low, high, known


@kernel
def _sums(
    values: Array, low: Array, centre: Array, shrink: Array, squared: bool, unit: float, start: int, stop: int
) -> Array:
    sums = np.zeros((2, values.shape[1]), np.int64)
    highs, lows = sums[0], sums[1]
    for row in range(start, stop):
        for column in range(values.shape[1]):
            term = (values[np.uint64(row), column] - low[column] - centre[column]) * shrink[column]
            term = (term * term if squared else term) * unit if term == term else 0.0
            whole = np.int64(term)
            highs[column] += whole
            lows[column] += np.int64((term - whole) * unit)
    return sums
