"""Random tables for each metric, with the distances that the twins give."""

import math
from functools import partial

import numpy as np

from tests.helpers import create
from tests.twins import distances as twin

METRICS = ["euclidean", "manhattan", "minkowski", "cosine", "sine", "haversine", "gower", "matching", "jaccard"]


def create_points(con, points, name="t", **others):
    points = np.asarray(points).reshape(len(points), -1)
    create(con, name, id=np.arange(len(points)), **{f"x{axis}": own for axis, own in enumerate(points.T)}, **others)


def blobs(chance, rows, axes, k, spread=1.0):
    labels = chance.integers(k, size=rows)
    return chance.uniform(-10, 10, (k, axes))[labels] + chance.normal(0, spread, (rows, axes)), labels


def random_table(con, chance, metric, count, tied):
    """Creates `t`. Gives the options that read it, and its matrix, with NaN where a distance is undefined."""
    options, axes = f", metric := '{metric}'", int(chance.integers(2, 6))
    points = blobs(chance, count, axes, 3, 2)[0]
    points = np.floor(points / 2) + 0.5 if tied else points
    rows, weights = points.tolist(), chance.choice([0.5, 1, 3], axes).tolist()
    if metric == "haversine":
        rows, distance = np.clip(points[:, :2] * [6, 17], [-90, -180], [90, 180]).tolist(), twin.haversine
    elif metric in ("gower", "matching", "jaccard"):
        flags = (chance.random((count, 6)) < 0.3).tolist()
        words = chance.choice(["red", "it's", ""], count).tolist()
        rows = (
            flags
            if metric == "jaccard"
            else [[*row[:2], word, *own[:2]] for row, word, own in zip(rows, words, flags, strict=True)]
        )
        rows = [[None if place and chance.random() < 0.1 else each for place, each in enumerate(row)] for row in rows]
        rows = [[None, *row[1:]] if tied and row[1] is not None and chance.random() < 0.1 else row for row in rows]
        spans = [
            np.ptp([row[place] for row in rows if row[place] is not None] if metric == "gower" else [0])
            for place in (0, 1)
        ]
        kinds = {"gower": [*spans, "nominal", "nominal", "flag"], "matching": ["nominal"] * 5, "jaccard": ["flag"] * 6}
        distance = partial(twin.gower, kinds=kinds[metric], weights=[weights[0], *[1] * (len(rows[0]) - 1)])
        options += f", weights := {{'x0': {weights[0]}}}" + ", flags := ['x4']" * (metric == "gower")
    elif metric in ("cosine", "sine"):
        distance = getattr(twin, metric)
    else:
        q = {"euclidean": 2, "manhattan": 1}.get(metric) or chance.choice([1.5, 3, math.inf])
        distance = partial(twin.minkowski, q=q, weights=weights)
        options += f", weights := {dict(zip((f'x{axis}' for axis in range(axes)), weights, strict=True))}"
        options += f", q := '{q}'::DOUBLE" * (metric == "minkowski")
    create(
        con, "t", id=np.arange(count), **{f"x{place}": list(own) for place, own in enumerate(zip(*rows, strict=True))}
    )
    if metric in METRICS[:5]:
        is_scaled = chance.random() < 0.5
        rows, options = (
            twin.zscored(rows) if is_scaled else rows,
            options + f", scale := '{'zscore' if is_scaled else 'none'}'",
        )
    matrix = np.array([[distance(one, other) for other in rows] for one in rows], float)
    return options, np.where(matrix < 1e-14, 0, matrix)
