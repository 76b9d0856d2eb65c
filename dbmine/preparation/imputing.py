"""Trees that guess a missing value from the row's others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.features.selection import Feature
from dbmine.trees.fitting import Learner, Settings
from dbmine.trees.growing import Examples
from dbmine.trees.model import Target, Tree
from dbmine.trees.paths import Paths

Array = np.ndarray
_MOST_CLASSES, _MOST_NUMBERS, _RANGES = 200, 20, 10


class Guesser(NamedTuple):
    tree: Tree
    values: Array
    """What each class stands for."""


def fit_guesser(
    values: Array, features: Sequence[Feature], place: int, settings: Settings, workers: Workers
) -> Guesser | None:
    """Many numbers are cut into ranges, which their medians stand for. Of many categories the commonest are kept."""
    rows = np.flatnonzero(values[:, place] == values[:, place])
    distinct, classes, counts = np.unique(values[rows, place], return_inverse=True, return_counts=True)
    if not len(rows):
        return None
    if not features[place].is_labelled and len(distinct) > _MOST_NUMBERS:
        ranges = np.unique((np.cumsum(counts) - counts / 2) * _RANGES // len(rows), return_inverse=True)[1]
        sizes = np.bincount(ranges, counts).astype(np.int64)
        distinct, classes = distinct[np.cumsum(counts).searchsorted(np.cumsum(sizes) - sizes // 2)], ranges[classes]
    elif len(distinct) > _MOST_CLASSES:
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        is_kept = np.isin(classes, kept)
        distinct, rows, classes = distinct[kept], rows[is_kept], kept.searchsorted(classes[is_kept])
    predictors = np.ascontiguousarray(values[rows].T)
    predictors[place] = np.nan
    learner = Learner(predictors, features, Target("", ("",) * len(distinct), "text"), settings, workers)
    return Guesser(
        learner.fit(Examples(np.arange(len(rows), dtype=np.uint32), classes.astype(np.uint16), np.ones(len(rows)))),
        distinct,
    )


class Guessers:
    """One feature's, for each group."""

    def __init__(self, guessers: Sequence[Guesser | None]) -> None:
        fitted = [each for each in guessers if each]
        self._paths = Paths(
            [each.tree for each in fitted], lambda tree, place: (place, range(len(tree.features[place].categories)))
        )
        self._values = np.concatenate([np.zeros(0), *(each.values for each in fitted)])
        has_one = np.array([*(each is not None for each in guessers), False])
        self._places = np.where(has_one, np.cumsum(has_one) - 1, -1).astype(np.int32)

    def guess(self, values: Array, place: int, groups: Array) -> Array:
        """For float64[rows, features]. NaN where the row has the value already, or there is no guess."""
        rows, guesses = (
            np.flatnonzero(np.isnan(values[:, place]) & (self._places[groups] >= 0)),
            np.full(len(values), np.nan),
        )
        if len(rows):
            _, _, _, winners, _, _ = self._paths.predict(values[rows], self._places[groups[rows]])
            guesses[rows] = self._values[winners]
        return guesses
