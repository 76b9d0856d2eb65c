"""Growing a tree a level at a time, with the features shared among threads. Each is sorted only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.lists import offsets_of
from dbmine.trees.binning import bin_values, route_binned, score_bins
from dbmine.trees.routing import move_slots, route_sorted, split_lists
from dbmine.trees.splits import CART, CLOSE, CUT, choose_splits, entropy_steps, keep_entries, list_entries, score_splits

Array = np.ndarray
LEAF = -1
_WORTH_THREADS = 1 << 16


class Grown(NamedTuple):
    """A node comes after its parent, and siblings are adjacent, by ascending branch. Empty branches have no node."""

    parents: Array
    branches: Array
    """The category that leads to the node, or 0 and 1 for the two sides of a threshold."""
    counts: Array
    features: Array
    thresholds: Array
    subsets: Array
    """Rows of a node and a category, ascending: those on the first branch of CART's splits."""

    @classmethod
    def leaf(cls, counts: Array) -> "Grown":
        root = np.zeros(1, np.int32)
        return cls(root, root, counts[None], root + LEAF, np.zeros(1), np.zeros((0, 2), np.int64))

    def grafted(self, leaves: Array, subtrees: Sequence["Grown"]) -> "Grown":
        """Their other nodes are added in turn."""
        features, thresholds, size = self.features.copy(), self.thresholds.copy(), len(self.parents)
        parts = [self._replace(features=features, thresholds=thresholds)]
        for leaf, own in zip(leaves.tolist(), subtrees, strict=True):
            features[leaf], thresholds[leaf] = own.features[0], own.thresholds[0]
            places = np.append(leaf, size + np.arange(len(own.parents) - 1)).astype(np.int32)
            parts.append(own._part(slice(1, None), places))
            size += len(own.parents) - 1
        return Grown(*map(np.concatenate, zip(*parts, strict=True)))

    def cut_back(self, still_splits: Array) -> "Grown":
        is_kept = np.append(True, still_splits[self.parents[1:]])
        cut = self._replace(
            features=np.where(still_splits, self.features, np.int32(LEAF)),
            thresholds=self.thresholds * still_splits,
            subsets=self.subsets[still_splits[self.subsets[:, 0]]],
        )
        return cut._part(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1)

    def _part(self, kept: Array | slice, places: Array) -> "Grown":
        subsets = np.column_stack([places[self.subsets[:, 0]], self.subsets[:, 1]])
        return Grown(places[self.parents[kept]], *(each[kept] for each in self[1:5]), subsets)  # type: ignore[call-arg]


class Limits(NamedTuple):
    algorithm: int
    min_leaf: float
    max_depth: int

    def may_split(self, counts: Array, depth: int) -> Array:
        totals = counts.sum(axis=1)
        return (totals > 2 * self.min_leaf - CLOSE) & (totals - counts.max(axis=1) >= CLOSE) & (depth < self.max_depth)


class Examples(NamedTuple):
    """Which of the table's rows a tree learns from."""

    rows: Array
    classes: Array
    weights: Array

    def where(self, is_kept: Array) -> "Examples":
        return Examples(self.rows[is_kept], self.classes[is_kept], self.weights[is_kept])


class Prepared:
    """A table's features in bundles, each sorted or binned. Any number of trees can grow from them."""

    def __init__(
        self, values: Array, nominal: Array, max_bins: int | None, workers: Workers, edges: Array | None = None
    ) -> None:
        """`values` is float64[features, rows]."""
        self.values, self.nominal, self.steps = values, nominal, entropy_steps(0 if max_bins else values.shape[1])
        self.bundles: list[slice] = []
        for is_binned, run in groupby(range(len(values)), lambda place: bool(max_bins and not nominal[place])):
            places = list(run)
            width = (
                max(1 + is_binned, len(values) // (16 * workers.threads))
                if values.size >= _WORTH_THREADS
                else len(places)
            )
            self.bundles += [slice(first, min(first + width, places[-1] + 1)) for first in places[::width]]

        def prepare(bundle: slice) -> tuple[Array, Array | None]:
            if max_bins and not nominal[bundle.start]:
                return bin_values(values[bundle], max_bins, None if edges is None else edges[bundle])
            order = np.argsort(np.fmin(values[bundle], np.inf))  # numpy's fast sort gives up on NaN.
            return list_entries(values[bundle], order), None

        self.parts = workers.map(prepare, self.bundles, spread=values.size >= _WORTH_THREADS)
        """For each bundle its lists, or its codes and edges."""


@dataclass
class _Level:
    """Nodes that may still split. Node i has the slots bounds[i] to bounds[i + 1]."""

    depth: int
    nodes: Array
    counts: Array
    whole: Array
    bounds: Array
    rows: Array
    classes: Array
    weights: Array
    lists: dict[int, Array]
    """For each bundle of sorted features."""

    def part(self, first: int, last: int) -> "_Level":
        start, stop = self.bounds[first], self.bounds[last]
        by_node = (values[first:last] for values in (self.nodes, self.counts, self.whole))
        by_slot = (values[start:stop].copy() for values in (self.rows, self.classes, self.weights))
        lists = {index: own[:, start : stop + 1] - np.uint32(start << 2) for index, own in self.lists.items()}
        return _Level(self.depth, *by_node, self.bounds[first : last + 1] - start, *by_slot, lists)  # type: ignore[arg-type, call-arg]


def averaged_features(nominal: Array, categories: Array, weight: float) -> Array:
    """Something like a key has a high gain for no good reason, and is kept out of C4.5's average."""
    key_like = nominal & (categories > 0.3 * weight - CLOSE)
    return ~key_like | key_like.all()


class Grower:
    def __init__(self, prepared: Prepared, averaged: Array, limits: Limits, workers: Workers, threaded: bool) -> None:
        self._prepared, self._averaged, self._limits = prepared, averaged, limits
        self._workers, self._threaded = workers, threaded
        self._made: list[tuple[Array, Array, Array]] = []
        self._splits: list[tuple[Array, Array, Array]] = []
        self._subsets = [np.zeros((0, 2), np.int64)]
        self._node_count, self._depth = 1, 0

    def progress(self) -> str:
        return f"level {self._depth + 1}, {self._node_count:,} nodes"

    def grow(self, examples: Examples, class_count: int) -> Grown:
        rows, root = len(examples.rows), np.zeros(1, np.int32)
        counts = np.bincount(examples.classes, examples.weights, class_count)[None]
        self._made.append((root, root, counts))
        waiting = []
        if self._limits.may_split(counts, 0)[0]:
            whole = (examples.weights == 1).all(keepdims=True)
            waiting.append(
                _Level(0, root, counts, whole, np.array([0, rows]), *examples, self._root_lists(examples.rows))
            )
        while waiting:
            level = waiting.pop()
            self._depth = level.depth
            # Missing values multiply the slots. Taking half the nodes at a time keeps memory near the table's size.
            if level.bounds[-1] > 2 * rows + _WORTH_THREADS and len(level.nodes) > 1:
                middle = len(level.nodes) // 2
                waiting += [level.part(middle, len(level.nodes)), level.part(0, middle)]
            elif below := self._split(level):
                waiting.append(below)
        features, thresholds = np.full(self._node_count, LEAF, np.int32), np.zeros(self._node_count)
        for nodes, chosen, cuts in self._splits:
            features[nodes], thresholds[nodes] = chosen, cuts
        parents, branches, counts = (np.concatenate(parts) for parts in zip(*self._made, strict=True))
        subsets = np.concatenate(self._subsets)
        return Grown(parents, branches, counts, features, thresholds, subsets[np.lexsort(subsets.T[::-1])])

    def _root_lists(self, rows: Array) -> dict[int, Array]:
        lists = {index: own for index, (own, edges) in enumerate(self._prepared.parts) if edges is None}
        if len(rows) == self._prepared.values.shape[1]:
            return lists
        slots = np.full(self._prepared.values.shape[1], -1, np.int32)
        slots[rows] = np.arange(len(rows))
        kept = self._workers.map(
            lambda own: keep_entries(own, slots, len(rows)), [*lists.values()], spread=self._threaded
        )
        return dict(zip(lists, kept, strict=True))

    def _split(self, level: _Level) -> _Level | None:
        prepared, rules = self._prepared, (*self._limits[:2], self._prepared.steps)
        bundles, slots = range(len(prepared.bundles)), (level.bounds, level.rows, level.classes, level.weights)
        spread = self._threaded and level.bounds[-1] * len(prepared.values) >= _WORTH_THREADS
        scores = np.empty((len(prepared.values), len(level.nodes), 3))

        def score(index: int) -> None:
            bundle, (codes, edges) = prepared.bundles[index], prepared.parts[index]
            if edges is not None:
                score_bins(codes, edges.shape[1], slots, level.counts, rules, scores[bundle])
            else:
                nodes = level.bounds, level.counts, level.whole
                score_splits(level.lists[index], prepared.nominal[bundle], *nodes, *slots[2:], rules, scores[bundle])

        self._workers.map(score, bundles, spread=spread)
        chosen = choose_splits(scores, self._averaged, self._limits.algorithm)
        cuts = scores[chosen, np.arange(len(chosen)), CUT].astype(np.int64)
        fanout = np.where(prepared.nominal[chosen], cuts, 2) * (chosen != LEAF)
        first_child = offsets_of([fanout])
        born = int(first_child[-1])
        if not born:
            return None

        routes, thresholds = np.empty((level.bounds[-1], 2), np.int32), np.zeros(len(chosen))
        branches = (np.arange(born) - np.repeat(first_child[:-1], fanout)).astype(np.int32)
        counts, shares, sizes = np.zeros((born, level.counts.shape[1])), np.zeros(born), np.zeros(born, np.int64)

        def route(index: int) -> None:
            bundle, (codes, edges), own = (
                prepared.bundles[index],
                prepared.parts[index],
                chosen - prepared.bundles[index].start,
            )
            splits = np.flatnonzero((chosen >= bundle.start) & (chosen < bundle.stop)), own, cuts, first_child, slots
            children = branches, counts, shares, sizes
            if edges is not None:
                route_binned(codes, edges, *splits, routes, children, thresholds)
                return
            lists, values, nominal = level.lists[index], prepared.values[bundle], prepared.nominal[bundle]
            subsets = route_sorted(lists, values, nominal, *splits, rules, routes, children, thresholds)
            if self._limits.algorithm == CART:
                self._subsets.append(np.column_stack([level.nodes[subsets[:, 0]], subsets[:, 1]]))

        self._workers.map(route, bundles, spread=spread)
        self._splits.append((level.nodes, chosen, thresholds))
        self._made.append((np.repeat(level.nodes, fanout), branches, counts))
        self._node_count += born
        growing = self._limits.may_split(counts, level.depth + 1)
        if not growing.any():
            return None

        spans = offsets_of([sizes * growing])
        refuse_too_many(int(spans[-1]), *prepared.values.shape)
        below = np.empty(spans[-1] + 1, np.uint32), np.empty(spans[-1] + 1, np.uint16), np.empty(spans[-1] + 1)
        whole = move_slots(slots, first_child, shares, spans, routes, below)

        def deal(index: int) -> None:
            level.lists[index] = split_lists(level.lists[index], level.bounds, first_child, spans, routes)

        self._workers.map(deal, list(level.lists), spread=spread)
        nodes = (np.flatnonzero(growing) + (self._node_count - born)).astype(np.int32)
        return _Level(
            level.depth + 1, nodes, counts[growing], whole[growing], offsets_of([sizes[growing]]), *below, level.lists
        )


def refuse_too_many(slots: int, features: int, rows: int, most_cells: int = 2**28) -> None:
    if slots >= 2**29 or (slots > 32 * rows and slots * (features + 5) > most_cells):
        raise MiningError(
            f"a row with a missing category goes down every branch, which here makes {slots:,} partial rows. "
            "Give NULL a category of its own with coalesce(), or exclude the column with the most categories."
        )
