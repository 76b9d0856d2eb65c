"""Exact trees against scikit-learn's, fitted on 500,000 synthetic rows and scored on as many others."""

from functools import partial

import numpy as np
import pyarrow as pa

from benchmarks.clustering import matrix
from benchmarks.harness import Workload, bare, in_sql, store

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


def dbmine(connection, depth, scored="unseen"):
    call = f"tree_classify(t, 'y', {scored}, max_depth := {depth or 'NULL'})"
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
