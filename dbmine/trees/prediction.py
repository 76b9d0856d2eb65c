"""Classifying rows with a tree for each group."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.jit import brief_kernel
from dbmine.errors import MiningError, show, show_all
from dbmine.features import outgoing
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures
from dbmine.trees.model import Tree
from dbmine.trees.paths import AT_LEAF, UNKNOWN, Paths, tested_features
from dbmine.trees.text import test_text

Array = np.ndarray
_ENTRY = np.dtype([("chance", np.float64), ("code", np.int32)])


class Classifier:
    """Turns what `Paths` finds into columns."""

    def __init__(self, classes: Sequence[str], positive: str | None, threshold: float | None) -> None:
        """`classes` are each tree's, one after another."""
        if positive is not None and classes and positive not in classes:
            raise MiningError(f"positive is {show(positive)}, but the classes are {show_all(dict.fromkeys(classes))}.")
        distinct = {name: place for place, name in enumerate(dict.fromkeys(classes))}
        self.names = pa.array(list(distinct), pa.string())
        self._codes = np.array([distinct[name] for name in classes], np.int32)
        self._positive = -1 if positive is None else distinct.get(positive, -1)
        self._threshold = np.nan if threshold is None else threshold

    def best(self, offsets: Array, classes: Array, chances: Array, winners: Array, highest: Array) -> list[pa.Array]:
        """The prediction, its probability and the score. NULL for a row with no classes."""
        given = offsets, classes, chances, self._codes, self._positive, self._threshold
        scores = _decide(*given, winners, highest)
        known = outgoing.known_in(highest)
        return [
            outgoing.texts(self.names, outgoing.numbers(winners, known)),
            outgoing.numbers(highest, known),
            outgoing.numbers(scores, known),
        ]

    def packed(self, offsets: Array, classes: Array, chances: Array, known: pa.Buffer) -> pa.Array:
        """Each row's classes and their probabilities as bytes, for `maps`."""
        buffers = map(pa.py_buffer, _pack(offsets, classes, chances, self._codes))
        return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [known, *buffers])

    def maps(self, keys: pa.Array, packed: pa.Array) -> pa.Array:
        """`keys` stand for `names`.

        Each distinct map is given once, since DuckDB takes longer to check one than the tree takes to fill it.
        """
        coded = packed.dictionary_encode()
        _, ends, data = coded.dictionary.cast(pa.binary()).buffers()
        offsets = np.frombuffer(ends, np.int32, len(coded.dictionary) + 1) // _ENTRY.itemsize
        entries = np.frombuffer(data, _ENTRY, offsets[-1])
        return pa.DictionaryArray.from_arrays(
            coded.indices, pa.MapArray.from_arrays(offsets, keys.take(entries["code"]), entries["chance"]), safe=False
        )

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
        labels = pa.ListArray.from_arrays(offsets, self.names.take(self._codes[listed]))
        prediction, *figures = self.best(offsets, listed, chances, listed[best], chances[best])
        return [prediction.cast(pa.string()), *figures, labels, pa.ListArray.from_arrays(offsets, chances)]


class Forest:
    def __init__(self, trees: Sequence[Tree], schema: Schema) -> None:
        self._trees = trees
        # A feature that no node tests need not be in the table.
        self._features = SharedFeatures(
            schema, [[tree.features[f] for f in tested_features(tree)] for tree in trees], "F"
        )
        self.fields = self._features.fields
        self._forest = Paths(trees, lambda tree, feature: self._features.place(tree.features[feature]))
        self._roots = self._forest.roots
        self._parents = np.concatenate([[0], *(np.append(tree.parents, 0) for tree in trees)])
        self._reasons: dict[int, str] = {}
        self._paths: dict[int, dict[tuple[int, int], str]] = {}
        self.classes = [label for tree in trees for label in tree.classes]

    def predict(self, batch: pa.StructArray, models: Array, classifier: Classifier) -> list[pa.Array]:
        """The classifier's columns, and where and why each path ended, for `reasons`. NULL where the model is -1."""
        offsets, classes, chances, *best, endings = self._forest.predict(self._features.read(batch), models)
        columns = classifier.best(offsets, classes, chances, *best)
        known = columns[1].buffers()[0]
        return [*columns, classifier.packed(offsets, classes, chances, known), outgoing.numbers(endings, known)]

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


@brief_kernel
def _decide(
    offsets: Array,
    classes: Array,
    chances: Array,
    codes: Array,
    positive: int,
    threshold: float,
    winners: Array,
    highest: Array,
) -> Array:
    """Each row's score. The winners become codes: with a threshold, the positive class or the best of the others."""
    scores = np.zeros(len(winners))
    for row in range(len(winners)):
        if offsets[row] == offsets[row + 1]:
            highest[row] = np.nan
            continue
        winners[row], own, other = codes[np.uint32(winners[row])], -1, -1
        for place in range(offsets[row], offsets[row + 1] if positive >= 0 else 0):
            if codes[classes[place]] == positive:
                own, scores[row] = place, chances[place]
            elif other < 0 or chances[place] > chances[other] + 1e-9:
                other = place
        if threshold == threshold and own >= 0 and other >= 0:
            best = own if scores[row] >= threshold - 1e-12 else other
            winners[row], highest[row] = codes[classes[best]], chances[best]
    return scores


@brief_kernel
def _pack(offsets: Array, classes: Array, chances: Array, codes: Array) -> tuple[Array, Array]:
    ends, entries = np.empty_like(offsets), np.empty(len(chances), _ENTRY)
    for place in range(len(chances)):
        entries[place].chance, entries[place].code = chances[place], codes[np.uint32(classes[place])]
    for row in range(len(offsets)):
        ends[row] = offsets[row] * entries.itemsize
    return ends, entries
