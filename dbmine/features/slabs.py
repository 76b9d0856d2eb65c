"""Reading a table that is in blocks: first the keys that occur anywhere, then each block by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError
from dbmine.features.groups import Groups
from dbmine.features.keys import MISSING
from dbmine.features.matrix import BatchReader, ColumnReader, feature_field, refuse_blurred
from dbmine.features.schema import Column
from dbmine.features.selection import NUMERIC, Feature, Selection
from dbmine.features.table import SLAB, Table
from dbmine.passes.blocks import VALUES, Block, Blocks, added, first_found, joined

Array = np.ndarray
_SHORT_TYPES = ("FLOAT", "DOUBLE", "TINYINT", "SMALLINT", "INTEGER")


def first_row(blocks: Blocks) -> Table:
    """It has the key of the group that the blocks are of."""
    return Table.of([blocks.fold(first_found, _first_row)])


def groups_in(table: Table, columns: Sequence[Column], workers: Workers) -> Groups:
    """A table in blocks is one group."""
    return Groups(table if table.blocks is None else first_row(table.blocks), columns, workers)


def _first_row(block: Block, _: Workers) -> pa.RecordBatch:
    return block[SLAB].take([0])


def decoded(values: pa.Array) -> pa.Array:
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return values.cast(pa.large_string()) if pa.types.is_string(values.type) else values


def distinct(values: pa.Array) -> pa.Array:
    return decoded(pc.unique(values).drop_null())


def all_distinct(parts: list[pa.Array]) -> pa.Array:
    return pc.unique(pa.concat_arrays(parts))


def vocabulary(blocks: Blocks, field: str) -> pa.Array:
    """A key's values, in order."""
    return blocks.fold(partial(_distinct_within, blocks.workers.memory.limit), _distinct_keys, field).sort()


def _distinct_within(limit: int, parts: list[pa.Array]) -> pa.Array:
    values = all_distinct(parts)
    if 16 * values.nbytes > max(limit, 1 << 26):
        raise MiningError(
            f"a column has over {len(values):,} distinct values, which are too many for memory_limit. "
            "Leave out keys and free text, or raise the limit."
        )
    return values


def _distinct_keys(block: Block, _: Workers, field: str) -> pa.Array:
    return distinct(block[SLAB][field])


def codes_in(values: pa.Array, known: pa.Array) -> Array:
    """Each one's place among the known values, or MISSING."""
    coded = pc.dictionary_encode(values)
    places = pc.index_in(decoded(coded.dictionary), decoded(known))
    return places.take(coded.indices).fill_null(MISSING).to_numpy(zero_copy_only=False, writable=True)


def read_matrix(
    blocks: Blocks, selection: Selection, keys: Mapping[str, pa.Array], plain: Sequence[str]
) -> list[Feature]:
    """Replace each block's slab by its values, the codes of some `keys` and some `plain` fields. Gives the features."""
    if _long_columns(selection):
        refuse_long(blocks.fold(joined, _extremes, selection), selection)
    features = [
        replace(feature, categories=tuple(vocabulary(blocks, feature_field(column)).to_pylist()))
        if column.kind == "text" and feature.type == "category"
        else feature
        for column, feature in zip(selection.columns, selection.features, strict=True)
    ]
    blocks.update(added, _read, list(map(ColumnReader, selection.columns, features)), keys, plain)
    blocks.shape = len(blocks), len(features)
    return features


def _long_columns(selection: Selection) -> list[Column]:
    return [each for each in selection.columns if each.kind in NUMERIC and each.type not in _SHORT_TYPES]


def _extremes(block: Block, _: Workers, selection: Selection) -> tuple[list, ...]:
    return long_extremes(block[SLAB], selection)


def long_extremes(slab: pa.RecordBatch, selection: Selection) -> tuple[list, ...]:
    """Of the features whose type has more digits than a DOUBLE."""
    return tuple(list(pc.min_max(slab[feature_field(each)]).as_py().values()) for each in _long_columns(selection))


def refuse_long(extremes: tuple[list, ...], selection: Selection) -> None:
    for column, ends in zip(_long_columns(selection), extremes, strict=True):
        refuse_blurred(column, [pa.array(ends, pa.decimal128(38) if column.kind == "integer" else pa.float64())])


def _read(
    block: Block, _: Workers, readers: list[ColumnReader], keys: Mapping[str, pa.Array], plain: Sequence[str]
) -> None:
    slab = block.pop(SLAB)
    arrays = {VALUES: BatchReader(readers).read(slab.to_struct_array())}
    arrays |= {field: codes_in(slab[field], known) for field, known in keys.items()}
    arrays |= {field: slab[field].to_numpy(zero_copy_only=False, writable=True) for field in plain}
    del slab  # Its room on disk is free for what follows.
    for name, values in arrays.items():
        block[name] = values
