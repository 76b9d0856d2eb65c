"""From a matrix and its classes to a pruned tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.features.selection import Feature
from dbmine.trees.growing import Grower
from dbmine.trees.model import Tree
from dbmine.trees.pruning import simplify

Array = np.ndarray


class Settings(NamedTuple):
    min_leaf: float
    max_depth: int
    confidence: float | None
    """None leaves the tree unpruned."""


def fit_tree(
    values: Array,
    features: Sequence[Feature],
    labels: Array,
    target: str,
    classes: Sequence[str],
    settings: Settings,
    workers: Workers,
) -> Tree:
    """`values` is float64[features, rows], and `labels` index `classes`."""
    labels = labels.astype(np.uint16)
    categories = np.array([max(1, len(each.categories)) if each.type == "category" else 0 for each in features])
    grown = Grower(values, categories, settings.min_leaf, settings.max_depth, workers).grow(labels, len(classes))
    splits, thresholds, *others = simplify(grown, values, categories > 0, labels, settings.confidence, workers)

    def lower_to_data(feature: int) -> None:
        """C4.5 states a threshold as the largest training value below it, which routes those rows the same."""
        nodes, ascending = splits == feature, np.sort(values[feature])
        thresholds[nodes] = ascending[np.searchsorted(ascending, thresholds[nodes], side="right") - 1]

    numeric = [feature for feature in set(splits.tolist()) if feature >= 0 and not categories[feature]]
    workers.map(lower_to_data, numeric, spread=len(labels) > 1 << 14)
    return Tree(target, tuple(classes), list(features), splits, thresholds + 0.0, *others)
