"""Sending rows down fitted trees. A row that lacks a tested value goes down every branch, in part."""

from collections.abc import Callable, Sequence

import numpy as np

from dbmine.compute.jit import helper, kernel
from dbmine.trees.model import Tree

Array = np.ndarray
Place = Callable[[Tree, int], tuple[int, Sequence[int]]]
"""From a tree's feature to its column in the rows, and what each of its categories is there: -1 if unknown."""

# A node's row. A test of a category looks the row's code up in codes[CODES:CODES_END], which is empty for a number,
# and one of CART's then looks the category up in codes[SUBSET:SUBSET_END].
COLUMN, FIRST_CHILD, CHILDREN, BRANCH, CODES, CODES_END, SUBSET, SUBSET_END, SHARES = range(9)
# Why a row's path ends where it does: one of these, or the branch that has no node.
AT_LEAF, UNKNOWN = -1, -2
_LANES = 16
# A numeric test, packed small. Any other node leads to itself.
_STEP = np.dtype([("threshold", np.float64), ("column", np.uint32), ("first", np.uint32)])


class Paths:
    """The trees' nodes in shared arrays, so that one kernel scores a batch of many groups."""

    def __init__(self, trees: Sequence[Tree], place: Place) -> None:
        self.roots = np.cumsum([0, *(len(tree.splits) for tree in trees)])
        self.class_starts = np.cumsum([0, *(len(tree.classes) for tree in trees)])
        all_nodes = np.zeros((self.roots[-1], 9), np.int64)
        codes: list[tuple[int, int]] = []
        shares, share_count = [np.zeros(0)], 0
        for tree, root in zip(trees, self.roots, strict=False):
            places = np.full((len(tree.features) + 1, 3), -1)
            for feature in tested_features(tree):
                column, shared = place(tree, feature)
                is_nominal = tree.features[feature].type == "category"
                pairs = sorted((code, own) for own, code in enumerate(shared) if code >= 0 and is_nominal)
                places[feature] = column, len(codes), len(codes) + len(pairs)
                codes += pairs
            nodes = all_nodes[root : root + len(tree.splits)]
            nodes[:, [COLUMN, CODES, CODES_END]] = places[tree.splits]
            nodes[:, FIRST_CHILD], nodes[:, CHILDREN] = root + tree.first_children, tree.children
            nodes[:, BRANCH], nodes[:, SHARES] = tree.branches, share_count + np.arange(len(nodes)) * len(tree.classes)
            for node, subset in tree.subsets.items():
                nodes[node, [SUBSET, SUBSET_END]] = len(codes), len(codes) + len(subset)
                codes += [(code, 0) for code in subset.tolist()]
            shares.append((tree.counts / tree.counts.sum(axis=1, keepdims=True)).ravel())
            share_count += tree.counts.size
        self._forest = (
            all_nodes,
            np.concatenate([np.zeros(0), *(tree.thresholds for tree in trees)]),
            np.concatenate([np.zeros(0), *(tree.counts.sum(axis=1) for tree in trees)]),
            np.concatenate(shares),
            np.array(codes, np.int64).reshape(-1, 2),
        )
        is_numeric = (all_nodes[:, COLUMN] >= 0) & (all_nodes[:, CODES] == all_nodes[:, CODES_END])
        self._steps = np.zeros(len(all_nodes), _STEP)
        self._steps["threshold"] = np.where(is_numeric, self._forest[1], np.inf)
        self._steps["column"] = all_nodes[:, COLUMN] * is_numeric
        self._steps["first"] = np.where(is_numeric, all_nodes[:, FIRST_CHILD], np.arange(len(all_nodes)))

    @classmethod
    def of_training(cls, tree: Tree, known: dict[int, Array] | None = None) -> "Paths":
        """For rows of the training matrix. `known` marks, by feature, the categories that the tree has seen."""

        def place(_: Tree, feature: int) -> tuple[int, Sequence[int]]:
            codes = np.arange(len(tree.features[feature].categories))
            return feature, (np.where(known[feature], codes, -1) if known and feature in known else codes).tolist()

        return cls([tree], place)

    def predict(self, values: Array, models: Array) -> tuple[Array, ...]:
        """Offsets into each row's classes and their probabilities, the best of each, and how its path ended."""
        return _predict(values, models, self.roots, self.class_starts, self._steps, self._forest)

    def node_counts(self, values: Array, classes: Array, weights: Array, class_count: int) -> Array:
        counts = np.zeros((self.roots[-1], class_count))
        _count(values, classes, weights, self._forest, counts)
        return counts


def tested_features(tree: Tree) -> list[int]:
    return sorted(set(tree.splits.tolist()) - {-1})


@helper
def _search(table: Array, field: int, low: int, high: int, wanted: int) -> int:
    """The row in [low, high) whose ascending field is `wanted`, or -1."""
    while low < high:
        middle = (low + high) // 2
        if table[middle, field] == wanted:
            return middle
        low, high = (middle + 1, high) if table[middle, field] < wanted else (low, middle)
    return -1


@helper
def _follow(forest: tuple[Array, ...], values: Array, row: int, node: int) -> tuple[int, int]:
    """As far as one path leads, and why it ends."""
    nodes, thresholds, _, _, codes = forest
    while nodes[node, COLUMN] >= 0:
        value, first = values[row, nodes[node, COLUMN]], nodes[node, FIRST_CHILD]
        if value != value:
            return node, UNKNOWN
        if nodes[node, CODES] == nodes[node, CODES_END]:
            node = first + (value > thresholds[node])
            continue
        code = _search(codes, np.int64(0), nodes[node, CODES], nodes[node, CODES_END], np.int64(value))
        if code < 0:
            return node, UNKNOWN
        if nodes[node, SUBSET_END]:
            node = first + (
                _search(codes, np.int64(0), nodes[node, SUBSET], nodes[node, SUBSET_END], codes[code, 1]) < 0
            )
            continue
        child = _search(nodes, np.int64(BRANCH), first, first + nodes[node, CHILDREN], codes[code, 1])
        if child < 0:
            return node, codes[code, 1]
        node = child
    return node, AT_LEAF


@helper
def _advance(steps: Array, values: Array, reached: Array) -> None:
    """Take rows through their numeric tests, several at a time and without branches, so that their waits overlap."""
    for first in range(0, len(reached) if values.shape[1] and len(steps) else 0, _LANES):
        moves = 1
        while moves:
            moves = 0
            for row in range(np.uint64(first), np.uint64(min(first + _LANES, len(reached)))):
                node = np.uint32(reached[row])
                step = steps[node]
                value = values[row, step.column]
                below = np.uint32(step.first + (value > step.threshold))
                reached[row] = below = below if value == value else node
                moves |= below ^ node


@kernel
def _predict(
    values: Array, models: Array, roots: Array, class_starts: Array, steps: Array, forest: tuple[Array, ...]
) -> tuple[Array, Array, Array, Array, Array, Array]:
    nodes, _, weights, shares, _ = forest
    offsets, endings = np.zeros(len(models) + 1, np.int32), np.empty(len(models), np.int64)
    for row, model in enumerate(models):
        offsets[row + 1] = offsets[row] + (class_starts[model + 1] - class_starts[model] if model >= 0 else 0)
        endings[row] = roots[max(model, 0)]
    classes, probabilities = np.empty(offsets[-1], np.int32), np.zeros(offsets[-1])
    winners, highest = np.zeros(len(models), np.int32), np.zeros(len(models))
    _advance(steps, values, endings)
    waiting = [(np.int64(0), 1.0)]
    for row, model in enumerate(models):
        node, part, endings[row] = endings[row], 1.0, -1
        start, width = np.uint64(offsets[row]), np.uint64(offsets[row + 1] - offsets[row])
        if model < 0:
            continue
        while True:
            why = AT_LEAF
            if nodes[np.uint64(node), COLUMN] >= 0:
                node, why = _follow(forest, values, row, node)
            if endings[row] < 0:
                endings[row] = node << 32 | why - UNKNOWN
            if why == UNKNOWN:
                for child in range(nodes[node, FIRST_CHILD], nodes[node, FIRST_CHILD] + nodes[node, CHILDREN]):
                    waiting.append((child, part * weights[child] / weights[node]))
            else:  # A branch that no training row took predicts as its parent does.
                for label in range(width):
                    probabilities[start + label] += part * shares[np.uint64(nodes[np.uint64(node), SHARES]) + label]
            if len(waiting) == 1:
                break
            node, part = waiting.pop()
        best, most, first = 0, -1.0, class_starts[np.uint32(model)]
        for label in range(width):
            classes[start + label] = first + np.int64(label)
            probabilities[start + label] = own = min(probabilities[start + label], 1.0)
            best, most = np.int64(label) if own > most + 1e-9 else best, own if own > most + 1e-9 else most
        winners[row], highest[row] = first + best, most
    return offsets, classes, probabilities, winners, highest, endings


@kernel
def _count(values: Array, classes: Array, amounts: Array, forest: tuple[Array, ...], counts: Array) -> None:
    nodes, weights, waiting = forest[0], forest[2], [(np.int64(0), 1.0)][:0]
    for row in range(len(values)):
        waiting.append((np.int64(0), amounts[row]))
        while waiting:
            node, part = waiting.pop()
            node, why = _follow(forest, values, row, node)
            counts[node, classes[row]] += part * (why != UNKNOWN)
            for child in range(
                nodes[node, FIRST_CHILD], nodes[node, FIRST_CHILD] + nodes[node, CHILDREN] * (why == UNKNOWN)
            ):
                waiting.append((child, part * weights[child] / weights[node]))
    for node in range(len(nodes) - 1, -1, -1):
        for child in range(nodes[node, FIRST_CHILD], nodes[node, FIRST_CHILD] + nodes[node, CHILDREN]):
            for label in range(counts.shape[1]):
                counts[node, label] += counts[child, label]
