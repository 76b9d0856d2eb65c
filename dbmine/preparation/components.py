"""Principal components: fitting, storing and applying them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbmine import stored
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.encoding import FACTOR, ORIGIN, Encoded, encode
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures
from dbmine.preparation.lookup import project, project_columns
from dbmine.preparation.scatter import Scatter

Array = np.ndarray


class Components(NamedTuple):
    encoding: list[Encoded]
    missing: str
    means: Array
    loadings: Array
    """float64[components, axes]"""
    variances: Array
    total: float

    @classmethod
    def fit(
        cls, encoding: list[Encoded], missing: str, found: Scatter, count: int | None, share: float | None
    ) -> "Components":
        """`count` of them, or the fewest with a `share` of the variance. Each one's largest loading is positive."""
        variances, vectors = np.linalg.eigh(found.covariances)
        variances, loadings, total = np.maximum(variances[::-1], 0), vectors.T[::-1], float(found.covariances.trace())
        count = count or min(
            len(variances), 1 + int(np.count_nonzero(np.cumsum(variances) < total * ((share or 1) - 1e-12)))
        )
        if count > len(variances):
            raise MiningError(f"components is {count:,}, but the features have only {len(variances):,} axes.")
        loadings = (
            loadings[:count]
            * np.sign(loadings[np.arange(count), abs(loadings[:count]).round(9).argmax(axis=1)])[:, None]
        )
        return cls(encoding, missing, found.means, loadings + 0.0, variances[:count], total)

    def scores(self, points: Array, workers: Workers) -> Array:
        def share(rows: tuple[int, int]) -> Array:
            own = points[slice(*rows)]
            return project(own, np.zeros(len(own), np.int32), self.means[None], self.loadings[None])

        return np.concatenate(workers.map(share, workers.blocks(len(points), self.loadings.size)))

    def to_text(self) -> str:
        arrays = {name: getattr(self, name).tolist() for name in ("means", "loadings", "variances")}
        features = [encoded.to_json() for encoded in self.encoding]
        return stored.dump("pca", {"features": features, "missing": self.missing, **arrays, "total": self.total})

    @classmethod
    def from_text(cls, text: str) -> "Components":
        return stored.load(text, ("pca",), cls._from_json)

    @classmethod
    def _from_json(cls, content: dict[str, Any]) -> "Components":
        encoding = list(map(Encoded.from_json, content["features"]))
        count, axes = len(content["variances"]), sum(len(encoded.axes()) for encoded in encoding)
        stored.expect(count and axes, "it has no components")
        shapes = {"means": (axes,), "loadings": (count, axes), "variances": (count,), "total": ()}
        means, loadings, variances, total = (
            stored.numbers(content[name], name, shape) for name, shape in shapes.items()
        )
        return cls(encoding, content["missing"], means, loadings, variances, float(total))


class Transformer:
    def __init__(self, models: Sequence[Components], schema: Schema) -> None:
        self._features = SharedFeatures(schema, [[encoded.feature for encoded in model.encoding] for model in models])
        slots = [
            [slot for each in model.encoding for slot in each.slots(*self._features.place(each.feature))]
            for model in models
        ]
        self._slots, self._bounds = (
            np.array([slot for own in slots for slot in own], np.float64).reshape(-1, 5),
            np.cumsum([0, *map(len, slots)]),
        )
        self._counts = np.array([*(len(model.variances) for model in models), 0])
        self._strict = np.array([*(model.missing == "error" for model in models), False])
        axes = max(map(len, slots), default=0)
        self._means, self._loadings = np.zeros((len(models), axes)), np.zeros((len(models), self._counts.max(), axes))
        for means, loadings, model in zip(self._means, self._loadings, models, strict=True):
            means[: len(model.means)], loadings[: len(model.loadings), : len(model.means)] = model.means, model.loadings
        self._plain: tuple[Array, ...] = ()
        """For one model of numbers alone, whose complete rows need no encoding."""
        if (
            len(models) == 1
            and axes == len(self._features.features)
            and not any(each.is_labelled for each in self._features.features)
        ):
            self._plain = (
                self._slots[:, ORIGIN].copy(),
                self._slots[:, FACTOR].copy(),
                self._means[0],
                self._loadings[0],
            )

    def transform(self, batch: pa.StructArray, models: Array) -> pa.Array:
        """NULL for a row whose model is -1, or that lacks a value."""
        if self._plain and models.min() == 0:
            scores, gaps = project_columns(self._features.read(batch, any_order=True).T, *self._plain)
            if not gaps:
                offsets = np.arange(0, scores.size + 1, scores.shape[1], dtype=np.int32)
                return pa.ListArray.from_arrays(offsets, scores.ravel())
        values, points = self._features.read(batch), np.zeros((len(batch), self._means.shape[1]))
        self._features.refuse_missing(values, self._strict[models])
        encode(values, models, self._bounds, self._slots, points, 0, len(points))
        scores = project(points, models, self._means, self._loadings)
        counts = self._counts[models] * ~np.isnan(scores).any(axis=1)
        flat = scores[np.arange(scores.shape[1]) < counts[:, None]]
        return pa.ListArray.from_arrays(
            np.append(0, np.cumsum(counts)).astype(np.int32), flat, mask=pa.array(counts == 0)
        )
