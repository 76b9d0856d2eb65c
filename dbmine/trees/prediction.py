"""Classifying rows with a tree for each group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.jit import helper, kernel
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures
from dbmine.trees.model import Tree
from dbmine.trees.text import test_text

Array = np.ndarray

# A node's row. A test of a category looks the row's code up in codes[CODES:CODES_END], which is empty for a number.
COLUMN, FIRST_CHILD, CHILDREN, BRANCH, CODES, CODES_END, SHARES = range(7)
# Why a row's path ends where it does: one of these, or the branch that has no node.
_LEAF, _UNKNOWN = -1, -2


class Predictions(NamedTuple):
    prediction: pa.Array
    probability: pa.Array
    classes: pa.Array
    probabilities: pa.Array
    ending: pa.Array
    """Where and why the path ended, for `reasons`."""


class Forest:
    """The trees' nodes in shared arrays, so that one kernel scores a batch of many groups."""

    def __init__(self, trees: Sequence[Tree], schema: Schema) -> None:
        self._trees = trees
        # A feature that no node tests need not be in the table.
        tested = [sorted(set(tree.splits.tolist()) - {-1}) for tree in trees]
        self._features = SharedFeatures(
            schema, [[t.features[f] for f in own] for t, own in zip(trees, tested, strict=True)]
        )
        self._roots = np.cumsum([0, *(len(tree.splits) for tree in trees)])
        self._class_starts = np.cumsum([0, *(len(tree.classes) for tree in trees)])
        self._classes = pa.array([label for tree in trees for label in tree.classes], pa.string())
        self._nodes = np.empty((self._roots[-1], 7), np.int64)
        self._reasons: dict[int, str] = {}
        self._paths: dict[int, dict[tuple[int, int], str]] = {}
        codes: list[tuple[int, int]] = []
        shares, share_count = [np.zeros(0)], 0
        for tree, own, root in zip(trees, tested, self._roots, strict=False):
            places = np.full((len(tree.features) + 1, 3), -1)
            for feature in own:
                column, shared = self._features.place(tree.features[feature])
                pairs = (
                    sorted(zip(shared, range(len(shared)), strict=True))
                    if tree.features[feature].type == "category"
                    else []
                )
                places[feature] = column, len(codes), len(codes) + len(pairs)
                codes += pairs
            nodes = self._nodes[root : root + len(tree.splits)]
            nodes[:, [COLUMN, CODES, CODES_END]] = places[tree.splits]
            nodes[:, FIRST_CHILD], nodes[:, CHILDREN] = root + tree.first_children, tree.children
            nodes[:, BRANCH], nodes[:, SHARES] = tree.branches, share_count + np.arange(len(nodes)) * len(tree.classes)
            shares.append((tree.counts / tree.counts.sum(axis=1, keepdims=True)).ravel())
            share_count += tree.counts.size
        self._codes, self._shares = np.array(codes, np.int64).reshape(-1, 2), np.concatenate(shares)
        self._parents = np.concatenate([[0], *(np.append(tree.parents, 0) for tree in trees)])
        self._thresholds = np.concatenate([np.zeros(0), *(tree.thresholds for tree in trees)])
        self._weights = np.concatenate([np.zeros(0), *(tree.counts.sum(axis=1) for tree in trees)])

    def predict(self, batch: pa.StructArray, models: Array) -> Predictions:
        """NULL where a row's model is -1."""
        forest = self._nodes, self._thresholds, self._weights, self._shares, self._codes
        values = self._features.read(batch)
        offsets, classes, probabilities, best, endings = _predict(
            values, models, self._roots, self._class_starts, forest
        )
        unscored = None if models.min() >= 0 else models < 0
        winners = pa.array(best, mask=unscored)
        labels, chances, mask = (
            pa.array(classes),
            pa.array(probabilities),
            None if unscored is None else pa.array(unscored),
        )
        return Predictions(
            self._classes.take(labels.take(winners)),
            chances.take(winners),
            pa.ListArray.from_arrays(offsets, self._classes.take(labels), mask=mask),
            pa.ListArray.from_arrays(offsets, chances, mask=mask),
            pa.array(endings, mask=unscored),
        )

    def reasons(self, endings: pa.Array) -> pa.Array:
        distinct = endings.dictionary_encode()
        texts = [self._reasons.get(ending) or self._write_reason(ending) for ending in distinct.dictionary.to_pylist()]
        return pa.array(texts, pa.large_string()).take(distinct.indices)

    def _write_reason(self, ending: int) -> str:
        node, why = ending >> 32, (ending & 0xFFFFFFFF) + _UNKNOWN
        model = int(self._roots.searchsorted(node, side="right")) - 1
        tree, root = self._trees[model], int(self._roots[model])
        tests = list(self._path(tree, root, node).values())
        if why == _UNKNOWN:
            tests.append(f"{tree.features[tree.splits[node - root]].name} is unknown")
        elif why != _LEAF:
            tests.append(test_text(tree, node - root, why))
        self._reasons[ending] = " AND ".join(tests)
        return self._reasons[ending]

    def _path(self, tree: Tree, root: int, node: int) -> dict[tuple[int, int], str]:
        """The tests that lead to a node. Of those that bound a number on one side only the last, the tightest."""
        steps = []
        while node != root and node not in self._paths:
            steps.append((root + int(self._parents[node]), node))
            node = steps[-1][0]
        tests = self._paths.get(node, {})
        for parent, child in reversed(steps):
            side = (int(tree.splits[parent - root]), int(tree.branches[child - root]))
            tests = {other: test for other, test in tests.items() if other != side}
            tests[side] = test_text(tree, parent - root, side[1])
            self._paths[child] = tests
        return tests


@helper
def _search(table: Array, field: int, low: int, high: int, wanted: int) -> int:
    """The row in [low, high) whose ascending field is `wanted`, or -1."""
    while low < high:
        middle = (low + high) // 2
        if table[middle, field] == wanted:
            return middle
        low, high = (middle + 1, high) if table[middle, field] < wanted else (low, middle)
    return -1


@kernel
def _predict(
    values: Array, models: Array, roots: Array, class_starts: Array, forest: tuple[Array, Array, Array, Array, Array]
) -> tuple[Array, Array, Array, Array, Array]:
    """Offsets into each row's classes and their probabilities, the place of the best, and how its path ended."""
    nodes, thresholds, weights, shares, codes = forest
    offsets = np.zeros(len(models) + 1, np.int32)
    for row, model in enumerate(models):
        offsets[row + 1] = offsets[row] + (class_starts[model + 1] - class_starts[model] if model >= 0 else 0)
    classes, probabilities = np.empty(offsets[-1], np.int32), np.zeros(offsets[-1])
    best, endings = np.zeros(len(models), np.int32), np.empty(len(models), np.int64)
    waiting = [(np.int64(0), 1.0)]
    for row, model in enumerate(models):
        endings[row], start, width = -1, offsets[row], offsets[row + 1] - offsets[row]
        if model < 0:
            continue
        node, part = roots[model], 1.0
        while True:
            why = _LEAF
            while nodes[node, COLUMN] >= 0:
                value, first = values[row, nodes[node, COLUMN]], nodes[node, FIRST_CHILD]
                if value != value:
                    why = _UNKNOWN
                elif nodes[node, CODES] == nodes[node, CODES_END]:
                    node = first + (value > thresholds[node])
                    continue
                else:
                    code = _search(codes, np.int64(0), nodes[node, CODES], nodes[node, CODES_END], np.int64(value))
                    why = codes[code, 1] if code >= 0 else _UNKNOWN
                    child = _search(nodes, np.int64(BRANCH), first, first + nodes[node, CHILDREN], why)
                    if child >= 0:
                        node, why = child, _LEAF
                        continue
                break
            if endings[row] < 0:
                endings[row] = node << 32 | why - _UNKNOWN
            if why == _UNKNOWN:
                for child in range(nodes[node, FIRST_CHILD], nodes[node, FIRST_CHILD] + nodes[node, CHILDREN]):
                    waiting.append((child, part * weights[child] / weights[node]))
            else:  # A branch that no training row took predicts as its parent does.
                for label in range(width):
                    probabilities[start + label] += part * shares[nodes[node, SHARES] + label]
            if len(waiting) == 1:
                break
            node, part = waiting.pop()
        best[row] = start
        for label in range(width):
            classes[start + label] = class_starts[model] + label
            probabilities[start + label] = min(probabilities[start + label], 1.0)
            if probabilities[start + label] > probabilities[best[row]] + 1e-9:
                best[row] = start + label
    return offsets, classes, probabilities, best, endings
