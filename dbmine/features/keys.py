"""Columns whose values are only compared: items, tids, groups, classes and categories.

Each travels to Python as integers or text that sort as the values do, and comes back as text that SQL casts.
"""

import re
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.compute.workers import Workers
from dbmine.errors import MiningError, show
from dbmine.features.schema import Column
from dbmine.syntax import Node, call, cast, sql

MISSING = -1
_FIRST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


class Coded(NamedTuple):
    codes: np.ndarray
    """int32: each row's index into `values`, or MISSING."""
    values: pa.Array
    """Distinct, and possibly more than the rows use."""


def key_sql(column: Column, value: Node | None = None) -> Node:
    value = value or comparable(column)
    if column.kind == "enum":
        return cast(call("enum_code", value), "INTEGER")
    if column.kind == "boolean" or column.type in ("TINYINT", "SMALLINT", "UTINYINT", "USMALLINT"):
        return cast(value, "INTEGER")
    if column.kind in ("integer", "text"):
        return value
    if re.search(r"\b(UNION\(|VARIANT\b)", column.type):  # Their text doesn't say which type a value had.
        raise MiningError(f"{show(column.name)} is {column.type}, which can't be an item, group or target. Cast it.")
    value = without_nan(column, value)
    return sql("hex($key) || ' ' || CAST($value AS VARCHAR)", key=sort_key(value), value=value)


def comparable(column: Column) -> Node:
    """The column as SQL must group it to agree with Python: text by its bytes, whatever its collation."""
    return (
        sql('($text COLLATE "binary")', text=column.sql) if column.kind == "text" else without_nan(column, column.sql)
    )


def without_nan(column: Column, value: Node) -> Node:
    # Adding 0 turns -0.0 into 0.0.
    return sql("(nullif($value, 'nan') + 0)", value=value) if column.type in ("FLOAT", "DOUBLE") else value


def sort_key(value: Node) -> Node:
    """Bytes that are equal, and sort, as the value does. NULL has some too."""
    return sql("create_sort_key($value, 'ASC NULLS LAST')", value=value)


def key_text(column: Column, values: pa.Array) -> pa.Array:
    """The text of values that `key_sql` sent."""
    if column.labels:
        return pa.array(column.labels, pa.string()).take(values)
    if column.kind in ("integer", "text"):
        return values.cast(pa.string())
    return pc.replace_substring_regex(values.cast(pa.string()), "^[0-9A-F]* ", "", max_replacements=1)


def factorize(chunks: list[pa.Array], workers: Workers, *, ordered: bool = True) -> Coded:
    """Number the distinct values, in their own order unless that doesn't matter."""
    starts = [0, *accumulate(map(len, chunks))]
    codes = np.empty(starts[-1], np.int32)
    if not chunks:
        return Coded(codes, pa.array([], pa.int64()))
    pieces = [(chunk, codes[start : start + len(chunk)]) for chunk, start in zip(chunks, starts, strict=False)]
    if pa.types.is_integer(chunks[0].type):
        extremes = pc.min_max(pa.chunked_array(chunks)).as_py()
        low, high = extremes["min"] or 0, extremes["max"] or 0
        if high - low <= min(len(codes) + 1024, 2**31 - 2):
            workers.map(lambda piece: _subtract(*piece, low), pieces)
            dtype = np.dtype(str(chunks[0].type))
            return Coded(codes, pa.array(np.arange(high - low + 1, dtype=dtype) + dtype.type(low)))

    encoded = workers.map(pc.dictionary_encode, chunks)
    merged = pa.concat_arrays([_roomy(chunk.dictionary) for chunk in encoded]).dictionary_encode()
    values, renumbered = merged.dictionary, merged.indices.to_numpy()
    if ordered:
        order = _sort_order(values)
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        values, renumbered = values.take(order), rank[renumbered]
    offsets = [0, *accumulate(len(chunk.dictionary) for chunk in encoded)]

    def renumber(index: int) -> None:
        lookup = np.append(renumbered[offsets[index] : offsets[index + 1]], np.int32(MISSING))
        lookup.take(encoded[index].indices.fill_null(len(lookup) - 1).to_numpy(), out=pieces[index][1], mode="clip")

    workers.map(renumber, range(len(chunks)))
    return Coded(codes, values)


def pair_up(major: np.ndarray, minor: Coded, workers: Workers) -> Coded:
    """Code the pairs of two codes as `major * len(minor.values) + minor`. Missing in either is missing."""
    pairs = major.astype(np.int64) * len(minor.values) + minor.codes
    whole = pa.array(pairs, mask=(major == MISSING) | (minor.codes == MISSING))
    return factorize([whole[start:stop] for start, stop in workers.blocks(len(whole))], workers)


def used_codes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes that occur, and each row's index among them. No code may be missing."""
    if len(codes) and codes.max() > 4 * len(codes) + 1024:
        used, places = np.unique(codes, return_inverse=True)
        return used, places.astype(np.int32)
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[codes]


def stable_order(codes: np.ndarray) -> np.ndarray:
    """Several times as quick as a stable argsort. Codes are from 0 to 2³¹."""
    keys = np.left_shift(codes, 32, dtype=np.int64)
    keys |= np.arange(len(codes))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers from each start on, one run after another."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def _sort_order(values: pa.Array) -> np.ndarray:
    """Many texts are sorted as numbers, by their first eight bytes that may differ. Arrow then settles the ties."""
    if len(values) < 10_000 or pa.types.is_integer(values.type):
        return pc.sort_indices(values).to_numpy()
    least, most = pc.min_max(values.cast(pa.large_binary())).as_py().values()
    shared = next((place for place, byte in enumerate(least) if byte != most[place]), len(least))
    offsets = np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)
    data = np.append(np.frombuffer(values.buffers()[2], np.uint8, offsets[-1]), np.zeros(8, np.uint8))
    words = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))[offsets[:-1] + shared].astype(np.uint64)
    words &= _FIRST_BYTES[np.minimum(np.diff(offsets) - shared, 8)]
    order = np.argsort(words)
    is_same = np.diff(words[order]) == 0
    tied = np.flatnonzero(np.append(is_same, False) | np.append(False, is_same))
    order[tied] = order[tied][pc.sort_indices(values.take(order[tied])).to_numpy()]
    return order


def _subtract(chunk: pa.Array, codes: np.ndarray, low: int) -> None:
    values = (chunk.fill_null(low) if chunk.null_count else chunk).to_numpy()
    np.subtract(values, low, out=codes, casting="unsafe")
    if chunk.null_count:
        codes[chunk.is_null().to_numpy(zero_copy_only=False)] = MISSING


def _roomy(values: pa.Array) -> pa.Array:
    """Text with 64-bit offsets, since all slabs together may pass 2 GB."""
    if pa.types.is_integer(values.type):
        return values
    return values.cast(pa.large_binary() if "binary" in str(values.type) else pa.large_string())
