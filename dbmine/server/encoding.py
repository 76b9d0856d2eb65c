"""From an Arrow batch to PostgreSQL's DataRow messages, a whole column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbmine.server.errors import SqlError
from dbmine.server.types import NUMERIC, WireType

_BYTES = pa.large_binary()
_NOTHING = pa.scalar(b"", _BYTES)
_NEGATIVE = 0x4000
_PLACE_VALUES = np.array([1000, 100, 10, 1], np.uint16)


def data_rows(batch: pa.RecordBatch, types: Sequence[WireType], binary: Sequence[bool]) -> pa.Array:
    """A message for each row. The columns are those of `WireType.sql`."""
    fields: list[pa.Array] = []
    for column, wire, as_binary in zip(batch.columns, types, binary, strict=True):
        fields += _with_lengths(_binary(column, wire) if as_binary else column.cast(_BYTES))
    body = _joined(pa.scalar(len(types).to_bytes(2), _BYTES), *fields)
    sizes = _lengths(body) + 4
    if sizes.max(initial=0) >= 2**30:
        raise SqlError("54000", "A row of the result is larger than a gigabyte, which clients can't take.")
    return _joined(pa.scalar(b"D", _BYTES), _int32(sizes), body)


def contiguous(values: pa.Array) -> memoryview:
    """All the bytes of an array of `data_rows`, uncopied."""
    _, offsets, data = values.buffers()
    edges = np.frombuffer(offsets, np.int64)
    return memoryview(data).cast("B")[edges[values.offset] : edges[values.offset + len(values)]]


def _joined(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _NOTHING)


def _lengths(values: pa.Array) -> np.ndarray:
    return pc.binary_length(values).fill_null(-1).to_numpy()


def _with_lengths(values: pa.Array) -> list[pa.Array]:
    return [_int32(_lengths(values)), values.fill_null(_NOTHING)]


def _ragged(data: np.ndarray, sizes: np.ndarray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    return pa.Array.from_buffers(_BYTES, len(sizes), [None, pa.py_buffer(offsets), pa.py_buffer(data.view(np.uint8))])


def _big_endian(numbers: np.ndarray) -> pa.Array:
    return _ragged(numbers.astype(numbers.dtype.newbyteorder(">")), np.full(len(numbers), numbers.itemsize))


def _int32(numbers: np.ndarray) -> pa.Array:
    return _big_endian(numbers.astype(np.int32))


def _binary(column: pa.Array, wire: WireType) -> pa.Array:
    if wire.is_array:
        values = _arrays(column, wire)
    elif wire.element == NUMERIC:
        values = _numerics(column.fill_null("0"))
    elif pa.types.is_struct(column.type):
        values = _joined(*(_binary(field, wire) for field in column.flatten()))
    elif pa.types.is_primitive(column.type):
        values = _big_endian(column.fill_null(0).to_numpy())
    else:
        return column.cast(_BYTES)
    return pc.if_else(column.is_valid(), values, None) if column.null_count else values


def _arrays(column: pa.Array, wire: WireType) -> pa.Array:
    counts = pc.list_value_length(column).fill_null(0).to_numpy()
    offsets = np.concatenate([[0], np.cumsum(counts)])
    elements = _binary(column.flatten(), wire._replace(is_array=False))
    bodies = pc.binary_join(pa.LargeListArray.from_arrays(offsets, _joined(*_with_lengths(elements))), _NOTHING)
    nulls_before = np.concatenate([[0], np.cumsum(elements.is_null().to_numpy(zero_copy_only=False))])
    filled = counts > 0
    # Dimensions, whether any element is NULL, the elements' type, and the one dimension's size and first index.
    header = np.column_stack(
        np.broadcast_arrays(filled, np.diff(nulls_before[offsets]) > 0, wire.element.oid, counts, 1)
    )
    sizes = np.where(filled, 5, 3)
    return _joined(_ragged(header[np.arange(5) < sizes[:, None]].astype(">i4"), 4 * sizes), bodies)


def _numerics(texts: pa.Array) -> pa.Array:
    """Four numbers (count, weight, sign and scale), then the digits in base 10,000 without the zeros at each end."""
    if len(texts) == 0:
        return texts.cast(_BYTES)
    parts = pc.extract_regex(texts, r"(?P<sign>-?)(?P<whole>\d*)\.?(?P<fraction>\d*)")
    sign, whole, fraction = parts.flatten()
    whole_groups, fraction_groups = (-(-int(_lengths(part).max()) // 4) for part in (whole, fraction))
    padded = _joined(
        pc.ascii_lpad(whole, 4 * whole_groups, "0").cast(_BYTES),
        pc.ascii_rpad(fraction, 4 * fraction_groups, "0").cast(_BYTES),
    )
    groups = (np.frombuffer(contiguous(padded), np.uint8) - ord("0")).reshape(len(texts), -1, 4) @ _PLACE_VALUES
    nonzero = groups > 0
    kept = np.logical_or.accumulate(nonzero, axis=1) & np.logical_or.accumulate(nonzero[:, ::-1], axis=1)[:, ::-1]
    counts = kept.sum(axis=1)
    weights = np.where(counts > 0, whole_groups - 1 - nonzero.argmax(axis=1), 0)
    table = np.column_stack([counts, weights, _lengths(sign) * _NEGATIVE, _lengths(fraction), groups])
    sent = np.column_stack([np.ones((len(texts), 4), bool), kept])
    return _ragged(table[sent].astype(">i2"), 2 * (4 + counts))
