"""`choose_k`, and the functions that judge and explain labels."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics

from tests.helpers import column, create, records, refused, rows, value
from tests.random_tables import blobs, create_points, random_table

REPORTS = ["cluster_quality", "cluster_variance", "cluster_profile", "cluster_contrast", "cluster_rules"]


def test_variance(con):
    create(con, "t", x=[0, 2, 10, 12, 99], y=[0, 1, 0, 1, 99], cluster=[1, 1, 2, 2, -1])
    x, y, overall = rows(con, "FROM cluster_variance(t, scale := 'none')")
    assert x == ("x", pytest.approx(math.sqrt(104 / 3)), pytest.approx(math.sqrt(2)), pytest.approx(100 / 104), 25)
    assert y[3:] == (0, 0) and overall[::3] == ("(overall)", pytest.approx(100 / 105))
    scaled = rows(con, "FROM cluster_variance((FROM t WHERE cluster > 0))")
    assert scaled[0][1:] == pytest.approx(x[1:]) and scaled[2][3] == pytest.approx(50 / 104)


def test_other_labels_may_count_from_zero(con):
    assert rows(
        con,
        "SELECT k, noise_share FROM cluster_quality((SELECT range AS x, range // 5 AS y FROM range(10)), cluster := 'y')",
    ) == [(2, 0)]


@pytest.mark.parametrize("function", ["cluster_quality", "cluster_variance"])
def test_a_cluster_0_is_never_silently_left_out(con, function):
    create(con, "t", x=[0, 1, 10, 11, 50, 70], cluster=[1, 1, 2, 2, 0, 0])
    refused(con, f"FROM {function}(t)", "'cluster' holds 0", "noise := 0", "noise := -1")
    without, kept = (rows(con, f"FROM {function}(t, noise := {noise})") for noise in (0, -1))
    assert kept == rows(con, f"FROM {function}((SELECT x, cluster + 1 AS cluster FROM t))") != without
    dense = "dbscan((SELECT x FROM t), 2, 2, scale := 'none', prefix := 'my_')"
    assert rows(con, f"FROM {function}((FROM {dense}), cluster := 'my_cluster')") == without


@pytest.mark.parametrize("spread", [1, 1e-7])
def test_the_silhouette_of_many_features_keeps_its_digits(con, spread):
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    points = spread * (random.normal(size=(300, 40)) + (labels == 1)[:, None]) + (labels == 2)[:, None]
    create_points(
        con, points := np.vstack([points, points[:30]]), cluster=(labels := np.append(labels, labels[:30])) + 1
    )
    expected = metrics.silhouette_score(cdist(points, points), labels, metric="precomputed")
    assert value(con, "SELECT silhouette FROM cluster_quality(t, scale := 'none')") == pytest.approx(expected, abs=1e-8)


def test_quality_at_a_large_offset(con):
    create(con, "t", x=1_700_000_000 + np.array([0, 1, 2, 10, 11, 12]), cluster=[1, 1, 1, 2, 2, 2])
    assert rows(con, "SELECT sse, round(silhouette, 6) FROM cluster_quality(t, scale := 'none')") == [(4, 0.865657)]


@pytest.mark.parametrize(("noise", "first", "option"), [(0, 1, ", noise := 0"), (-1, 0, ""), (9, 0, ", noise := 9")])
def test_quality_equals_scikit_learn_without_the_noise(con, noise, first, option):
    points, labels = blobs(np.random.default_rng(noise + 1), 400, 3, 4, 3)
    labels[-1] = 4
    create_points(con, points, cluster=[*[noise] * 40, *(labels[40:] + first)])
    (found,), points, labels = (
        records(con, f"FROM cluster_quality(t, scale := 'none'{option})"),
        points[40:],
        labels[40:],
    )
    assert (found["k"], found["noise_share"], found["rows_used"], found["silhouette_rows"]) == (5, 0.1, 360, 360)
    assert found["silhouette"] == pytest.approx(metrics.silhouette_score(points, labels))
    assert found["pseudo_f"] == pytest.approx(metrics.calinski_harabasz_score(points, labels))
    assert found["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(points, labels))


def test_silhouette_by_gower_and_from_a_sample(con):
    options, matrix = random_table(con, np.random.default_rng(0), "gower", 100, False)
    (found,) = records(con, f"FROM cluster_quality((SELECT *, ['a', 'b'][1 + id % 2] AS cluster FROM t){options})")
    assert found["sse"] is None
    assert found["silhouette"] == pytest.approx(
        metrics.silhouette_score(matrix, np.arange(100) % 2, metric="precomputed")
    )
    points, labels = blobs(np.random.default_rng(0), 9000, 3, 4, 3)
    create_points(con, np.vstack([points, [[40, 0, 0]] * 3]), cluster=[*(labels + 1), 7, 7, 7])
    query = "SELECT silhouette, silhouette_rows FROM cluster_quality(t, silhouette_rows := ?)"
    ((exact, all_rows),), ((estimate, sampled),) = rows(con, query, 10_000), rows(con, query, 1000)
    assert all_rows == 9003 and 990 < sampled < 1020 and estimate == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("method", ["kmeans", "gmm", "kmedoids", "ward"])
@pytest.mark.parametrize(("k", "axes", "count"), [(2, 1, 100), (3, 2, 600), (5, 6, 300), (7, 20, 900)])
def test_choose_k_finds_the_clusters(con, method, k, axes, count):
    chance = np.random.default_rng(k)
    centres = chance.permuted(np.tile(np.arange(k)[:, None] * 8.0, axes), axis=0)
    create_points(con, centres[np.arange(count) % k] + chance.normal(0, 1, (count, axes)))
    covariance = ", covariance := 'diag'" * (method == "gmm")
    found = records(con, f"FROM choose_k(t, method := '{method}'{covariance})")
    assert [row["k"] for row in found] == list(range(2, 11))
    assert [(row["k"], "gap" in row["reason"]) for row in found if row["suggested"]] == [(k, True)]
    assert {row["pseudo_t2"] is None for row in found} == {method != "ward"}
    assert {row["bic"] is None for row in found} == {method != "gmm"}
    labelled = f"{'hierarchical' if method == 'ward' else method}(t, 4{covariance})"
    (quality,) = records(con, f"SELECT COLUMNS('sse|sil|ccc') FROM cluster_quality({labelled})")
    assert quality == pytest.approx({name: found[2][name] for name in quality})


@pytest.mark.parametrize("shape", ["uniform", "normal", "lognormal", "exponential"])
@pytest.mark.parametrize(("count", "axes"), [(150, 1), (300, 2), (20_000, 2), (1000, 5), (60, 30)])
def test_choose_k_sees_no_clusters_where_there_are_none(con, shape, count, axes):
    create_points(con, getattr(np.random.default_rng(count), shape)(size=(count, axes)))
    found = rows(con, "SELECT DISTINCT suggested, reason[:17] FROM choose_k(t, silhouette_rows := 3000)")
    assert found == [(False, "No clear clusters")]


def test_choose_k_on_few_rows(con):
    create_points(con, [0, 1, 2, 10, 11, 12])
    found = records(con, "FROM choose_k(t, range(1, 9))")
    assert [row["k"] for row in found if row["suggested"]] == [2]
    assert found[0]["silhouette"] is None and found[-1]["sse"] is None and "only 6" in found[-1]["reason"]
    assert "single Gaussian" in value(
        con,
        "SELECT reason FROM choose_k((SELECT unnest([1, 2, 2, 3, 3, 3, 3, 4, 4, 5]) + hash(unnest(range(10))) % 10 / 20), [2], method := 'gmm', covariance := 'tied')",
    )
    refused(con, "FROM choose_k(t, [0])", "ks")
    refused(con, "FROM choose_k(t, metric := 'gower')", "kmedoids")


@pytest.fixture
def labelled(con):
    create(
        con,
        "t",
        age=[20, 30, None, 50, 70, 99],
        plan=["a", "a", "b", "b", None, "c"],
        flat=[0.1] * 6,
        segment=["young", "young", "young", "old", "old", None],
    )
    return con


def test_profile(labelled):
    spread = np.std([20, 30, 50, 70], ddof=1)
    assert rows(labelled, "FROM cluster_profile(t, cluster := 'segment') WHERE cluster = 'young'") == [
        ("young", "age", 3, 25, pytest.approx(-17.5 / spread), None, None, None, 1),
        ("young", "plan", 3, None, None, "a", 2 / 3, {"a": 2 / 3, "b": 1 / 3}, 0),
        ("young", "flat", 3, 0.1, 0, None, None, None, 0),
    ]


def test_contrast(labelled):
    assert rows(labelled, "FROM cluster_contrast(t, cluster := 'segment')") == [
        ("old", "young", 1, "age", pytest.approx(35 / math.sqrt(125)), None, 60, 25),
        ("old", "young", 2, "plan", pytest.approx(math.pi - 2 * math.asin(math.sqrt(1 / 3))), "b", 1, 1 / 3),
        ("old", "young", 3, "flat", 0, None, 0.1, 0.1),
    ]


@pytest.mark.parametrize("report", REPORTS)
def test_reports_by_group_and_on_nothing(labelled, report):
    call = f"{report}({{}}, cluster := 'segment', exclude := 'flat'{{}})"
    grouped = rows(labelled, "FROM " + call.format("(FROM t, range(2) AS shops(shop))", ", group_by := 'shop'"))
    assert grouped == [(shop, *row) for shop in (0, 1) for row in rows(labelled, "FROM " + call.format("t", ""))]
    assert rows(labelled, "FROM " + call.format("(FROM t LIMIT 0)", "")) == []
    for condition in ("segment IS NULL", "age = 20"):
        assert "nan" not in repr(rows(labelled, "FROM " + call.format(f"(FROM t WHERE {condition})", "")))
    refused(labelled, f"FROM {report}(t)", "'cluster'", "'segment'")


def test_rules_find_a_short_description(con):
    con.execute(
        """CREATE TABLE t AS SELECT 18 + hash(range) % 60 AS age, ['a', 'b', 'c'][1 + range % 3] AS plan, hash(range, 1) % 9 AS other,
        CASE WHEN age < 30 OR age >= 70 THEN 1 WHEN plan = 'a' THEN 2 ELSE 3 END AS cluster FROM range(3000)"""
    )
    assert rows(con, 'SELECT cluster, condition FROM cluster_rules(t) WHERE "precision" = 1') == [
        (1, '"age" < 30'),
        (1, '"age" >= 70'),
        (2, """"age" >= 30 AND "age" < 70 AND "plan" = 'a'"""),
        (3, """"age" >= 30 AND "age" < 70 AND "plan" IN ('b', 'c')"""),
    ]
    assert set(column(con, "SELECT rank FROM cluster_rules(t, max_rules := 1)")) == {1}


@pytest.mark.parametrize(
    "feature",
    [
        "x",
        "x::FLOAT",
        "if(x > 3, 'nan'::DOUBLE, x)",
        "x * 1e-7 + 1",
        "x::DECIMAL(9, 2)",
        "(x * 1000)::BIGINT + 1700000000",
        "x > 0",
        "['it''s', '', 'a\"b', 'x%', 'é', 'f', 'g'][1 + (abs(x) // 1)::INT % 7]",
        "DATE '2026-01-01' + (x * 30)::INT",
        "TIMESTAMPTZ '2026-01-01' + to_seconds(x * 1e5)",
        "to_days((x * 30)::INT)",
    ],
)
def test_each_condition_selects_the_rows_that_it_claims(con, feature):
    chance = np.random.default_rng(len(feature))
    points, labels = blobs(chance, 500, 2, 4, 2)
    create(
        con,
        "raw",
        x=[
            None if chance.random() < 0.1 + 0.5 * (label == 0) else x
            for x, label in zip(points[:, 0], labels, strict=True)
        ],
        y=points[:, 1],
        cluster=labels,
    )
    con.execute(f'CREATE TABLE t AS SELECT {feature} AS "the ""x""", y AS "select", cluster FROM raw')
    found = records(con, """FROM cluster_rules(t, features := ['the "x"', 'select'])""")
    assert {rule["cluster"] for rule in found} == {0, 1, 2, 3} and any("the" in rule["condition"] for rule in found)
    for rule in found:
        ((covered, hits),) = rows(
            con, f"SELECT count(*), count_if(cluster = ?) FROM t WHERE {rule['condition']}", rule["cluster"]
        )
        assert (rule["covered"], rule["precision"], rule["recall"]) == (
            covered,
            hits / covered,
            hits / (labels == rule["cluster"]).sum(),
        )
