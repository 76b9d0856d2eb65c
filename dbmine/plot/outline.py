"""Choosing the part of a decision tree that fits in a picture."""

import heapq
from dataclasses import dataclass, field

import numpy as np

from dbmine.trees.model import Tree
from dbmine.trees.text import test_text

_WIDEST_WHOLE, _WIDEST_FOLDED = 8, 5


@dataclass
class Box:
    node: int | None
    """None for several branches together."""
    feature: str
    test: str
    counts: np.ndarray
    depth: int
    folded: int
    """How many nodes it hides, without the branches that no row took."""
    children: list["Box"] = field(default_factory=list)

    def with_descendants(self) -> list["Box"]:
        """Children come before their parents, and leaves from the top of the picture down."""
        found, waiting = [], [self]
        while waiting:
            found.append(waiting.pop())
            waiting += found[-1].children
        return found[::-1]


def outline(tree: Tree, leaves: int, depth: int) -> Box:
    """Opens first the nodes whose rows are most mixed, since there the tree has most to say."""
    firsts, impurities, weights = tree.first_children, tree.impurities(), tree.counts.sum(axis=1)
    sizes = [1] * len(firsts)
    for node, parent in reversed(list(enumerate(tree.parents.tolist(), 1))):
        sizes[parent] += sizes[node]
    top = Box(0, "", "All rows", tree.counts[0], 0, sizes[0] - 1)
    waiting, room = [(0.0, 0, top)], leaves
    while waiting and room > 1:
        _, node, box = heapq.heappop(waiting)
        if not tree.children[node] or box.depth == depth:
            continue
        children, feature = np.arange(tree.children[node]) + firsts[node], tree.features[tree.splits[node]].name
        kept = children
        if len(children) > min(room, max(_WIDEST_WHOLE, leaves // 2)):
            kept = np.sort(children[np.argsort(-weights[children], kind="stable")[: min(room, _WIDEST_FOLDED) - 1]])
        for child in kept.tolist():
            test = test_text(tree, node, tree.branches[child]).removeprefix(f"{feature} ")
            test = "≤" + test[2:] if test.startswith("<=") else test
            box.children.append(Box(child, feature, test, tree.counts[child], box.depth + 1, sizes[child] - 1))
            heapq.heappush(waiting, (-impurities[child], child, box.children[-1]))
        if len(rest := np.setdiff1d(children, kept)):
            counts, hidden = tree.counts[rest].sum(axis=0), sum(sizes[child] for child in rest)
            box.children.append(Box(None, feature, f"{len(rest):,} other values", counts, box.depth + 1, hidden))
        box.folded, room = 0, room + 1 - len(box.children)
    return top
