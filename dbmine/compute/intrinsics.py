"""Processor operations that numba has no name for, as portable LLVM instructions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    """LANES single-precision numbers in a vector register."""


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _plain(signature: Any, build: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: build(builder, *arguments)


def _llvm_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    return _plain(types.int64(types.uint64), lambda builder, value: builder.ctpop(value))


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    return _plain(types.int64(types.uint64), lambda builder, value: builder.cttz(value, cgutils.true_bit))


@intrinsic
def product_at_least(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """a * b >= c * d, in 128 bits."""

    def build(builder: Any, *factors: Any) -> Any:
        wide = [builder.sext(factor, ir.IntType(128)) for factor in factors]
        return builder.icmp_signed(">=", builder.mul(wide[0], wide[1]), builder.mul(wide[2], wide[3]))

    return _plain(types.boolean(*[types.int64] * 4), build)


@intrinsic
def atomic_add(typing: Any, counter: Any, amount: Any) -> Any:
    """Add to `counter[0]`, which threads share, and return the new total."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _address(context, builder, counter, arguments[0], ir.IntType(64)(0))
        return builder.add(builder.atomic_rmw("add", address, arguments[1], "monotonic"), arguments[1])

    return types.int64(counter, types.int64), build


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading the element at a flat index. Any index is safe."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        read, keep, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        _llvm_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)

    return types.void(array, types.int64), build


@intrinsic
def borrowed(typing: Any, arrays: Any) -> Any:
    """An array, or tuples of them, whose references are not counted. Only for arguments, which the caller keeps."""

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *part) for part in parts])
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()

    return arrays(arrays), lambda context, builder, _, arguments: strip(context, builder, arrays, *arguments)


@intrinsic
def copy_16_bytes(typing: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Unchecked: both byte arrays need that much room."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        to, start = (
            _address(context, builder, target, *arguments[:2]),
            _address(context, builder, source, *arguments[2:]),
        )
        cgutils.raw_memcpy(builder, to, start, ir.IntType(64)(16), 1)

    return types.void(target, types.int64, source, types.int64), build


@intrinsic
def lanes_load(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *arguments), _VECTOR.as_pointer())
        return builder.load(address, align=4, typ=_VECTOR)

    return _lanes(array, types.int64), build


@intrinsic
def lanes_store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments[:2]), _VECTOR.as_pointer())
        builder.store(arguments[2], address, align=4)

    return types.void(array, types.int64, _lanes), build


@intrinsic
def lanes_fill(typing: Any, number: Any) -> Any:
    def build(builder: Any, value: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), value, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return _plain(_lanes(types.float32), build)


@intrinsic
def lanes_add_squared_gap(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """total + (a - b)²"""

    def build(builder: Any, so_far: Any, left: Any, right: Any) -> Any:
        gap = builder.fsub(left, right)
        return _llvm_call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, gap, gap, so_far)

    return _plain(_lanes(_lanes, _lanes, _lanes), build)


@intrinsic
def lanes_if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def build(builder: Any, left: Any, right: Any, chosen: Any, other: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), chosen, other)

    return _plain(_lanes(*[_lanes] * 4), build)


@intrinsic
def value_at(typing: Any, address: Any, index: Any, kind: Any) -> Any:
    """An element of another library's array of a numpy type. Nothing checks the index."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = builder.inttoptr(arguments[0], context.get_value_type(kind.instance_type).as_pointer())
        return builder.load(builder.gep(start, [arguments[1]]), align=1)

    return kind.instance_type(types.int64, types.int64, kind), build
