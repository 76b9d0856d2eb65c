"""Preparing a table, by pandas and scikit-learn."""

from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import xlogy
from scipy.stats import chi2
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.preparation import binned, flagged, flagged_beyond, split
from benchmarks.usual_routes.case import Route, appended, fitting, labelling, standardized, to_arrow


def impute(case):
    table = case.whole()
    numbers, words = ([name for name in own if table[name].null_count] for own in (case.numbers, case.words))
    frame = table.select(case.keys + numbers + words).to_pandas()
    if case.keys:
        fills = dict(frame.groupby("shop_id")[numbers].transform("mean").items())
        for word in words:
            modes = frame[["shop_id", word]].value_counts().reset_index().drop_duplicates("shop_id")
            fills[word] = frame.shop_id[frame[word].isna()].map(modes.set_index("shop_id")[word])
    else:
        fills = {name: frame[name].mean() for name in numbers} | {name: frame[name].mode()[0] for name in words}
    filled = {name: frame[name].fillna(fill) for name, fill in fills.items()}
    return to_arrow({name: filled.get(name, table[name]) for name in table.column_names})


def _shops(table):
    return pd.factorize(table["shop_id"].to_pandas())[0]


def discretize(case):
    table = case.whole()
    frame = table.select(case.numbers).to_pandas()
    if not case.keys:
        return appended(table, binned(frame))
    shop, made = _shops(table), {}
    quartiles = frame.groupby(shop).quantile([0, 0.25, 0.5, 0.75, 1])
    for name, values in frame.items():
        edges, values = quartiles[name].to_numpy().reshape(-1, 5), values.to_numpy()
        bins, lacking = (values[:, None] > edges[shop, 1:4]).sum(axis=1), np.isnan(values)
        labels = pa.array([f"({own[at]:.4g}, {own[at + 1]:.4g}]" for own in edges.tolist() for at in range(4)])
        made[f"bin_{name}"] = pa.array(bins + 1, mask=lacking)
        made[f"label_{name}"] = labels.take(pa.array(4 * shop + bins, mask=lacking))
    return appended(table, made)


def generalize(case):
    table, parents = case.whole(), case.frame(["child", "parent"], "kinds").set_index("child").parent
    return appended(table, {"ancestor": table["plan"].to_pandas().map(parents)})


def outliers(case):
    table = case.whole()
    frame = table.select(case.numbers).to_pandas()
    if not case.keys:
        return appended(table, flagged(frame))
    shops = frame.groupby(_shops(table))
    return appended(table, flagged_beyond(frame, *(shops.transform("quantile", share) for share in (0.25, 0.75))))


def correlations(case):
    frame, width = case.frame(case.numbers), len(case.numbers)
    known, (a, b) = frame[case.numbers].notna(), np.triu_indices(width, 1)
    if case.keys:
        matrices = frame.groupby("shop_id").corr().to_numpy().reshape(-1, width, width)
        both = pd.DataFrame({(one, other): known[one] & known[other] for one, other in combinations(known, 2)})
        counts = both.groupby(frame.shop_id).sum()
        keys = {"shop_id": counts.index.repeat(len(a))}
    else:
        known = known.to_numpy(np.float32)
        matrices, counts, keys = frame.corr().to_numpy()[None], (known.T @ known)[a, b], {}
    found, names = matrices[:, a, b].ravel(), pa.array(case.numbers)
    pairs = {"a": names.take(np.tile(a, len(matrices))), "b": names.take(np.tile(b, len(matrices)))}
    return to_arrow(keys | pairs | {"correlation": found, "redundant": abs(found) >= 0.9, "n": np.ravel(counts)})


def _dependence(counts):
    """For each group's table of values by classes."""
    n, by_value, by_class = (counts.sum(axis, keepdims=True) for axis in ((1, 2), 2, 1))
    expected = by_value * by_class / n
    gain = np.nansum(xlogy(counts / n, counts / expected), axis=(1, 2))
    chi_squared = np.nansum((counts - expected) ** 2 / expected, axis=(1, 2))
    return {
        "info_gain": gain / np.log(2),
        "gain_ratio": gain / -xlogy(by_value / n, by_value / n).sum(axis=(1, 2)),
        "chi_squared": chi_squared,
        "p_value": chi2.sf(chi_squared, (by_value > 0).sum(axis=(1, 2)) - 1),
    }


def feature_relevance(case):
    """With ten quantile bins, which is less work than a supervised cut."""
    frame, parts = case.frame(case.numbers + case.words), []
    shop, shops = pd.factorize(frame.pop("shop_id")) if case.keys else (0, [None])
    label = pd.factorize(frame.pop("y"))[0]
    for name, values in frame.items():
        if name in case.words:
            bins = pd.factorize(values)[0] + 1
        elif case.keys:
            bins = np.ceil(10 * values.groupby(shop).rank(pct=True)).fillna(0).to_numpy(int)
        else:
            bins = (pd.qcut(values, 10, labels=False, duplicates="drop") + 1).fillna(0).to_numpy(int)
        shape = (len(shops), bins.max() + 1, 2)
        counts = np.bincount((shop * shape[1] + bins) * 2 + label, minlength=np.prod(shape)).reshape(shape)
        keys = {"shop_id": shops} if case.keys else {}
        parts.append(to_arrow(keys | {"feature": pa.repeat(name, len(shops))} | _dependence(counts[:, 1:])))
    return pa.concat_tables(parts)


def _components(scores):
    return {"pc1": scores[:, 0], "pc2": scores[:, 1]}


def _stored_axes(case):
    return make_pipeline(StandardScaler(), PCA(2)).fit(case.frame(case.numbers).dropna().to_numpy())


def pca_transform(case, model):
    return labelling(lambda points: _components(model.transform(points)))(case)


def pca_loadings(case, model):
    axes, component = model[1], np.arange(2).repeat(len(case.numbers))
    shares = axes.explained_variance_ratio_
    variances = {"variance": axes.explained_variance_, "explained": shares, "cumulative": shares.cumsum()}
    loadings = {"component": component + 1, "feature": np.tile(case.numbers, 2), "loading": axes.components_.ravel()}
    return to_arrow(loadings | {name: own[component] for name, own in variances.items()})


def train_test_split(case):
    table = case.whole()
    classes = pd.DataFrame({"y": pd.factorize(table["y"].to_pandas())[0]})
    if case.keys:
        strata = classes.assign(shop=_shops(table)).sample(frac=1, random_state=0).groupby(["shop", "y"])
        is_test = (strata.cumcount() < 0.3 * strata.y.transform("size")).sort_index()
    else:
        is_test = split(classes).is_test
    return appended(table, {"split": pa.array(["train", "test"]).take(is_test.to_numpy(np.int8))})


ROUTES = {
    "impute": Route("`fillna`", impute),
    "discretize": Route("`qcut`, or `groupby.quantile`", discretize),
    "generalize": Route("`map`", generalize),
    "outliers": Route("`quantile`, `idxmax`", outliers),
    "correlations": Route("`corr`", correlations),
    "feature_relevance": Route("`qcut`, `bincount`", feature_relevance),
    "pca": Route("`PCA`", labelling(lambda points: _components(PCA(2).fit_transform(standardized(points))))),
    "pca_fit": Route("`PCA`", fitting(lambda points: PCA(2).fit(standardized(points)))),
    "pca_transform": Route("`PCA.transform`", pca_transform, _stored_axes),
    "pca_loadings": Route("`components_`", pca_loadings, _stored_axes),
    "train_test_split": Route("`train_test_split`, or a shuffled `cumcount`", train_test_split),
}
