"""A tree's largest leaves. `tree_rules` would spell out all of them, which takes long in a large tree."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbmine.syntax import render
from dbmine.trees.model import Tree
from dbmine.trees.predicates import Path, Predicates, steps


class Leaf(NamedTuple):
    condition: str
    prediction: str
    covered: float
    confidence: float


def largest_leaves(tree: Tree, most: int) -> list[Leaf]:
    """Up to so many for each class that the tree predicts, the largest first."""
    weights, firsts, parents = tree.counts.sum(axis=1), tree.first_children, tree.parents
    nodes = np.flatnonzero(tree.children == 0)
    nodes = nodes[np.argsort(-weights[nodes], kind="stable")]
    labels = np.array([tree.commonest(node) for node in nodes.tolist()])
    places = np.sort(np.concatenate([np.flatnonzero(labels == label)[:most] for label in np.unique(labels)]))
    predicates = Predicates(tree.features, "duckdb", is_strict=False)

    def condition(node: int) -> str:
        line = [node]
        while line[0]:
            line.insert(0, int(parents[line[0] - 1]))
        path: Path = {}
        for parent, child in pairwise(line):
            path = next(own for each, own in steps(tree, firsts, parent, path) if each == child)
        return render(predicates.all_of(path))

    return [
        Leaf(condition(node), tree.classes[label], weights[node], tree.counts[node, label] / weights[node])
        for node, label in zip(nodes[places].tolist(), labels[places], strict=True)
    ]
