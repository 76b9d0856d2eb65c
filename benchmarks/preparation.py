"""The preparation functions against pandas and scikit-learn, on synthetic data."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.clustering import blobs, matrix
from benchmarks.clustering_methods import answer
from benchmarks.harness import Workload, bare, in_sql, store


def scikit_learn_pca(connection, scaled, kept):
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    points = matrix(connection)
    with bare():
        scores = PCA(5, copy=False).fit_transform(
            StandardScaler(copy=False).fit_transform(points) if scaled else points
        )
    del points
    pcs = pa.table({f"pc{place}": own for place, own in enumerate(scores.T, 1)})
    store(connection, "FROM t POSITIONAL JOIN pcs" if kept == "*" else "FROM pcs", pcs=pcs)


PCA = [
    Workload(
        f"2,000,000 x 50, scale {scale}, {'all columns' if kept == '*' else 'components only'}",
        partial(blobs, rows=2_000_000, axes=50, k=8, spread=3),
        {
            "dbmine": in_sql(f"SELECT {kept} FROM pca(t, 5, scale := '{scale}')"),
            "scikit-learn": partial(scikit_learn_pca, scaled=scale == "zscore", kept=kept),
        },
        answer("SELECT round(stddev(pc1), 3), round(stddev(pc5), 3) FROM result"),
    )
    for scale, kept in (("zscore", "*"), ("zscore", "COLUMNS('^pc')"), ("none", "*"))
]

NUMBERS = ["a", "b", "c", "d"]


def table(connection):
    """Two million rows: four skewed numbers, of which two lack a twentieth of their values, a word and a class."""
    connection.execute(
        """CREATE TABLE t AS
        WITH drawn AS (SELECT range AS id, [(hash(id, n) % 1000003 + 1) / 1000004 FOR n IN range(8)] AS u FROM range(2000000))
        SELECT id, if(u[5] < 0.05, NULL, -ln(u[1])) AS a, if(u[6] < 0.05, NULL, 100 * u[2] * u[1]) AS b, exp(3 * u[3]) AS c,
            u[4] - u[3] AS d, if(u[7] < 0.05, NULL, 'item ' || (500 * u[7] ** 2)::INT) AS word, u[3] + u[8] > 1 AS y
        FROM drawn;
        CREATE TABLE kinds AS SELECT 'item ' || range AS child, 'kind ' || range % 20 AS parent FROM range(501)"""
    )


def with_pandas(compute, columns="a, b, c, d", query="FROM t POSITIONAL JOIN made"):
    """Only the columns that are needed leave DuckDB, and only the new ones come back."""

    def contestant(connection):
        frame = connection.sql(f"SELECT {columns} FROM t").df()
        with bare():
            made = compute(frame)
        store(connection, query, made=pa.Table.from_pandas(made, preserve_index=False))

    return contestant


def binned(frame):
    import pandas as pd

    cuts = {name: pd.qcut(frame[name], 4) for name in frame}
    labels = {f"label_{name}": own.cat.rename_categories(str) for name, own in cuts.items()}
    return pd.DataFrame({f"bin_{name}": own.cat.codes + 1 for name, own in cuts.items()} | labels)


def flagged(frame):
    return flagged_beyond(frame, *(own for _, own in frame.quantile([0.25, 0.75]).iterrows()))


def flagged_beyond(frame, lower, upper):
    scores = np.maximum(lower - frame, frame - upper).clip(lower=0) / (upper - lower)
    highest = scores.max(axis=1)
    return highest.to_frame("outlier_score").assign(
        is_outlier=highest > 1.5, outlier_feature=scores.idxmax(axis=1).where(highest > 1.5)
    )


def relevant(frame):
    """With ten quantile bins, which is less work than a supervised cut."""
    import pandas as pd
    from scipy.stats import chi2_contingency
    from sklearn.metrics import mutual_info_score

    tables = {
        name: pd.crosstab(pd.qcut(frame[name], 10, labels=False) if name in NUMBERS else frame[name], frame.y)
        for name in [*NUMBERS, "word"]
    }
    figures = [
        (name, mutual_info_score(None, None, contingency=own.to_numpy()), chi2_contingency(own)[0])
        for name, own in tables.items()
    ]
    return pd.DataFrame(figures, columns=["feature", "info_gain", "chi_squared"])


def split(frame):
    from sklearn.model_selection import train_test_split

    is_test = np.zeros(len(frame), bool)
    is_test[train_test_split(np.arange(len(frame)), test_size=0.3, stratify=frame.y)[1]] = True
    return frame[[]].assign(is_test=is_test)


def robust(frame):
    gaps = frame.a - frame.a.median()
    return (gaps / (1.482602218505602 * gaps.abs().median())).to_frame("scaled")


def correlated(frame, method):
    return (
        frame.corr(method).where(np.triu(np.ones((4, 4), bool), 1)).stack().dropna().rename("correlation").reset_index()
    )


_NUMBERS_AND_WORD, _ONLY = ", ".join([*NUMBERS, "word"]), "FROM made"
_KINDS = {f"item {number}": f"kind {number % 20}" for number in range(501)}
PREPARATION = [
    Workload(name, table, {"dbmine": in_sql(query), "pandas": peer}, answer(f"SELECT {summary} FROM result"), target=1)
    for name, query, peer, summary in [
        (
            "impute",
            "FROM impute(t, exclude := 'y')",
            with_pandas(
                lambda frame: frame.fillna({**frame[NUMBERS].mean(), "word": frame.word.mode()[0]}),
                _NUMBERS_AND_WORD,
                "SELECT id, made.*, y FROM t POSITIONAL JOIN made",
            ),
            "round(sum(a + b)), count(word)",
        ),
        ("discretize", f"FROM discretize(t, {NUMBERS})", with_pandas(binned), "count(*)"),
        (
            "generalize",
            "FROM generalize(t, 'word', kinds)",
            with_pandas(lambda frame: frame.word.map(_KINDS).to_frame("ancestor"), "word"),
            "count(ancestor), sum(hash(ancestor))::TEXT",
        ),
        ("outliers", "FROM outliers(t)", with_pandas(flagged), "count(outlier_feature), round(sum(outlier_score))"),
        *(
            (
                f"correlations, {method}",
                f"FROM correlations(t, '{method}')",
                with_pandas(partial(correlated, method=method), query=_ONLY),
                "round(sum(correlation), 8)",
            )
            for method in ("pearson", "spearman")
        ),
        (
            "feature_relevance",
            "FROM feature_relevance(t, 'y')",
            with_pandas(relevant, _NUMBERS_AND_WORD + ", y", _ONLY),
            "arg_max(feature, info_gain)",
        ),
        (
            "train_test_split",
            "FROM train_test_split(t, stratify := 'y')",
            with_pandas(split, "y", "SELECT t.*, if(is_test, 'test', 'train') AS split FROM t POSITIONAL JOIN made"),
            "count_if(split = 'test')::INT",
        ),
        (
            "minmax",
            "SELECT *, minmax(a) AS scaled FROM t",
            with_pandas(
                lambda frame: ((frame.a - frame.a.min()) / (frame.a.max() - frame.a.min())).to_frame("scaled"), "a"
            ),
            "round(sum(scaled))",
        ),
        (
            "robust_zscore",
            "SELECT *, robust_zscore(a) AS scaled FROM t",
            with_pandas(
                robust,
                "a",
            ),
            "round(sum(scaled))",
        ),
        (
            "ordinal_score",
            "SELECT *, ordinal_score(word[1:4], ['kind', 'item']) AS scaled FROM t",
            with_pandas(
                lambda frame: frame.level.map({"kind": 0.0, "item": 1.0}).to_frame("scaled"), "word[1:4] AS level"
            ),
            "sum(scaled)",
        ),
    ]
]
