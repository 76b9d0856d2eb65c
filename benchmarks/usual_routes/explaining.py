"""Judging and describing clusters, by scikit-learn's metrics and pandas' groupby."""

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn import metrics

from benchmarks.usual_routes.case import Route, appended, standardized, to_arrow
from benchmarks.usual_routes.clusters import fit_kmeans

SILHOUETTE_ROWS = 10_000


def _scores(points, labels):
    sample = SILHOUETTE_ROWS if len(points) > SILHOUETTE_ROWS else None
    return {
        "pseudo_f": metrics.calinski_harabasz_score(points, labels),
        "davies_bouldin": metrics.davies_bouldin_score(points, labels),
        "silhouette": metrics.silhouette_score(points, labels, sample_size=sample, random_state=0),
    }


def choose_k(case):
    rows = []
    for key, _, points in case.complete_groups(case.fetch(case.numbers)):
        scaled = standardized(points)
        for k in range(2, 7):
            model = fit_kmeans(scaled, k)
            rows.append({"shop_id": key, "k": k, "sse": model.inertia_, **_scores(scaled, model.labels_)})
    return pa.Table.from_pylist(rows)


def _labelled(case, columns):
    return case.fetch(["cluster", *columns], f"{case.labelled} WHERE cluster IS NOT NULL")


def cluster_quality(case):
    table = _labelled(case, case.numbers)
    labels, groups = table["cluster"].to_numpy(), case.complete_groups(table)
    return pa.Table.from_pylist(
        [{"shop_id": key, **_scores(standardized(points), labels[own])} for key, own, points in groups]
    )


def _overall(case, frame, statistic, index):
    """A statistic of each number in the whole group, for each row of `index`."""
    if not case.keys:
        return frame[case.numbers].agg(statistic).to_numpy()
    return frame.groupby(case.keys)[case.numbers].agg(statistic).reindex(index.get_level_values(0)).to_numpy()


def _long(index, features, columns):
    """A row for each entry of `index` and each feature, from matrices."""
    keys = to_arrow(index.to_frame()).take(np.arange(len(index)).repeat(len(features)))
    names = pa.array(features).take(np.tile(np.arange(len(features)), len(index)))
    return appended(keys, {"feature": names} | {name: np.ravel(values) for name, values in columns.items()})


def _shares(clusters, word):
    counts = clusters[word].value_counts(sort=False).unstack(fill_value=0).reindex(clusters.size().index, fill_value=0)
    known = counts.sum(axis=1)
    return counts.columns.to_numpy(), counts.div(known, axis=0).to_numpy(), known.to_numpy()


def cluster_profile(case):
    frame = _labelled(case, case.numbers + case.words).to_pandas()
    clusters = frame.groupby([*case.keys, "cluster"])
    means, sizes = clusters[case.numbers].mean(), clusters.size().to_numpy()
    z_means = (means - _overall(case, frame, "mean", means.index)) / _overall(case, frame, "std", means.index)
    missing = sizes[:, None] - clusters[case.numbers].count()
    figures = {"size": sizes.repeat(len(case.numbers)), "mean": means, "z_mean": z_means, "missing": missing}
    parts = [_long(means.index, case.numbers, figures)]
    for word in case.words:
        values, shares, known = _shares(clusters, word)
        figures = {"size": sizes, "top_value": values[shares.argmax(1)], "top_share": shares.max(1)}
        parts.append(_long(means.index, [word], figures | {"missing": sizes - known}))
        offsets = np.arange(0, shares.size + 1, len(values))
        parts[-1] = appended(parts[-1], {"shares": pa.ListArray.from_arrays(offsets, shares.ravel())})
    return pa.concat_tables(parts, promote_options="permissive")


def cluster_contrast(case):
    clusters = _labelled(case, case.numbers + case.words).to_pandas().groupby([*case.keys, "cluster"])
    means, variances, counts = (clusters[case.numbers].agg(each) for each in ("mean", "var", "count"))
    places = means.index.to_frame(index=False).reset_index(names="place")
    pairs = places.merge(places, suffixes=("_a", "_b"), **({"on": case.keys} if case.keys else {"how": "cross"}))
    pairs = pairs[pairs.cluster_a < pairs.cluster_b]
    a, b = pairs.pop("place_a").to_numpy(), pairs.pop("place_b").to_numpy()
    means, freedom = means.to_numpy(), counts.to_numpy() - 1
    squares = variances.fillna(0).to_numpy() * freedom
    pooled = np.sqrt((squares[a] + squares[b]) / (freedom[a] + freedom[b]))
    parts = [(abs(means[a] - means[b]) / pooled, means[a], means[b])]
    for word in case.words:
        shares = _shares(clusters, word)[1]
        angles = 2 * np.arcsin(np.sqrt(shares))
        value = abs(shares[a] - shares[b]).argmax(axis=1)
        parts.append((abs(angles[a, value] - angles[b, value]), shares[a, value], shares[b, value]))
    effects, mean_a, mean_b = map(np.column_stack, zip(*parts, strict=True))
    figures = {"rank": (-effects).argsort().argsort() + 1, "effect_size": effects, "mean_a": mean_a, "mean_b": mean_b}
    return _long(pd.MultiIndex.from_frame(pairs), case.numbers + case.words, figures)


def cluster_variance(case):
    frame = _labelled(case, case.numbers).to_pandas().dropna()
    clusters = frame.groupby([*case.keys, "cluster"])
    sizes, groups = clusters.size(), {"level": 0} if case.keys else {"by": lambda _: 0}
    within = clusters.var(ddof=0).mul(sizes, axis=0).groupby(**groups).sum()
    rows, k = (sizes.groupby(**groups).agg(each).to_numpy()[:, None] for each in ("sum", "size"))
    index = within.index.rename("shop_id")
    total = np.atleast_2d(_overall(case, frame, "var", index))
    unexplained = within.to_numpy() / (total * (rows - 1))
    total = np.column_stack([total, np.ones(len(total))])  # The overall row is in scaled units.
    unexplained = np.column_stack([unexplained, unexplained.mean(axis=1)])
    figures = {"total_std": np.sqrt(total), "within_std": np.sqrt(total * unexplained * (rows - 1) / (rows - k))}
    figures["r_squared"] = 1 - unexplained
    return _long(index, [*case.numbers, "(overall)"], figures | {"r_squared_ratio": 1 / unexplained - 1})


ROUTES = {
    "choose_k": Route("`KMeans` and three scores for each k", choose_k),
    "cluster_quality": Route("`silhouette_score` and two more", cluster_quality),
    "cluster_profile": Route("`groupby`, `value_counts`", cluster_profile),
    "cluster_contrast": Route("`groupby`, `merge`", cluster_contrast),
    "cluster_variance": Route("`groupby.var`", cluster_variance),
}
