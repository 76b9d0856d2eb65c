"""Trees and their tests in words."""

import math
from datetime import datetime, timedelta

import numpy as np

from dbmine.features.selection import Feature
from dbmine.trees.model import Tree

_CLOSE = 1e-6


def tree_text(tree: Tree) -> str:
    """As J48 prints it. A leaf shows the weight that reaches it, and after a slash how much of that is wrong."""
    if not tree.children[0]:
        return _leaf(tree, 0, reached=True)
    first_children = tree.first_children

    def branches(node: int, depth: int) -> list[tuple[int, int, int | None, int]]:
        return [(node, *branch, depth) for branch in enumerate(tree.branches_of(node, first_children[node]))][::-1]

    lines, waiting = [], branches(0, 0)
    while waiting:
        node, branch, child, depth = waiting.pop()
        line = "|   " * depth + test_text(tree, node, branch)
        if child is not None and tree.children[child]:
            waiting += branches(child, depth + 1)
        else:
            line += _leaf(tree, node if child is None else child, reached=child is not None)
        lines.append(line)
    return "\n".join(lines)


def test_text(tree: Tree, node: int, branch: int) -> str:
    feature = tree.features[tree.splits[node]]
    if node in tree.subsets:
        listed = ", ".join(feature.categories[code] for code in tree.subsets[node])
        return f"{feature.name} {'not in' if branch else 'in'} {{{listed}}}"
    if feature.type == "category":
        return f"{feature.name} = {feature.categories[branch]}"
    return f"{feature.name} {'>' if branch else '<='} {threshold_text(feature, float(tree.thresholds[node]))}"


def threshold_text(feature: Feature, value: float) -> str:
    """With as many digits as it takes to read back the same."""
    if feature.type == "ordinal" and 0 <= value < len(feature.categories):
        return feature.categories[int(value)]
    if feature.type in ("date", "timestamp", "timestamptz") and -6e10 < value < 2.5e11:
        moment = datetime(1970, 1, 1) + timedelta(seconds=value)
        return str(moment.date() if feature.type == "date" else moment) + "+00" * (feature.type == "timestamptz")
    if feature.type == "time" and 0 <= value < 1e13:
        return str(timedelta(seconds=value))
    return str(np.float32(value) if feature.type == "float" and abs(value) < 3e38 else value).removesuffix(".0")


def _leaf(tree: Tree, node: int, *, reached: bool) -> str:
    counts = tree.counts[node]
    label = tree.commonest(node)
    total = float(counts.sum()) * reached
    wrong = total - float(counts[label]) * reached
    shown = [total, wrong] if wrong > _CLOSE else [total]
    return f": {tree.classes[label]} ({'/'.join(str(math.floor(weight * 100 + 0.5) / 100) for weight in shown)})"
