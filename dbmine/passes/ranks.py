"""The values at given ranks of each column, exactly.

Each block sorts its own columns once. The range that holds a rank is then narrowed by counting the values up to some
pivots, which are evenly spaced among the doubles in the range.
"""

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.passes.blocks import VALUES, Block, Blocks, LowestDistinct, added

Array = np.ndarray
_SIGN = np.uint64(1 << 63)


class SortedColumns:
    """Of some columns' known values. Use it in a `with` statement, which frees the sorted copies."""

    def __init__(self, blocks: Blocks, columns: list[int]) -> None:
        self._blocks = blocks
        self.counts: Array = blocks.update(added, _sort, columns)

    def __enter__(self) -> "SortedColumns":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None:
            self._blocks.update(added, _forget)

    def at(self, ranks: Array) -> Array:
        """`ranks` is int64[columns, wanted], from 0. A column with no values gives NaN."""
        if self._blocks.whole:
            return np.take_along_axis(self._blocks.whole["sorted"], np.maximum(ranks, 0), axis=1)
        ways = 32 if ranks.size < 256 else 8
        low, high = (np.full(ranks.shape, _ordered(np.array([end]))[0]) for end in (-np.inf, np.inf))
        low[self.counts == 0] = high[self.counts == 0]
        while (low < high).any():
            steps = (high - low) // np.uint64(ways)
            pivots = low[..., None] + steps[..., None] * np.arange(1, ways, dtype=np.uint64)
            counts, below, above = self._blocks.fold(_closest, _around, _value(pivots))
            is_passed = counts <= ranks[..., None]
            low = np.maximum(low, _ordered(np.where(is_passed, above, -np.inf).max(axis=2) + 0.0))
            high = np.minimum(high, _ordered(np.where(is_passed, np.inf, below).min(axis=2) + 0.0))
        return np.where(self.counts[:, None] > 0, _value(low), np.nan)

    def few_distinct(self, most: int) -> tuple[Array, ...]:
        """Each column's distinct values, of which it stops at `most`."""
        return self._blocks.fold(LowestDistinct(most), _distinct, most)


def _sort(block: Block, workers: Workers, columns: list[int]) -> Array:
    values = block[VALUES]
    ascending = np.empty((len(columns), len(values)))

    def sort(place: int) -> int:
        ascending[place] = values[:, columns[place]]
        ascending[place].sort()
        return ascending[place].searchsorted(np.inf)

    counts = workers.map(sort, range(len(columns)), spread=ascending.size > 1 << 16)
    block["sorted"] = ascending
    return np.array(counts, np.int64)


def _forget(block: Block, _: Workers) -> None:
    block.drop("sorted")


def _around(block: Block, _: Workers, pivots: Array) -> tuple[Array, Array, Array]:
    """For each pivot: how many values reach no higher, the highest of those, and the lowest of the others."""
    counts, below, above = (
        np.zeros(pivots.shape, np.int64),
        np.full(pivots.shape, -np.inf),
        np.full(pivots.shape, np.inf),
    )
    for place, own in enumerate(block["sorted"]):
        if len(own := own[: own.searchsorted(np.inf)]):
            counts[place] = found = own.searchsorted(pivots[place], "right")
            np.copyto(below[place], own.take(found - 1, mode="clip"), where=found > 0)
            np.copyto(above[place], own.take(found, mode="clip"), where=found < len(own))
    return counts, below, above


def _closest(parts: list[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    counts, below, above = zip(*parts, strict=True)
    return np.sum(counts, axis=0), np.max(below, axis=0), np.min(above, axis=0)


def _distinct(block: Block, _: Workers, most: int) -> tuple[Array, ...]:
    found = []
    for own in block["sorted"]:
        own = own[: own.searchsorted(np.inf)]
        for part in (own[: 4 * most], own):  # The first few are enough for most columns.
            if len(distinct := part[np.append(True, part[1:] != part[:-1])[: len(part)]]) >= most:
                break
        found.append(distinct[:most].copy())
    return tuple(found)


def _ordered(values: Array) -> Array:
    """Whole numbers in the order of the doubles."""
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _value(ordered: Array) -> Array:
    return np.where(ordered & _SIGN, ordered ^ _SIGN, ~ordered).view(np.float64)
