"""A batch's results as Arrow arrays, wrapped around the kernels' own with no copy and few calls."""

import numpy as np
import pyarrow as pa

from dbmine.compute.jit import brief_kernel

Array = np.ndarray
_TYPES = {np.dtype(kind): pa.from_numpy_dtype(kind) for kind in (np.int32, np.int64, np.float64)}


def known_in(values: Array) -> pa.Buffer:
    """A bit for each that is not NaN."""
    return pa.py_buffer(_bits(values))


def numbers(values: Array, known: pa.Buffer | None = None) -> pa.Array:
    """Of a contiguous array of any shape."""
    return pa.Array.from_buffers(_TYPES[values.dtype], values.size, [known, pa.py_buffer(values)])


def texts(names: pa.Array, codes: pa.Array) -> pa.Array:
    """DuckDB reads all the names for each batch, which is quicker than a copy for each row unless they are many."""
    if 4 * len(names) > len(codes):
        return names.take(codes)
    return pa.DictionaryArray.from_buffers(pa.dictionary(codes.type, names.type), len(codes), codes.buffers(), names)


def lists(offsets: Array, members: pa.Array, known: pa.Buffer | None = None) -> pa.Array:
    """The offsets are int32."""
    buffers = [known, pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.list_(members.type), len(offsets) - 1, buffers, children=[members])


@brief_kernel
def _bits(values: Array) -> Array:
    bits = np.zeros((len(values) + 7) // 8, np.uint8)
    for byte in range(len(bits)):
        own = 0
        for bit in range(min(8, len(values) - 8 * byte)):
            own |= (values[np.uint64(8 * byte + bit)] == values[np.uint64(8 * byte + bit)]) << bit
        bits[byte] = own
    return bits
