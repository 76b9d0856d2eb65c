"""Growing a tree a level at a time, with the features shared among threads. Each is sorted only once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.trees.routing import make_children, move_slots, split_lists
from dbmine.trees.splits import CLOSE, CUT, choose_splits, entropy_steps, list_entries, score_splits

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
    lists: list[Array]
    """For each bundle of features."""

    def part(self, first: int, last: int) -> "_Level":
        start, stop = self.bounds[first], self.bounds[last]
        by_node = (values[first:last] for values in (self.nodes, self.counts, self.whole))
        by_slot = (values[start:stop].copy() for values in (self.rows, self.classes, self.weights))
        lists = [bundle[:, start : stop + 1] - np.uint32(start << 2) for bundle in self.lists]
        return _Level(self.depth, *by_node, self.bounds[first : last + 1] - start, *by_slot, lists)  # type: ignore[arg-type, call-arg]


class Grower:
    def __init__(self, values: Array, categories: Array, min_leaf: float, max_depth: int, workers: Workers) -> None:
        """`values` is float64[features, rows]. `categories` counts each feature's, and is 0 for a number."""
        self._values, self._nominal = values, categories > 0
        self._min_leaf, self._max_depth, self._workers = min_leaf, max_depth, workers
        features, rows = values.shape
        width = features if values.size < _WORTH_THREADS else max(1, features // (16 * workers.threads))
        self._bundles = [slice(first, first + width) for first in range(0, features, width)]
        self._steps = entropy_steps(rows)
        # Something like a key has a high gain for no good reason, and is kept out of the average.
        key_like = self._nominal & (categories > 0.3 * rows - CLOSE)
        self._averaged = ~key_like | key_like.all()
        self._made: list[tuple[Array, Array, Array]] = []
        self._splits: list[tuple[Array, Array, Array]] = []
        self._node_count = 1

    def grow(self, classes: Array, class_count: int) -> Grown:
        rows = len(classes)
        counts, root = np.bincount(classes, minlength=class_count)[None].astype(np.float64), np.zeros(1, np.int32)
        self._made.append((root, root, counts))
        waiting = []
        if self._may_split(counts, 0)[0]:
            slots = np.array([0, rows]), np.arange(rows, dtype=np.uint32), classes, np.ones(rows)
            waiting.append(
                _Level(0, root, counts, np.ones(1, bool), *slots, self._workers.map(self._sort, self._bundles))
            )
            del slots
        while waiting:
            level = waiting.pop()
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
        return Grown(parents, branches, counts, features, thresholds)

    def _sort(self, bundle: slice) -> Array:
        values = self._values[bundle]
        return list_entries(values, np.argsort(np.fmin(values, np.inf)))  # numpy's fast sort gives up on NaN.

    def _may_split(self, counts: Array, depth: int) -> Array:
        totals = counts.sum(axis=1)
        return (
            (totals > 2 * self._min_leaf - CLOSE) & (totals - counts.max(axis=1) >= CLOSE) & (depth < self._max_depth)
        )

    def _split(self, level: _Level) -> _Level | None:
        bundles, spread = range(len(self._bundles)), level.bounds[-1] * len(self._values) >= _WORTH_THREADS
        scores = np.empty((len(self._values), len(level.nodes), 3))

        def score(index: int) -> None:
            nodes, slots = (level.bounds, level.counts, level.whole), (level.classes, level.weights)
            bundle = self._bundles[index]
            rules = self._min_leaf, self._steps
            score_splits(level.lists[index], self._nominal[bundle], *nodes, *slots, *rules, scores[bundle])

        self._workers.map(score, bundles, spread=spread)
        chosen = choose_splits(scores, self._averaged)
        cuts = scores[chosen, np.arange(len(chosen)), CUT].astype(np.int64)
        fanout = np.where(self._nominal[chosen], cuts, 2) * (chosen != LEAF)
        first_child = _offsets(fanout)
        born = int(first_child[-1])
        if not born:
            return None

        slots, routes = (
            (level.bounds, level.rows, level.classes, level.weights),
            np.empty((level.bounds[-1], 2), np.int32),
        )
        branches, counts = np.empty(born, np.int32), np.zeros((born, level.counts.shape[1]))
        shares, sizes, thresholds = np.zeros(born), np.zeros(born, np.int64), np.zeros(len(chosen))

        def describe(index: int) -> None:
            bundle, lists = self._bundles[index], level.lists[index]
            own = chosen - bundle.start
            nodes = np.flatnonzero((own >= 0) & (own < len(lists)))
            features, children = (lists, self._values[bundle], self._nominal[bundle]), (branches, counts, shares, sizes)
            make_children(*features, nodes, own, cuts, first_child, slots, routes, children, thresholds)

        self._workers.map(describe, bundles, spread=spread)
        self._splits.append((level.nodes, chosen, thresholds))
        self._made.append((np.repeat(level.nodes, fanout), branches, counts))
        self._node_count += born
        growing = self._may_split(counts, level.depth + 1)
        if not growing.any():
            return None

        spans = _offsets(sizes * growing)
        self._refuse_too_many(int(spans[-1]))
        below = np.empty(spans[-1] + 1, np.uint32), np.empty(spans[-1] + 1, np.uint16), np.empty(spans[-1] + 1)
        whole = move_slots(slots, first_child, shares, spans, routes, below)

        def deal(index: int) -> None:
            level.lists[index] = split_lists(level.lists[index], level.bounds, first_child, spans, routes)

        self._workers.map(deal, bundles, spread=spread)
        nodes = (np.flatnonzero(growing) + (self._node_count - born)).astype(np.int32)
        return _Level(
            level.depth + 1, nodes, counts[growing], whole[growing], _offsets(sizes[growing]), *below, level.lists
        )

    def _refuse_too_many(self, slots: int) -> None:
        features, rows = self._values.shape
        if slots >= 2**29 or (slots > 32 * rows and slots * (features + 5) > 2**28):
            raise MiningError(
                f"a row with a missing category goes down every branch, which here makes {slots:,} partial rows. "
                "Give NULL a category of its own with coalesce(), or exclude the column with the most categories."
            )


def _offsets(sizes: Array) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets
