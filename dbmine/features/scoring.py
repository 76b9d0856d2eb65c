"""Reading rows to be scored by many models at once, one for each group."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from dbmine.errors import MiningError, show
from dbmine.features.matrix import BatchReader, ColumnReader
from dbmine.features.schema import Schema
from dbmine.features.selection import FEATURE_KINDS, Feature


class SharedFeatures:
    """One matrix layout for all the models: a column for each feature, and one numbering of its categories."""

    def __init__(self, schema: Schema, models: Sequence[Sequence[Feature]], order: Literal["C", "F"] = "C") -> None:
        self._columns: dict[Feature, int] = {}
        self._codes: list[dict[str, int]] = []
        found: dict[Feature, set[str]] = {}
        for features in models:
            for feature in features:
                found.setdefault(_identity(feature), set()).update(feature.categories)
        self.features: list[Feature] = []
        readers: list[ColumnReader] = []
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
            readers.append(ColumnReader(column, shared))
        self.fields, self.read = [each.field for each in readers], BatchReader(readers, order).read

    def place(self, feature: Feature) -> tuple[int, list[int]]:
        """The column of one model's feature, and the codes of its categories there."""
        column = self._columns[_identity(feature)]
        return column, [self._codes[column][category] for category in feature.categories]

    def refuse_missing(self, values: np.ndarray, is_strict: np.ndarray) -> None:
        if (refused := np.isnan(values).any(axis=1) & is_strict).any():
            name = show(self.features[np.isnan(values[refused.argmax()]).argmax()].name)
            raise MiningError(f"{name} has missing values, and the model was fitted with missing := 'error'.")


def strict_among(missing: Iterable[str]) -> np.ndarray | None:
    """By model, and for the model -1, whether it refuses a missing value. None if none does."""
    is_strict = np.array([*(each == "error" for each in missing), False])
    return is_strict if is_strict.any() else None


def _identity(feature: Feature) -> Feature:
    return Feature(feature.name, feature.type) if feature.type == "category" else feature
