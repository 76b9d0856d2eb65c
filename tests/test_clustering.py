"""Known answers and errors of the clustering methods beyond plain k-means."""

import numpy as np
import pytest

from tests.helpers import column, create, records, refused, rows, types, value
from tests.random_tables import blobs, create_points
from tests.twins.clusters import partition

LABELLERS = ["gmm(t, 2", "kmedoids(t, 2", "hierarchical(t, 2", "dbscan(t, 1.5, 2", "grid_cluster(t, 4, 1"]
LINKAGES = ["ward", "single", "complete", "average", "centroid", "divisive"]


@pytest.mark.parametrize("call", [*LABELLERS, *(f"hierarchical(t, 2, linkage := '{name}'" for name in LINKAGES)])
def test_large_offsets(con, call):
    create_points(con, 1_700_000_000 + np.array([0, 1, 2, 10, 11, 12]))
    unscaled = "" if call.startswith("grid") else ", scale := 'none'"
    assert column(con, f"SELECT cluster FROM {call}{unscaled})") == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("call", LABELLERS)
def test_rows_come_back_with_gaps_and_groups(con, call):
    create(con, "t", x=[0, 1, None, 10, 11, 5, None], shop=[*"aaaaabc"], note=[[n] for n in range(7)])
    found = rows(con, f"SELECT note[1], cluster FROM {call}, group_by := 'shop')")
    assert found == list(enumerate([1, 1, None, 2, 2, 0 if "dbscan" in call else 1, None]))
    refused(con, f"FROM {call}, missing := 'error', exclude := 'shop')", "'x' (2)")
    con.execute(f"CREATE TABLE labelled AS FROM {call}, exclude := 'shop', prefix := 'old_')")
    assert value(con, "SELECT features FROM kmedoids_fit(labelled, 1, exclude := ['shop', 'old_cluster'])") == ["x"]
    con.execute("DELETE FROM t WHERE x NOTNULL")
    refused(con, f"FROM {call}, exclude := 'shop')", "every row has a missing value")
    con.execute("DELETE FROM t")
    assert rows(con, f"FROM {call})") == rows(con, f"FROM {call}, group_by := 'shop')") == []


@pytest.mark.parametrize("function", ["gmm", "kmedoids", "hierarchical"])
def test_too_few_distinct_rows(con, function):
    create(con, "t", x=[4, 4, 4, 9, 9], shop=[1] * 5)
    refused(con, f"FROM {function}(t, 3)", "only 2 distinct rows")
    assert column(con, f"SELECT cluster FROM {function}(t, 3, group_by := 'shop')") == [1, 1, 1, 2, 2]
    assert column(con, f"SELECT cluster FROM {function}((FROM t WHERE x = 4), 1)") == [1, 1, 1]
    if function != "hierarchical":
        assert value(con, f"SELECT k FROM {function}_fit(t, 3, group_by := 'shop')") == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_border_row_joins_the_smaller_of_two_equally_near(con, seed):
    create_points(con, np.random.default_rng(seed).permutation([0, 0.25, 0.5, 1, 2, 3, 3.5, 3.75, 4]))
    found = rows(con, "SELECT cluster, is_core FROM dbscan(t, 1, 4) ORDER BY x0")
    assert found == [(1, True)] * 4 + [(1, False)] + [(2, True)] * 4


def test_eps_is_inclusive_for_the_decimals_typed(con):
    create_points(con, [0.1, 0.2, 0.3, 0.4, 0.51])
    assert column(con, "SELECT cluster FROM dbscan(t, 0.1, 2)") == [1, 1, 1, 1, 0]
    prices = "(SELECT (10000 + range / 100)::DECIMAL(12, 2) FROM range(10))"
    assert column(con, f"SELECT DISTINCT cluster FROM dbscan({prices}, 0.01, 3)") == [1]
    refused(con, "FROM dbscan(t, -1)", "eps")


def test_copies_and_dense_regions_are_cheap(con):
    """Lists of neighbours would take 40 GB."""
    create_points(con, np.repeat([[0, 0], [9, 9]], 50_000, axis=0))
    sizes = "SELECT cluster, count(*) FROM {} GROUP BY ALL ORDER BY ALL"
    for call in ("dbscan(t, 1)", "hierarchical(t, 2, linkage := 'average')", "kmedoids(t, 2)"):
        assert rows(con, sizes.format(call)) == [(1, 50_000), (2, 50_000)]
    assert value(con, "SELECT count(*) FROM kmedoids(t, 2) WHERE is_medoid") == 2
    con.execute("UPDATE t SET x0 = x0 * 1000000 + id, x1 = x1 * 1000000 + hash(id) % 50000")
    assert rows(con, sizes.format("dbscan(t, 100000)")) == [(1, 50_000), (2, 50_000)]


@pytest.mark.parametrize("covariance", ["full", "diag", "tied", "spherical"])
def test_the_variance_floor_is_relative(con, covariance):
    create_points(con, np.array([1, 2, 3, 11, 12, 13]) * 1e-5)
    centres = f"SELECT center FROM cluster_centers(gmm_fit(t, 2, scale := 'none', covariance := '{covariance}'))"
    assert column(con, centres) == pytest.approx([2e-5, 12e-5], rel=1e-9, abs=0)
    create_points(con, [[0, 0, 7]] * 5 + [[n, 2 * n, 7] for n in range(10, 20)])
    assert np.isfinite(column(con, f"SELECT log_density FROM gmm(t, 2, covariance := '{covariance}')")).all()


def test_a_mixture_scores_rows_far_from_every_component(con):
    create_points(con, [0, 1, 2, 10, 11, 12])
    found = rows(
        con,
        "SELECT cluster, cluster_probability, cluster_distance FROM cluster_predict(gmm_fit(t, 2), (SELECT unnest([1e6, 6, NULL]) AS x0))",
    )
    assert found == [(2, 1, None), (1, pytest.approx(0.5), None), (None, None, None)]
    assert list(types(con, "FROM gmm(t, 2)").values())[2:] == ["INTEGER", "DOUBLE", "DOUBLE[]", "DOUBLE"]


@pytest.mark.parametrize("options", ["", ", sample := 100"])
def test_sparse_rows_do_not_take_the_medoids(con, options):
    con.execute(
        """CREATE TABLE t AS SELECT range AS id, hash(range) % 100 AS spend, if(id % 3 = 0, hash(id, 1) % 60, NULL) AS age,
        if(id % 3 = 0, ['a', 'b', 'c'][1 + id // 3 % 3], NULL) AS area FROM range(900)"""
    )
    assert rows(con, f"SELECT count(cluster), count(age) FILTER (is_medoid) FROM kmedoids(t, 4{options})") == [(900, 4)]


def test_medoids_are_rows_of_the_table(con):
    create(con, "t", x=[0.1, 0.2, 0.3, 7.7], colour=["red", "red", "red", "blue"])
    assert column(con, "SELECT center FROM cluster_centers(kmedoids_fit(t, 2, metric := 'euclidean'))") == [0.2, 7.7]
    found = rows(con, "SELECT feature, center FROM cluster_centers(kmedoids_fit(t, 2))")
    assert found == [("x", 0.2), ("colour=red", 1), ("x", 7.7), ("colour=blue", 1)]
    assert column(
        con,
        "SELECT metric FROM kmedoids_fit(t, 2) UNION ALL SELECT metric FROM kmedoids_fit(t, 2, exclude := 'colour')",
    ) == ["gower", "euclidean"]


def test_large_tables_are_refused_with_the_option_that_works(con):
    points, labels = blobs(np.random.default_rng(1), 120_000, 4, 3, 0.5)
    create_points(con, points)
    for call, option in (
        ("kmedoids(t, 3", "sample := 2000"),
        ("hierarchical(t, 3", "precluster := 2000"),
        ("hierarchical(t, 3, linkage := 'average', metric := 'manhattan'", "precluster := 2000"),
    ):
        refused(con, f"FROM {call})", option, "max_rows")
        assert partition(column(con, f"SELECT cluster FROM {call}, {option})")) == partition(labels)
    assert rows(con, "SELECT count(*), max(size) FROM dendrogram(t, precluster := 50)") == [(49, 120_000)]


def test_dendrogram(con):
    create(con, "t", name=[*"abcde"], x=[10, 0, None, 1, 10])
    assert rows(con, "FROM dendrogram(t, linkage := 'single', scale := 'none', id := 'name')") == [
        (1, -1, -5, 0, 2, "a", "e"),
        (2, -2, -4, 1, 2, "b", "d"),
        (3, 1, 2, 9, 4, None, None),
    ]
    assert rows(
        con,
        "SELECT [left_id, right_id].list_sort() FROM dendrogram((SELECT unnest([3, 2, 1]) AS id, 0 AS x), id := 'id')",
    )[0] == ([1, 2],)
    assert list(types(con, "FROM dendrogram(t)")) == ["step", "left_node", "right_node", "height", "size"]
    assert rows(con, "FROM dendrogram((FROM t LIMIT 1))") == rows(con, "FROM dendrogram((FROM t LIMIT 0))") == []
    refused(con, "FROM hierarchical(t)", "height")
    refused(con, "FROM hierarchical(t, 2, metric := 'gower')", "ward", "'average'")


def test_a_cut_keeps_to_the_tree_when_heights_fall(con):
    create_points(con, [[0, 0], [2, 0], [1, 1.8]])
    assert column(con, "SELECT height FROM dendrogram(t, linkage := 'centroid', scale := 'none')") == [2, 1.8]
    assert column(
        con, "SELECT cluster FROM hierarchical(t, height := 1.9, linkage := 'centroid', scale := 'none')"
    ) == [1, 3, 2]


@pytest.mark.parametrize("seed", range(6))
def test_kmeans_refinements_hold(con, seed):
    chance = np.random.default_rng(seed)
    create_points(con, np.vstack([blobs(chance, [500, 12_000][seed % 2], 2, 5)[0], [[90, 90]]]))
    summary = "SELECT count(*) AS size, sum(cluster_distance ** 2) AS sse, [avg(x0), avg(x1)] AS centre FROM kmeans(t, {}, scale := 'none') GROUP BY cluster"
    split = records(con, summary.format("2, split_sse := 400"))
    assert len(split) > 2 and max(each["sse"] for each in split) <= 400
    assert min(each["size"] for each in records(con, summary.format("12, min_size := 30"))) >= 30
    centres = np.array([each["centre"] for each in records(con, summary.format("12, merge_distance := 4"))])
    assert (
        1 < len(centres) < 12
        and np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(len(centres), 1)].min() >= 4
    )
    assert value(con, "SELECT k FROM kmeans_fit(t, 3, min_size := 1000000)") == 1


def test_align_to_keeps_the_numbers(con):
    def month(name, sizes):
        create(con, name, x=np.repeat([0, 10, 20, 90][: len(sizes)], sizes) + len(name), shop=[1] * sum(sizes))

    numbers = "SELECT any_value(cluster) FROM {} GROUP BY x ORDER BY x"
    month("may", [5, 4, 3])
    month("june", [1, 2, 3, 9])
    for grouping in ("exclude := 'shop'", "group_by := 'shop'"):
        con.execute(f"CREATE OR REPLACE TABLE old AS FROM kmeans_fit(may, 3, {grouping})")
        assert column(con, numbers.format(f"kmeans(june, 4, {grouping})")) == [4, 3, 2, 1]
        assert column(con, numbers.format(f"kmeans(june, 4, align_to := 'old', {grouping})")) == [1, 2, 3, 4]
        con.execute(
            f"CREATE OR REPLACE TABLE new AS FROM kmeans_fit((FROM june WHERE x BETWEEN 10 AND 30), 2, align_to := old, {grouping})"
        )
        assert column(con, numbers.format("cluster_predict(new, june)")) == [2, 2, 3, 3]
        assert rows(con, "SELECT cluster, center FROM cluster_centers(new)") == [(2, 14), (3, 24)]
    refused(con, "FROM kmeans(june, 2, align_to := 'old')", "group_by := ['shop']")
    refused(
        con,
        "FROM kmeans((SELECT x AS y, shop FROM june), 2, align_to := 'old', group_by := 'shop')",
        "shares no feature",
    )
