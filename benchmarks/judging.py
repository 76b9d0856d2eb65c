"""Evaluation, profiles and stored models against pandas and scikit-learn, on two million synthetic rows."""

import numpy as np
import pandas as pd

from benchmarks.clustering_methods import answer
from benchmarks.harness import Workload, in_sql
from benchmarks.preparation import NUMBERS, with_pandas

_ONLY = "FROM made"
_fitted = {}


def table(connection):
    connection.execute(
        """CREATE TABLE t AS
        WITH drawn AS (SELECT range AS id, [(hash(id, n) % 1000003 + 1) / 1000004 FOR n IN range(6)] AS u FROM range(2000000))
        SELECT id, (1 + id % 5)::INT AS cluster, 3 * cluster - ln(u[1]) AS a, 100 * u[2] * u[1] AS b, exp(3 * u[3]) AS c,
            u[4] - u[3] AS d, (u[3] + u[5] > 1)::INT AS y, round(u[3], 4) AS score, (score > 0.5)::INT AS prediction
        FROM drawn"""
    )


def with_models(connection):
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    table(connection)
    sample = connection.sql("SELECT a, b, c, d FROM t LIMIT 100000").df()
    _fitted["centres"] = make_pipeline(StandardScaler(), KMeans(8, random_state=0)).fit(sample)
    _fitted["axes"] = make_pipeline(StandardScaler(), PCA(2)).fit(sample)
    if connection.sql("FROM duckdb_functions() WHERE function_name = 'pca_fit'").fetchall():
        connection.execute(
            "CREATE TABLE centres AS FROM kmeans_fit('sample', 8); CREATE TABLE axes AS FROM pca_fit('sample', 2)"
        )


def evaluated(frame):
    from sklearn import metrics

    figures = (metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.cohen_kappa_score)
    return pd.DataFrame(
        [[each(frame.y, frame.prediction) for each in figures]], columns=["accuracy", "balanced", "kappa"]
    )


def by_class(frame):
    from sklearn.metrics import precision_recall_fscore_support

    found = precision_recall_fscore_support(frame.y, frame.prediction)
    return pd.DataFrame(dict(zip(("precision", "recall", "f1", "n"), found, strict=True)))


def curve(frame):
    from sklearn.metrics import roc_curve

    found = roc_curve(frame.y, frame.score, drop_intermediate=False)
    return pd.DataFrame(dict(zip(("false_positive_rate", "true_positive_rate", "threshold"), found, strict=True)))


def lifts(frame):
    return (frame.y.groupby(pd.qcut(frame.score, 10, labels=False)).mean() / frame.y.mean()).to_frame("lift")


def quality(frame):
    from sklearn import metrics

    points = ((frame[NUMBERS] - frame[NUMBERS].mean()) / frame[NUMBERS].std()).to_numpy()
    row = {
        "pseudo_f": metrics.calinski_harabasz_score(points, frame.cluster),
        "davies_bouldin": metrics.davies_bouldin_score(points, frame.cluster),
        "silhouette": metrics.silhouette_score(points, frame.cluster, sample_size=10_000),
    }
    return pd.DataFrame([row])


def profile(frame):
    means = frame.groupby("cluster").mean()
    return pd.DataFrame(
        {"mean": means.stack(), "z_mean": ((means - frame[NUMBERS].mean()) / frame[NUMBERS].std()).stack()}
    )


def explained(frame):
    groups = frame.groupby("cluster")
    within = groups.var(ddof=0).mul(groups.size(), axis=0).sum()
    return (1 - within / (frame[NUMBERS].var(ddof=0) * len(frame))).to_frame("r_squared")


def nearest(frame):
    distances = _fitted["centres"].transform(frame)
    labels = distances.argmin(axis=1)
    return pd.DataFrame({"new_cluster": labels, "new_cluster_distance": distances[np.arange(len(labels)), labels]})


_JUDGED, _LABELLED = "y, prediction", "a, b, c, d, cluster"
JUDGING = [
    Workload(
        name,
        setup,
        {"dbmine": in_sql(f"FROM {name}({given})"), "pandas": peer},
        answer(f"SELECT {summary} FROM result"),
        target=1,
    )
    for name, setup, given, peer, summary in [
        ("evaluate", table, "t, 'y'", with_pandas(evaluated, _JUDGED, _ONLY), "round(kappa, 9)"),
        ("class_metrics", table, "t, 'y'", with_pandas(by_class, _JUDGED, _ONLY), "round(sum(f1), 9)"),
        (
            "confusion_matrix",
            table,
            "t, 'y'",
            with_pandas(lambda frame: frame.value_counts().reset_index(), _JUDGED, _ONLY),
            "max(count)",
        ),
        ("roc_curve", table, "t, 'y', 1", with_pandas(curve, "y, score", _ONLY), "round(sum(true_positive_rate), 6)"),
        ("lift_table", table, "t, 'y', 1", with_pandas(lifts, "y, score", _ONLY), "round(max(lift), 2)"),
        (
            "cluster_quality",
            table,
            f"t, features := {NUMBERS}",
            with_pandas(quality, _LABELLED, _ONLY),
            "round(pseudo_f, 3)",
        ),
        (
            "cluster_profile",
            table,
            f"t, features := {NUMBERS}",
            with_pandas(profile, _LABELLED, _ONLY),
            "round(sum(mean), 6)",
        ),
        (
            "cluster_variance",
            table,
            f"t, features := {NUMBERS}",
            with_pandas(explained, _LABELLED, _ONLY),
            "round(max(r_squared), 9)",
        ),
        (
            "cluster_predict",
            with_models,
            "centres, t, prefix := 'new_'",
            with_pandas(nearest),
            "count(DISTINCT new_cluster)",
        ),
        (
            "pca_transform",
            with_models,
            "axes, t",
            with_pandas(lambda frame: pd.DataFrame(_fitted["axes"].transform(frame), columns=["pc1", "pc2"])),
            "round(stddev(pc1), 3)",
        ),
    ]
]
