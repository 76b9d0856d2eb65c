"""The smallest subtree with the least cost.

CART's cost is Gini's impurity, which is also the squared error of the probabilities, plus alpha for each leaf.
Pruning by misclassified rows would cut away every split that ranks a rare class without ever predicting it.
"""

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.trees.growing import Grown
from dbmine.trees.model import Tree, impurities
from dbmine.trees.pruning import leaf_errors
from dbmine.trees.settings import Settings

Array = np.ndarray
_CLOSE = 1e-13


def alphas_for(weight: float) -> Array:
    """From a price at which no split pays down to one at which nearly all do."""
    return 0.8 ** np.arange(np.log(10 * weight) / -np.log(0.8) + 1)


def held_out_losses(tree: Tree, held_out: Array, alphas: Array) -> Array:
    """The squared error, at each alpha, on rows that reach the nodes with the counts `held_out`."""
    shares = tree.counts / tree.counts.sum(axis=1, keepdims=True)
    losses = held_out.sum(axis=1) * (1 + (shares**2).sum(axis=1)) - 2 * (held_out * shares).sum(axis=1)
    costs, parents = tree.impurities() / tree.counts[0].sum(), tree.parents
    return np.array([_cheapest(parents, costs, losses, alpha, _CLOSE)[1] for alpha in alphas.tolist()])


def pruned_by_counts(grown: Grown, settings: Settings, weight: float) -> Grown:
    """Pruning that needs no rows, so a subtree can have it alone. `weight` is the whole tree's."""
    if settings.algorithm == "cart":
        if not settings.prune:
            return grown
        costs, alpha, slack = impurities(grown.counts, True) / weight, settings.ccp_alpha or 0.0, _CLOSE
    else:
        (costs, slack), alpha = leaf_errors(grown.counts, settings.confidence if settings.prune else None), 0.0
    return grown.cut_back(_cheapest(grown.parents[1:].astype(np.int64), costs, costs, alpha, slack)[0])


@kernel
def _cheapest(parents: Array, costs: Array, losses: Array, alpha: float, slack: float) -> tuple[Array, float]:
    """Which nodes still split, and the leaves' losses."""
    below, splits = np.zeros((len(costs), 2)), np.zeros(len(costs), np.bool_)
    has_children = np.zeros(len(costs), np.bool_)
    for node in range(len(costs) - 1, -1, -1):
        splits[node] = has_children[node] and below[node, 0] < costs[node] + alpha - slack
        if not splits[node]:
            below[node, 0], below[node, 1] = costs[node] + alpha, losses[node]
        if node:
            has_children[parents[node - 1]] = True
            below[parents[node - 1], 0] += below[node, 0]
            below[parents[node - 1], 1] += below[node, 1]
    for node in range(1, len(costs)):
        splits[node] &= splits[parents[node - 1]]
    return splits, below[0, 1]
