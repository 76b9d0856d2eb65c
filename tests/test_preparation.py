"""Each preparation function against an independent calculation."""

import math
from decimal import Decimal
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import mutual_info_score

from tests.helpers import column, create, records, refused, rows, types, value
from tests.random_tables import create_points


@pytest.fixture
def frame(con):
    chance = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "a": chance.lognormal(size=5000),
            "b": chance.integers(0, 9, 5000).astype(float),
            "shop": chance.integers(3, size=5000),
        }
    )
    table["c"] = table.a * 2 + chance.normal(size=5000) + 1e9
    table["word"] = chance.choice(["x", "y", "z"], 5000, p=[0.2, 0.5, 0.3])
    for name in ("a", "b", "word"):
        table.loc[chance.random(5000) < 0.1, name] = None
    con.register("frame", table)
    con.execute("CREATE TABLE t AS FROM frame")
    return table


def test_scalers(con, frame):
    a = frame.a
    found = con.sql("SELECT minmax(a) AS m, minmax(a, -1, high := 5) AS wide, robust_zscore(a) AS r FROM t").df()
    np.testing.assert_allclose(found.m, (a - a.min()) / (a.max() - a.min()))
    np.testing.assert_allclose(found.wide, 6 * found.m - 1, atol=1e-12)
    np.testing.assert_allclose(found.r, (a - a.median()) / stats.median_abs_deviation(a.dropna(), scale="normal"))
    for call in ("minmax(a, 2, 3", "minmax(a, high := 9", "robust_zscore(a"):
        expected = column(con, f"SELECT {call}) FROM t WHERE shop = 1")
        for grouped in (f"{call}, group_by := shop)", f"{call}) OVER (PARTITION BY shop)"):
            assert column(con, f"SELECT {grouped} FROM t QUALIFY shop = 1 ORDER BY rowid") == expected
    assert rows(con, "SELECT minmax(x), robust_zscore(x) FROM unnest([0.1, 0.1, 'nan'::DOUBLE]) AS v(x)") == [
        (0, 0),
        (0, 0),
        (None, None),
    ]
    assert column(con, "SELECT robust_zscore(x) FROM unnest([0, 0, 0, 4]) AS v(x)") == [0, 0, 0, 2]
    refused(con, "SELECT minmax(x) FROM unnest([1, 'inf'::DOUBLE]) AS v(x)", "infinity")


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("method", ["mean", "median", "mode"])
def test_impute(con, frame, method, grouped):
    def mode(own):
        return own.mode().iloc[0]

    found = con.sql(f"FROM impute(t, '{method}'" + ", group_by := 'shop'" * grouped + ")").df()
    groups = frame.groupby(frame.shop * grouped)
    assert list(found.columns) == list(frame.columns) and (found.c == frame.c).all()
    assert found.word.tolist() == frame.word.fillna(groups.word.transform(mode)).tolist()
    for name in "ab":
        np.testing.assert_allclose(
            found[name], frame[name].fillna(groups[name].transform(mode if method == "mode" else method))
        )


def test_impute_types_and_reference(con):
    con.execute(
        """CREATE TABLE t AS FROM (VALUES (1, 1, 0.10, 'nan'::FLOAT, true, 'b'::ENUM('b', 'a'), NULL::INT), (2, 2, 0.10, 3, true, 'a'::ENUM('b', 'a'), NULL),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL)) AS v(id, n, d, f, flag, e, empty)"""
    )
    assert rows(con, "FROM impute(t) OFFSET 2") == [(None, 1.5, 0.1, 3, True, "b", None)]
    assert rows(con, "FROM impute(t, 'mode') OFFSET 2") == [(None, 1, Decimal("0.10"), 3, True, "b", None)]
    assert types(con, "FROM impute(t, 'tree')") == types(con, "FROM impute(t, 'mode')") == types(con, "FROM t")
    assert rows(con, "SELECT n, f FROM impute(t, reference := (SELECT 7 AS n)) OFFSET 2") == [(7, None)]
    assert rows(
        con, "SELECT n FROM impute(t, reference := (SELECT 7 AS n, true AS flag), group_by := 'flag') OFFSET 2"
    ) == [(None,)]
    refused(con, "FROM impute(t, features := ['d'], reference := (SELECT 7 AS n))", "'d'")
    refused(con, "FROM impute(t, reference := (FROM t LIMIT 0))", "no rows")


@pytest.mark.parametrize(
    "options", ["", ", reference := 't'", ", features := ['kind', 'size']", ", group_by := 'shop'"]
)
def test_impute_by_tree(con, options):
    con.execute(
        "CREATE TABLE truth AS SELECT range AS id, hash(id) % 2 AS shop, hash(id, 1) % 300 AS x, if(x < 100, 'low', 'high') AS kind, 10 * x AS size FROM range(3000)"
    )
    con.execute(
        "CREATE TABLE t AS SELECT * REPLACE (if(id % 9 > 0, kind, NULL) AS kind, if(id % 7 > 0, size, NULL) AS size) FROM truth"
    )
    figures = "SELECT avg((own.kind = truth.kind)::INT), max(abs(own.size::INT - truth.size::INT))"
    ((right, worst),) = rows(con, f"{figures} FROM impute(t, 'tree'{options}) AS own JOIN truth USING (id)")
    assert right > 0.998 and worst < 250


def test_discretize_by_quantile_and_width(con):
    values = np.random.default_rng(0).permutation(np.arange(1200) ** 2 / 7)
    create(con, "t", x=[*values, None], same=[5] * 1201)
    assert np.array_equal(
        column(con, "SELECT bins.x FROM discretize(t, ['x'], 6)")[:-1], pd.qcut(values, 6, labels=False) + 1
    )
    assert np.array_equal(
        column(con, "SELECT bins.x FROM discretize(t, ['x'], 5, 'width')")[:-1],
        pd.cut(values, 5, labels=False, right=False) + 1,
    )
    for method in ("quantile", "width", "kmeans"):
        found = rows(con, f"SELECT x, bin_labels FROM discretize(t, ['x', 'same'], method := '{method}')")
        assert found.pop() == (None, {"x": None, "same": "(-inf, inf)"})
        assert all(
            float(low) <= x < float(high) for x, labels in found for low, high in [labels["x"][1:-1].split(", ")]
        )


def test_discretize_at_edges_and_by_reference(con):
    create(con, "t", x=[17, 18, 64, 65], shop=[1, 1, 2, 2])
    assert column(con, "SELECT bin_labels.x FROM discretize(t, ['x'], edges := [18, 65])") == [
        "(-inf, 18)",
        "[18, 65)",
        "[18, 65)",
        "[65, inf)",
    ]
    assert column(
        con, "SELECT bin_labels.x FROM discretize(t, ['x'], edges := {'X': [17.5]}, labels := ['child', 'adult'])"
    ) == ["child", *["adult"] * 3]
    assert column(con, "SELECT bins.x FROM discretize(t, ['x'], 2, group_by := 'shop')") == [1, 2, 1, 2]
    assert column(
        con, "SELECT bins.x FROM discretize((SELECT unnest([-9, 18, 999]) AS x), ['x'], 4, reference := t)"
    ) == [1, 2, 4]
    assert (
        column(
            con, "SELECT bin_labels.day FROM discretize((SELECT DATE '2026-01-01' + x::INT AS day FROM t), ['day'], 2)"
        )[0]
        == "(-inf, 2026-03-06)"
    )
    refused(con, "FROM discretize(t, ['x'], edges := [18, 65], labels := ['a', 'b'])", "3 bins")
    assert value(con, "SELECT bins.x FROM discretize((SELECT 0.7::FLOAT AS x), ['x'], edges := [0.7])") == 2
    refused(con, "FROM discretize(t, ['x'], edges := [65, 18])", "rising")
    refused(con, "FROM discretize(t, ['x'], method := 'mdl')", "target")


@pytest.mark.parametrize("seed", range(4))
def test_kmeans_bins_have_the_least_squares(con, seed):
    values = np.sort(np.random.default_rng(seed).lognormal(size=24).round(1))
    create(con, "t", x=values + seed * 1e6)
    least = min(
        sum(len(part) * part.var() for part in np.split(values, cuts)) for cuts in combinations(range(1, 24), 3)
    )
    found = "SELECT count(*) * var_pop(x) AS squares FROM discretize(t, ['x'], 4, 'kmeans') GROUP BY bins"
    assert sum(column(con, found)) == pytest.approx(least)
    create(con, "t", x=np.random.default_rng(seed).normal(np.repeat([0, 20, 300], [5000, 900, 7])))
    assert column(con, "SELECT count(*) FROM discretize(t, ['x'], 3, 'kmeans') GROUP BY bins ORDER BY bins") == [
        5000,
        900,
        7,
    ]


def plain_mdl(values, classes):
    """The sizes of the bins."""

    def entropy(own):
        return stats.entropy(np.bincount(own), base=2)

    cuts = [at for at in range(1, len(values)) if values[at] > values[at - 1]]
    if not cuts:
        return [len(values)]
    at = min(cuts, key=lambda at: round(at * entropy(classes[:at]) + (len(values) - at) * entropy(classes[at:]), 9))
    parts = classes, classes[:at], classes[at:]
    gain = entropy(classes) - sum(len(own) * entropy(own) for own in parts[1:]) / len(values)
    whole, left, right = (len(set(own)) * entropy(own) for own in parts)
    if gain * len(values) <= math.log2(len(values) - 1) + math.log2(3 ** len(set(classes)) - 2) - whole + left + right:
        return [len(values)]
    return plain_mdl(values[:at], classes[:at]) + plain_mdl(values[at:], classes[at:])


@pytest.mark.parametrize("seed", range(5))
def test_mdl_and_relevance(con, seed):
    chance = np.random.default_rng(seed)
    values = np.sort(chance.normal(size=300).round(1 + seed % 2))
    classes = np.digitize(values + chance.normal(0, 0.3, 300), [-1, 0, 0.7]) % 3
    words = np.where(
        chance.random(300) < 0.2, None, np.array([*"abcd"], object)[(classes + chance.integers(3, size=300)) % 4]
    )
    create(con, "t", x=values, noise=chance.random(300), word=words, y=classes)
    bins = np.array(column(con, "SELECT bins.x FROM discretize(t, ['x'], method := 'mdl', target := 'y')"))
    assert np.bincount(bins)[1:].tolist() == plain_mdl(values, classes)
    found = {name: figures for name, *figures in rows(con, "FROM feature_relevance(t, 'y')")}
    assert list(found) == ["x", "word", "noise"] and found["noise"] == [0, 0, 0, 1]
    for name, codes in (("x", bins), ("word", words.astype(str))):
        gain, test = (
            mutual_info_score(codes, classes) / math.log(2),
            stats.chi2_contingency(pd.crosstab(codes, classes), correction=False),
        )
        assert found[name] == pytest.approx(
            [gain, gain / stats.entropy(np.unique(codes, return_counts=True)[1], base=2), *test[:2]], rel=1e-9, abs=0
        )


def test_generalize(con):
    create(con, "t", item=["brie", "milk", "food", "soap", None])
    create(
        con,
        "kinds",
        child=["brie", "cheese", "milk", "dairy", "unused", "unused"],
        parent=["cheese", "dairy", "dairy", "food", "a", "b"],
    )
    for steps, expected in (
        (1, ["cheese", "dairy", "food"]),
        (2, ["dairy", "food", "food"]),
        (2_000_000_000, ["food"] * 3),
    ):
        assert column(con, f"SELECT ancestor FROM generalize(t, 'item', kinds, steps := {steps})") == [
            *expected,
            None,
            None,
        ]
    assert column(con, "SELECT ancestor FROM generalize((SELECT 5 AS x), 'x', (SELECT 5, 50))") == [50]
    assert column(con, "SELECT ancestor FROM generalize(t, 'item', (FROM kinds LIMIT 0))") == [None] * 5
    con.execute("INSERT INTO kinds VALUES ('milk', 'drink'), ('drink', 'food')")
    refused(con, "FROM generalize(t, 'item', kinds)", "'milk'", "'dairy', 'drink'")
    assert column(con, "SELECT ancestor FROM generalize(t, 'item', kinds, steps := 2)")[1] == "food"
    con.execute("INSERT INTO kinds VALUES ('food', 'brie')")
    refused(con, "FROM generalize(t, 'item', kinds)", "cycle")


@pytest.mark.parametrize("method", ["iqr", "zscore"])
def test_outliers_by_feature(con, frame, method):
    found = con.sql(f"FROM outliers(t, '{method}', action := 'clip', group_by := 'shop')").df()
    values, groups = frame[[*"abc"]], frame.groupby("shop")[[*"abc"]]
    lower, upper = (
        groups.transform("quantile", share) if method == "iqr" else groups.transform("mean") for share in (0.25, 0.75)
    )
    unit, limit = (upper - lower, 1.5) if method == "iqr" else (groups.transform("std"), 3)
    scores = np.maximum(lower - values, values - upper).clip(lower=0) / unit
    np.testing.assert_allclose(found.outlier_score, scores.max(axis=1), atol=1e-5)
    assert found.is_outlier.sum() > 20 and (found.is_outlier == (scores.max(axis=1) > limit)).all()
    assert found.outlier_feature.dropna().tolist() == scores.idxmax(axis=1)[found.is_outlier].tolist()
    np.testing.assert_allclose(
        found[[*"abc"]], values.clip(lower - limit * unit, upper + limit * unit), atol=1e-5, rtol=0
    )


def test_outliers_where_the_spread_is_nothing(con):
    create(con, "t", x=[0] * 90 + [10] * 9 + [1000])
    assert column(con, "SELECT DISTINCT round(x) FROM outliers(t, action := 'clip') ORDER BY ALL") == [0, 10, 150]
    for reference in ("5 AS x, range AS z", "range AS x, 2 * range AS z"):
        call = f"outliers((FROM (VALUES (5, 10), (1025, -1950), (6, 10)) AS v(x, z)), 'mahalanobis', reference := (SELECT {reference} FROM range(50)))"
        assert column(con, f"SELECT is_outlier FROM {call}") == [False, True, True]


@pytest.mark.parametrize("call", ["impute(t)", "outliers(t, action := 'clip')"])
def test_long_numbers_are_not_rounded(con, call):
    for number in ("9007199254740993", "123456789012345678.91"):
        con.execute(f"CREATE OR REPLACE TABLE t AS SELECT {number} AS account")
        refused(con, f"FROM {call}", "'account'", "exclude")
    con.execute("CREATE OR REPLACE TABLE t AS SELECT 0.1::DECIMAL(38, 20) AS x, 1::BIGINT << 60 AS y")
    assert rows(con, f"SELECT x, y FROM {call}") == [(0.1, 2**60)]


def test_mahalanobis(con, frame):
    found, known = (
        con.sql("FROM outliers((SELECT a, c, 2 * a AS twice, 1 AS flat FROM t), 'mahalanobis')").df(),
        frame.a.notna(),
    )
    points = frame[["a", "c"]][known].to_numpy() - [0, 1e9]
    squares = EmpiricalCovariance().fit(points).mahalanobis(points) * (len(points) - 1) / len(points)
    np.testing.assert_allclose(found.outlier_score[known] ** 2, squares, atol=1e-5)
    assert (found.is_outlier[known] == (squares > stats.chi2.isf(0.001, 2))).all() and found.is_outlier[
        ~known
    ].isna().all()
    new = "(SELECT 1 AS a, 1e9 + 20 AS c)"
    assert rows(con, f"SELECT is_outlier, outlier_feature FROM outliers({new}, 'mahalanobis', reference := t)") == [
        (True, "c")
    ]
    refused(con, "FROM outliers(t, 'mahalanobis', action := 'clip')", "clip")


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_correlations(con, frame, method):
    expected = frame.drop(columns="word").assign(c=frame.c - 1e9).corr(method)
    found = records(con, f"FROM correlations((SELECT *, 0.1 AS flat FROM t), '{method}', threshold := 0.8)")
    assert len(found) == 10 and [(row["a"], row["b"]) for row in found if row["redundant"]] == [("a", "c")]
    for row in found:
        assert row["correlation"] == (
            None if row["b"] == "flat" else pytest.approx(expected[row["a"]][row["b"]], abs=1e-12)
        )
    assert found[0]["n"] == len(frame[["a", "b"]].dropna())


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("scale", ["none", "zscore"])
@pytest.mark.parametrize(("count", "axes"), [(40, 3), (30_000, 6), (3000, 40)])
def test_pca_agrees_with_an_svd(con, count, axes, scale, offset):
    chance = np.random.default_rng(axes)
    points = chance.normal(size=(count, axes)) @ chance.normal(size=(axes, axes)) + offset
    create_points(con, points)
    centred = points - offset - (points - offset).mean(axis=0)
    centred /= centred.std(axis=0, ddof=1) if scale == "zscore" else 1
    _, singular, lines = np.linalg.svd(centred, full_matrices=False)
    lines = (lines * np.sign(lines[np.arange(axes), abs(lines).argmax(axis=1)])[:, None])[:3]
    con.execute(f"CREATE TABLE m AS FROM pca_fit(t, 3, scale := '{scale}')")
    for call in (f"pca(t, 3, scale := '{scale}')", "pca_transform(m, t)"):
        np.testing.assert_allclose(rows(con, f"SELECT pc1, pc2, pc3 FROM {call}"), centred @ lines.T, atol=1e-9, rtol=0)
    loadings, variances, shares = np.array(
        rows(con, "SELECT loading, variance, explained_variance FROM pca_loadings(m)")
    ).T.reshape(3, 3, axes)
    np.testing.assert_allclose(loadings, lines, atol=1e-9)
    np.testing.assert_allclose(
        [variances[:, 0], shares[:, 0]], singular[:3] ** 2 / [[count - 1], [(singular**2).sum()]], rtol=1e-9
    )
    kept = 1 + np.count_nonzero(np.cumsum(singular**2) < 0.9 * (singular**2).sum())
    for call in ("pca(t, {})", "pca_transform(pca_fit(t, {}), t)"):
        assert column(con, "SELECT DISTINCT len(pcs) FROM " + call.format(f"variance := 0.9, scale := '{scale}'")) == [
            kept
        ]


@pytest.mark.parametrize(
    "options", ["missing := 'skip'", "missing := 'impute', features := ['a', 'b', 'word'], group_by := 'shop'"]
)
def test_pca_scores_real_tables_as_it_fitted_them(con, frame, options):
    fitted, scored = (
        np.array(rows(con, f"SELECT pc1, pc2 FROM {call}"), float)
        for call in (f"pca(t, 2, {options})", f"pca_transform(pca_fit(t, 2, {options}), t)")
    )
    np.testing.assert_allclose(scored, fitted, atol=1e-9)
    assert np.isnan(fitted[:, 0]).sum() == (frame.a.isna() | frame.b.isna()).sum() * ("skip" in options)
    refused(con, "FROM pca(t, 2)", "missing :=")
    refused(con, "FROM pca(t, 9, missing := 'skip')", "only 4")
    refused(con, "FROM pca(t)", "variance")


def test_split_is_exact_and_takes_no_notice_of_order(con):
    con.execute("CREATE TABLE t AS SELECT range % 50 AS x, range % 10 = 0 AS y FROM range(1000)")
    tested = "SELECT x, count(*) FROM train_test_split({}) WHERE split = 'test' GROUP BY x ORDER BY x"
    found = rows(con, tested.format("t"))
    assert sum(count for _, count in found) == 300 and len(found) > 45
    assert (
        found == rows(con, tested.format("(FROM t ORDER BY hash(rowid))")) != rows(con, tested.format("t, seed := 1"))
    )
    assert {count for _, count in rows(con, tested.format("t, 0.25, stratify := 'x'"))} == {5}
    assert column(
        con, "SELECT count(*) FROM train_test_split(t, stratify := 'y') WHERE split = 'test' GROUP BY y ORDER BY y"
    ) == [270, 30]
    refused(con, "FROM train_test_split(t, 30)", "(0, 1)")


def test_a_key_keeps_its_side_as_the_table_grows(con):
    tested = "SELECT DISTINCT person FROM train_test_split((SELECT (range // {})::{} AS person, range AS x, person % 4 AS y FROM range({})), key := 'person'{}) WHERE split = 'test' ORDER BY 1"
    small, large = column(con, tested.format(1, "INT", 2000, "")), column(con, tested.format(3, "BIGINT", 12_000, ""))
    assert 540 < len(small) < 660 and small == large[: len(small)]
    assert small[:5] == [1, 13, 15, 20, 28]  # Stored splits depend on these.
    assert (
        np.bincount(np.array(column(con, tested.format(3, "INT", 1200, ", stratify := 'y'"))) % 4).tolist() == [30] * 4
    )


@pytest.mark.parametrize(
    "call",
    [
        "impute(t",
        "impute(t, 'tree'",
        "discretize(t, ['x']",
        "outliers(t",
        "outliers(t, 'mahalanobis'",
        "correlations(t",
        "feature_relevance(t, 'y'",
        "train_test_split(t",
        "pca(t, 1, missing := 'impute'",
    ],
)
@pytest.mark.parametrize("grouping", [")", ", group_by := 'shop')"])
def test_tables_with_little_in_them(con, call, grouping):
    create(con, "raw", x=[None, 1.0], y=[None, 2.0], z=[None, 3.0], shop=["a", "b"])
    for low, high in ((0, 0), *pairwise(range(3)), (0, 2)):
        con.execute(f"CREATE OR REPLACE TABLE t AS FROM raw LIMIT {high - low} OFFSET {low}")
        found = rows(con, f"FROM {call}{grouping}")
        assert "nan" not in repr(found) and (len(found) == high - low or call.startswith(("corr", "feat")))


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("grouping", ["", ", group_by := 'shop'"])
def test_one_feature_has_no_correlations(con, method, grouping):
    con.execute("CREATE TABLE alone AS SELECT range AS x, range % 2 AS shop FROM range(9)")
    assert rows(con, f"FROM correlations(alone, method := '{method}', features := 'x'{grouping})") == []
