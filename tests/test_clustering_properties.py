"""Each method against its twin, and what must not change its answer."""

import json

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage as scipy_linkage
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN

import dbmine
from tests.helpers import column, create, records, rows, value
from tests.random_tables import METRICS, blobs, create_points, random_table
from tests.twins import clusters as twin


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_dbscan(con, metric, tied):
    chance = np.random.default_rng([1, METRICS.index(metric), tied])
    options, matrix = random_table(con, chance, metric, 400, tied)
    for share, min_points in ((0.004, 1), (0.01, 4), (0.03, 12), (0.15, 70)):
        eps = max(float(np.nanquantile(matrix, share, method="lower")) * (1 + 1e-8), 1e-7)
        labels, cores = np.array(
            rows(con, f"SELECT cluster, is_core FROM dbscan(t, {eps:.17e}, {min_points}{options})")
        ).T
        is_core, expected, nearest = twin.dbscan(matrix, eps, min_points)
        assert (cores == is_core).all() and labels[is_core].all()
        assert twin.partition(labels[is_core]) == twin.partition(expected[is_core])
        assert all(
            labels[row] in (labels[nearest[row]] if len(nearest[row]) else [0]) for row in np.flatnonzero(~is_core)
        )
        assert (np.diff(np.bincount(labels, minlength=1)[1:]) <= 0).all()


@pytest.mark.parametrize(("axes", "eps"), [(1, 0.002), (2, 0.06), (2, 0.3), (3, 0.3), (8, 1.5)])
def test_dbscan_equals_scikit_learn(con, axes, eps):
    points = blobs(np.random.default_rng(axes), 30_000, axes, 5)[0]
    create_points(con, points)
    labels, cores = np.array(rows(con, f"SELECT cluster, is_core FROM dbscan(t, {eps})")).T
    theirs = DBSCAN(eps).fit(points)
    own = theirs.core_sample_indices_
    assert np.array_equal(np.flatnonzero(cores), own) and np.array_equal(labels == 0, theirs.labels_ < 0)
    assert len(set(zip(labels[own], theirs.labels_[own], strict=True))) == labels.max() == theirs.labels_.max() + 1


def merged_rows(steps):
    members = {}
    for step, left, right, height, size in steps:
        members[step] = frozenset().union(*(members[node] if node > 0 else {-node - 1} for node in (left, right)))
        assert len(members[step]) == size
        yield members[step], height


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward", "centroid", "divisive"])
def test_hierarchies(con, linkage, seed):
    chance = np.random.default_rng(seed)
    if linkage in ("ward", "centroid") or seed == 0:
        points = blobs(chance, 25, 1 + seed, 3)[0]
        points = points[chance.permutation([*range(25), *[3, 3, 7] * (linkage != "divisive")])]
        create_points(con, points)
        options, matrix = ", scale := 'none'", np.linalg.norm(points[:, None] - points, axis=2)
    else:
        points, (options, matrix) = (
            None,
            random_table(con, chance, ["manhattan", "haversine", "cosine"][seed - 1], 28, False),
        )
    call = f"linkage := '{linkage}'{options}"
    found = list(merged_rows(rows(con, f"FROM dendrogram(t, {call}) ORDER BY step")))
    expected = twin.divide(matrix) if linkage == "divisive" else twin.agglomerate(matrix, linkage, points)
    assert {own: height for own, height in found if height > 1e-12} == pytest.approx(
        {own: height for own, height in expected if height > 1e-12}
    )
    for k in (1, 2, 5, 20):
        clusters = {frozenset([row]) for row in range(len(matrix))}
        for members, _ in found[: len(matrix) - k]:
            clusters = {own for own in clusters if not own <= members} | {members}
        assert twin.partition(column(con, f"SELECT cluster FROM hierarchical(t, {k}, {call})")) == clusters
        if linkage != "centroid":
            height = found[len(matrix) - k - 1][1]
            assert (
                twin.partition(column(con, f"SELECT cluster FROM hierarchical(t, height := {height:.17e}, {call})"))
                == clusters
            )


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward", "centroid"])
def test_heights_equal_scipy(con, linkage):
    points = blobs(np.random.default_rng(0), 1500, 5, 4)[0]
    create_points(con, points)
    found = rows(con, f"SELECT height, size FROM dendrogram(t, linkage := '{linkage}', scale := 'none') ORDER BY step")
    np.testing.assert_allclose(found, scipy_linkage(points, linkage)[:, 2:], rtol=1e-9)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_no_swap_improves_the_medoids(con, metric, tied):
    chance = np.random.default_rng([2, METRICS.index(metric), tied])
    (options, matrix), k = random_table(con, chance, metric, 90, tied), int(chance.integers(1, 6))
    labels, distances, is_medoid = np.array(
        rows(con, f"SELECT cluster, cluster_distance, is_medoid FROM kmedoids(t, {k}{options})"), float
    ).T
    medoids, known = np.flatnonzero(is_medoid), np.array([-row.count(None) for row in rows(con, "FROM t")])
    assert sorted(labels[medoids]) == list(range(1, k + 1))
    assert distances == pytest.approx(matrix[:, medoids].min(axis=1), abs=1e-9)
    assert distances == pytest.approx(
        matrix[np.arange(90), medoids[np.argsort(labels[medoids])][labels.astype(int) - 1]], abs=1e-9
    )
    assert twin.best_swap_cost(matrix, medoids, np.flatnonzero(known == known.max())) >= distances.sum() * (1 - 1e-9)
    con.execute(f"CREATE TABLE m AS FROM kmedoids_fit(t, {k}{options})")
    assert value(con, "SELECT cost FROM m") == pytest.approx(distances.sum())
    np.testing.assert_allclose(
        rows(con, "SELECT cluster, cluster_distance FROM cluster_predict(m, t)"), np.c_[labels, distances], atol=1e-9
    )


def test_no_swap_improves_the_medoids_of_a_large_table(con):
    points = blobs(np.random.default_rng(0), 3100, 2, 4, 3)[0]
    create_points(con, points)
    medoids, matrix = (
        column(con, "SELECT id FROM kmedoids(t, 3, scale := 'none') WHERE is_medoid"),
        cdist(points, points),
    )
    assert twin.best_swap_cost(matrix, medoids, range(3100)) >= matrix[:, medoids].min(axis=1).sum() * (1 - 1e-9)


@pytest.mark.parametrize("axes", [1, 2, 5])
@pytest.mark.parametrize("covariance", ["full", "diag", "tied", "spherical"])
def test_em(con, covariance, axes):
    chance = np.random.default_rng(axes)
    points = blobs(chance, 700, axes, 3, 3)[0] @ chance.normal(0, 1, (axes, axes))
    create_points(con, points)
    start, call = (
        points[:3],
        f"t, 3, covariance := '{covariance}', scale := 'none', init := {points[:3].tolist()}, max_iter := 7, tol := 0",
    )
    chances, densities = twin.mixture(
        points, np.linalg.norm(points[:, None] - start, axis=2).argmin(axis=1), covariance, 7
    )
    chances = chances[:, np.argsort(-np.bincount(chances.argmax(axis=1)), kind="stable")]
    labels, highest, listed, found = zip(*rows(con, f"SELECT COLUMNS('^[cl]') FROM gmm({call})"), strict=True)
    np.testing.assert_allclose(listed, chances, atol=1e-8)
    np.testing.assert_allclose(found, densities, rtol=1e-8)
    assert np.array_equal(labels, chances.argmax(axis=1) + 1) and highest == tuple(map(max, listed))
    (model,) = records(con, f"FROM gmm_fit({call})")
    assert (model["iterations"], model["log_likelihood"]) == (7, pytest.approx(densities.sum()))
    assert json.loads(model["model"])["kind"] == "gmm"


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_grid(con, axes, diagonal):
    points = np.vstack(
        [np.random.default_rng(axes).integers(0, 120, (5 * 12**axes // 2, axes)), [0] * axes, [120] * axes]
    )
    create_points(con, points)
    cells, of_rows, counts = np.unique(np.minimum(points // 10, 11), axis=0, return_inverse=True, return_counts=True)
    gaps, is_dense = abs(cells[:, None] - cells), counts >= 4
    matrix = np.where(is_dense & is_dense[:, None], gaps.max(axis=2) if diagonal else gaps.sum(axis=2), 9)
    expected = np.where(is_dense, twin.dbscan(matrix, 1, 1)[1], -1)[of_rows]
    labels = np.array(column(con, f"SELECT cluster FROM grid_cluster(t, 12, 4, diagonal := {diagonal})"))
    assert np.array_equal(labels == 0, expected < 0) and twin.partition(labels) == twin.partition(expected)


CALLS = [
    "kmeans(t, 4, split_sse := 300, merge_distance := 0.8, min_size := 60)",
    "gmm(t, 3)",
    "gmm(t, 3, covariance := 'spherical', features := ['x0', 'x1', 'colour'])",
    "kmedoids(t, 4)",
    "kmedoids(t, 4, sample := 100)",
    "kmedoids(t, 3, metric := 'cosine')",
    "kmedoids(t, 3, metric := 'manhattan', scale := 'robust')",
    *(
        f"hierarchical(t, 6, linkage := '{name}')"
        for name in ("ward", "single", "complete", "average", "centroid", "divisive")
    ),
    "hierarchical(t, 4, precluster := 40)",
    "hierarchical(t, 4, precluster := 40, linkage := 'average', metric := 'gower')",
    "dbscan(t, 0.25, 6, scale := 'zscore')",
    "dbscan(t, 0.03, 4, metric := 'gower')",
    "grid_cluster(t, 10, 3)",
    "neighbors(t, 'id', 3)",
    "choose_k(t, [2, 3, 4], silhouette_rows := 500)",
    "choose_k(t, [2, 3], method := 'ward')",
    "cluster_quality(t, cluster := 'label_id', silhouette_rows := 300)",
]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("call", CALLS)
def test_order_threads_shift_and_scale_change_nothing(call, tied):
    chance = np.random.default_rng([3, tied])
    points, labels = blobs(chance, 1500, 3, 4, 2.5)
    points = np.round(points * (0.5 if tied else 2**16)) / (1 if tied else 2**16)  # Exact with 1e9 added.
    colours = chance.choice(["red", "blue"], len(points))

    def answer(threads, order, shift=0.0, factors=(1, 1, 1)):
        with dbmine.connect(config={"threads": threads}) as con:
            moved = {
                f"x{axis}": (own * factor + shift)[order]
                for axis, (own, factor) in enumerate(zip(points.T, factors, strict=True))
            }
            create(con, "t", id=order, **moved, colour=colours[order], label_id=labels[order] + 1)
            found = rows(
                con,
                f"SELECT COLUMNS(LAMBDA name: name NOT SIMILAR TO 'x.|colour|log_density|.*ties|reason') FROM {call} ORDER BY ALL",
            )
        return np.array(found, float)

    expected = answer(1, np.arange(len(points)))
    for changed in (
        answer(4, chance.permutation(len(points))),
        answer(2, np.arange(len(points)), 1e9),
        answer(2, chance.permutation(len(points)), 0, (1000, 0.001, 7)),
    ):
        np.testing.assert_allclose(changed, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "call",
    [
        "kmeans(t, 3, split_sse := 50",
        "gmm(t, 3",
        "gmm(t, 2, covariance := 'diag', features := ['x0', 'colour', 'flat'], missing := 'impute'",
        "kmedoids(t, 3",
        "kmedoids(t, 3, missing := 'skip', sample := 50",
        "kmedoids(t, 3, metric := 'euclidean', features := ['x0', 'colour'], missing := 'impute'",
        "kmedoids(t, 3, metric := 'sine'",
    ],
)
@pytest.mark.parametrize("grouping", ["exclude := 'shop')", "group_by := 'shop')"])
def test_scoring_the_training_rows_gives_the_fitted_labels(con, call, grouping):
    chance = np.random.default_rng(4)
    shops = chance.choice([1, 2, 3, None], 600, p=[0.5, 0.3, 0.003, 0.197])
    colours = [None if chance.random() < 0.03 else chance.choice([*"zyxw"][: 1 + (shop or 3)]) for shop in shops]
    create_points(
        con,
        np.where(chance.random((600, 2)) < 0.01, np.nan, blobs(chance, 600, 2, 3)[0].round()),
        shop=shops,
        colour=colours,
    )
    con.execute(
        "CREATE OR REPLACE TABLE t AS SELECT * REPLACE (colour::ENUM('z', 'y', 'x', 'w') AS colour), 5 AS flat FROM t"
    )
    figure = "cluster_probability" if call.startswith("gmm") else "cluster_distance"
    fitted = rows(con, f"SELECT cluster, {figure} FROM {call}, {grouping}")
    scored = rows(con, f"SELECT cluster, {figure} FROM cluster_predict({call.replace('(', '_fit(', 1)}, {grouping}, t)")
    assert len({label for label, _ in fitted}) > 1
    np.testing.assert_allclose(np.array(scored, float), np.array(fitted, float), atol=1e-9)
