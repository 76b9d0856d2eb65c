"""A binned tree of rows that are in blocks.

A large node is split on the sum of the blocks' histograms, in one pass for a whole level. The rows of each smaller one
are then brought together, and its subtree grows in memory. A histogram's cells stand in for rows, so the splits are
those that the whole table would get.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.workers import Workers
from dbmine.features.lists import offsets_of
from dbmine.features.selection import Feature
from dbmine.passes.blocks import LABEL, VALUES, Block, Blocks, added, packed
from dbmine.passes.ranks import SortedColumns
from dbmine.trees import descent
from dbmine.trees.binning import code_values, padded, quantile_ranks, score_bins
from dbmine.trees.complexity import pruned_by_counts
from dbmine.trees.descent import Coding, Routes
from dbmine.trees.growing import LEAF, Examples, Grower, Grown, Prepared, averaged_features
from dbmine.trees.settings import Settings
from dbmine.trees.splits import NEW_VALUE, choose_splits, entropy_steps, list_entries, score_splits

Array = np.ndarray
WEIGHT = "weight"


class _Task(NamedTuple):
    coding: Coding
    averaged: Array
    settings: Settings
    class_count: int
    weight: float

    def grow(
        self, places: Sequence[int], codes: Sequence[Array], examples: Examples, depth: int, workers: Workers
    ) -> Grown:
        """On these features' codes, to this depth."""
        values = np.array([self.coding.decoded(place, own) for place, own in zip(places, codes, strict=True)])
        prepared = Prepared(
            values, self.coding.nominal[places], self.settings.max_bins, workers, self.coding.edges[places]
        )
        averaged = self.averaged if len(places) > 1 else np.ones(1, bool)
        limits = self.settings.limits._replace(max_depth=depth)
        return Grower(prepared, averaged, limits, workers, True).grow(examples, self.class_count)


def grow_in_passes(blocks: Blocks, features: Sequence[Feature], counts: Array, settings: Settings) -> Grown:
    """The blocks have values, classes and weights, and `counts` are the classes' total weights."""
    workers, coding = blocks.workers, _coding(blocks, features, settings.max_bins or 0)
    blocks.update(added, _code, coding)
    averaged = averaged_features(coding.nominal, coding.widths - 1, counts.sum())
    task = _Task(coding, averaged, settings, len(counts), counts.sum())
    most = max(64, blocks.room // (128 + 48 * len(features)))
    most = most if blocks.is_local else min(most, max(64, len(blocks) // (4 * blocks.machines)))
    top, leaves, sizes, depth = Grown.leaf(counts), np.zeros(1, np.int64), np.array([len(blocks)]), 0
    small: list[tuple[int, int, int]] = []
    workers.doing = lambda: f"level {depth + 1}, {len(top.parents):,} nodes"
    while len(leaves):
        is_open = settings.limits.may_split(top.counts[leaves], depth)
        small += [(*each, depth) for each in np.column_stack([leaves, sizes])[is_open & (sizes <= most)].tolist()]
        leaves, stumps, born = leaves[is_open & (sizes > most)], list[Grown](), [np.zeros(0, np.int64)]
        cell_bytes = 8 * int(coding.widths.sum()) * (len(counts) + 1)
        workers.memory.require(16 * cell_bytes * bool(len(leaves)), "use fewer classes, categories or max_bins")
        at_once = max(1, workers.memory.block_bytes(1) // cell_bytes)
        for own in np.split(leaves, range(at_once, len(leaves), at_once)) if len(leaves) else ():
            cells = blocks.fold(added, _tally, Routes.to(own, top, coding), coding.widths, len(counts))
            for stump, slots in _split(cells, top.counts[own], task, workers):
                stumps.append(stump)
                born.append(slots)
        before, top, sizes, depth = len(top.parents), top.grafted(leaves, stumps), np.concatenate(born), depth + 1
        leaves = np.arange(before, len(top.parents))
    if small:
        leaves, sizes, depths = np.array(small).T
        bounds, subtrees = packed(sizes, most), list[Grown]()
        blocks.update(
            added, _deal, Routes.to(leaves, top, coding), np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        )
        workers.doing = lambda: f"subtree {len(subtrees) + 1:,} of {len(leaves):,}"
        for grown in blocks.exchange(len(bounds) - 1, _subtrees, task, depths):
            subtrees += grown
        top = top.grafted(leaves, subtrees)
    return pruned_by_counts(top, settings, task.weight)


def _coding(blocks: Blocks, features: Sequence[Feature], bins: int) -> Coding:
    nominal = np.array([each.type == "category" for each in features])
    edges, numeric = np.full((len(features), bins), np.inf), np.flatnonzero(~nominal).tolist()
    if numeric:
        blocks.workers.doing = lambda: "finding quantiles"
        with SortedColumns(blocks, numeric) as columns:
            distinct = columns.few_distinct(bins + 1)
            ranks = np.array([quantile_ranks(count, bins) for count in columns.counts.tolist()])
            quantiles = columns.at(ranks) if max(map(len, distinct)) > bins else ranks
        for place, few, own in zip(numeric, distinct, quantiles, strict=True):
            edges[place] = padded(np.unique(own) if len(few) > bins else few, bins)
    return Coding(nominal, edges, np.where(nominal, [len(each.categories) for each in features], bins) + 1)


def _code(block: Block, _: Workers, coding: Coding) -> None:
    values = block.pop(VALUES)
    codes = np.empty(values.shape[::-1], np.min_scalar_type(coding.widths.max() - 1))
    for place, own in enumerate(codes):
        column = np.ascontiguousarray(values[:, place])
        if coding.nominal[place]:
            own[:] = np.where(column == column, column, coding.widths[place] - 1)
        else:
            code_values(column, coding.edges[place], own)
    del values
    block["codes"] = codes


def _tally(block: Block, _: Workers, routes: Routes, widths: Array, class_count: int) -> Array:
    codes, cells = block["codes"], np.zeros((routes.wanted.max() + 1, widths.sum(), class_count + 1))
    descent.tally(codes, block[LABEL], routes.slots(codes, block[WEIGHT]), offsets_of([widths]), cells)
    return cells


def _split(cells: Array, counts: Array, task: _Task, workers: Workers) -> Iterable[tuple[Grown, Array]]:
    """Each leaf's best split, and how many slots its children get."""
    coding, limits = task.coding, task.settings.limits
    by_feature = np.split(cells, np.cumsum(coding.widths)[:-1], axis=1)
    scores, rules = np.empty((len(by_feature), len(counts), 3)), (*limits[:2], entropy_steps(0))
    for place, own in enumerate(by_feature):
        leaves, codes, (rows, classes, weights) = _as_examples(own)
        bounds, found = leaves.searchsorted(np.arange(len(counts) + 1)), scores[place : place + 1]
        if coding.nominal[place]:
            lists = list_entries(coding.decoded(place, codes)[None], np.arange(len(rows))[None])
            lists[0, bounds[:-1]] |= NEW_VALUE
            given = np.ones(1, bool), bounds, counts, np.zeros(len(counts), bool), classes, weights
            score_splits(lists, *given, rules, found)
        else:
            narrow = codes.astype(np.min_scalar_type(own.shape[1] - 1))[None]
            score_bins(narrow, own.shape[1] - 1, (bounds, rows, classes, weights), counts, rules, found)
    for leaf, place in enumerate(choose_splits(scores, task.averaged, limits.algorithm).tolist()):
        stump = Grown.leaf(counts[leaf])
        if place != LEAF:
            _, codes, examples = _as_examples(by_feature[place][leaf : leaf + 1])
            stump = task.grow([place], [codes], examples, 1, workers)
        if len(stump.parents) == 1:
            yield stump, np.zeros(0, np.int64)
            continue
        stump.features[0], slots = place, by_feature[place][leaf, :, -1]
        children = Routes.to(np.zeros(0, int), stump, coding).children[:-1]
        yield (
            stump,
            (np.bincount(np.maximum(children, 0), slots[:-1], len(stump.parents))[1:] + slots[-1]).astype(np.int64),
        )


def _as_examples(cells: Array) -> tuple[Array, Array, Examples]:
    leaves, codes, classes = used = np.nonzero(cells[..., :-1])
    return leaves, codes, Examples(np.arange(len(codes), dtype=np.uint32), classes.astype(np.uint16), cells[used])


def _deal(block: Block, _: Workers, routes: Routes, part_of_leaf: Array) -> None:
    codes = block.pop("codes")
    leaves, rows, weights = routes.slots(codes, block.pop(WEIGHT))
    columns = [leaves, block.pop(LABEL)[rows], weights, *codes.take(rows, axis=1)]
    block.deal(
        pa.record_batch(columns, list(map(str, range(len(columns))))), part_of_leaf[leaves], part_of_leaf[-1] + 1
    )


def _subtrees(pieces: Iterable[pa.RecordBatch], workers: Workers, _: int, task: _Task, depths: Array) -> list[Grown]:
    table = pa.Table.from_batches(list(pieces))
    leaves, classes, weights, *codes = (np.require(each.to_numpy(), requirements="W") for each in table.columns)
    del table
    order, subtrees = np.argsort(leaves, kind="stable"), []
    for start, stop in pairwise([*np.unique(leaves[order], return_index=True)[1].tolist(), len(order)]):
        rows = order[start:stop]
        examples = Examples(np.arange(len(rows), dtype=np.uint32), classes[rows], weights[rows])
        depth = task.settings.max_depth - int(depths[leaves[rows[0]]])
        grown = task.grow(list(range(len(codes))), [own[rows] for own in codes], examples, depth, workers)
        subtrees.append(pruned_by_counts(grown, task.settings, task.weight))
    return subtrees
