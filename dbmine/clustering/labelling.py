"""Labelling new rows with stored clusterings, one for each group."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.clustering.assignment import nearest_centres
from dbmine.clustering.medoids import nearest_medoids
from dbmine.clustering.mixture import score_runs
from dbmine.clustering.model import ClusterModel, axis_factors
from dbmine.compute.jit import brief_kernel, kernel
from dbmine.distances.space import KINDS, check_flag, on_sphere
from dbmine.errors import MiningError
from dbmine.features import outgoing
from dbmine.features.encoding import Encoded, encoded_rows
from dbmine.features.schema import Schema
from dbmine.features.scoring import SharedFeatures, strict_among

Array = np.ndarray


class Labeller:
    def __init__(self, models: Sequence[ClusterModel], schema: Schema) -> None:
        if len({(model.kind, model.metric and model.metric[:2]) for model in models}) > 1:
            raise MiningError("the models are of several kinds or metrics. Score with one at a time.")
        self._features = SharedFeatures(schema, [[encoded.feature for encoded in model.encoding] for model in models])
        self.fields, self._strict = self._features.fields, strict_among(model.missing for model in models)
        self._needs_all = np.array([model.missing in ("error", "skip") for model in models] + [False])
        self._numbers = np.concatenate([*(model.numbers for model in models), np.zeros(1, np.int32)])
        self._firsts = np.cumsum([0, *(len(model.numbers) for model in models)])
        self._flags: set[int] = set()
        slots, centres = zip(*map(self._lay_out, models), strict=True) if models else ((), ())
        self._slots = np.array([slot for own in slots for slot in own], np.float64).reshape(-1, 5)
        self._bounds = np.cumsum([0, *map(len, slots)])
        self._axes = max(map(len, slots), default=0)
        self._kind = models[0].kind if models else "kmeans"
        if self._kind == "kmeans":
            starts = np.cumsum([0, *(own.size for own in centres)])[:-1]
            self._shapes = np.column_stack([starts, np.diff(self._bounds), np.diff(self._firsts)])
            self._centres = np.concatenate([np.zeros(0), *(own.T.ravel() for own in centres)])
        elif metric := models[0].metric:
            tables = [self._padded(model.metric.table.T).T for model in models if model.metric]
            self._metric = KINDS[metric.name], metric.power, np.nan, np.ascontiguousarray(np.concatenate(tables))
            self._centres = on_sphere(self._metric[0], np.concatenate(list(map(self._padded, centres)))).T.copy()
        else:
            parts = [model.mixture.components(axis_factors(model.encoding) > 0) for model in models if model.mixture]
            means, roots, constants = zip(*parts, strict=True)
            padded = [np.concatenate(list(map(self._padded, own))) for own in (means, roots)]
            self._components = padded[0], padded[1], np.concatenate(constants)

    def label(self, batch: pa.StructArray, models: Array) -> list[pa.Array]:
        """Each row's cluster, distance and probability. NULL if its model is -1, or it lacks a value."""
        values = self._features.read(batch)
        if self._strict is not None:
            self._features.refuse_missing(values, self._strict[models])
        if self._kind == "kmeans":
            labels, figures = _by_centres(
                values, models, self._bounds, self._slots, self._axes, self._shapes, self._centres
            )
        else:
            points = encoded_rows(values, models, self._bounds, self._slots, self._axes)
            labels, figures = (
                self._by_medoids(values, points, models)
                if self._kind == "kmedoids"
                else self._likeliest(points, models)
            )
        _number(labels, figures, models, self._firsts, self._numbers)
        known = outgoing.known_in(figures)
        columns = outgoing.numbers(figures, known), pa.nulls(len(figures), pa.float64())
        return [outgoing.numbers(labels, known), *(columns[::-1] if self._kind == "gmm" else columns)]

    def _by_medoids(self, values: Array, points: Array, models: Array) -> tuple[Array, Array]:
        for column in self._flags:
            check_flag(values[:, column], self._features.features[column].name)
        models = np.where(self._needs_all[models] & np.isnan(points).any(axis=1), np.int32(-1), models)
        return nearest_medoids(self._metric, on_sphere(self._metric[0], points), models, self._firsts, self._centres)

    def _lay_out(self, model: ClusterModel) -> tuple[list[tuple[float, ...]], Array]:
        """A model's slots, and its centres on them."""
        slots: list[tuple[float, ...]] = []
        stored_axes: list[int] = []
        centres = model.encoded_centres().copy()
        for place, encoded in enumerate(model.encoding):
            column, codes = self._features.place(encoded.feature)
            own = [Encoded.plain_slot(column)] if model.is_unencoded else encoded.slots(column, codes)
            stored_axes += range(len(slots), len(slots) + len(own))
            slots += own
            if encoded.feature.type == "category" and model.is_unencoded:
                centres[:, place] = np.append(codes, np.nan)[np.nan_to_num(centres[:, place], nan=-1).astype(int)]
            elif encoded.feature.type == "category" and not model.mixture:
                slots.append(encoded.unseen_slot(column))
            if model.metric and len(model.metric.table) and model.metric.table[place, -1]:
                self._flags.add(column)
        spread = np.zeros((len(centres), len(slots)))
        spread[:, stored_axes] = centres
        return slots, spread

    def _padded(self, values: Array) -> Array:
        """Each dimension after the first, to the most axes that a model has."""
        if values.shape[-1] == self._axes:
            return values
        return np.pad(values, [(0, 0), *((0, self._axes - size) for size in values.shape[1:])])

    def _likeliest(self, points: Array, models: Array) -> tuple[Array, Array]:
        order = np.argsort(models, kind="stable")
        own, starts = np.unique(models[order], return_index=True)
        runs = np.column_stack([starts, np.append(starts[1:], len(order)), self._firsts[own], self._firsts[own + 1]])
        found, chances = np.full(len(order), -1, np.int32), np.zeros((len(order), np.diff(self._firsts).max()))
        score_runs(points[order], runs[own >= 0], self._components, found, chances, np.empty(len(order)))
        back = np.argsort(order)
        return found[back], chances[back, found[back]]


@kernel
def _by_centres(
    values: Array, models: Array, bounds: Array, slots: Array, axes: int, shapes: Array, centres: Array
) -> tuple[Array, Array]:
    return nearest_centres(encoded_rows(values, models, bounds, slots, axes), models, shapes, centres)


@brief_kernel
def _number(labels: Array, figures: Array, models: Array, firsts: Array, numbers: Array) -> None:
    """A model's own labels become its clusters' numbers. A row that has none gets NaN."""
    for row in range(len(labels)):
        if labels[row] < 0:
            figures[row] = np.nan
        else:
            labels[row] = numbers[firsts[models[row]] + labels[row]]
