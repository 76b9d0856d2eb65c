"""Principal components: fitting, storing and applying them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dbmine import stored
from dbmine.compute.jit import brief_kernel, kernel
from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features import outgoing
from dbmine.features.encoding import Encoded, encoded_rows
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures, strict_among
from dbmine.preparation.lookup import project, project_columns, project_each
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
        features = [[encoded.feature for encoded in model.encoding] for model in models]
        # One model of distinct numbers works on whole columns, which vectorises.
        numbers = {feature for own in features for feature in own if feature.type != "category"}
        self._is_plain = len(models) == 1 and len(numbers) == len(features[0])
        self._features = SharedFeatures(schema, features, "F" if self._is_plain else "C")
        slots = [
            [slot for each in model.encoding for slot in each.slots(*self._features.place(each.feature))]
            for model in models
        ]
        self._slots, self._bounds = (
            np.array([slot for own in slots for slot in own], np.float64).reshape(-1, 5),
            np.cumsum([0, *map(len, slots)]),
        )
        self._counts = np.array([*(len(model.variances) for model in models), 0])
        self._strict = strict_among(model.missing for model in models)
        axes = max(map(len, slots), default=0)
        self._means, self._loadings = np.zeros((len(models), axes)), np.zeros((len(models), self._counts.max(), axes))
        for means, loadings, model in zip(self._means, self._loadings, models, strict=True):
            means[: len(model.means)], loadings[: len(model.loadings), : len(model.means)] = model.means, model.loadings
        self.fields = self._features.fields

    def transform(self, batch: pa.StructArray, models: Array) -> pa.Array:
        """NULL for a row whose model is -1, or that lacks a value."""
        values = self._features.read(batch)
        if self._strict is not None:
            self._features.refuse_missing(values, self._strict[models])
        if self._is_plain:
            scores = project_columns(values.T, self._slots, self._means[0], self._loadings[0])
        else:
            scores = _project_rows(values, models, self._bounds, self._slots, self._means, self._loadings)
        offsets, flat, marks = _listed(scores, models, self._counts)
        return outgoing.lists(offsets, outgoing.numbers(flat), outgoing.known_in(marks))


@kernel
def _project_rows(values: Array, models: Array, bounds: Array, slots: Array, means: Array, loadings: Array) -> Array:
    return project_each(encoded_rows(values, models, bounds, slots, means.shape[1]), models, means, loadings)


@brief_kernel
def _listed(scores: Array, models: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each row's own number of scores, end to end, and NaN for a row with none. It overwrites `scores`."""
    offsets, marks, flat = np.zeros(len(scores) + 1, np.int32), np.empty(len(scores)), scores.ravel()
    for row in range(len(scores)):
        count, gaps = counts[models[row]], 0
        for place in range(count):
            gaps += scores[row, place] != scores[row, place]
            flat[offsets[row] + place] = scores[row, place]
        offsets[row + 1] = offsets[row] + count * (gaps == 0)
        marks[row] = 0.0 if offsets[row + 1] > offsets[row] else np.nan
    return offsets, flat[: offsets[-1]], marks
