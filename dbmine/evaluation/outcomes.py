"""Reading predictions: each row's true class, predicted class and probabilities, summed up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.evaluation.curves import area_under_curve
from dbmine.evaluation.figures import error_sums
from dbmine.evaluation.ranking import Ranking, tally
from dbmine.features.groups import Rows
from dbmine.features.keys import factorize, key_text, used_codes
from dbmine.features.schema import Column
from dbmine.features.slabs import all_distinct
from dbmine.features.table import SLAB, Table, doubles
from dbmine.passes.blocks import Block, Blocks, added

Array = np.ndarray
_MAX_CLASSES = 2000


class Outcomes(NamedTuple):
    classes: pa.Array
    matrix: Array
    errors: tuple[Array, Array]
    """This and the rankings are of the rows that have probabilities."""
    ranking: Callable[[int], Ranking]
    """Of one class against the rest."""

    def areas(self) -> Array:
        return np.array([area_under_curve(self.ranking(label)) for label in range(len(self.classes))])


class _Read(NamedTuple):
    classes: pa.Array
    matrix: Array
    actual: Array
    chances: Array

    def sides(self, label: int) -> tuple[Array, Array]:
        return self.chances[self.actual == label, label], self.chances[self.actual != label, label]


class Predictions:
    def __init__(self, table: Table, common: Column, workers: Workers, *known: pa.Array) -> None:
        """`known` classes are listed whether or not a row has them."""
        self._common, self._counts = common, table.doubles("count") if table.has("count") else None
        self._starts, listed, self._chances = np.zeros(table.rows + 1, np.int64), list[pa.Array](), np.zeros(0)
        if table.has("chances"):
            from dbmine.features.lists import unnest

            self._starts, listed = unnest(table.pop("classes"))
            self._chances = chances = doubles(unnest(table.pop("chances"))[1])
            if (wrong := ~((chances >= 0) & (chances <= 1 + 1e-9))).any():
                found = f"{chances[wrong][0]:g}".replace("nan", "NULL")
                raise MiningError(f"a probability is from 0 to 1, but one is {found}.")
        codes, self._values = factorize([*table.pop("actual"), *table.pop("predicted"), *listed, *known], workers)
        bounds = np.cumsum([table.rows, table.rows, len(self._chances)])
        self._actuals, self._predictions, self._keys, self._known = np.split(codes, bounds)

    def outcomes(self, rows: Rows) -> Outcomes | None:
        found = self.read(rows)
        if not len(found.classes):
            return None
        errors, texts = error_sums(found.actual, found.chances), key_text(self._common, found.classes)
        return Outcomes(texts, found.matrix, errors, lambda label: Ranking.of(*found.sides(label)))

    def read(self, rows: Rows) -> _Read:
        rows = np.arange(len(self._actuals))[rows] if isinstance(rows, slice) else rows
        rows, starts, none = rows[self._actuals[rows] >= 0], self._starts, len(self._values)
        lengths = starts[rows + 1] - starts[rows]
        entries = np.arange(lengths.sum()) + np.repeat(starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        guesses = np.where(self._predictions[rows] < 0, none, self._predictions[rows])
        parts = [self._actuals[rows], guesses, self._keys[entries], self._known, np.array([none])]
        used, places = used_codes(np.concatenate(parts))
        actual, guessed, named, _ = np.split(places, np.cumsum([len(rows), len(rows), len(entries)]))
        k = _checked(len(used) - 1)
        matrix = np.bincount(
            actual * (k + 1) + guessed, None if self._counts is None else self._counts[rows], k * (k + 1)
        )
        spread = np.zeros((np.count_nonzero(lengths), k))
        spread[np.repeat(np.arange(len(spread)), lengths[lengths > 0]), named] = self._chances[entries]
        return _Read(
            self._values.take(used[:-1]), matrix.reshape(k, k + 1).astype(np.int64), actual[lengths > 0], spread
        )


def _checked(k: int) -> int:
    if k > _MAX_CLASSES:
        raise MiningError(f"there are {k:,} classes, and the limit is {_MAX_CLASSES:,}. Are these the right columns?")
    return k


def in_passes(blocks: Blocks, common: Column) -> Callable[[Rows], Outcomes | None]:
    def outcomes(_: Rows) -> Outcomes | None:
        classes = blocks.fold(all_distinct, _classes, common).sort()
        if not _checked(len(classes)):
            return None
        matrix, (counts, sums) = blocks.update(added, _sum_up, common, classes)

        def ranking(label: int) -> Ranking:
            return Ranking.of_blocks(blocks, f"tally {label}", int(counts[label]), int(counts.sum() - counts[label]))

        return Outcomes(key_text(common, classes), matrix, (counts, sums), ranking)

    return outcomes


def _classes(block: Block, workers: Workers, common: Column) -> pa.Array:
    return Predictions(Table.of([block[SLAB]]), common, workers).read(slice(None)).classes


def _sum_up(block: Block, workers: Workers, common: Column, classes: pa.Array) -> tuple[Array, tuple[Array, Array]]:
    found = Predictions(Table.of([block.pop(SLAB)]), common, workers, classes).read(slice(None))
    for label in range(len(classes)):
        block[f"tally {label}"] = tally(*found.sides(label))
    return found.matrix, error_sums(found.actual, found.chances)
