"""Classifying rows with a tree for each group."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.jit import kernel
from dbmine.errors import MiningError, show, show_all
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures
from dbmine.trees.model import Tree
from dbmine.trees.paths import AT_LEAF, UNKNOWN, Paths, tested_features
from dbmine.trees.text import test_text

Array = np.ndarray


class Classifier:
    """Turns what `Paths` finds into columns."""

    def __init__(self, classes: Sequence[str], positive: str | None, threshold: float | None) -> None:
        """`classes` are each tree's, one after another."""
        if positive is not None and classes and positive not in classes:
            raise MiningError(f"positive is {show(positive)}, but the classes are {show_all(dict.fromkeys(classes))}.")
        self._classes = pa.array(classes, pa.string())
        self._is_positive = None if positive is None else np.array([each == positive for each in classes], bool)
        self._threshold = np.nan if threshold is None else threshold
        self._last = b"", self._classes[:0]

    def columns(
        self, offsets: Array, classes: Array, chances: Array, winners: Array, highest: Array, unscored: Array | None
    ) -> list[pa.Array]:
        """The prediction, its probability, the classes, their probabilities, and the score if one is wanted."""
        score = pa.nulls(len(winners), pa.float64())
        if self._is_positive is not None:
            given = offsets, classes, chances, self._is_positive, self._threshold
            score = pa.array(_decide(*given, winners, highest), mask=unscored)
        mask, starts = None if unscored is None else pa.array(unscored), pa.array(offsets)
        spelled, labels = self._last
        if (listed := classes.tobytes()) != spelled:  # Most batches list the same classes as the one before.
            _, labels = self._last = listed, self._classes.take(classes)
        return [
            self._classes.take(pa.array(winners, mask=unscored)),
            pa.array(highest, mask=unscored),
            pa.ListArray.from_arrays(starts, labels, mask=mask),
            pa.ListArray.from_arrays(starts, pa.array(chances), mask=mask),
            score,
        ]

    def columns_of_matrices(self, matrices: Sequence[Array]) -> list[pa.Array]:
        """From float64[rows, classes] for each tree in turn."""
        widths = np.concatenate([np.full(len(own), own.shape[1]) for own in matrices])
        offsets, firsts = (
            np.append(0, np.cumsum(widths)).astype(np.int32),
            np.cumsum([0, *(own.shape[1] for own in matrices)]),
        )
        classes = [
            np.tile(np.arange(own.shape[1], dtype=np.int32) + np.int32(first), len(own))
            for own, first in zip(matrices, firsts, strict=False)
        ]
        best = (
            np.concatenate([(own >= own.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1) for own in matrices])
            + offsets[:-1]
        )
        listed, chances = np.concatenate(classes), np.concatenate([own.ravel() for own in matrices])
        return self.columns(offsets, listed, chances, listed[best], chances[best], None)


class Forest:
    def __init__(self, trees: Sequence[Tree], schema: Schema) -> None:
        self._trees = trees
        # A feature that no node tests need not be in the table.
        self._features = SharedFeatures(schema, [[tree.features[f] for f in tested_features(tree)] for tree in trees])
        self._forest = Paths(trees, lambda tree, feature: self._features.place(tree.features[feature]))
        self._roots = self._forest.roots
        self._parents = np.concatenate([[0], *(np.append(tree.parents, 0) for tree in trees)])
        self._reasons: dict[int, str] = {}
        self._paths: dict[int, dict[tuple[int, int], str]] = {}
        self.classes = [label for tree in trees for label in tree.classes]

    def predict(self, batch: pa.StructArray, models: Array, classifier: Classifier) -> list[pa.Array]:
        """The classifier's columns, and where and why each path ended, for `reasons`. NULL where the model is -1."""
        *found, endings = self._forest.predict(self._features.read(batch, any_order=True), models)
        unscored = None if models.min() >= 0 else models < 0
        return [*classifier.columns(*found, unscored), pa.array(endings, mask=unscored)]  # type: ignore[call-arg]

    def reasons(self, endings: pa.Array) -> pa.Array:
        distinct = endings.dictionary_encode()
        texts = [self._reasons.get(ending) or self._write_reason(ending) for ending in distinct.dictionary.to_pylist()]
        return pa.array(texts, pa.large_string()).take(distinct.indices)

    def _write_reason(self, ending: int) -> str:
        node, why = ending >> 32, (ending & 0xFFFFFFFF) + UNKNOWN
        model = int(self._roots.searchsorted(node, side="right")) - 1
        tree, root = self._trees[model], int(self._roots[model])
        tests = list(self._path(tree, root, node).values())
        if why == UNKNOWN:
            tests.append(f"{tree.features[tree.splits[node - root]].name} is unknown")
        elif why != AT_LEAF:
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
            branch = int(tree.branches[child - root])
            side = (-parent - 1 if parent - root in tree.subsets else int(tree.splits[parent - root]), branch)
            tests = {other: test for other, test in tests.items() if other != side}
            tests[side] = test_text(tree, parent - root, branch)
            self._paths[child] = tests
        return tests


@kernel
def _decide(
    offsets: Array, classes: Array, chances: Array, is_positive: Array, threshold: float, winners: Array, highest: Array
) -> Array:
    """Each row's score. With a threshold, the winner becomes the positive class, or the best of the others."""
    scores = np.zeros(len(winners))
    for row in range(len(winners)):
        positive = other = -1
        for place in range(offsets[row], offsets[row + 1]):
            if is_positive[classes[place]]:
                positive, scores[row] = place, chances[place]
            elif other < 0 or chances[place] > chances[other] + 1e-9:
                other = place
        if threshold == threshold and positive >= 0 and other >= 0:
            best = positive if scores[row] >= threshold - 1e-12 else other
            winners[row], highest[row] = classes[best], chances[best]
    return scores
