"""Reading predictions: each row's true class, predicted class and probabilities, summed up."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.evaluation.curves import areas_under_curves
from dbmine.evaluation.figures import error_sums
from dbmine.evaluation.ranking import Ranking, tally
from dbmine.features.groups import Groups, Rows
from dbmine.features.keys import factorize, key_text, runs, stable_order, used_codes
from dbmine.features.schema import Column
from dbmine.features.slabs import all_distinct
from dbmine.features.table import SLAB, Table, doubles
from dbmine.passes.blocks import Block, Blocks, added

Array = np.ndarray
_MAX_CLASSES = 2000


class Outcomes(NamedTuple):
    """Of groups that have equally many classes. Every array's first axis is for them."""

    groups: Array
    classes: pa.Array
    """One group's after another's."""
    matrix: Array
    errors: tuple[Array, Array]
    """This and the rankings are of the rows that have probabilities."""
    ranking: Callable[[int], Ranking]
    """Of one class against the rest."""

    def areas(self, workers: Workers) -> Array:
        labels, is_large = range(self.matrix.shape[1]), self.errors[0].sum() > 20_000
        found = workers.map(lambda label: areas_under_curves(self.ranking(label)), labels, spread=is_large)
        return np.column_stack(found)


class _Read(NamedTuple):
    groups: Array
    classes: pa.Array
    matrix: Array
    owners: Array
    actual: Array
    chances: Array
    """These three are by row that has probabilities. An owner is a place in `groups`."""

    def errors(self) -> tuple[Array, Array]:
        return error_sums(self.actual, self.chances, self.owners, len(self.groups))

    def scored(self, label: int) -> tuple[Array, Array]:
        return self.chances[:, label] + 0.0, self.actual == label

    def ranking(self, label: int) -> Ranking:
        return Ranking.of(*self.scored(label), self.owners, len(self.groups))


def in_memory(table: Table, groups: Groups, common: Column, workers: Workers) -> Iterator[Outcomes]:
    for found in _read(table, groups, workers):
        yield Outcomes(found.groups, key_text(common, found.classes), found.matrix, found.errors(), found.ranking)


def _read(table: Table, groups: Groups, workers: Workers, *known: pa.Array) -> Iterator[_Read]:
    """`known` classes are listed in the first group, whether or not a row has them."""
    counts = table.doubles("count") if table.has("count") else None
    lengths, listed, chances = _probabilities(table)
    codes, values = factorize([*table.pop("actual"), *table.pop("predicted"), *listed, *known], workers)
    actual, guessed, named, always = np.split(codes, np.cumsum([table.rows, table.rows, len(chances)]))
    owners = groups.codes if groups.columns else np.zeros(table.rows, np.int32)
    if not (is_judged := actual >= 0).all():
        named, chances = (each[np.repeat(is_judged, lengths)] for each in (named, chances))
        counts = None if counts is None else counts[is_judged]
        actual, guessed, lengths, owners = (each[is_judged] for each in (actual, guessed, lengths, owners))

    # A class gets a number within each group that has it.
    parts = [actual, np.where(guessed < 0, actual, guessed), named, always]
    if groups.count > 1:
        bases = owners.astype(np.int64) * len(values)
        parts[:3] = parts[0] + bases, parts[1] + bases, parts[2] + np.repeat(bases, lengths)
    used, places = used_codes(np.concatenate(parts))
    sizes = np.bincount(used // max(1, len(values)), minlength=groups.count)
    if sizes.max(initial=0) > _MAX_CLASSES:
        raise groups.blame(int(sizes.argmax()), _too_many(sizes.max()))
    firsts, is_unguessed = np.cumsum(sizes) - sizes, guessed < 0
    if groups.count > 1:
        places = runs(np.zeros_like(sizes), sizes).astype(np.int32)[places]
    actual, guessed, named, _ = np.split(places, np.cumsum([len(owners), len(owners), len(named)]))

    for own, local, rows, entries in _batches(sizes, owners, lengths):
        workers.checkpoint()
        k, has_chances = int(sizes[own[0]]), lengths[rows] > 0
        cells = (local * k + actual[rows]) * (k + 1) + np.where(is_unguessed[rows], k, guessed[rows])
        matrix = np.bincount(cells, None if counts is None else counts[rows], len(own) * k * (k + 1))
        spread = np.zeros((np.count_nonzero(has_chances), k))
        starts = np.repeat(np.arange(0, spread.size, k), lengths[rows][has_chances])
        spread.ravel()[starts + named[entries]] = chances[entries]
        yield _Read(
            own,
            values.take(used[firsts[own, None] + np.arange(k)].ravel() % len(values)),
            matrix.reshape(-1, k, k + 1).astype(np.int64),
            local[has_chances],
            actual[rows][has_chances],
            spread,
        )


def _probabilities(table: Table) -> tuple[Array, list[pa.Array], Array]:
    """How many each row lists, and their classes and values."""
    if not table.has("chances"):
        return np.zeros(table.rows, np.int64), [], np.zeros(0)
    from dbmine.features.lists import unnest

    starts, listed = unnest(table.pop("classes"))
    chances = doubles(unnest(table.pop("chances"))[1])
    if (wrong := ~((chances >= 0) & (chances <= 1 + 1e-9))).any():
        found = f"{chances[wrong][0]:g}".replace("nan", "NULL")
        raise MiningError(f"a probability is from 0 to 1, but one is {found}.")
    return np.diff(starts), listed, chances


def _batches(sizes: Array, owners: Array, lengths: Array) -> Iterator[tuple[Array, Array, Rows, Rows]]:
    """Groups with equally many classes, each of their rows' place among them, those rows, and their probabilities."""
    if len(sizes) and 0 < sizes.min() == sizes.max() and len(sizes) * sizes[0] ** 2 <= _MAX_CLASSES**2:
        yield np.arange(len(sizes)), owners, slice(None), slice(None)
        return
    by_size = np.argsort(sizes, kind="stable")
    ranks, ascending = np.argsort(by_size)[owners], sizes[by_size]
    order, bounds = stable_order(ranks), np.append(0, np.cumsum(np.bincount(ranks, minlength=len(sizes))))
    starts, first = np.cumsum(lengths) - lengths, int(ascending.searchsorted(1))
    while first < len(sizes):
        k = ascending[first]
        stop = min(ascending.searchsorted(k, "right"), first + _MAX_CLASSES**2 // k**2)
        rows = order[bounds[first] : bounds[stop]]
        yield by_size[first:stop], ranks[rows] - first, rows, runs(starts[rows], lengths[rows])
        first = stop


def _too_many(classes: int) -> str:
    return f"there are {classes:,} classes, and the limit is {_MAX_CLASSES:,}. Are these the right columns?"


def in_passes(blocks: Blocks, group: Groups, common: Column) -> Iterator[Outcomes]:
    classes = blocks.fold(all_distinct, _classes).sort()
    if len(classes) > _MAX_CLASSES:
        raise group.blame(0, _too_many(len(classes)))
    if len(classes):
        matrix, (counts, sums) = blocks.update(added, _sum_up, classes)

        def ranking(label: int) -> Ranking:
            return Ranking.of_blocks(blocks, f"tally {label}", counts[0, label], counts.sum() - counts[0, label])

        yield Outcomes(np.zeros(1, np.int64), key_text(common, classes), matrix, (counts, sums), ranking)


def _read_block(slab: pa.RecordBatch, workers: Workers, *known: pa.Array) -> _Read | None:
    return next(_read(Table.of([slab]), Groups(Table(), (), workers), workers, *known), None)


def _classes(block: Block, workers: Workers) -> pa.Array:
    found = _read_block(block[SLAB], workers)
    return found.classes if found else factorize([block[SLAB]["actual"]], workers).values[:0]


def _sum_up(block: Block, workers: Workers, classes: pa.Array) -> tuple[Array, tuple[Array, Array]]:
    found = _read_block(block.pop(SLAB), workers, classes)
    assert found
    for label in range(len(classes)):
        block[f"tally {label}"] = np.array(tally(*found.scored(label)))
    return found.matrix, found.errors()
