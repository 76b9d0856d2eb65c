"""Reading rows to be scored by many models at once, one for each group."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.errors import MiningError, show
from dbmine.features.matrix import ColumnReader, read_batch
from dbmine.features.schema import Schema
from dbmine.features.selection import FEATURE_KINDS, Feature


class SharedFeatures:
    """One matrix layout for all the models: a column for each feature, and one numbering of its categories."""

    def __init__(self, schema: Schema, models: Sequence[Sequence[Feature]]) -> None:
        self._columns: dict[Feature, int] = {}
        self._codes: list[dict[str, int]] = []
        found: dict[Feature, set[str]] = {}
        for features in models:
            for feature in features:
                found.setdefault(_identity(feature), set()).update(feature.categories)
        self.features: list[Feature] = []
        self._readers: list[ColumnReader] = []
        for feature, categories in found.items():
            column = schema.get(feature.name)
            if column is None:
                raise MiningError(f"the model needs a column named {show(feature.name)}. {schema.listing()}")
            if column.kind not in FEATURE_KINDS:
                raise MiningError(f"the feature {show(column.name)} can't be {column.type}. Cast it.")
            shared = Feature(feature.name, feature.type, feature.categories or tuple(sorted(categories)))
            self._columns[feature] = len(self.features)
            self._codes.append({category: code for code, category in enumerate(shared.categories)})
            self.features.append(shared)
            self._readers.append(ColumnReader(column, shared))

    def place(self, feature: Feature) -> tuple[int, list[int]]:
        """The column of one model's feature, and the codes of its categories there."""
        column = self._columns[_identity(feature)]
        return column, [self._codes[column][category] for category in feature.categories]

    def read(self, batch: pa.StructArray, *, any_order: bool = False) -> np.ndarray:
        return read_batch(batch, self._readers, any_order=any_order)

    def refuse_missing(self, values: np.ndarray, is_strict: np.ndarray) -> None:
        if is_strict.any() and (refused := np.isnan(values).any(axis=1) & is_strict).any():
            name = show(self.features[np.isnan(values[refused.argmax()]).argmax()].name)
            raise MiningError(f"{name} has missing values, and the model was fitted with missing := 'error'.")


def _identity(feature: Feature) -> Feature:
    return Feature(feature.name, feature.type) if feature.type == "category" else feature
