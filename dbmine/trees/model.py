"""A fitted tree, and its stored form."""

from typing import Any, NamedTuple

import numpy as np

from dbmine import stored
from dbmine.features.selection import Feature

Array = np.ndarray
_KIND = "tree"
ALGORITHMS = ("c45", "id3", "cart")
_NODE_FIELDS = ("splits", "thresholds", "branches", "children", "counts")


def impurities(counts: Array, is_gini: bool) -> Array:
    """Each node's weight times its Gini impurity, or its entropy."""
    shares = counts / counts.sum(axis=1, keepdims=True)
    return (counts * (1 - shares if is_gini else -np.log2(np.maximum(shares, 1e-300)))).sum(axis=1)


class Target(NamedTuple):
    name: str
    classes: tuple[str, ...]
    kind: str
    """How SQL spells a class: as a 'boolean', 'number', 'date' or 'text'."""


class Tree(NamedTuple):
    """Nodes are listed breadth first, siblings by ascending branch. A branch that no row took has no node."""

    algorithm: str
    target: Target
    features: list[Feature]
    splits: Array
    """The feature that a node tests, or -1 for a leaf."""
    thresholds: Array
    branches: Array
    """The category that leads to a node, or 0 for `<=` or a subset and 1 for `>` or the rest."""
    children: Array
    counts: Array
    """float64[nodes, classes]: the weight of the training rows that reach a node."""
    subsets: dict[int, Array]
    """For each of CART's nodes that test a category: the ascending categories of its first branch."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def first_children(self) -> Array:
        return np.cumsum(self.children) - self.children + 1

    @property
    def parents(self) -> Array:
        """Of every node but the root."""
        return np.repeat(np.arange(len(self.children)), self.children)

    def fanouts(self) -> Array:
        """Each node's branches, the empty ones included."""
        is_wide = self.algorithm != "cart"
        widths = [len(each.categories) if is_wide and each.type == "category" else 2 for each in self.features]
        return np.array([*widths, 0])[self.splits]

    def branches_of(self, node: int, first_child: int) -> list[int | None]:
        """The child on each branch."""
        feature, own = self.features[self.splits[node]], range(first_child, first_child + self.children[node])
        by_branch = dict(zip(self.branches[own.start : own.stop].tolist(), own, strict=True))
        return list(
            map(
                by_branch.get,
                range(len(feature.categories) if feature.type == "category" and node not in self.subsets else 2),
            )
        )

    def commonest(self, node: int) -> int:
        return int((self.counts[node] > self.counts[node].max() - 1e-6).argmax())

    def impurities(self) -> Array:
        return impurities(self.counts, self.algorithm == "cart")

    def importances(self) -> Array:
        """Each feature's share of the impurity that the splits remove."""
        impurities, is_inner = self.impurities(), self.splits >= 0
        removed = np.maximum(0, impurities - np.bincount(self.parents, impurities[1:], len(impurities)))
        totals = np.bincount(self.splits[is_inner], removed[is_inner], len(self.features))
        return totals / (totals.sum() or 1)

    def figures(self) -> dict[str, int]:
        nodes, depth, level_end, ends = 1 + int(self.fanouts().sum()), 0, 1, np.cumsum(self.children) + 1
        while level_end < len(ends):
            depth, level_end = depth + 1, ends[level_end - 1]
        return {"leaves": nodes - int(np.count_nonzero(self.children)), "nodes": nodes, "depth": depth}

    def to_text(self) -> str:
        nodes = {name: getattr(self, name).tolist() for name in _NODE_FIELDS}
        if self.subsets:
            nodes["subsets"] = {node: own.tolist() for node, own in sorted(self.subsets.items())}
        features = [feature.to_json() for feature in self.features]
        target = {"target": self.target.name, "target_kind": self.target.kind, "classes": self.classes}
        return stored.dump(_KIND, {"algorithm": self.algorithm, **target, "features": features, "nodes": nodes})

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
        target = Target(str(content["target"]), classes, content.get("target_kind", "text"))
        listed = dict(nodes.get("subsets", {}))
        subsets = {int(node): stored.numbers(own, "a subset", (len(own),), whole=True) for node, own in listed.items()}
        tree = cls(content["algorithm"], target, features, splits, thresholds, branches, children, counts, subsets)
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
        stored.expect(self.algorithm in ALGORITHMS, "its algorithm is unknown")
        sizes = np.array([*(len(each.categories) if each.type == "category" else -1 for each in self.features), -1])[
            self.splits
        ]
        stored.expect(
            sorted(self.subsets) == np.flatnonzero((sizes >= 0) & (self.algorithm == "cart")).tolist()
            and all(
                len(own) and (np.diff(own, prepend=-1, append=sizes[node]) > 0).all()
                for node, own in self.subsets.items()
            ),
            "a subset is wrong",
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
