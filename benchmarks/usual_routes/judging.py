"""Judging predictions: scikit-learn's metrics for one table, and pandas' groupby for many groups.

The classes leave DuckDB as flags, since scikit-learn's metrics are many times slower on text.
"""

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.judging import by_class, curve, evaluated
from benchmarks.usual_routes.case import Route, to_arrow

_ACTUAL, _PREDICTED = "y = 'yes' AS y", "prediction = 'yes' AS prediction"


def _scored(case):
    return case.frame([_ACTUAL, _PREDICTED, "probabilities['yes'] AS score"], "scored")


def _tallies(frame):
    """For each shop: its rows, its actual, predicted and true positives, and the area under its curve, by ranks."""
    shop, shops = pd.factorize(frame.shop_id)
    ranks = frame.score.groupby(shop).rank() * frame.y
    parts = {"n": 1, "actual": frame.y, "predicted": frame.prediction, "hits": frame.y & frame.prediction}
    sums = pd.DataFrame(parts | {"ranks": ranks}).groupby(shop).sum().set_axis(shops)
    auc = (sums.ranks - sums.actual * (sums.actual + 1) / 2) / (sums.actual * (sums.n - sums.actual))
    return sums.n, sums.actual, sums.predicted, sums.hits, auc


def evaluate(case):
    frame = _scored(case)
    error = (frame.y - frame.score).abs()
    losses = pd.DataFrame({"mae": error, "rmse": error**2, "log_loss": -np.log((1 - error).clip(lower=1e-15))})
    if case.keys:
        n, actual, predicted, hits, auc = _tallies(frame)
        true_negatives, share = n - actual - predicted + hits, actual / n
        accuracy, chance = (hits + true_negatives) / n, (actual * predicted + (n - actual) * (n - predicted)) / n**2
        found = losses.groupby(frame.shop_id).mean().assign(auc=auc, accuracy=accuracy)
        found["balanced"] = (hits / actual + true_negatives / (n - actual)) / 2
        found["kappa"] = (accuracy - chance) / (1 - chance)
    else:
        found = evaluated(frame).assign(**losses.mean(), auc=metrics.roc_auc_score(frame.y, frame.score))
        share = frame.y.mean()
    spread = share * (1 - share)
    found = found.assign(rmse=found.rmse**0.5, rae=found.mae / (2 * spread), rrse=(found.rmse / spread) ** 0.5)
    return to_arrow(found.reset_index())


def class_metrics(case):
    frame = _scored(case)
    if not case.keys:
        return to_arrow(by_class(frame).assign(auc=metrics.roc_auc_score(frame.y, frame.score)))
    n, actual, predicted, hits, auc = _tallies(frame)

    def of_class(actual, predicted, hits):
        figures = {"n": actual, "precision": hits / predicted, "recall": hits / actual, "auc": auc}
        figures |= {"f1": 2 * hits / (actual + predicted), "false_positive_rate": (predicted - hits) / (n - actual)}
        return pd.DataFrame(figures)[actual + predicted > 0]

    no = of_class(n - actual, n - predicted, n - actual - predicted + hits)
    return to_arrow(pd.concat({"no": no, "yes": of_class(actual, predicted, hits)}, names=["class"]).reset_index())


def confusion_matrix(case):
    counts = case.frame(["y", "prediction"], "scored").value_counts(sort=False)
    return to_arrow(counts.reindex(pd.MultiIndex.from_product(counts.index.levels), fill_value=0).reset_index())


def roc_curve(case):
    frame = case.frame([_ACTUAL, "score"], "scored")
    if not case.keys:
        return to_arrow(curve(frame))
    counts = frame.groupby(["shop_id", "score"]).y.agg(["sum", "size"])[::-1]
    origins = pd.DataFrame(0, pd.MultiIndex.from_product([counts.index.levels[0], [np.inf]]), counts.columns)
    counts = pd.concat([origins, counts]).rename_axis(["shop_id", "threshold"])
    shops = pd.DataFrame({"true": counts["sum"], "false": counts["size"] - counts["sum"]}).groupby(level=0)
    found = shops.cumsum()
    rates = (found / shops.transform("sum")).add_suffix("_positive_rate")
    return to_arrow(found.assign(**rates, precision=found.true / (found.true + found.false)).reset_index())


def lift_table(case):
    """By rank, since `qcut` can't cut a tree's few distinct scores into ten."""
    frame = case.frame([_ACTUAL, "score"], "scored").sort_values("score", ascending=False)
    if case.keys:
        shops = frame.groupby("shop_id")
        frame["decile"] = shops.cumcount() * 10 // shops.y.transform("size") + 1
    else:
        frame["decile"] = np.arange(len(frame)) * 10 // len(frame) + 1
    found = frame.groupby([*case.keys, "decile"]).agg(
        n=("y", "size"), positives=("y", "sum"), min_score=("score", "min"), max_score=("score", "max")
    )
    counts = found[["n", "positives"]].groupby(case.keys or (lambda _: 0))
    so_far, total = counts.cumsum(), counts.transform("sum")
    rate, usual = found.positives / found.n, total.positives / total.n
    found = found.assign(response_rate=rate, lift=rate / usual, cumulative_lift=so_far.positives / so_far.n / usual)
    return to_arrow(found.assign(captured=so_far.positives / total.positives).reset_index())


ROUTES = {
    "evaluate": Route("`sklearn.metrics`, or `groupby`", evaluate),
    "class_metrics": Route("`sklearn.metrics`, or `groupby`", class_metrics),
    "confusion_matrix": Route("`value_counts`", confusion_matrix),
    "roc_curve": Route("`roc_curve`, or `groupby.cumsum`", roc_curve),
    "lift_table": Route("`sort_values`, `groupby`", lift_table),
}
