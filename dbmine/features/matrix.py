"""Feature columns as one matrix of doubles: NaN is missing, and a category or level is its index."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show, show_all
from dbmine.features.keys import MISSING, factorize, key_sql, used_codes
from dbmine.features.misread import Survey, Suspect, refuse_misread, refuse_misread_blocks
from dbmine.features.schema import Column
from dbmine.features.selection import CATEGORICAL, NUMERIC, Feature, Selection, feature_type
from dbmine.features.spellings import MARKERS, null_option, reading
from dbmine.features.table import Table
from dbmine.syntax import Node, cast, sql

if TYPE_CHECKING:
    from dbmine.features.loading import Loader, Source

UNSEEN = -1.0
"""A category that the model's features don't list."""

_FEWEST_STEPS = 1000

# epoch() gives NULL for infinity, which must be refused and not taken for missing.
_SECONDS = "coalesce(epoch($time), CASE WHEN $given IS NOT NULL THEN CAST('inf' AS DOUBLE) END)"

# Types with the same entry can stand in for each other. With and without a time zone, one moment has two values.
_SCORED_AS = {
    **dict.fromkeys(("number", "float"), "a number"),
    **dict.fromkeys(("date", "timestamp"), "DATE or TIMESTAMP"),
    **dict.fromkeys(("category", "ordinal"), "text"),
    "timestamptz": "TIMESTAMPTZ",
    "time": "TIME or INTERVAL",
}

Blame = Callable[[int, str], MiningError]


def feature_fields(columns: Sequence[Column]) -> dict[str, Node]:
    return {feature_field(column): _feature_sql(column) for column in columns}


def feature_field(column: Column) -> str:
    return f"feature {column.name}"


def _feature_sql(column: Column) -> Node:
    if column.kind in CATEGORICAL:
        return key_sql(column)
    if column.type.startswith(("DATE", "TIMESTAMP")):
        time = cast(column.sql, "TIMESTAMPTZ" if "TZ" in column.type else "TIMESTAMP", lenient=True)
        return sql(_SECONDS, time=time if "_" in column.type else column.sql, given=column.sql)
    if column.kind == "time":
        return sql("epoch($time)", time=column.sql)
    return column.sql if column.kind == "integer" or column.type in ("FLOAT", "DOUBLE") else cast(column.sql, "DOUBLE")


def check_text(table: Table, selection: Selection) -> None:
    """Before the features are read. It drops the fields that were fed for it alone."""
    if table.blocks is not None:
        refuse_misread_blocks(selection.suspects, table.blocks)
    elif not table.is_part:
        refuse_misread(selection.suspects, table.slabs, table.rows)
    if selection.refusal:
        raise MiningError(selection.refusal + " It has no rows." * (not table.rows))
    for suspect in selection.suspects:
        if suspect.role != "feature" and table.has(suspect.field):
            table.pop(suspect.field)


def refuse_blurred(column: Column, chunks: list[pa.Array]) -> None:
    """Long numbers that lie close together, whose differences would be mostly the DOUBLE's rounding."""
    if column.kind not in NUMERIC or column.type in ("FLOAT", "DOUBLE") or not chunks or not len(chunks[0]):
        return
    if (first := chunks[0][0].as_py()) is not None and abs(first) < 2**52:  # This spares most columns a pass.
        return
    low, high = pc.min_max(pa.chunked_array(chunks)).as_py().values()
    if low is None or (low == high and column.kind == "integer"):
        return
    if (largest := max(-low, high)) >= 2**53 and high - low < _FEWEST_STEPS * math.ulp(largest):
        raise MiningError(
            f"the feature {show(column.name)} has numbers too long for a DOUBLE to tell apart. "
            "Subtract its least value, or exclude it."
        )


def read_training_matrix(
    table: Table, selection: Selection, order: Literal["C", "F"], blame: Blame, workers: Workers
) -> tuple[np.ndarray, list[Feature]]:
    """The matrix, and the features with the categories of text columns filled in. It empties the table."""
    check_text(table, selection)
    columns, features = selection.columns, selection.features
    for column in columns:
        refuse_blurred(column, table.column(feature_field(column)))
    matrix = np.empty((table.rows, len(columns)), order=order)
    starts = [0, *accumulate(map(len, table.column(feature_field(columns[0]))))]
    completed = list(features)
    found: dict[int, np.ndarray] = {}
    for place, (column, feature) in enumerate(zip(columns, features, strict=True)):
        if column.kind == "text" and feature.type == "category":
            found[place], values = factorize(table.pop(feature_field(column)), workers)
            completed[place] = replace(feature, categories=tuple(values.to_pylist()))
    readers = [
        None if place in found else ColumnReader(*pair)
        for place, pair in enumerate(zip(columns, features, strict=True))
    ]
    names, batches = [reader.field for reader in readers if reader], BatchReader(readers)

    def fill(index: int) -> None:
        start, stop = starts[index : index + 2]
        if names:
            batch = pa.StructArray.from_arrays(list(map(table.slabs[index].pop, names)), names)
            batches.fill(matrix, start, batch, blame)
        for place, codes in found.items():
            matrix[start:stop, place] = np.where(codes[start:stop] == MISSING, np.nan, codes[start:stop])
        if len(table.slabs) > 1:
            pa.default_memory_pool().release_unused()  # Or the table would be in memory twice.

    workers.map(fill, range(len(table.slabs)))
    return matrix, completed


class ColumnReader:
    """Reads a fed column as the values of a feature whose categories are known."""

    def __init__(self, column: Column, feature: Feature) -> None:
        wanted = _SCORED_AS[feature.type]
        self._column, self._mismatch = column, ""
        if column.kind != "null" and wanted != _SCORED_AS[feature_type(column)]:
            wanted = "BOOLEAN" if feature.categories == ("false", "true") else wanted
            self._mismatch = f"the model takes {show(feature.name)} as {wanted}, but it is {column.type}."
            if column.kind != "text":  # Text is refused when its values show why it is text.
                raise MiningError(f"{self._mismatch} {column.text_advice if wanted == 'text' else 'Cast it.'}")
        self.is_labelled = feature.is_labelled and column.kind != "null"
        # A FLOAT threshold of 0.7 is a little below the DOUBLE 0.7, which must still be on its lower side.
        self._rounds_to_float = feature.type == "float" and column.type != "FLOAT"
        self.field = feature_field(column)
        self._feature = feature
        self._labels = column.labels
        self._places = {category: float(place) for place, category in enumerate(feature.categories)}
        self._gaps = MARKERS if feature.type == "category" and column.kind == "text" else ()
        self._label_places = self._lookup(column.labels)

    def source(self, fed: pa.StructType) -> "Source":
        """For a `Loader`, which does what `read` would for all but unusual values."""
        from dbmine.features.loading import LEFT, Source

        field = fed.get_field_index(self.field)
        if self._column.kind == "null" or self._rounds_to_float or self._mismatch:
            return LEFT
        if not self.is_labelled:
            return Source(field)
        if self._labels:
            return Source(
                field, of_codes=np.where(self._label_places == UNSEEN, np.inf, self._label_places)[:-1].tolist()
            )
        return Source(field, self._feature.categories) if fed.field(field).type == pa.string() else LEFT

    def read(self, chunk: pa.Array, blame: Blame) -> np.ndarray:
        name = show(self._feature.name)
        if self._mismatch:
            return self._read_empty_text(chunk)
        if not self.is_labelled:
            values = chunk.to_numpy(zero_copy_only=False)
            if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
                raise blame(
                    int(infinite.argmax()), f"the feature {name} holds infinity. Filter it out, or make it NULL."
                )
            return values.astype(np.float64).clip(-3e38, 3e38).astype(np.float32) if self._rounds_to_float else values
        labels, places = self._labels, self._label_places
        if not labels:
            encoded = pc.dictionary_encode(chunk)
            chunk, labels = encoded.indices, encoded.dictionary.to_pylist()
            places = self._lookup(labels)
        values = places[chunk.fill_null(len(labels)).to_numpy()]
        if self._feature.type == "ordinal" and (unseen := values == UNSEEN).any():
            row = int(unseen.argmax())
            value, levels = labels[chunk[row].as_py()], show_all(self._feature.categories)
            advice = f" For a missing value, use {reading(null_option([value]))}." * (value.strip() in MARKERS)
            raise blame(row, f"{name} holds {show(value)}, which is not among its ordinal levels: {levels}.{advice}")
        return values

    def _read_empty_text(self, chunk: pa.Array) -> np.ndarray:
        """DuckDB makes text of a file's column that has no values, and that one can stand for any type."""
        if chunk.null_count == len(chunk):
            return np.full(len(chunk), np.nan)
        survey = Survey(Suspect(self._column, "feature"))
        survey.add(chunk)
        finding = survey.finding()
        advice = finding.advice() if finding else f"It holds {show(pc.min(chunk.cast(pa.string())).as_py())}."
        raise MiningError(f"{self._mismatch} {advice} {'For a table, cast it.' if finding else 'Cast it.'}")

    def _lookup(self, labels: Sequence[str]) -> np.ndarray:
        """`NA` that the model has never seen is a missing value, and not a new category."""
        places = [self._places.get(label, np.nan if label.strip() in self._gaps else UNSEEN) for label in labels]
        return np.array([*places, np.nan])


class BatchReader:
    """Reads batches that all have the same fields. A column with no reader is left alone."""

    def __init__(self, readers: Sequence[ColumnReader | None], order: Literal["C", "F"] = "C") -> None:
        self._readers, self._order = readers, order
        self._loader: Loader | None = None

    def read(self, batch: pa.StructArray) -> np.ndarray:
        """float64[rows, features]"""
        values = np.empty((len(batch), len(self._readers)), order=self._order)
        self.fill(values, 0, batch, _unblamed)
        return values

    def fill(self, matrix: np.ndarray, start: int, batch: pa.StructArray, blame: Blame) -> None:
        if not (len(batch) and self._readers):
            return
        if self._loader is None:
            from dbmine.features.loading import LEFT, Loader

            fed = batch.type
            self._loader = Loader([each.source(fed) if each else LEFT for each in self._readers])
        for place in self._loader.load(batch, matrix, start):
            if reader := self._readers[place]:
                own = reader.read(batch.field(reader.field), lambda row, message: blame(start + row, message))
                matrix[start : start + len(batch), place] = own


def _unblamed(_: int, message: str) -> MiningError:
    return MiningError(message)


def all_categories(features: Sequence[Feature]) -> tuple[pa.Array, np.ndarray]:
    """One feature's after another's, and where each one's start."""
    names = pa.array([name for feature in features for name in feature.categories], pa.string())
    return names, np.cumsum([0, *(len(feature.categories) for feature in features)])[:-1]


def keep_seen_categories(values: np.ndarray, feature: Feature) -> Feature:
    """Renumber one column of a group's matrix in place, so that its feature lists only what the group holds."""
    known = ~np.isnan(values)
    used, values[known] = used_codes(values[known].astype(np.int64))
    return Feature(feature.name, feature.type, tuple(feature.categories[code] for code in used.tolist()))
