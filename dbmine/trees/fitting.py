"""From a matrix and its classes to pruned trees, on all its rows or on some."""

from collections.abc import Sequence

import numpy as np

from dbmine.compute.jit import kernel
from dbmine.compute.workers import Workers
from dbmine.features.selection import Feature
from dbmine.preparation.splitting import deal_folds, mixed, row_draws
from dbmine.trees import complexity
from dbmine.trees.growing import Examples, Grower, Grown, Prepared, averaged_features
from dbmine.trees.model import Target, Tree
from dbmine.trees.paths import Paths
from dbmine.trees.pruning import breadth_first, simplify
from dbmine.trees.settings import Settings
from dbmine.trees.splits import MISSING

Array = np.ndarray
_FOLDS, _ENOUGH_HELD_OUT = 5, 20_000


def as_tree(grown: Grown, algorithm: str, target: Target, features: list[Feature]) -> Tree:
    order, children = breadth_first(grown)
    listed = grown.subsets[np.argsort(grown.subsets[:, 0], kind="stable")]
    nodes, starts = np.unique(listed[:, 0], return_index=True)
    subsets = dict(zip(np.argsort(order)[nodes].tolist(), np.split(listed[:, 1], starts[1:]), strict=False))
    parts = grown.features[order], grown.thresholds[order] + 0.0, grown.branches[order], children, grown.counts[order]
    return Tree(algorithm, target, features, *parts, subsets)


class Learner:
    def __init__(
        self, values: Array, features: Sequence[Feature], target: Target, settings: Settings, workers: Workers
    ) -> None:
        """`values` is float64[features, rows]."""
        self.features, self.target, self._settings, self._workers = list(features), target, settings, workers
        nominal = np.array([each.type == "category" for each in features])
        self._prepared = Prepared(values, nominal, settings.max_bins, workers)
        self.values = values

    def fit(self, examples: Examples, categories: Array | None = None, *, threaded: bool = True) -> Tree:
        """`categories` counts each feature's, if the examples know only some."""
        settings, prepared = self._settings, self._prepared
        if categories is None:
            categories = np.array([len(each.categories) for each in self.features])
        grown = self._grow(examples, categories, threaded)
        if settings.algorithm != "cart" and not settings.max_bins:
            confidence = settings.confidence if settings.prune else None
            nodes = simplify(grown, self.values, prepared.nominal, examples, confidence, self._workers)
            tree = Tree(settings.algorithm, self.target, self.features, *nodes, {})
        else:
            if (
                settings.algorithm == "cart"
                and settings.prune
                and settings.ccp_alpha is None
                and len(grown.parents) > 1
            ):
                settings = settings._replace(ccp_alpha=self._best_alpha(examples, categories, threaded))
            tree = self._as_tree(complexity.pruned_by_counts(grown, settings, grown.counts[0].sum()))
        is_example = np.zeros(self.values.shape[1], bool)
        is_example[examples.rows] = True
        for bundle, (lists, edges) in zip(prepared.bundles, prepared.parts, strict=True):
            if edges is None:
                given = lists, self.values[bundle], prepared.nominal[bundle], is_example
                _lower_to_data(*given, tree.splits - np.int32(bundle.start), tree.thresholds)
        return tree._replace(thresholds=tree.thresholds + 0.0)

    def _grow(self, examples: Examples, categories: Array, threaded: bool) -> Grown:
        averaged = averaged_features(self._prepared.nominal, categories, examples.weights.sum())
        grower = Grower(self._prepared, averaged, self._settings.limits, self._workers, threaded)
        self._workers.doing = grower.progress
        grown = grower.grow(examples, len(self.target.classes))
        self._workers.doing = lambda: "pruning"
        return grown

    def _as_tree(self, grown: Grown) -> Tree:
        return as_tree(grown, self._settings.algorithm, self.target, self.features)

    def _best_alpha(self, examples: Examples, categories: Array, threaded: bool) -> float:
        """By cross-validation, on as many of five folds as it takes to hold out enough rows."""
        hashes = _row_hashes(self.values)[examples.rows] + examples.classes + mixed(examples.weights.view(np.uint64), 0)
        draws, rows = row_draws(hashes, self._settings.seed), len(hashes)
        if rows < _ENOUGH_HELD_OUT:
            folds = deal_folds(draws, examples.classes, min(_FOLDS, rows), "rows")
        else:
            folds = draws % np.uint64(_FOLDS)
        alphas, losses = complexity.alphas_for(examples.weights.sum()), []
        for fold in range(min(_FOLDS, rows, -(-_FOLDS * _ENOUGH_HELD_OUT // rows))):
            tree, held_out = (
                self._as_tree(self._grow(examples.where(folds != fold), categories, threaded)),
                examples.where(folds == fold),
            )
            counts = Paths.of_training(tree).node_counts(
                self.values.take(held_out.rows, axis=1).T, *held_out[1:], len(self.target.classes)
            )
            losses.append(complexity.held_out_losses(tree, counts, alphas))
        totals = np.sum(losses, axis=0)
        best = np.flatnonzero(totals <= totals.min() + 1e-9 * totals.max())
        return float(alphas[best[len(best) // 2]] if best[0] else 1)


@kernel
def _row_hashes(values: Array) -> Array:
    hashes = np.zeros(values.shape[1], np.uint64)
    for own in values:
        for row in range(len(own)):
            bits = np.float64(own[row] + 0.0 if own[row] == own[row] else np.inf).view(np.uint64)
            mix = (hashes[row] ^ bits) * np.uint64(0x9E3779B97F4A7C15)
            hashes[row] = mix ^ mix >> np.uint64(32)
    return hashes


@kernel
def _lower_to_data(
    lists: Array, values: Array, nominal: Array, is_example: Array, splits: Array, thresholds: Array
) -> None:
    """C4.5 states a threshold as the largest training value below it, which routes those rows the same."""
    for node, feature in enumerate(splits):
        if 0 <= feature < len(lists) and not nominal[feature]:
            entries, low, high = lists[feature], 0, values.shape[1]
            while low < high:
                middle = (low + high) // 2
                is_below = not entries[middle] & MISSING and values[feature, entries[middle] >> 2] <= thresholds[node]
                low, high = (middle + 1, high) if is_below else (low, middle)
            while not is_example[entries[low - 1] >> 2]:
                low -= 1
            thresholds[node] = values[feature, entries[low - 1] >> 2]
