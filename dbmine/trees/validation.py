"""Cross-validation. The features are sorted or binned once, and each thread grows whole trees."""

from collections.abc import Callable, Sequence

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.trees.fitting import Learner
from dbmine.trees.growing import Examples
from dbmine.trees.paths import Paths

Array = np.ndarray
_MOST_ROWS = 100_000_000_000  # Of all the folds' trees together. The simplest trees would take a thread an hour.


def held_out_chances(
    learner: Learner,
    examples: Examples,
    folds: Array,
    undeclared: Sequence[int],
    weighted: Callable[[Examples], Examples],
    workers: Workers,
) -> Array:
    """float64[rows, classes]. The `undeclared` features have only the categories that a fold's tree has seen."""
    count = int(folds.max()) + 1
    if count * len(folds) > _MOST_ROWS:
        raise MiningError(
            f"folds is {count:,}, and growing so many trees on {len(folds):,} rows would take hours. The limit is "
            f"{_MOST_ROWS:,} for folds times rows. Lower folds: 10 is usual."
        )
    chances, sizes = (
        np.empty((len(folds), len(learner.target.classes))),
        [len(each.categories) for each in learner.features],
    )

    def validate(fold: int) -> None:
        is_held_out, known, categories = folds == fold, {}, np.array(sizes)
        for place in (each for each in undeclared if learner.features[each].type == "category"):
            codes = learner.values[place][~is_held_out]
            known[place] = np.bincount(codes[codes == codes].astype(np.int64), minlength=sizes[place]) > 0
            categories[place] = np.count_nonzero(known[place])
        tree = learner.fit(weighted(examples.where(~is_held_out)), categories, threaded=False)
        rows = np.ascontiguousarray(learner.values.T[is_held_out])
        chances[is_held_out] = (
            Paths.of_training(tree, known).predict(rows, np.zeros(len(rows), np.int32))[2].reshape(len(rows), -1)
        )

    workers.map(validate, range(count), spread=learner.values.size > 20_000)
    return chances
