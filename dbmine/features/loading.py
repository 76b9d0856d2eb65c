"""Arrow's columns, copied into a matrix by one kernel, since each step of Python has a price for every batch.

The kernel walks the structs of Arrow's C data interface, and checks each column's type and length there itself.
"""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbmine.compute.intrinsics import value_at
from dbmine.compute.jit import helper, kernel
from dbmine.features.key_index import Index, key_index, slot_of

Array = np.ndarray
_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Words of an ArrowArray, and of an ArrowSchema.
_LENGTH, _NULLS, _OFFSET, _BUFFERS, _CHILDREN = 0, 1, 2, 5, 6
_FORMAT, _FIELD_COUNT, _FIELDS, _DICTIONARY = 0, 4, 5, 6
_DOUBLE, _FLOAT, _INT64, _INT32, _TEXT = b"gfliu"
_TILE = 256


class Source(NamedTuple):
    """Where a column of the matrix comes from."""

    field: int
    texts: Sequence[str] = ()
    """For a field of text, the values that become 0, 1 and so on."""
    of_codes: Sequence[float] = ()
    """For a field of codes, what each becomes. Infinity leaves the column."""


LEFT = Source(-1)
"""For a column that the caller will fill."""


class Loader:
    def __init__(self, sources: Sequence[Source]) -> None:
        bounds = [np.cumsum([0, *(len(each[part]) for each in sources)]) for part in (1, 2)]
        columns = [each.field for each in sources], bounds[0][:-1], bounds[0][1:], bounds[1][:-1], bounds[1][1:]
        self._given = (
            np.array(columns, np.int64).T.copy(),
            np.array([value for each in sources for value in each.of_codes], np.float64),
            key_index([each.texts for each in sources]),
        )

    def load(self, batch: pa.StructArray, matrix: Array, first_row: int) -> Sequence[int]:
        """Fill a contiguous matrix, with NaN for NULL.

        Gives the columns that are left to do, such as those of another type, or with infinity or an unknown text.
        """
        rows, (height, width), (row_step, column_step) = len(batch), matrix.shape, matrix.strides
        if first_row + rows > height or width != len(self._given[0]) or not matrix.flags.forc:
            raise ValueError("the matrix has no room for the batch")
        schema, array = batch.__arrow_c_array__()
        structs = _address(schema, b"arrow_schema"), _address(array, b"arrow_array")
        return _copy(*structs, *self._given, matrix.ravel("K"), first_row, row_step >> 3, column_step >> 3).tolist()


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


@helper
def _read(kind: int, column: int, first: int, source: Array, of_codes: Array, index: Index, out: Array) -> bool:
    """Whether it could."""
    buffers, size = _word(column, _BUFFERS), len(out)
    data, is_text, is_coded = _word(buffers, 1), source[1] < source[2], source[3] < source[4]
    if is_text and kind == _TEXT:
        for row in range(size):
            start, stop = np.int64(value_at(data, first + row, np.int32)), value_at(data, first + row + 1, np.int32)
            key = index[0][slot_of(index, _word(buffers, 2) + start, stop - start, source[1], source[2])]
            out[row] = key - source[1] if key >= 0 else np.inf
    elif is_coded and kind == _INT32:
        for row in range(size):
            code = source[3] + value_at(data, first + row, np.int32)
            out[row] = of_codes[code] if source[3] <= code < source[4] else np.inf
    elif is_text or is_coded or kind == _TEXT:
        return False
    for row in range(size if kind == _DOUBLE else 0):
        out[row] = value_at(data, first + row, np.float64)
    for row in range(size if kind == _FLOAT else 0):
        out[row] = value_at(data, first + row, np.float32)
    for row in range(size if kind == _INT64 else 0):
        out[row] = value_at(data, first + row, np.int64)
    for row in range(size if kind == _INT32 and not is_coded else 0):
        out[row] = value_at(data, first + row, np.int32)
    known, infinite = _word(buffers, 0), 0
    for row in range(size if known and _word(column, _NULLS) else 0):
        is_known = value_at(known, first + row >> 3, np.uint8) >> (first + row & 7) & 1
        out[row] = out[row] if is_known else np.nan
    for row in range(size):
        infinite += abs(out[row]) == np.inf
    return infinite == 0


@kernel
def _copy(
    schema: int,
    rows: int,
    sources: Array,
    of_codes: Array,
    index: Index,
    out: Array,
    first_row: int,
    row_step: int,
    column_step: int,
) -> Array:
    count, tile, kinds = _word(rows, _LENGTH), np.empty(_TILE), np.empty(len(sources), np.int64)
    for place in range(len(sources)):
        kind = _kind(schema, rows, sources[place, 0])
        kinds[place] = kind * (kind in (_DOUBLE, _FLOAT, _INT64, _INT32, _TEXT))
    step = count if row_step == 1 else _TILE  # A matrix that is by row is filled through a tile.
    for start in range(0, count, max(step, 1)):
        size = min(step, count - start)
        for place in range(len(sources)):
            if kinds[place]:
                column = _word(_word(rows, _CHILDREN), sources[place, 0])
                first = _word(rows, _OFFSET) + _word(column, _OFFSET) + start
                target = out[(first_row + start) * row_step + place * column_step :]
                own = target[:size] if row_step == 1 else tile[:size]
                kinds[place] *= _read(kinds[place], column, first, sources[place], of_codes, index, own)
                for row in range(size if row_step != 1 else 0):
                    target[np.uint64(row * row_step)] = tile[row]
    left, count = np.empty(len(kinds), np.int64), 0
    for place in range(len(kinds)):
        left[count], count = place, count + (kinds[place] == 0)
    return left[:count]
