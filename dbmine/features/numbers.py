"""Arrow's columns of numbers, copied into a matrix by one kernel. Threads fight for the GIL after every call.

The kernel walks the structs of Arrow's C data interface, and checks each column's type and length there itself.
"""

import ctypes
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbmine.compute.intrinsics import value_at
from dbmine.compute.jit import helper, kernel

Array = np.ndarray
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Words of an ArrowArray, and of an ArrowSchema.
_LENGTH, _NULLS, _OFFSET, _BUFFERS, _CHILDREN = 0, 1, 2, 5, 6
_FORMAT, _FIELD_COUNT, _FIELDS, _DICTIONARY = 0, 4, 5, 6
_DOUBLE, _FLOAT, _INT64, _INT32 = b"gfli"
_TILE = 256


def copy_numbers(batch: pa.StructArray, fields: Sequence[int], matrix: Array, first_row: int = 0) -> list[int]:
    """Fill a contiguous matrix's columns from these fields, with NaN for NULL.

    Gives the columns that are left to do: a field of -1 or of another type, and one that holds infinity.
    """
    if first_row + len(batch) > len(matrix) or len(fields) != matrix.shape[1] or not matrix.flags.forc:
        raise ValueError("the matrix has no room for the batch")
    schema, rows = batch.__arrow_c_array__()
    structs = _address(schema, b"arrow_schema"), _address(rows, b"arrow_array")
    steps, left = (matrix.strides[0] // 8, matrix.strides[1] // 8), np.array(fields, np.int64)
    _copy(*structs, left, matrix.ravel("K")[first_row * steps[0] :], *steps)
    return [place for place, field in enumerate(left.tolist()) if field < 0]


@helper
def _word(address: int, place: int) -> int:
    return value_at(address, place, np.int64)


@helper
def _kind(schema: int, rows: int, field: int) -> int:
    """The field's one-letter format, or 0."""
    if not 0 <= field < _word(schema, _FIELD_COUNT):
        return 0
    described, column = _word(_word(schema, _FIELDS), field), _word(_word(rows, _CHILDREN), field)
    text = _word(described, _FORMAT)
    if _word(described, _DICTIONARY) or _word(column, _LENGTH) < _word(rows, _OFFSET) + _word(rows, _LENGTH):
        return 0
    return 0 if value_at(text, 1, np.uint8) else np.int64(value_at(text, 0, np.uint8))


@kernel
def _copy(schema: int, rows: int, fields: Array, out: Array, row_step: int, column_step: int) -> None:
    count, tile = _word(rows, _LENGTH), np.empty(_TILE)
    for start in range(0, count, _TILE):
        size = min(_TILE, count - start)
        for place in range(len(fields)):
            kind = _kind(schema, rows, fields[place])
            if kind != _DOUBLE and kind != _FLOAT and kind != _INT64 and kind != _INT32:
                fields[place] = -1
                continue
            column = _word(_word(rows, _CHILDREN), fields[place])
            known, data = _word(_word(column, _BUFFERS), 0), _word(_word(column, _BUFFERS), 1)
            first = _word(rows, _OFFSET) + _word(column, _OFFSET) + start
            for row in range(size if kind == _DOUBLE else 0):
                tile[row] = value_at(data, first + row, np.float64)
            for row in range(size if kind == _FLOAT else 0):
                tile[row] = value_at(data, first + row, np.float32)
            for row in range(size if kind == _INT64 else 0):
                tile[row] = value_at(data, first + row, np.int64)
            for row in range(size if kind == _INT32 else 0):
                tile[row] = value_at(data, first + row, np.int32)
            for row in range(size if known and _word(column, _NULLS) else 0):
                is_known = value_at(known, first + row >> 3, np.uint8) >> (first + row & 7) & 1
                tile[row] = tile[row] if is_known else np.nan
            infinite, target = 0, out[start * row_step + place * column_step :]
            for row in range(size):
                infinite += abs(tile[row]) == np.inf
            for row in range(size if row_step == 1 else 0):
                target[row] = tile[row]
            for row in range(size if row_step != 1 else 0):
                target[np.uint64(row * row_step)] = tile[row]
            if infinite:
                fields[place] = -1
