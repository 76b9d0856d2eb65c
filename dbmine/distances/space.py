"""Features as points of a metric space."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dbmine.compute.workers import Workers
from dbmine.distances import metric as kinds
from dbmine.distances.metric import Metric
from dbmine.errors import MiningError, show
from dbmine.features import statistics
from dbmine.features.encoding import Encoded, complete_rows, fit_space
from dbmine.features.selection import Feature

Array = np.ndarray
KINDS = {
    "euclidean": kinds.EUCLIDEAN,
    "manhattan": kinds.MANHATTAN,
    "minkowski": kinds.MINKOWSKI,
    "cosine": kinds.COSINE,
    "sine": kinds.SINE,
    "haversine": kinds.HAVERSINE,
    **dict.fromkeys(("gower", "matching", "jaccard"), kinds.GOWER),
}
NO_TABLE = np.zeros((0, 3))
EUCLIDEAN: Metric = (kinds.EUCLIDEAN, 2.0, 1.0, NO_TABLE)


class SpaceOptions(NamedTuple):
    metric: str
    power: float
    scale: str
    weights: Mapping[int, float]
    flags: Collection[int]
    missing: str | None


class MetricSpace(NamedTuple):
    points: Array
    used: Array | slice
    metric: Metric
    """Rows that share no feature are as far apart as can be."""
    encoding: list[Encoded]


def is_unencoded(kind: int) -> bool:
    """Whether the metric reads each feature as it is, and a category as its code."""
    return kind in (kinds.GOWER, kinds.HAVERSINE)


def fit_metric_space(
    values: Array, features: Sequence[Feature], options: SpaceOptions, workers: Workers
) -> MetricSpace:
    """Overwrites `values`."""
    kind, table = KINDS[options.metric], NO_TABLE
    if not is_unencoded(kind):
        is_centred = kind in (kinds.COSINE, kinds.SINE) or options.scale == "none"
        given = options.scale, options.weights, options.missing
        points, _, used, encoding = fit_space(
            values, features, *given, workers, power=options.power, centred=is_centred
        )
    else:
        used = slice(None)
        if options.missing or kind == kinds.HAVERSINE:
            used = complete_rows(values, features, options.missing)
        elif (is_empty := np.isnan(values).all(axis=1)).any():
            used = np.flatnonzero(~is_empty)
        points, encoding = values[used], [Encoded(feature, 0.0, 1.0, None, False) for feature in features]
        if kind == kinds.GOWER:
            table = _gower_table(points, features, options, workers)
    points = on_sphere(kind, points)
    if kind in (kinds.COSINE, kinds.SINE) and (is_zero := np.isnan(points).any(axis=1)).any():
        points, used = points[~is_zero], np.arange(len(values))[used][~is_zero]
    return MetricSpace(points, used, (kind, options.power, 1.0, table), encoding)


def on_sphere(kind: int, points: Array) -> Array:
    """For the metrics that measure chords. A vector of zeros has no direction, and becomes NaN."""
    if kind == kinds.HAVERSINE:
        if (wrong := (abs(points) > (90, 360)).any(axis=1)).any():
            place = ", ".join(f"{degrees:g}" for degrees in points[wrong.argmax()])
            raise MiningError(f"haversine takes a latitude and then a longitude, in degrees, but a row has ({place}).")
        latitude, longitude = np.radians(points).T
        points = np.column_stack([np.sin(latitude), *(np.cos(latitude) * wave(longitude) for wave in (np.cos, np.sin))])
    elif kind in (kinds.COSINE, kinds.SINE):
        with np.errstate(invalid="ignore"):
            points = points / abs(points).max(axis=1, keepdims=True, initial=0)
            points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
    return points


def check_flag(values: Array, name: str) -> None:
    if (wrong := (values != 0) & (values != 1) & (values == values)).any():
        raise MiningError(f"the flag {show(name)} must be true or false, or 0 or 1, but holds {values[wrong][0]:g}.")


def _gower_table(points: Array, features: Sequence[Feature], options: SpaceOptions, workers: Workers) -> Array:
    spans, table = statistics.survey(points, workers).span, np.zeros((len(features), 3))
    for place, (feature, span) in enumerate(zip(features, spans.tolist(), strict=True)):
        if span == np.inf:
            raise MiningError(f"the range of {show(feature.name)} is too wide for a DOUBLE.")
        span = len(feature.categories) - 1 if feature.type == "ordinal" else span
        stretch = kinds.NOMINAL
        if place in options.flags:
            check_flag(points[:, place], feature.name)
        elif options.metric == "gower" and feature.type != "category" and span > 1e-300:
            stretch = 1 / span if 1 / span * span >= 1 else np.nextafter(1 / span, np.inf)
        table[place] = stretch, options.weights.get(place, 1.0), place in options.flags
    return table
