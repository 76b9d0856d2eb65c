"""Groups of about one size, side by side in one array, so that one numpy call serves them all.

The shorter ones are padded with NaN, which is a missing value anyway.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.features.groups import Groups

Array = np.ndarray
Output = TypeVar("Output")
CELLS = 1 << 18
"""About what the processor's cache holds."""
_ALL = slice(None)


class Stack(NamedTuple):
    values: Array
    """The whole table's float64[rows, features]."""
    groups: Array
    rows: Array | None
    """int[groups, height], with -1 for padding. None for all the table's."""

    @classmethod
    def of(cls, values: Array) -> "Stack":
        return cls(values, np.zeros(1, np.int64), None)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.groups), self.values.shape[1], len(self.values) if self.rows is None else self.rows.shape[1]

    def read(self, features: slice = _ALL, rows: slice = _ALL) -> Array:
        """A copy, as float64[groups, features, height]."""
        if self.rows is None:
            return np.array(self.values[None, rows, features].mT, order="C")
        own = self.rows[:, rows]
        taken = self.values.take(own, axis=0) if features == _ALL else self.values[own, features]
        taken[own < 0] = np.nan
        return np.array(taken.mT, order="C")

    def ordered(self, feature: int) -> tuple[Array, Array]:
        """Its values by group, and their order. Infinity stands for NaN, on which numpy's quick sort gives up."""
        columns = self.read(slice(feature, feature + 1))[:, 0]
        return np.fmin(columns, np.inf, out=columns), np.argsort(columns)


def map_stacks(
    work: Callable[[Stack, Workers], Output], values: Array, groups: Groups, workers: Workers, least_height: int = 1
) -> list[Output]:
    """Threads share the small stacks, and work on a large one together. `least_height` is for the results' room."""
    stacks = list(_stacks(values, groups, least_height))
    small = [stack for stack in stacks if np.prod(stack.shape) <= 4 * CELLS]
    done = workers.map(lambda stack: work(stack, workers.alone()), small)
    return done + [work(stack, workers) for stack in stacks if np.prod(stack.shape) > 4 * CELLS]


def by_column(summarize: Callable[[Array], Array], size: int, values: Array, groups: Groups, workers: Workers) -> Array:
    """float64[groups, features, size], from a summary that turns float64[columns, rows] into [size, columns]."""
    found = np.empty((groups.count, values.shape[1], size))

    def work(stack: Stack, own: Workers) -> None:
        count, width, height = stack.shape

        def fill(features: slice) -> None:
            with np.errstate(all="ignore"):
                summary = summarize(stack.read(features).reshape(-1, height))
            found[stack.groups, features] = summary.T.reshape(count, -1, size)

        step = max(1, 4 * CELLS // (count * height))
        own.map(fill, [slice(first, first + step) for first in range(0, width, step)] if step < width else [_ALL])

    map_stacks(work, values, groups, workers)
    return found


def _stacks(values: Array, groups: Groups, least_height: int) -> Iterator[Stack]:
    if groups.count == 1:
        yield from [Stack.of(values)] * bool(len(values))
        return
    order, starts = groups.sorted_rows()
    by_size = np.argsort(np.diff(starts), kind="stable")
    sizes, first = np.diff(starts)[by_size], 0
    while first < groups.count:
        tallest = sizes[first] * 5 // 4 + 4
        most = max(1, CELLS // (max(tallest, least_height) * values.shape[1]))
        stop = min(int(sizes.searchsorted(tallest, "right")), first + most)
        own, steps = by_size[first:stop], np.arange(sizes[stop - 1])
        rows = order.take(starts[own, None] + steps, mode="clip")
        rows[steps >= sizes[first:stop, None]] = -1
        yield Stack(values, own, rows)
        first = stop
