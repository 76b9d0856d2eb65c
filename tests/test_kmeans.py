"""Known answers, options and errors of k-means."""

import math

import numpy as np
import pytest

from tests.helpers import column, create, records, refused, rows, types, value


def labels(con, call):
    return column(con, f"SELECT cluster FROM {call}")


def centres(con, call):
    return {
        (row[0], row[1]): row[2] for row in rows(con, f"SELECT cluster, feature, center FROM cluster_centers({call})")
    }


def test_textbook_example(con):
    create(con, "t", name=[*"ABCD"], x=[5, -1, 1, -3], y=[3, 1, -2, -2])
    arguments = "t, 2, scale := 'none', init := [[5, 3], [-1, 1]]"
    assert labels(con, f"kmeans({arguments})") == [2, 1, 1, 1]
    assert rows(con, f"FROM cluster_centers(kmeans_fit({arguments}))") == [
        (1, 3, "x", -1),
        (1, 3, "y", -1),
        (2, 1, "x", 5),
        (2, 1, "y", 3),
    ]
    (model,) = records(con, f"SELECT * EXCLUDE (model) FROM kmeans_fit({arguments})")
    assert model == {
        **{"features": ["x", "y"], "features_ignored": ["name"], "rows_used": 4, "rows_skipped": 0},
        **{"k": 2, "iterations": 2, "converged": True, "sse": 14},
    }


def test_large_offset(con):
    create(con, "t", x=[1_700_000_000 + step for step in (0, 1, 2, 10, 11, 12)])
    con.execute("CREATE TABLE m AS FROM kmeans_fit(t, 2, scale := 'none')")
    assert labels(con, "kmeans(t, 2, scale := 'none')") == labels(con, "cluster_predict(m, t)") == [1, 1, 1, 2, 2, 2]
    assert value(con, "SELECT sse FROM m") == 4
    assert centres(con, "m") == {(1, "x"): 1_700_000_001, (2, "x"): 1_700_000_011}


def test_fewer_distinct_rows_than_k(con):
    create(con, "t", x=[4, 4, 4, 9, 9, 1, 2, 3], shop=[*"aaaaabbb"])
    refused(con, "FROM kmeans((FROM t WHERE shop = 'a'), 3)", "kmeans: k is 3", "only 2 distinct rows")
    assert rows(con, "SELECT group_key.shop, k FROM kmeans_fit(t, 3, group_by := ['shop'])") == [("a", 2), ("b", 3)]


def test_rare_rows_get_their_own_clusters(con):
    """A sample alone would miss them."""
    con.execute("CREATE TABLE t AS SELECT CASE WHEN range < 3 THEN 10.0 ** -range ELSE 0 END AS x FROM range(100000)")
    assert value(con, "SELECT sse FROM kmeans_fit(t, 4)") == pytest.approx(0, abs=1e-12)
    con.execute("CREATE TABLE u AS SELECT range % 100 + 1e5 * (range < 2)::INT AS x FROM range(100000)")
    assert column(con, "SELECT size FROM cluster_centers(kmeans_fit(u, 2))") == [99_998, 2]


def test_an_empty_cluster_moves_to_the_farthest_row(con):
    create(con, "t", x=[0, 1, 2, 50, 100])
    assert labels(con, "kmeans(t, 3, init := [0, 0, 1e30])") == [1, 1, 1, 2, 3]


def test_a_tie_goes_to_the_smaller_centre(con):
    create(con, "t", x=[0, 2, 4, 10])
    assert labels(con, "kmeans((FROM t LIMIT 3), 2, scale := 'none', init := [4, 0])") == [1, 1, 2]
    con.execute("CREATE TABLE m AS FROM kmeans_fit((FROM (VALUES (0), (4), (4)) AS v(x)), 2, scale := 'none')")
    assert labels(con, "cluster_predict(m, t)") == [2, 2, 1, 1]


def test_default_features(con):
    names = [
        "id",
        "TID",
        "store_id",
        "customerId",
        "userID",
        "cluster",
        "cluster_distance",
        "split",
        "fold",
        "probability",
    ]
    used = ["paid", "valid", "Grid", "score", "clustered", "select", 'it\'s "é"']
    earlier = ["old_cluster", "old_cluster_distance"]
    create(con, "t", **{name: [1, 2] for name in names + used + earlier}, note=["a", "b"], flag=[True, False])
    assert value(con, "SELECT features FROM kmeans_fit(t, 1)") == used
    assert (
        value(con, "SELECT features FROM kmeans_fit(t, 1, exclude := ['PAID'], group_by := 'valid') LIMIT 1")
        == used[2:]
    )
    assert value(con, "SELECT features FROM kmeans_fit(t, 1, features := ['ID', 'note'])") == ["id", "note"]


@pytest.mark.parametrize(
    ("scale", "spread"),
    [("zscore", np.std([0, 1, 2, 3, 14], ddof=1)), ("minmax", 14), ("robust", 2), ("none", 1)],
)
def test_scales_and_weights(con, scale, spread):
    create(con, "t", x=[0, 1, 2, 3, 14], constant=[0.1] * 5)
    for weight in (1, 4):
        distances = column(
            con, f"SELECT cluster_distance FROM kmeans(t, 1, scale := '{scale}', weights := {{'X': {weight}}})"
        )
        assert distances == pytest.approx([abs(x - 4) / spread * weight**0.5 for x in (0, 1, 2, 3, 14)])
    assert centres(con, f"kmeans_fit(t, 1, scale := '{scale}')") == pytest.approx({(1, "x"): 4, (1, "constant"): 0.1})


@pytest.mark.parametrize("colour", ["colour", "colour::ENUM('red', 'green', 'blue')", "colour = 'red'"])
@pytest.mark.parametrize("scale", ["zscore", "none"])
def test_a_mismatch_weighs_as_much_as_a_typical_difference(con, colour, scale):
    create(con, "t", x=[0.0, 10, 30, 70], colour=["red", "blue", "red", "blue"])
    table = f"(SELECT x, {colour} AS colour FROM t)"
    sse = [
        value(con, f"SELECT sse FROM kmeans_fit({table}, 1, features := {features}, scale := '{scale}')")
        for features in (["x"], ["x", "colour"])
    ]
    # The squared differences of all pairs sum to n * SSE: 6 pairs of numbers, and 4 that mismatch.
    assert 4 * (sse[1] - sse[0]) / 4 == pytest.approx(4 * sse[0] / 6)


def test_categories_ordinals_and_dates(con):
    con.execute("""CREATE TABLE t AS FROM (VALUES ('red', 'S', DATE '2020-01-01'), ('red', 'M', DATE '2020-01-03'),
        (NULL, 'L', DATE '2020-01-05'), ('blue', 'L', DATE '2020-01-07')) AS v(colour, size, day)""")
    fit = "kmeans_fit(t, 1, features := ['colour', 'size', 'day'], "
    fit += "ordinal := {'size': ['S', 'M', 'L']}, missing := 'impute')"
    expected = {"colour=blue": 0.25, "colour=red": 0.5, "colour=NULL": 0.25, "size": 2.25, "day": 1578096000}
    assert centres(con, fit) == pytest.approx({(1, name): centre for name, centre in expected.items()}, rel=1e-12)
    refused(con, "FROM kmeans(t, 1, ordinal := {'size': ['S', 'M']})", "'L'", "'S', 'M'")
    con.execute("CREATE TABLE m AS FROM kmeans_fit((FROM t LIMIT 2), 1, features := 'colour')")
    assert column(con, "SELECT cluster_distance FROM cluster_predict(m, t)") == [0, 0, None, math.sqrt(2)]


def test_missing_values(con):
    create(con, "t", x=[0, 1, None, math.nan, 8, 9], y=[0, 0, 0, 9, 9, 9])
    assert (
        labels(con, "kmeans(t, 2)") == labels(con, "cluster_predict(kmeans_fit(t, 2), t)") == [1, 1, None, None, 2, 2]
    )
    assert rows(con, "SELECT rows_used, rows_skipped FROM kmeans_fit(t, 2)") == [(4, 2)]
    imputed = "t, 2, missing := 'impute'"
    assert (
        labels(con, f"kmeans({imputed})")
        == labels(con, f"cluster_predict(kmeans_fit({imputed}), t)")
        == [1, 1, 1, 2, 2, 2]
    )
    assert centres(con, f"kmeans_fit({imputed})")[1, "x"] == pytest.approx((0 + 1 + 4.5) / 3)
    refused(con, "FROM kmeans(t, 2, missing := 'error')", "2 of 6 rows", "'x' (2)")
    refused(con, "FROM cluster_predict(kmeans_fit((FROM t LIMIT 2), 1, missing := 'error'), t)", "'x' has missing")
    refused(con, "FROM kmeans((SELECT NULL::INT AS x), 1)", "every row")


@pytest.mark.parametrize(
    ("total", "lacking", "allowed"), [(30, 20, True), (30, 21, False), (300, 30, True), (300, 31, False)]
)
def test_skipping_many_rows_must_be_asked_for(con, total, lacking, allowed):
    con.execute(
        f"CREATE TABLE t AS SELECT range AS x, CASE WHEN range >= {lacking} THEN 1 END AS age FROM range({total})"
    )
    assert labels(con, "kmeans(t, 2, missing := 'skip')").count(None) == lacking
    if allowed:
        assert labels(con, "kmeans(t, 2)").count(None) == lacking
    else:
        refused(con, "FROM kmeans(t, 2)", f"{lacking} of {total} rows", "'age'", "'skip'", "'impute'")


def test_groups_are_fitted_and_scored_on_their_own(con):
    con.execute("""CREATE TABLE t AS SELECT nullif(range % 4, 3)::INT AS shop, range % 2 = 0 AS web,
        CASE WHEN shop IS DISTINCT FROM 2 THEN hash(range) % 100 * coalesce(shop + 1, 9) END AS x FROM range(60)""")
    con.execute("CREATE TABLE m AS FROM kmeans_fit(t, 3, group_by := ['shop', 'web'])")
    assert rows(con, "SELECT group_key.shop, model IS NULL FROM m") == [
        (0, False),
        (1, False),
        (2, True),
        (None, False),
    ]
    together = rows(con, "FROM kmeans(t, 3, group_by := ['shop', 'web'])")
    assert together == rows(con, "SELECT * EXCLUDE (cluster_probability) FROM cluster_predict(m, t)")
    for shop in (0, 1, None):
        alone = rows(con, "FROM kmeans((FROM t WHERE shop IS NOT DISTINCT FROM ?), 3, features := 'x')", shop)
        assert alone == [row for row in together if row[0] == shop]
    new = "(SELECT unnest([0, 0.4, 7, 1e12, 2]) AS SHOP, true AS web, 5 AS X)"
    assert [label is not None for label in labels(con, f"cluster_predict(m, {new})")] == [
        True,
        False,
        False,
        False,
        False,
    ]
    assert types(con, "FROM cluster_centers(m)")["group_key"] == "STRUCT(shop INTEGER, web BOOLEAN)"


def test_ten_thousand_groups(con):
    con.execute(
        "CREATE TABLE t AS SELECT range % 10000 AS shop, range // 30000 * 100 + range // 10000 AS x FROM range(50000)"
    )
    con.execute("CREATE TABLE m AS FROM kmeans_fit(t, 2, group_by := 'shop', restarts := 1)")
    assert rows(con, "SELECT cluster, count(*), max(x) FROM cluster_predict(m, t) GROUP BY 1 ORDER BY 1") == [
        (1, 30_000, 2),
        (2, 20_000, 104),
    ]


def test_empty_tables(con):
    con.execute("CREATE TABLE t (x DOUBLE, shop TEXT)")
    assert rows(con, "FROM kmeans(t, 2)") == rows(con, "FROM kmeans_fit(t, 2, group_by := 'shop')") == []
    refused(con, "FROM kmeans_fit(t, 2)", "no rows")
    assert labels(con, "cluster_predict(kmeans_fit(t, 2, group_by := 'shop'), (SELECT 1 AS x, 'a' AS shop))") == [None]


def test_stopping_early_is_reported(con):
    con.execute("CREATE TABLE t AS SELECT range AS x FROM range(1000)")
    fit = "SELECT iterations, converged FROM kmeans_fit(t, 3, init := [0, 1, 2], {})"
    (full, _), (loose, _) = (rows(con, fit.format(f"tol := {tol}"))[0] for tol in (0, 0.01))
    assert 2 < loose < full
    assert rows(con, fit.format("max_iter := 2")) == [(2, False)]


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ("t", ["k must be a whole number", "NULL"]),
        ("t, 0", ["k must be", "but is 0"]),
        ("t, 2.5", ["k must be", "2.5"]),
        ("t, 4000000000", ["k must be", "1,000,000"]),
        ("t, 2, scale := 'z'", ["scale must be 'zscore' or", "'z'"]),
        ("t, 2, features := ['nope']", ["features names 'nope'", "'x', 'shop'"]),
        ("t, 2, features := []", ["no column is usable"]),
        ("t, 2, features := ['tags']", ["'tags' is INTEGER[]"]),
        ("t, 2, features := ['shop'], group_by := 'shop'", ["another argument"]),
        ("t, 2, weights := {'shop': 2}", ["weights names 'shop'", "not a feature"]),
        ("t, 2, weights := {'x': -1}", ["weights must be", "{'x': -1}"]),
        ("t, 2, init := [[1], [2], [3]]", ["k = 2", "lists 3"]),
        ("t, 2, init := [[1, 2], [3, 4]]", ["['x']", "has 2"]),
        ("(SELECT x / 0 AS x, shop FROM t), 1, group_by := 'shop'", ["shop = 'b'", "'x' holds infinity"]),
        ("(SELECT 'infinity'::DATE AS day), 1, features := 'day'", ["'day' holds infinity"]),
        ("(SELECT x * 1e200 AS x FROM t), 2, scale := 'none'", ["range", "zscore"]),
        ("(SELECT range::TEXT AS code FROM range(2000)), 2, features := 'code'", ["'code' has 2,000 categories"]),
    ],
)
def test_errors(con, arguments, mentions):
    con.execute("CREATE TABLE t AS FROM (VALUES (0::DOUBLE, 'a', [1]), (1, 'b', [2])) AS v(x, shop, tags)")
    refused(con, f"FROM kmeans({arguments})", "kmeans: ", *mentions)
