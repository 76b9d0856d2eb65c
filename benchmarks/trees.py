"""Exact trees against scikit-learn's, fitted on 500,000 synthetic rows and scored on as many others."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.clustering import matrix
from benchmarks.harness import THREADS, Workload, bare, data_file, in_sql, store

ROWS, FEATURES = 500_000, 20


def classification(connection, missing=0.0):
    from sklearn.datasets import make_classification

    values, labels = make_classification(2 * ROWS, FEATURES, n_informative=10, flip_y=0.05, random_state=0)
    lacking = np.random.default_rng(0).random(values.shape) < missing
    columns = {f"x{place}": pa.array(values[:, place], mask=lacking[:, place]) for place in range(FEATURES)}
    rows = pa.table({**columns, "y": labels.astype(np.int32)})
    for name, half in (("t", rows[:ROWS]), ("unseen", rows[ROWS:])):
        connection.register("half", half)
        connection.execute(f"CREATE TABLE {name} AS FROM half")
    connection.unregister("half")


def scikit_learn(connection, depth, scored="unseen"):
    from sklearn.tree import DecisionTreeClassifier

    values = matrix(connection, np.float32, "* EXCLUDE (y)")
    labels = connection.sql("SELECT y FROM t").fetchnumpy()["y"]
    with bare():
        model = DecisionTreeClassifier(criterion="entropy", max_depth=depth, min_samples_leaf=2).fit(values, labels)
    del values
    chances = model.predict_proba(matrix(connection, np.float32, "* EXCLUDE (y)", scored))
    predictions = pa.table({"prediction": model.classes_[chances.argmax(axis=1)], "probability": chances.max(axis=1)})
    store(connection, f"SELECT * FROM {scored} POSITIONAL JOIN predictions", predictions=predictions)


def dbmine(connection, depth, scored="unseen", options=""):
    call = f"tree_classify(t, 'y', {scored}, max_depth := {depth or 'NULL'}{options})"
    in_sql(f"SELECT * EXCLUDE (probabilities, reason) FROM {call}")(connection)


def contestant(run, depth):
    timed = partial(run, depth=depth)
    timed.warm_up = partial(timed, scored="t")
    return timed


def accuracy(connection):
    return [connection.execute("SELECT round(avg((prediction = y)::INTEGER), 4) FROM result").fetchall()[0][0]]


TREES = [
    Workload(
        name,
        partial(classification, missing=missing),
        {"dbmine": contestant(dbmine, depth), "scikit-learn": contestant(scikit_learn, depth)},
        accuracy,
        # C4.5 is not CART. Gain ratio prefers uneven splits, so it gets less done within a depth.
        agree=lambda ours, theirs, slack=0.1 if depth else 0.01: ours[0] >= theirs[0] - slack,
        target=10,
    )
    for name, depth, missing in (("depth 10", 10, 0.0), ("any depth", None, 0.0), ("any depth, 2% missing", None, 0.02))
]


def lightgbm(connection, depth, scored="unseen"):
    import lightgbm

    values, labels = (
        matrix(connection, np.float32, "* EXCLUDE (y)"),
        connection.sql("SELECT y FROM t").fetchnumpy()["y"],
    )
    settings = {
        "objective": "binary",
        "max_depth": depth,
        "num_leaves": 2**depth,
        "learning_rate": 1,
        "min_data_in_leaf": 2,
    }
    with bare():
        model = lightgbm.train(settings | {"num_threads": THREADS, "verbose": -1}, lightgbm.Dataset(values, labels), 1)
    del values
    chances = model.predict(matrix(connection, np.float32, "* EXCLUDE (y)", scored), num_threads=THREADS)
    predictions = pa.table(
        {"prediction": (chances > 0.5).astype(np.int32), "probability": np.maximum(chances, 1 - chances)}
    )
    store(connection, f"SELECT * FROM {scored} POSITIONAL JOIN predictions", predictions=predictions)


def with_few_unseen(connection):
    """So that the time is the fit's."""
    classification(connection)
    connection.execute("DELETE FROM unseen WHERE rowid >= 50000")


BINNED = [
    Workload(
        f"depth 10, {name}",
        with_few_unseen,
        {
            "dbmine": contestant(partial(dbmine, options=f", max_bins := 255{options}"), 10),
            "LightGBM": contestant(lightgbm, 10),
        },
        accuracy,
        agree=lambda ours, theirs, slack=slack: ours[0] >= theirs[0] - slack,
    )
    for name, options, slack in (
        ("C4.5", "", 0.1),
        ("ID3", ", algorithm := 'id3'", 0.005),
        ("CART, unpruned", ", algorithm := 'cart', prune := false", 0.005),
        ("CART", ", algorithm := 'cart'", 0.005),
    )
]

_fitted = {}


def fitted_and_many_rows(connection):
    from sklearn.tree import DecisionTreeClassifier

    import dbmine

    classification(dbmine.register(connection))
    connection.execute("DELETE FROM t WHERE rowid >= 50000")
    connection.execute("CREATE TABLE m AS FROM tree_fit(t, 'y', algorithm := 'cart', prune := false, max_depth := 12)")
    labels = connection.sql("SELECT y FROM t").fetchnumpy()["y"]
    _fitted["tree"] = DecisionTreeClassifier(max_depth=12, min_samples_leaf=2).fit(
        matrix(connection, np.float32, "* EXCLUDE (y)"), labels
    )
    connection.execute("CREATE OR REPLACE TABLE t AS SELECT unseen.* FROM range(20), unseen")


def scikit_learn_scoring(connection):
    values = matrix(connection, np.float32, "* EXCLUDE (y)")
    with bare():
        chances = _fitted["tree"].predict_proba(values, check_input=False)
    del values
    predictions = pa.table({"prediction": chances.argmax(axis=1).astype(np.int32), "probability": chances.max(axis=1)})
    store(connection, "SELECT y, prediction, probability FROM t POSITIONAL JOIN predictions", predictions=predictions)


SCORING = [
    Workload(
        "10,000,000 x 20, depth 12",
        fitted_and_many_rows,
        {
            "dbmine": in_sql("SELECT y, prediction, probability FROM tree_predict(m, t)"),
            "scikit-learn": scikit_learn_scoring,
        },
        accuracy,
        agree=lambda ours, theirs: abs(ours[0] - theirs[0]) < 0.005,
    )
]


def with_dbmine(setup, connection):
    from dbmine import register

    setup(register(connection))


CROSS_VALIDATION = [
    Workload(
        name,
        partial(with_dbmine, setup),
        {
            "dbmine": in_sql(f"SELECT {target} AS y, prediction, probability FROM tree_cross_validate(t, '{target}')"),
            "one fit": in_sql(f"FROM tree_fit(t, '{target}')"),
        },
        lambda connection: connection.execute("SELECT count(*) FROM result").fetchall()[0],
        agree=lambda ours, theirs: ours > theirs,
        target=1 / 6,
    )
    for name, target, setup in (
        ("500,000 x 20", "y", classification),
        (
            "adult",
            "class",
            lambda connection: connection.execute(
                "CREATE TABLE t AS FROM read_parquet(?)", [data_file("tables/adult_train.parquet")]
            ),
        ),
    )
]
