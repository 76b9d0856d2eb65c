"""The values at given ranks of each column, exactly.

Each block sorts its own columns once. The range that holds a rank is then narrowed by counting the values up to some
pivots, which takes no more than thirteen rounds.
"""

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.passes.blocks import VALUES, Block, Blocks, LowestDistinct, added

Array = np.ndarray
_WAYS = 32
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
        low, high = (np.full(ranks.shape, _ordered(np.array([end]))[0]) for end in (-np.inf, np.inf))
        while (low < high).any():
            steps = (high - low) // np.uint64(_WAYS) + np.uint64(1)
            pivots = np.minimum(
                low[..., None] + steps[..., None] * np.arange(1, _WAYS, dtype=np.uint64) - 1, high[..., None]
            )
            passed = (self._blocks.fold(added, _count_up_to, _value(pivots)) <= ranks[..., None]).sum(axis=2)
            low = np.minimum(low + steps * passed.astype(np.uint64), high)
            high = np.minimum(low + steps - np.uint64(1), high)
        return np.where(self.counts[:, None] > 0, _value(low) + 0.0, np.nan)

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


def _count_up_to(block: Block, _: Workers, pivots: Array) -> Array:
    return np.array([own.searchsorted(each, "right") for own, each in zip(block["sorted"], pivots, strict=True)])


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
