"""A stored k-means model, and labelling new rows with one for each group."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbmine import stored
from dbmine.clustering.assignment import nearest_centres
from dbmine.errors import MiningError, show
from dbmine.features.encoding import Encoded, encode
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures

Array = np.ndarray
_KIND = "kmeans"


class ClusterModel(NamedTuple):
    encoding: list[Encoded]
    scale: str
    missing: str
    centres: Array
    """float64[k, axes], encoded."""
    sizes: Array

    def to_text(self) -> str:
        content = {
            "features": [encoded.to_json() for encoded in self.encoding],
            "scale": self.scale,
            "missing": self.missing,
            "centers": self.centres.tolist(),
            "sizes": self.sizes.tolist(),
        }
        return stored.dump(_KIND, content)

    @classmethod
    def from_text(cls, text: str) -> "ClusterModel":
        return stored.load(text, _KIND, cls._from_json)

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> "ClusterModel":
        encoding = []
        for entry in content["features"]:
            origin, factor, fill = stored.numbers(
                [entry["origin"], entry["factor"], entry["fill"] or 0], "a scale", (3,)
            )
            fill = None if entry["fill"] is None else fill
            encoding.append(Encoded(stored.feature(entry), origin, factor, fill, bool(entry["missing_category"])))
        k, axes = len(content["centers"]), sum(len(encoded.axes()) for encoded in encoding)
        stored.expect(all(each.factor == 0 or each.factor > 1e-308 for each in encoding), "a factor is wrong")
        stored.expect(k and axes, "it has no centers")
        centres = stored.numbers(content["centers"], "centers", (k, axes))
        sizes = stored.numbers(content["sizes"], "sizes", (k,), whole=True)
        return cls(encoding, content["scale"], content["missing"], centres, sizes)

    def centres_in_units(self) -> Array:
        """A category's coordinate becomes its share of the cluster, and an ordinal's its mean level, from 1."""
        origins, factors = _axis_scales(self.encoding)
        with np.errstate(over="ignore"):
            return origins + self.centres / np.where(factors == 0, 1, factors)


def encode_centres(centres: Sequence[Sequence[float]], encoding: Sequence[Encoded]) -> Array:
    """The reverse of `centres_in_units`."""
    origins, factors = _axis_scales(encoding)
    if len(centres[0]) != len(origins):
        axes = show([axis for encoded in encoding for axis in encoded.axes()])
        raise MiningError(f"each centre in init needs a number for each of {axes}, but has {len(centres[0])}.")
    with np.errstate(over="ignore"):
        encoded = (np.array(centres, np.float64) - origins) * factors
    if abs(encoded).max() > 1e150:
        raise MiningError("a centre in init is too far from the data to measure. Give centres in the data's units.")
    return encoded


def _axis_scales(encoding: Sequence[Encoded]) -> Array:
    scales = [(each.origin + (each.feature.type == "ordinal"), each.factor) for each in encoding for _ in each.axes()]
    return np.array(scales).T


class Labeller:
    def __init__(self, models: Sequence[ClusterModel], schema: Schema) -> None:
        self._features = SharedFeatures(schema, [[encoded.feature for encoded in model.encoding] for model in models])
        self._strict = np.array([model.missing == "error" for model in models] + [False])
        slots: list[tuple[float, ...]] = []
        bounds, shapes, centres, start = [0], [], [np.zeros(0)], 0
        for model in models:
            stored_axes: list[int] = []
            for encoded in model.encoding:
                column, codes = self._features.place(encoded.feature)
                own = encoded.slots(column, codes)
                stored_axes += range(len(slots) - bounds[-1], len(slots) - bounds[-1] + len(own))
                slots += [*own, encoded.unseen_slot(column)] if encoded.feature.type == "category" else own
            by_axis = np.zeros((len(slots) - bounds[-1], len(model.centres)))
            by_axis[stored_axes] = model.centres.T
            bounds.append(len(slots))
            shapes.append((start, *by_axis.shape))
            centres.append(by_axis.ravel())
            start += by_axis.size
        self._slots, self._bounds = np.array(slots, np.float64).reshape(-1, 5), np.array(bounds)
        self._shapes, self._centres = np.array(shapes, np.int64).reshape(-1, 3), np.concatenate(centres)
        self._axes = int(self._shapes[:, 1].max(initial=0))

    def label(self, batch: pa.StructArray, models: Array) -> tuple[Array, Array]:
        """Cluster 0 for a row whose model is -1, or that lacks a value."""
        values, points = self._features.read(batch), np.empty((len(batch), self._axes))
        encode(values, models, self._bounds, self._slots, points, 0, len(points))
        clusters, distances = nearest_centres(points, models, self._shapes, self._centres)
        if (refused := (clusters == 0) & self._strict[models]).any():
            name = show(self._features.features[np.isnan(values[refused.argmax()]).argmax()].name)
            raise MiningError(f"{name} has missing values, and the model was fitted with missing := 'error'.")
        return clusters, distances
