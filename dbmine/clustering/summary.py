"""The counts and moments of each cluster of each group, from which profiles, contrasts and variances are made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbmine.clustering.quality import Moments, moments
from dbmine.compute.workers import Workers
from dbmine.errors import show
from dbmine.features.groups import Groups
from dbmine.features.keys import used_codes
from dbmine.features.selection import Feature
from dbmine.passes.blocks import LABEL, VALUES, Block, Blocks, Matrix, added, joined

Array = np.ndarray
Counted = tuple[Array, Array]
"""Each `cluster << 32 | category` that occurs, rising, and how often."""
_Sums = tuple[Array, Moments, dict[int, Counted]]


class Summary(NamedTuple):
    """By cluster that has rows, one group's after another's. The rows with no label are one too."""

    groups: Array
    labels: Array
    sizes: Array
    moments: Moments
    categories: dict[int, Counted]
    """By feature."""

    @property
    def starts(self) -> Array:
        """Of the groups that it has."""
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    @property
    def owners(self) -> Array:
        """Each cluster's group, as a place among those."""
        return np.cumsum(np.diff(self.groups, prepend=-1) > 0) - 1

    def only(self, is_kept: Array) -> "Summary":
        places, categories = np.cumsum(is_kept) - 1, {}
        for feature, (pairs, counts) in self.categories.items():
            own = is_kept[pairs >> 32]
            categories[feature] = places[pairs[own] >> 32] << 32 | pairs[own] & 0xFFFFFFFF, counts[own]
        kept = Moments(*(each[is_kept] for each in self.moments))
        return Summary(self.groups[is_kept], self.labels[is_kept], self.sizes[is_kept], kept, categories)

    def pooled(self, features: Sequence[Feature], groups: Groups) -> tuple[Array, Array, Array]:
        """By group and feature: the count, the mean and the squares."""
        found = self.moments.pooled(self.starts)
        for place, feature in np.argwhere((found[0] > 0) & ~np.isfinite(found[2]))[:1].tolist():
            message = f"the range of {show(features[feature].name)} can't be squared in a DOUBLE."
            raise groups.blame(self.groups[self.starts[place]], message)
        return found


def summarise(
    values: Matrix, labels: Array, k: int, groups: Groups, features: Sequence[Feature], workers: Workers
) -> Summary:
    """Labels are below k, or -1. Blocks have their own."""
    cells = np.arange(k + 1)
    if groups.count > 1 or (k > len(values) // 64 and not isinstance(values, Blocks)):
        cells, labels = used_codes(labels + 1 + (groups.codes * np.int64(k + 1) if groups.columns else 0))
        labels -= 1
    labelled = [place for place, feature in enumerate(features) if feature.is_labelled]
    sums = Blocks.of(values, workers, label=labels).fold(_merged, _block_sums, len(cells), labelled)
    return Summary(cells // (k + 1), cells % (k + 1) - 1, *sums).only(sums[0] > 0)


def _block_sums(block: Block, workers: Workers, count: int, labelled: Sequence[int]) -> _Sums:
    values, labels = block[VALUES], block[LABEL]
    pieces = [slice(*rows) for rows in workers.blocks(*values.shape)] if 64 * count < len(values) else [slice(None)]
    parts = workers.map(lambda rows: _sums(values[rows], labels[rows] + 1, count, labelled), pieces)
    return parts[0] if len(parts) == 1 else _merged(parts)


def _sums(values: Array, cells: Array, count: int, labelled: Sequence[int]) -> _Sums:
    categories = {}
    for place in labelled:
        is_known = values[:, place] == values[:, place]
        pairs = cells[is_known].astype(np.int64) << 32 | values[:, place][is_known].astype(np.int64)
        categories[place] = np.unique(pairs, return_counts=True)
    return np.bincount(cells, minlength=count), moments(values, cells, count), categories


def _merged(parts: list[_Sums]) -> _Sums:
    sizes, found, counted = zip(*parts, strict=True)
    stacked = Moments(*(np.array([each.ravel() for each in own]) for own in zip(*found, strict=True)))
    known, means, squares = (each.reshape(found[0].known.shape) for each in stacked.pooled())
    categories = {place: add_up(*joined([own[place] for own in counted])) for place in counted[0]}
    reach = np.full(len(known), np.nan)  # Distances to a mean don't add up.
    return added(list(sizes)), Moments(known, means, squares, reach), categories


def add_up(pairs: Array, counts: Array) -> Counted:
    distinct, places = np.unique(pairs, return_inverse=True)
    return distinct, np.bincount(places, counts)
