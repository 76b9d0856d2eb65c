"""Random tables against plain Lloyd, and against themselves in another order."""

import numpy as np
import pytest

from tests.helpers import column, create, rows, value
from tests.twins.kmeans import lloyd


def blobs(random, count, axes, k, spread=2.0):
    return random.uniform(-5, 5, (k, axes))[random.integers(k, size=count)] + random.normal(0, spread, (count, axes))


def store(con, points):
    create(con, "t", id=np.arange(len(points)), **{f"x{axis}": values for axis, values in enumerate(points.T)})


@pytest.mark.parametrize("seed", range(24))
def test_equals_plain_lloyd(con, seed):
    random = np.random.default_rng(seed)
    count, axes, k = [(300, 1, 3), (2000, 3, 7), (1000, 37, 18), (40_000, 8, 5)][seed % 4]
    points = blobs(random, count, axes, k) * [1, 1e-30, 1e30][seed % 3]
    if seed % 2:  # Far groups leave single precision too coarse to tell the near ones apart.
        points[: count // 2] += np.abs(points).max() * 1e6
    start, max_iter = points[random.choice(count, k, replace=False)], [3, 500][seed % 5 > 0]
    if seed % 8 in (2, 4):  # Centres that no row is nearest to.
        start[1:3] = points.max() * np.array([[50], [60]])
    store(con, points)
    labels, centres, distances, iterations = lloyd(points, start, max_iter)

    arguments, parameters = "t, ?, scale := 'none', init := ?, max_iter := ?", (k, start.tolist(), max_iter)
    found = np.array(rows(con, f"SELECT cluster, cluster_distance FROM kmeans({arguments})", *parameters))
    con.execute(f"CREATE TABLE m AS FROM kmeans_fit({arguments})", parameters)
    precision = {"rel": 1e-6, "abs": 1e-12 * np.abs(points).max()}
    assert found[:, 0].tolist() == labels.tolist()
    assert found[:, 1] == pytest.approx(distances, **precision)
    assert column(con, "SELECT center FROM cluster_centers(m)") == pytest.approx(centres.ravel(), **precision)
    assert value(con, "SELECT iterations FROM m") == iterations


@pytest.mark.parametrize("options", ["", ", init := 'random', seed := 7", ", scale := 'robust', restarts := 1"])
@pytest.mark.parametrize(("count", "digits"), [(200, 0), (3000, 3), (150_000, 0), (150_000, 3)])
def test_order_and_threads_change_nothing(con, count, digits, options):
    """Whole numbers make duplicates and exact ties."""
    store(con, blobs(np.random.default_rng(count), count, 3, 4).round(digits))
    answers = []
    for threads, order in ((1, "id"), (4, "hash(id)"), (2, "x1 DESC")):
        con.execute(f"SET threads = {threads}")
        answers.append(con.sql(f"FROM kmeans((FROM t ORDER BY {order}), 6{options}) ORDER BY id").to_arrow_table())
    scored = f"SELECT * EXCLUDE (cluster_probability) FROM cluster_predict(kmeans_fit(t, 6{options}), t)"
    assert answers[0] == answers[1] == answers[2] == con.sql(scored).to_arrow_table()


def test_a_wide_table_with_gaps(con):
    points = blobs(np.random.default_rng(3), 40_000, 60, 3)
    store(con, points)
    con.execute("UPDATE t SET x7 = NULL WHERE id % 1000 = 0")
    means = column(con, "SELECT center FROM cluster_centers(kmeans_fit(t, 1))")
    assert means == pytest.approx(points[np.arange(len(points)) % 1000 > 0].mean(axis=0))


def test_a_grouped_subquery_gives_the_same_labels_every_time(con):
    con.execute("CREATE TABLE sales AS SELECT hash(range) % 3000 AS id, hash(range, 1) % 9 AS units FROM range(300000)")
    query = "FROM kmeans((SELECT id, count(*) AS visits, sum(units) AS units FROM sales GROUP BY id), 5) ORDER BY id"
    assert len({tuple(rows(con, query)) for _ in range(10)}) == 1


@pytest.mark.parametrize("count", [400, 20_000])
def test_units_change_no_scaled_label(con, count):
    store(con, blobs(np.random.default_rng(1), count, 2, 5).round(2))
    expected = column(con, "SELECT cluster FROM kmeans(t, 7)")
    for changed in ("x0 + 1e9, x1", "x0 * 1000, x1 / 7"):
        assert column(con, f"SELECT cluster FROM kmeans((SELECT {changed} FROM t), 7)") == expected


@pytest.mark.parametrize("count", [1000, 50_000])
def test_finds_planted_clusters_and_their_means(con, count):
    points = blobs(np.random.default_rng(2), count, 10, 12, spread=0.1)
    store(con, points)
    assert value(con, "SELECT sse FROM kmeans_fit(t, 12, scale := 'none')") < 1.1 * points.size * 0.1**2
    means = column(con, "SELECT avg(x0) FROM kmeans(t, 20) GROUP BY cluster ORDER BY cluster")
    assert column(con, "SELECT center FROM cluster_centers(kmeans_fit(t, 20)) WHERE feature = 'x0'") == pytest.approx(
        means
    )
    assert len({value(con, "SELECT sse FROM kmeans_fit(t, 20, seed := ?)", seed) for seed in range(3)}) == 3
