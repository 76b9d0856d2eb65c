"""k-means against scikit-learn, its Intel extension and faiss, on synthetic Gaussian blobs."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.harness import Workload, bare, store

SHAPES = [(2_000_000, 8, 8), (1_000_000, 16, 64), (262_144, 128, 64)]
SEEDS = range(5)
_shared = {}


def blobs(connection, rows, axes, k, spread):
    random = np.random.default_rng(rows + axes)
    points = random.uniform(-10, 10, (k, axes))[random.integers(k, size=rows)] + random.normal(0, spread, (rows, axes))
    _shared["start"] = points[random.choice(rows, k, replace=False)]
    connection.register("points", pa.table({f"x{axis}": points[:, axis] for axis in range(axes)}))
    connection.execute("CREATE TABLE t AS FROM points")
    connection.unregister("points")


def matrix(connection, dtype=np.float64, columns="*", table="t"):
    """Batch by batch, which is quicker and takes less memory than fetching all the columns first."""
    (rows,) = connection.execute(f"SELECT count(*) FROM {table}").fetchall()[0]
    reader = connection.sql(f"SELECT {columns} FROM {table}").to_arrow_reader(8192)
    points, start = np.empty((rows, len(reader.schema)), dtype), 0
    for batch in reader:
        points[start : start + len(batch)] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        start += len(batch)
    return points


def store_labels(connection, labels):
    """The peers are let off the distance to the centre, which dbmine also returns."""
    store(connection, "SELECT * FROM t POSITIONAL JOIN labels", labels=pa.table({"cluster": labels}))


def scikit_learn(connection, k, intel=False, seed=None):
    if intel:
        from sklearnex.cluster import KMeans
    else:
        from sklearn.cluster import KMeans
    options = {"init": _shared["start"], "tol": 0, "max_iter": 10_000} if seed is None else {"random_state": seed}
    points = matrix(connection)
    with bare():
        model = KMeans(k, n_init=1, copy_x=False, **options).fit(points)
    del points
    store_labels(connection, model.labels_)


def faiss(connection, k):
    """It stops by itself once its objective no longer changes."""
    import faiss

    points = matrix(connection, np.float32)
    with bare():
        model = faiss.Kmeans(points.shape[1], k, niter=10_000, max_points_per_centroid=len(points))
        model.train(points, init_centroids=_shared["start"].astype(np.float32))
        labels = model.assign(points)[1]
    del points
    store_labels(connection, labels)


def dbmine(connection, k, seed=None):
    start = f"init := {_shared['start'].tolist()}" if seed is None else f"seed := {seed}"
    store(connection, f"FROM kmeans(t, {k}, scale := 'none', {start})")


def sse(connection):
    within = "SELECT count(*) * list_sum([UNPACK(var_pop(COLUMNS('^x')))]) AS squares FROM result GROUP BY cluster"
    return [round(connection.execute(f"SELECT sum(squares) FROM ({within})").fetchall()[0][0])]


def over_seeds(run, k):
    """Each timed run takes the next seed, and the answer is the mean SSE over all five."""
    calls = iter(range(-1, 100))

    def contestant(connection):
        _shared["run"] = partial(run, k=k)
        run(connection, k, seed=next(calls) % len(SEEDS))

    return contestant


def mean_sse(connection):
    total = 0
    for seed in SEEDS:
        connection.execute("DROP TABLE result")
        _shared["run"](connection, seed=seed)
        total += sse(connection)[0]
    return [round(total / len(SEEDS))]


SAME_START = [
    Workload(
        f"{rows:,} x {axes}, k {k}",
        partial(blobs, rows=rows, axes=axes, k=k, spread=3),
        {
            "dbmine": partial(dbmine, k=k),
            "scikit-learn": partial(scikit_learn, k=k),
            "Intel": partial(scikit_learn, k=k, intel=True),
            "faiss": partial(faiss, k=k),
        },
        sse,
        agree=lambda ours, theirs: abs(ours[0] / theirs[0] - 1) < 1e-6,
        # faiss works in single precision, and refills an empty cluster at random.
        agree_loosely={"faiss": lambda ours, theirs: abs(ours[0] / theirs[0] - 1) < 0.01},
    )
    for rows, axes, k in SHAPES
]
DEFAULTS = [
    Workload(
        f"{rows:,} x {axes}, k {k}, {name}",
        partial(blobs, rows=rows, axes=axes, k=k, spread=spread),
        {"dbmine": over_seeds(dbmine, k), "scikit-learn": over_seeds(scikit_learn, k)},
        mean_sse,
        agree=lambda ours, theirs: ours[0] <= 1.01 * theirs[0],
    )
    for name, spread in (("distinct", 3), ("overlapping", 12))
    for rows, axes, k in SHAPES
]
