"""A fitted tree, and its stored form."""

from typing import Any, NamedTuple

import numpy as np

from dbmine import stored
from dbmine.features.selection import Feature

Array = np.ndarray
_KIND = "tree"


class Tree(NamedTuple):
    """Nodes are listed breadth first, siblings by ascending branch. A branch that no row took has no node."""

    target: str
    classes: tuple[str, ...]
    features: list[Feature]
    splits: Array
    """The feature that a node tests, or -1 for a leaf."""
    thresholds: Array
    branches: Array
    """The category that leads to a node, or 0 for `<=` and 1 for `>`."""
    children: Array
    counts: Array
    """float64[nodes, classes]: the weight of the training rows that reach a node."""

    @property
    def first_children(self) -> Array:
        return np.cumsum(self.children) - self.children + 1

    @property
    def parents(self) -> Array:
        """Of every node but the root."""
        return np.repeat(np.arange(len(self.children)), self.children)

    def fanouts(self) -> Array:
        """Each node's branches, the empty ones included."""
        widths = [len(feature.categories) if feature.type == "category" else 2 for feature in self.features]
        return np.array([*widths, 0])[self.splits]

    def figures(self) -> dict[str, int]:
        nodes, depth, level_end, ends = 1 + int(self.fanouts().sum()), 0, 1, np.cumsum(self.children) + 1
        while level_end < len(ends):
            depth, level_end = depth + 1, ends[level_end - 1]
        return {"leaves": nodes - int(np.count_nonzero(self.children)), "nodes": nodes, "depth": depth}

    def to_text(self) -> str:
        nodes = {name: getattr(self, name).tolist() for name in self._fields[3:]}
        features = [feature.to_json() for feature in self.features]
        content = {"algorithm": "c45", "target": self.target, "classes": self.classes, "features": features}
        return stored.dump(_KIND, content | {"nodes": nodes})

    @classmethod
    def from_text(cls, text: str) -> "Tree":
        return stored.load(text, (_KIND,), cls._from_json)

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> "Tree":
        classes, nodes = stored.texts(content["classes"], "classes"), content["nodes"]
        size = len(nodes["splits"])
        splits, branches, children = (
            stored.numbers(nodes[name], name, (size,), whole=True) for name in ("splits", "branches", "children")
        )
        thresholds = stored.numbers(nodes["thresholds"], "thresholds", (size,))
        counts = stored.numbers(nodes["counts"], "counts", (size, len(classes)))
        features = [stored.feature(entry) for entry in content["features"]]
        tree = cls(str(content["target"]), classes, features, splits, thresholds, branches, children, counts)
        tree._check()
        return tree

    def _check(self) -> None:
        size, inner = len(self.splits), self.splits >= 0
        stored.expect(((self.splits >= -1) & (self.splits < len(self.features))).all(), "a node tests no known feature")
        stored.expect(
            (np.where(inner, self.children >= 2, self.children == 0)).all()
            and self.children.sum() == size - 1
            and (self.first_children > np.arange(size)).all(),
            "its nodes don't form a tree",
        )
        parents, branches = self.parents, self.branches[1:]
        ascending = (np.diff(branches) > 0) | (np.diff(parents) > 0)
        stored.expect(
            ((branches >= 0) & (branches < self.fanouts()[parents])).all() and ascending.all(), "a branch is wrong"
        )
        stored.expect(
            ((self.counts >= 0) & (self.counts < 1e18)).all() and self.counts.sum(axis=1).all(),
            "a node's counts are wrong",
        )
