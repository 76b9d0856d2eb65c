"""What each cluster is like, feature by feature, and how two differ. Labels count from 0 with no gaps."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from dbmine.clustering.quality import moments
from dbmine.errors import MiningError, show
from dbmine.features.selection import Feature

Array = np.ndarray
Row = dict[str, Any]
MAX_CONTRASTS = 1_000_000


class Profiles:
    def __init__(self, values: Array, features: Sequence[Feature], labels: Array, k: int) -> None:
        self._features, self._sizes = features, np.bincount(labels, minlength=k)
        with np.errstate(all="ignore"):
            self._moments = moments(values, labels, k)
            known, self._mean, squares = self._moments.pooled()
            self._deviation = np.sqrt(squares / (known - 1))
        if (is_wide := np.isinf(squares)).any():
            raise MiningError(f"the range of {show(features[is_wide.argmax()].name)} can't be squared in a DOUBLE.")
        self._shares = {
            place: _shares(values[:, place], feature, labels, k)
            for place, feature in enumerate(features)
            if feature.is_labelled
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


def _shares(codes: Array, feature: Feature, labels: Array, k: int) -> list[dict[str, float]]:
    """Each cluster's categories, commonest first, as shares of its known values."""
    is_known = codes == codes
    pairs, counts = np.unique(
        labels[is_known].astype(np.int64) << 32 | codes[is_known].astype(np.int64), return_counts=True
    )
    totals, order = np.bincount(pairs >> 32, counts, k), np.argsort(-counts, kind="stable")
    shares: list[dict[str, float]] = [{} for _ in range(k)]
    for pair, share in zip(pairs[order].tolist(), (counts / totals[pairs >> 32])[order].tolist(), strict=True):
        shares[pair >> 32][feature.categories[pair & 0xFFFFFFFF]] = share
    return shares


def variances(points: Array, labels: Array, k: int, axes: Sequence[tuple[str, int, float]]) -> Iterator[Row]:
    """`axes` are each feature's name, how many axes it has, and its factor. The overall row is in scaled units."""
    found, rows = moments(points, labels, k), len(labels)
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
