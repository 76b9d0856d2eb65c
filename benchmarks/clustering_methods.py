"""The other clustering methods and distances, against the fastest library for each, on synthetic data."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.clustering import blobs, matrix, store_labels
from benchmarks.harness import THREADS, Workload, bare, in_sql, store


def answer(query):
    return lambda connection: connection.execute(query).fetchall()[0]


def mixed(connection, rows):
    """Four numbers, three text columns and a flag, from five kinds of customer."""
    connection.execute(
        """CREATE TABLE t AS
        WITH
            kinds AS (SELECT range::INT AS id, hash(range) % 5 AS kind FROM range(?)),
            drawn AS (SELECT id, kind, [hash(id, n) % 1000003 / 1000003 FOR n IN range(12)] AS u FROM kinds)
        SELECT id, (20 + 9 * kind + 25 * u[1])::INT AS age, 1000 * (kind * 7 % 5 + 3 * u[2] * u[3]) AS income,
            kind % 2 + 2 * u[4] AS spend, (30 * u[5])::INT AS visits,
            'plan ' || if(u[6] < 0.7, kind, (5 * u[7])::INT) AS plan, 'area ' || (12 * u[8])::INT AS area,
            'via ' || if(u[9] < 0.6, kind % 3, (3 * u[10])::INT) AS channel, u[11] < 0.15 * (1 + kind) AS member
        FROM drawn""",
        [rows],
    )


def scikit_learn_mixture(connection, k):
    from sklearn.mixture import GaussianMixture

    points = matrix(connection)
    with bare():
        model = GaussianMixture(k, random_state=0).fit(points)
        densities, logs = model._estimate_log_prob_resp(points)  # The public methods would each compute these.
    chances = np.exp(logs)
    lists = pa.FixedSizeListArray.from_arrays(chances.ravel(), k)
    labels = {"cluster": chances.argmax(1), "highest": chances.max(1), "chances": lists, "log_density": densities}
    store(connection, "SELECT * FROM t POSITIONAL JOIN labels", labels=pa.table(labels))


MIXTURES = [
    Workload(
        f"{rows:,} x {axes}, k {k}, {'distinct' if spread < 4 else 'overlapping'}",
        partial(blobs, rows=rows, axes=axes, k=k, spread=spread),
        {"dbmine": in_sql(f"FROM gmm(t, {k})"), "scikit-learn": partial(scikit_learn_mixture, k=k)},
        answer("SELECT round(avg(log_density), 4) FROM result"),
        agree=lambda ours, theirs: ours[0] >= theirs[0] - 1e-4,
        target=5,
    )
    for rows, axes, k, spread in [(500_000, 8, 8, 3), (500_000, 8, 8, 7), (1_000_000, 2, 5, 1), (100_000, 32, 10, 3)]
]


def scikit_learn_dbscan(connection, eps):
    from sklearn.cluster import DBSCAN

    points = matrix(connection)
    with bare():
        model = DBSCAN(eps, n_jobs=THREADS).fit(points)
    is_core = np.zeros(len(points), bool)
    is_core[model.core_sample_indices_] = True
    store_dense(connection, model.labels_, is_core)


def dbscan_package(connection, eps):
    from dbscan import DBSCAN

    points = matrix(connection)
    with bare():
        labels, is_core = DBSCAN(points, eps=eps, min_samples=5)
    store_dense(connection, labels, is_core)


def store_dense(connection, labels, is_core):
    store(
        connection,
        "SELECT * FROM t POSITIONAL JOIN labels",
        labels=pa.table({"cluster": labels + 1, "is_core": is_core}),
    )


DBSCAN = [
    Workload(
        f"{rows:,} x {axes}, eps {eps}, against {name}",
        partial(blobs, rows=rows, axes=axes, k=8, spread=1),
        {"dbmine": in_sql(f"FROM dbscan(t, {eps})"), name: partial(peer, eps=eps)},
        answer("SELECT max(cluster)::INT, count_if(is_core)::INT, count_if(cluster = 0)::INT FROM result"),
        # In 8 dimensions this package misses some neighbours. scikit-learn's counts equal dbmine's.
        agree_loosely={"dbscan": lambda ours, theirs, axes=axes: ours == theirs or (axes > 2 and ours[1] >= theirs[1])},
        target=target,
    )
    for rows, axes, eps in [(500_000, 2, 0.02), (500_000, 2, 0.1), (200_000, 8, 1.0), (200_000, 8, 1.5)]
    for name, peer, target in (("scikit-learn", scikit_learn_dbscan, 5), ("dbscan", dbscan_package, 1))
]


def faster_pam(connection, k):
    import kmedoids
    from sklearn.metrics.pairwise import euclidean_distances

    points = matrix(connection)
    with bare():
        distances = euclidean_distances(points.astype(np.float32))
        found = kmedoids.fasterpam(distances, k, random_state=0, n_cpu=THREADS)
    gaps = np.linalg.norm(points - points[found.medoids[found.labels]], axis=1)
    store(
        connection,
        "SELECT * FROM t POSITIONAL JOIN labels",
        labels=pa.table({"cluster": found.labels, "cluster_distance": gaps}),
    )


MEDOIDS = [
    Workload(
        f"{rows:,} x {axes}, k {k}",
        partial(blobs, rows=rows, axes=axes, k=k, spread=spread),
        {"dbmine": in_sql(f"FROM kmedoids(t, {k}, scale := 'none')"), "FasterPAM": partial(faster_pam, k=k)},
        answer("SELECT round(sum(cluster_distance), 1) FROM result"),
        agree=lambda ours, theirs: ours[0] <= theirs[0] * 1.002,
        warm_up_rows=500,
    )
    for rows, axes, k, spread in [(10_000, 8, 8, 3), (10_000, 8, 50, 8), (20_000, 2, 10, 2), (10_000, 64, 10, 8)]
]


def fastcluster(connection, linkage):
    import fastcluster
    from scipy.cluster.hierarchy import fcluster

    points = matrix(connection)
    with bare():
        build = fastcluster.linkage if linkage in ("complete", "average") else fastcluster.linkage_vector
        merges = build(points, linkage)
    merges[:, 2] = np.arange(len(merges))  # So that centroid linkage is cut in the order of its merges too.
    store_labels(connection, fcluster(merges, 8, "maxclust"))


HIERARCHIES = [
    Workload(
        f"20,000 x 8, {linkage}",
        partial(blobs, rows=20_000, axes=8, k=8, spread=3),
        {
            "dbmine": in_sql(f"FROM hierarchical(t, 8, linkage := '{linkage}', scale := 'none')"),
            "fastcluster": partial(fastcluster, linkage=linkage),
        },
        answer("SELECT max(n), list(n ORDER BY n) FROM (SELECT count(*) AS n FROM result GROUP BY cluster)"),
        warm_up_rows=500,
    )
    for linkage in ("ward", "single", "complete", "average", "centroid")
]


def gower_package(connection):
    import gower

    frame = connection.sql("FROM t").df()
    ids, is_nominal = frame.pop("id").to_numpy(), (frame.dtypes != "float64") & (frame.dtypes != "int32")
    with bare():
        distances = gower.gower_matrix(frame.to_numpy(object), cat_features=is_nominal.to_numpy())
    a, b = np.triu_indices(len(ids), 1)
    pairs = pa.table({"a": ids[a], "b": ids[b], "distance": distances[a, b]})
    store(connection, "FROM pairs", pairs=pa.Table.from_batches(pairs.to_batches(122880)))


def scikit_learn_neighbors(connection):
    from sklearn.neighbors import NearestNeighbors

    points = matrix(connection)
    with bare():
        distances, found = NearestNeighbors(n_neighbors=5, n_jobs=THREADS).fit(points).kneighbors()
    ids, ranks = np.divmod(np.arange(found.size), 5)
    store(
        connection,
        "FROM pairs",
        pairs=pa.table({"id": ids, "neighbor": found.ravel(), "rank": ranks + 1, "distance": distances.ravel()}),
    )


_MEAN_DISTANCE = answer("SELECT count(*), round(avg(distance), 5) FROM result")
_NEIGHBORS = "WITH numbered AS (SELECT rowid AS id, * FROM t) FROM neighbors(numbered, 'id', 5, metric := 'euclidean')"
DISTANCES = [
    Workload(
        "Gower, 6,000 x 8",
        partial(mixed, rows=6000),
        {"dbmine": in_sql("FROM distances(t, 'id')"), "gower": gower_package},
        _MEAN_DISTANCE,
        target=10,
        warm_up_rows=500,
    ),
    *(
        Workload(
            f"5 neighbours, {rows:,} x {axes}",
            partial(blobs, rows=rows, axes=axes, k=8, spread=3),
            {"dbmine": in_sql(_NEIGHBORS), "scikit-learn": scikit_learn_neighbors},
            _MEAN_DISTANCE,
        )
        for rows, axes in [(500_000, 2), (100_000, 8), (30_000, 32), (20_000, 200)]
    ),
]


def scikit_learn_loop(connection):
    from sklearn import cluster, metrics, preprocessing

    points, figures = preprocessing.scale(matrix(connection), copy=False), []
    with bare():
        for k in range(2, 11):
            model = cluster.KMeans(k, random_state=0).fit(points)
            silhouette = metrics.silhouette_score(points, model.labels_, sample_size=10_000, random_state=0)
            others = (
                metrics.calinski_harabasz_score(points, model.labels_),
                metrics.davies_bouldin_score(points, model.labels_),
            )
            figures.append(
                dict(
                    zip(
                        ("k", "sse", "silhouette", "pseudo_f", "davies_bouldin"),
                        (k, model.inertia_, silhouette, *others),
                        strict=True,
                    )
                )
            )
    store(connection, "FROM figures", figures=pa.Table.from_pylist(figures))


CHOOSING = [
    Workload(
        f"1,000,000 x 8, {k} blobs",
        partial(blobs, rows=1_000_000, axes=8, k=k, spread=spread),
        {"dbmine": in_sql("FROM choose_k(t)"), "scikit-learn": scikit_learn_loop},
        answer("SELECT round(sum(sse))::BIGINT FROM result"),
        agree=lambda ours, theirs: ours[0] <= theirs[0] * 1.002,
        target=3,
        warm_up_rows=2000,
    )
    for k, spread in ((4, 2), (8, 3))
]

_LARGEST = answer("SELECT max(n) FROM (SELECT count(*) AS n FROM result GROUP BY cluster)")
LARGE = [
    Workload(name, setup, {"dbmine": in_sql(f"FROM {call}")}, _LARGEST)
    for name, setup, call in [
        (
            "kmedoids, 1,000,000 mixed rows, sample 2,000",
            partial(mixed, rows=1_000_000),
            "kmedoids(t, 5, sample := 2000)",
        ),
        (
            "hierarchical, 1,000,000 x 8, precluster 2,000",
            partial(blobs, rows=1_000_000, axes=8, k=8, spread=3),
            "hierarchical(t, 8, precluster := 2000)",
        ),
    ]
]
