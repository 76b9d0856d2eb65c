"""A stored clustering: k-means centres, a mixture, or medoids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dbmine import stored
from dbmine.clustering.mixture import Mixture
from dbmine.distances.metric import GOWER
from dbmine.distances.space import KINDS, NO_TABLE, is_unencoded
from dbmine.errors import MiningError, show
from dbmine.features.encoding import Encoded

Array = np.ndarray


class StoredMetric(NamedTuple):
    name: str
    power: float
    table: Array


class ClusterModel(NamedTuple):
    encoding: list[Encoded]
    scale: str
    missing: str
    centres: Array
    """float64[k, axes], encoded. Medoids are in the data's units, so that they stay exact."""
    sizes: Array
    numbers: Array
    mixture: Mixture | None = None
    metric: StoredMetric | None = None

    @property
    def kind(self) -> str:
        return "gmm" if self.mixture else "kmedoids" if self.metric else "kmeans"

    @property
    def is_unencoded(self) -> bool:
        return self.metric is not None and is_unencoded(KINDS[self.metric.name])

    def to_text(self) -> str:
        content = {
            "features": [encoded.to_json() for encoded in self.encoding],
            "scale": self.scale,
            "missing": self.missing,
            "centers": np.where(np.isnan(self.centres), None, self.centres).tolist(),  # type: ignore[call-overload]
            "sizes": self.sizes.tolist(),
        }
        if self.numbers.tolist() != list(range(1, len(self.numbers) + 1)):
            content["numbers"] = self.numbers.tolist()
        if self.mixture:
            content |= {"weights": self.mixture.weights.tolist(), "covariances": self.mixture.covariances.tolist()}
        if self.metric:
            name, power, table = self.metric
            content |= {"metric": name, "q": power if power < np.inf else None, "gower": table.tolist()}
        return stored.dump(self.kind, content)

    @classmethod
    def from_text(cls, text: str) -> "ClusterModel":
        return stored.load(text, ("kmeans", "gmm", "kmedoids"), cls._from_json)

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> "ClusterModel":
        encoding = list(map(Encoded.from_json, content["features"]))
        metric = _metric(content, len(encoding)) if content["kind"] == "kmedoids" else None
        k, axes = len(content["centers"]), sum(len(encoded.axes()) for encoded in encoding)
        if metric and is_unencoded(KINDS[metric.name]):
            centres = _medoids(content["centers"], encoding)
        else:
            centres = stored.numbers(content["centers"], "centers", (k, axes))
        stored.expect(centres.size, "it has no centers")
        sizes = stored.numbers(content["sizes"], "sizes", (k,), whole=True)
        numbers = stored.numbers(content.get("numbers", range(1, k + 1)), "numbers", (k,), whole=True)
        stored.expect(numbers.min() > 0 and len(set(numbers.tolist())) == k, "numbers should be distinct, from 1 up")
        mixture = _mixture(content, centres) if content["kind"] == "gmm" else None
        return cls(encoding, content["scale"], content["missing"], centres, sizes, numbers, mixture, metric)

    def encoded_centres(self) -> Array:
        if not self.metric or self.is_unencoded:
            return self.centres
        origins, factors, _ = _axis_scales(self.encoding)
        with np.errstate(over="ignore", invalid="ignore"):
            return (self.centres - origins) * factors

    def centres_in_units(self) -> list[dict[str, float | None]]:
        """By axis. A category's coordinate is its share of the cluster, and an ordinal's its mean level, from 1."""
        if self.is_unencoded:
            return [dict(map(_named_value, self.encoding, centre)) for centre in self.centres.tolist()]
        (origins, factors, is_ordinal), axes = _axis_scales(self.encoding), axis_names(self.encoding)
        with np.errstate(over="ignore"):
            units = self.centres if self.metric else origins + self.centres / np.where(factors == 0, 1, factors)
        return [dict(zip(axes, centre, strict=True)) for centre in (units + is_ordinal).tolist()]


def _named_value(encoded: Encoded, value: float) -> tuple[str, float | None]:
    feature = encoded.feature
    if value != value:
        return feature.name, None
    if feature.type == "category":
        return f"{feature.name}={feature.categories[int(value)]}", 1.0
    return feature.name, value + (feature.type == "ordinal")


def _metric(content: dict[str, Any], features: int) -> StoredMetric:
    name, table = content["metric"], NO_TABLE
    stored.expect(name in KINDS and (name != "haversine" or features == 2), "its metric is wrong")
    if KINDS[name] == GOWER:
        table = stored.numbers(content["gower"], "gower", (features, 3))
    power = np.inf if content["q"] is None else float(stored.numbers(content["q"], "q", ()))
    stored.expect(power >= 1 and (table >= 0).all(), "its metric is wrong")
    return StoredMetric(name, power, table)


def _medoids(listed: list, encoding: Sequence[Encoded]) -> Array:
    centres = np.array(listed, np.float64)
    stored.numbers(np.where(np.isnan(centres), 0, centres), "centers", (len(listed), len(encoding)))
    for codes, encoded in zip(centres.T, encoding, strict=True):
        if encoded.feature.type == "category":
            is_code = np.isin(codes, np.arange(len(encoded.feature.categories))) | np.isnan(codes)
            stored.expect(is_code.all(), "a medoid's category is not listed")
    return centres


def _mixture(content: dict[str, Any], means: Array) -> Mixture:
    k, axes = means.shape
    weights = stored.numbers(content["weights"], "weights", (k,))
    covariances = stored.numbers(content["covariances"], "covariances", (k, axes, axes))
    stored.expect((weights > 0).all(), "weights should be above 0")
    np.linalg.cholesky(covariances)  # Raises a ValueError unless they are positive definite.
    return Mixture(weights, means, covariances)


def axis_names(encoding: Sequence[Encoded]) -> list[str]:
    return [axis for encoded in encoding for axis in encoded.axes()]


def axis_factors(encoding: Sequence[Encoded]) -> Array:
    return _axis_scales(encoding)[1]


def encode_centres(centres: Sequence[Sequence[float]], encoding: Sequence[Encoded]) -> Array:
    """The reverse of `centres_in_units`."""
    origins, factors, is_ordinal = _axis_scales(encoding)
    if len(centres[0]) != len(origins):
        axes = show(axis_names(encoding))
        raise MiningError(f"each centre in init needs a number for each of {axes}, but has {len(centres[0])}.")
    with np.errstate(over="ignore"):
        encoded = (np.array(centres, np.float64) - is_ordinal - origins) * factors
    if abs(encoded).max() > 1e150:
        raise MiningError("a centre is too far from the data to measure. Give centres in the data's units.")
    return encoded


def _axis_scales(encoding: Sequence[Encoded]) -> Array:
    return (
        np.array([(each.origin, each.factor, each.feature.type == "ordinal") for each in encoding for _ in each.axes()])
        .reshape(-1, 3)
        .T
    )
