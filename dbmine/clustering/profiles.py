"""What each cluster is like, feature by feature, and how two differ."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from dbmine.clustering.quality import Moments, moments
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.selection import Feature
from dbmine.passes.blocks import LABEL, VALUES, Block, Blocks, added, joined

Array = np.ndarray
Row = dict[str, Any]
MAX_CONTRASTS = 1_000_000


class Summary(NamedTuple):
    """Of the clusters that have rows."""

    clusters: Array
    sizes: Array
    moments: Moments
    categories: dict[int, tuple[Array, Array]]
    """By feature: each `place among the clusters << 32 | category` that occurs, and how often."""


def summarise(blocks: Blocks, k: int, labelled: Sequence[int] = (), left_out: int = -1) -> Summary:
    """By the blocks' LABEL, which is below k, or -1. `labelled` are the features that have categories."""
    found = blocks.fold(_merged, _block_summary, k, labelled, left_out)
    used = np.flatnonzero(found.sizes)
    categories = {
        place: (used.searchsorted(pairs >> 32) << 32 | pairs & 0xFFFFFFFF, counts)
        for place, (pairs, counts) in found.categories.items()
    }
    return Summary(used, found.sizes[used], Moments(*(each[used] for each in found.moments)), categories)


def _block_summary(block: Block, workers: Workers, k: int, labelled: Sequence[int], left_out: int) -> Summary:
    values, labels = block[VALUES], block[LABEL]
    pieces = [slice(*rows) for rows in workers.blocks(*values.shape)] if 64 * k < len(values) else [slice(None)]
    parts = workers.map(lambda rows: _summary(values[rows], labels[rows], k, labelled, left_out), pieces)
    return parts[0] if len(parts) == 1 else _merged(parts)


def _summary(values: Array, labels: Array, k: int, labelled: Sequence[int], left_out: int) -> Summary:
    if not (is_kept := (labels >= 0) & (labels != left_out)).all():
        values, labels = values[is_kept], labels[is_kept]
    categories = {}
    for place in labelled:
        is_known = values[:, place] == values[:, place]
        pairs = labels[is_known].astype(np.int64) << 32 | values[is_known, place].astype(np.int64)
        categories[place] = np.unique(pairs, return_counts=True)
    with np.errstate(all="ignore"):
        return Summary(np.arange(k), np.bincount(labels, minlength=k), moments(values, labels, k), categories)


def _merged(parts: list[Summary]) -> Summary:
    first, categories = parts[0], {}
    stacked = Moments(
        *(np.array([each.ravel() for each in own]) for own in zip(*(p.moments for p in parts), strict=True))
    )
    with np.errstate(all="ignore"):
        known, means, squares = (each.reshape(first.moments.known.shape) for each in stacked.pooled())
    for place in first.categories:
        pairs, counts = joined([part.categories[place] for part in parts])
        distinct, places = np.unique(pairs, return_inverse=True)
        categories[place] = distinct, np.bincount(places, counts)
    pooled = Moments(known, means, squares, np.full(len(known), np.nan))  # Distances to a mean don't add up.
    return Summary(first.clusters, added([part.sizes for part in parts]), pooled, categories)


class Profiles:
    def __init__(self, summary: Summary, features: Sequence[Feature]) -> None:
        self._features, self._sizes, self._moments = features, summary.sizes, summary.moments
        with np.errstate(all="ignore"):
            known, self._mean, squares = self._moments.pooled()
            self._deviation = np.sqrt(squares / (known - 1))
        if (is_wide := np.isinf(squares)).any():
            raise MiningError(f"the range of {show(features[is_wide.argmax()].name)} can't be squared in a DOUBLE.")
        self._shares = {
            place: _shares(*counted, features[place], len(self._sizes)) for place, counted in summary.categories.items()
        }

    def rows(self) -> Iterator[Row]:
        for cluster, size in enumerate(self._sizes.tolist()):
            for place, feature in enumerate(self._features):
                row = {"cluster": cluster, "feature": feature.name, "size": size}
                row["missing"] = size - int(self._moments.known[cluster, place])
                if feature.type != "category":
                    mean, deviation = self._moments.means[cluster, place], self._deviation[place]
                    row["mean"] = mean + (feature.type == "ordinal")
                    row["z_mean"] = (mean - self._mean[place]) / deviation if deviation > 0 else 0 * mean
                if feature.is_labelled and (shares := self._shares[place][cluster]):
                    row["top_value"], row["top_share"] = next(iter(shares.items()))
                    row["shares"] = list(shares.items())
                yield row

    def contrasts(self) -> Iterator[Row]:
        k = len(self._sizes)
        if k * (k - 1) // 2 * len(self._features) > MAX_CONTRASTS:
            raise MiningError(
                f"{k:,} clusters make over {MAX_CONTRASTS:,} contrasts. Filter to the clusters that matter."
            )
        for pair in combinations(range(k), 2):
            rows = [self._contrast(place, *pair) for place in range(len(self._features))]
            rows.sort(key=lambda row: -round(float(np.nan_to_num(row["effect_size"], nan=-1, posinf=1e200)), 9))
            for rank, row in enumerate(rows, 1):
                yield {"cluster_a": pair[0], "cluster_b": pair[1], "rank": rank, **row}

    def _contrast(self, place: int, one: int, other: int) -> Row:
        """Cohen's d for numbers, and his h for the category whose shares differ most."""
        feature = self._features[place]
        if feature.type == "category":
            shares = self._shares[place][one], self._shares[place][other]
            if not all(shares):
                return {"feature": feature.name, "effect_size": np.nan}
            values = list(shares[0] | shares[1])
            a, b = np.array([[own.get(value, 0.0) for value in values] for own in shares])
            effects = 2 * abs(np.arcsin(np.sqrt(a)) - np.arcsin(np.sqrt(b)))
            at = int(np.round(effects, 9).argmax())
            return {
                "feature": feature.name,
                "effect_size": effects[at],
                "value": values[at],
                "mean_a": a[at],
                "mean_b": b[at],
            }
        known, (a, b), squares = (each[[one, other], place] for each in self._moments[:3])
        with np.errstate(divide="ignore", invalid="ignore"):
            effect = 0.0 if a == b else abs(a - b) / np.sqrt(squares.sum() / (known.sum() - 2))
        shift = feature.type == "ordinal"
        return {"feature": feature.name, "effect_size": effect, "mean_a": a + shift, "mean_b": b + shift}


def _shares(pairs: Array, counts: Array, feature: Feature, k: int) -> list[dict[str, float]]:
    """Each cluster's categories, commonest first, as shares of its known values."""
    owners, order = pairs >> 32, np.argsort(-counts, kind="stable")
    parts = counts / np.bincount(owners, counts)[owners]
    shares: list[dict[str, float]] = [{} for _ in range(k)]
    for owner, code, share in zip(*(each[order].tolist() for each in (owners, pairs & 0xFFFFFFFF, parts)), strict=True):
        shares[owner][feature.categories[code]] = share
    return shares


def variances(summary: Summary, axes: Sequence[tuple[str, int, float]]) -> Iterator[Row]:
    """`axes` are each feature's name, how many axes it has, and its factor. The overall row is in scaled units."""
    found, rows, k = summary.moments, summary.sizes.sum(), len(summary.sizes)
    within, total, start = found.squares.sum(axis=0), found.pooled()[2], 0
    parts = []
    for name, count, factor in axes:
        parts.append((name, within[start : start + count].sum(), total[start : start + count].sum(), factor**2 or 1.0))
        start += count
    for name, inside, whole, unit in (*parts, ("(overall)", within.sum(), total.sum(), len(axes))):
        with np.errstate(divide="ignore", invalid="ignore"):
            yield {
                "feature": name,
                "total_std": np.sqrt(whole / unit / (rows - 1)),
                "within_std": np.sqrt(inside / unit / (rows - k)),
                "r_squared": (whole - inside) / whole,
                "r_squared_ratio": (whole - inside) / inside,
            }
