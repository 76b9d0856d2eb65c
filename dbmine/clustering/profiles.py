"""What each cluster is like, feature by feature, and how two differ. NaN is NULL."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.clustering.summary import Counted, Summary
from dbmine.compute.jit import kernel
from dbmine.features.groups import Groups
from dbmine.features.keys import runs
from dbmine.features.matrix import all_categories
from dbmine.features.selection import Feature

Array = np.ndarray
Columns = dict[str, Any]
"""A cluster is given by its label's code."""
MAX_CONTRASTS = 1_000_000


class _Shares(NamedTuple):
    """Each cluster's categories, commonest first, as shares of its known values."""

    starts: Array
    codes: Array
    shares: Array

    @classmethod
    def of(cls, counted: Counted, clusters: int) -> "_Shares":
        (pairs, counts), owners = counted, counted[0] >> 32
        order = np.argsort((owners << 32) - counts.astype(np.int64), kind="stable")
        shares = counts / np.bincount(owners, counts)[owners]
        return cls(owners.searchsorted(np.arange(clusters + 1)), pairs[order] & 0xFFFFFFFF, shares[order])


def profiles(summary: Summary, features: Sequence[Feature], groups: Groups) -> Columns:
    """A row for each cluster and feature."""
    clusters, width, means = len(summary.sizes), len(features), summary.moments.means
    known, overall, squares = (each[summary.owners] for each in summary.pooled(features, groups))
    with np.errstate(all="ignore"):
        deviations = np.sqrt(squares / (known - 1))
        scores = np.where(deviations > 0, (means - overall) / deviations, 0 * means)
    is_nominal = np.array([feature.type == "category" for feature in features])

    starts, lengths = np.zeros((2, clusters, width), np.int64)
    codes, shares, (names, firsts) = [np.zeros(0, np.int64)], [np.zeros(0)], all_categories(features)
    for place, counted in summary.categories.items():
        own = _Shares.of(counted, clusters)
        starts[:, place], lengths[:, place] = own.starts[:-1] + sum(map(len, codes)), np.diff(own.starts)
        codes.append(own.codes + firsts[place])
        shares.append(own.shares)
    entries, offsets = runs(starts.ravel(), lengths.ravel()), np.append(0, np.cumsum(lengths))
    keys, parts = names.take(np.concatenate(codes)[entries]), pa.array(np.concatenate(shares)[entries])
    tops = pa.array(offsets[:-1], mask=lengths.ravel() == 0)
    return {
        "group": np.repeat(summary.groups, width),
        "cluster": np.repeat(summary.labels, width),
        "feature": _names(features).take(np.tile(np.arange(width), clusters)),
        "size": np.repeat(summary.sizes, width),
        "mean": np.where(is_nominal, np.nan, _shown(means, features)).ravel(),
        "z_mean": np.where(is_nominal, np.nan, scores).ravel(),
        "top_value": keys.take(tops),
        "top_share": parts.take(tops),
        "shares": pa.MapArray.from_arrays(offsets, keys, parts, mask=tops.is_null()),
        "missing": (summary.sizes[:, None] - summary.moments.known.astype(np.int64)).ravel(),
    }


def contrasts(summary: Summary, features: Sequence[Feature], groups: Groups) -> Columns:
    """A row for each two clusters and feature: Cohen's d for numbers, his h for the category that differs most."""
    summary.pooled(features, groups)  # Refuses a range that overflows.
    one, other = _pairs(summary, len(features), groups)
    known, means, squares, _ = summary.moments
    a, b = means[one], means[other]
    with np.errstate(all="ignore"):
        spreads = np.sqrt((squares[one] + squares[other]) / (known[one] + known[other] - 2))
        effects = np.where(a == b, 0.0, abs(a - b) / spreads)
    a, b = _shown(a, features), _shown(b, features)
    values: Array = np.full(a.shape, -1)
    names, firsts = all_categories(features)
    for place, feature in enumerate(features):
        if feature.type == "category":
            shares = tuple(_Shares.of(summary.categories[place], len(known)))
            codes, found = _widest_gaps(shares, len(feature.categories), one, other)
            effects[:, place], a[:, place], b[:, place] = found
            values[:, place] = np.where(codes < 0, -1, codes + firsts[place])
    order = np.argsort(-np.nan_to_num(effects, nan=-1, posinf=1e200).round(9), axis=1, kind="stable")
    effects, a, b, values = (np.take_along_axis(each, order, axis=1).ravel() for each in (effects, a, b, values))
    return {
        "group": np.repeat(summary.groups[one], len(features)),
        "cluster_a": np.repeat(summary.labels[one], len(features)),
        "cluster_b": np.repeat(summary.labels[other], len(features)),
        "rank": np.tile(np.arange(1, len(features) + 1), len(one)),
        "feature": _names(features).take(order.ravel()),
        "effect_size": effects,
        "value": names.take(pa.array(values, mask=values < 0)),
        "mean_a": a,
        "mean_b": b,
    }


def _pairs(summary: Summary, width: int, groups: Groups) -> tuple[Array, Array]:
    sizes = np.bincount(summary.groups)
    if (k := int(sizes.max())) * (k - 1) // 2 * width > MAX_CONTRASTS:
        message = f"{k:,} clusters make over {MAX_CONTRASTS:,} contrasts. Filter to the clusters that matter."
        raise groups.blame(int(sizes.argmax()), message)
    clusters = np.arange(len(summary.groups))
    later = np.cumsum(sizes)[summary.groups] - clusters - 1
    return np.repeat(clusters, later), runs(clusters + 1, later)


def _names(features: Sequence[Feature]) -> pa.Array:
    return pa.array([feature.name for feature in features])


def _shown(means: Array, features: Sequence[Feature]) -> Array:
    """An ordinal's levels count from 1."""
    return means + [feature.type == "ordinal" for feature in features]


@kernel
def _widest_gaps(listed: tuple[Array, ...], categories: int, ones: Array, others: Array) -> tuple[Array, Array]:
    """For each pair the category, or -1, and float64[3, pairs]: its effect and its two shares."""
    (starts, codes, shares), sides = listed, np.zeros((2, categories))
    chosen, found = np.full(len(ones), -1), np.full((3, len(ones)), np.nan)
    for pair in range(len(ones)):
        both, best = (ones[pair], others[pair]), -1.0
        if starts[both[0]] == starts[both[0] + 1] or starts[both[1]] == starts[both[1] + 1]:
            continue
        for side in range(2):
            for entry in range(starts[both[side]], starts[both[side] + 1]):
                sides[side, codes[entry]] = shares[entry]
        for side in range(2):
            for code in codes[starts[both[side]] : starts[both[side] + 1]]:
                effect = 2 * abs(np.arcsin(np.sqrt(sides[0, code])) - np.arcsin(np.sqrt(sides[1, code])))
                if np.rint(effect * 1e9) > best:
                    best, chosen[pair] = np.rint(effect * 1e9), code
                    found[0, pair], found[1, pair], found[2, pair] = effect, sides[0, code], sides[1, code]
                sides[0, code] = sides[1, code] = 0
    return chosen, found
