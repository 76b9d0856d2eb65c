"""How much of each feature's variance the clusters explain. A category has an axis for each of its values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbmine.clustering.quality import Moments
from dbmine.clustering.summary import Summary, add_up
from dbmine.features.selection import Feature

Array = np.ndarray
_GAP = 0xFFFFFFFF


def imputed(summary: Summary, fills: Array) -> Summary:
    """As if a missing number were its cluster's in float64[clusters, features], and a missing category one more."""
    known, means, squares, reach = summary.moments
    sizes = np.broadcast_to(summary.sizes[:, None], known.shape)
    gaps, filled = np.nan_to_num(means - fills), sizes - known
    found = Moments(
        sizes, np.nan_to_num(fills) + gaps * known / sizes, squares + gaps**2 * known * filled / sizes, reach
    )
    categories = {
        place: (np.append(pairs, np.arange(len(known)) << 32 | _GAP), np.append(counts, filled[:, place]))
        for place, (pairs, counts) in summary.categories.items()
    }
    return summary._replace(moments=found, categories=categories)


def variances(summary: Summary, features: Sequence[Feature], factors: Array) -> dict[str, Any]:
    """A row for each group and feature, and one for all of them, which is scaled by float64[groups, features]."""
    starts, owners = summary.starts, summary.owners
    rows, k = np.add.reduceat(summary.sizes, starts)[:, None], np.bincount(owners)[:, None]
    within, total = np.add.reduceat(summary.moments.squares, starts), summary.moments.pooled(starts)[2]
    for place, feature in enumerate(features):
        if feature.type == "category":
            pairs, counts = summary.categories[place]
            within[:, place] = np.add.reduceat(_squares(pairs, counts, summary.sizes), starts)
            total[:, place] = _squares(*add_up(owners[pairs >> 32] << 32 | pairs & _GAP, counts), rows[:, 0])
    own = factors[summary.groups[starts]]
    within, total = (np.column_stack([each, (each * own * own).mean(axis=1)]) for each in (within, total))
    names = pa.array([*(feature.name for feature in features), "(overall)"])
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "group": np.repeat(summary.groups[starts], len(names)),
            "feature": names.take(np.tile(np.arange(len(names)), len(starts))),
            "total_std": np.sqrt(total / (rows - 1)).ravel(),
            "within_std": np.sqrt(within / (rows - k)).ravel(),
            "r_squared": ((total - within) / total).ravel(),
            "r_squared_ratio": ((total - within) / within).ravel(),
        }


def _squares(pairs: Array, counts: Array, sizes: Array) -> Array:
    """About the means, of a 0 or 1 for each category."""
    owners = pairs >> 32
    return np.bincount(owners, counts * (1 - counts / sizes[owners]), len(sizes))
