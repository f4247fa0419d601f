"""The JIT decorator, and the LLVM intrinsics that Numba lacks."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
LANES = 8
"""Float32 values in one SIMD operation."""
BLOCK = 64
"""Bytes in a cache line."""
type _Lowering = tuple[object, Callable[..., ir.Value | None]]
"""An intrinsic's signature and its code generator."""


def round_up_to_lanes(count: int) -> int:
    """Round a column `count` up to a multiple of LANES, as `add_lanes` requires."""
    return -(-count // LANES) * LANES


def allocate_aligned(row_count: int, width: int) -> Array:
    """Return float32 zeros [row_count, width] aligned to a cache line, which NumPy's are not."""
    buffer = np.zeros(row_count * width + LANES * 2, np.float32)
    start = -buffer.ctypes.data % BLOCK // buffer.itemsize
    return buffer[start : start + row_count * width].reshape(row_count, width)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code.

    Kernels do not check bounds or allocate: their callers check the input and bring the output arrays.
    They are inlined into each other, because passing many arrays costs as much as a short headline.
    Numba renews the cache only when a kernel's own file changes, so kernels call only their own file's.
    A private kernel is for other kernels alone, which saves compiling a wrapper for Python.
    """
    options = {"nogil": True, "error_model": "numpy", "forceinline": True}
    if function.__name__.startswith("_"):
        return cast(Function, register_jitable(**options)(function))
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package directory nor the user's cache directory is writable.
        return cast(Function, numba.njit(**options)(function))


@kernel
def approximate_exp(value: np.float32) -> np.float32:
    """exp(`value`) for `value` <= 0, within 1e-5, in operations that SIMD has, unlike `np.exp`."""
    one, step = np.float32(1), max(value, np.float32(-30)) * np.float32(1 / 16)
    power = one / (
        one
        - step * (one - step * (np.float32(1 / 2) - step * (np.float32(1 / 6) - step * np.float32(1 / 24))))
    )
    for _ in range(4):
        power *= power
    return power


def _get_address(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    index: ir.Value,
    item: ir.Type,
) -> ir.Value:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), item.as_pointer())


def _broadcast_scalar(builder: ir.IRBuilder, value: ir.Value, vector: ir.VectorType) -> ir.Value:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _add_lanes(
    _typing: object,
    target: types.Array,
    _target_start: object,
    source: types.Array,
    _source_start: object,
    _factor: object,
) -> _Lowering:
    """`target[at:at + LANES] += factor * source[start:start + LANES]` on flat float32 arrays.

    `source` may also be int8.
    """

    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, _signature: object, values: list[ir.Value]
    ) -> None:
        vector = ir.VectorType(ir.FloatType(), LANES)
        target_address = _get_address(context, builder, target, values[0], values[1], vector)
        stored = ir.VectorType(context.get_data_type(source.dtype), LANES)
        source_address = _get_address(context, builder, source, values[2], values[3], stored)
        lanes = builder.load(source_address, align=1, typ=stored)
        factor = _broadcast_scalar(builder, values[4], vector)
        product = builder.fmul(lanes if stored == vector else builder.sitofp(lanes, vector), factor)
        builder.store(
            builder.fadd(builder.load(target_address, align=4, typ=vector), product), target_address, align=4
        )

    return numba.void(target, numba.intp, source, numba.intp, numba.float32), generate_ir


def _prefetch(_typing: object, array: types.Array, _index: object) -> _Lowering:
    """Start loading `array[index]` into the cache. Any index is safe."""

    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, _signature: object, values: list[ir.Value]
    ) -> None:
        address = _get_address(context, builder, array, values[0], values[1], ir.IntType(8))
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(call, [address, int32(0), int32(3), int32(1)])

    return numba.void(array, numba.intp), generate_ir


def _bytes_between(
    _typing: object, array: types.Array, _start: object, _low: object, _high: object
) -> _Lowering:
    """A bit for each byte of `array[start:start + BLOCK]`, the first lowest: is it from `low` to `high`?"""

    def generate_ir(
        context: BaseContext, builder: ir.IRBuilder, _signature: object, values: list[ir.Value]
    ) -> ir.Value:
        vector = ir.VectorType(ir.IntType(8), BLOCK)
        source_address = builder.load(
            _get_address(context, builder, array, values[0], values[1], vector), align=1, typ=vector
        )
        low, high = (_broadcast_scalar(builder, value, vector) for value in values[2:])
        in_range = builder.icmp_unsigned("<=", builder.sub(source_address, low), builder.sub(high, low))
        return builder.bitcast(in_range, ir.IntType(BLOCK))

    return numba.uint64(array, numba.intp, numba.uint8, numba.uint8), generate_ir


def _lowest_bit(_typing: object, _bits: object) -> _Lowering:
    """The index of the lowest bit that is set; BLOCK if none is."""

    def generate_ir(
        _context: BaseContext, builder: ir.IRBuilder, _signature: object, values: list[ir.Value]
    ) -> ir.Value:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return numba.intp(numba.uint64), generate_ir


def _borrow_arrays(_typing: object, value_type: types.Type) -> _Lowering:
    """Return an array, or nested tuples of them, as views without a reference count, like `numba.carray`.

    Slicing them or passing them on then needs no atomic operation. Use it only on the arguments of a
    kernel that Python calls, which the caller keeps alive.
    """

    def clear_owner(
        context: BaseContext, builder: ir.IRBuilder, kind: types.Type, value: ir.Value
    ) -> ir.Value:
        if isinstance(kind, types.Array):
            field = context.data_model_manager[kind].get_field_position("meminfo")
            return builder.insert_value(value, value.type.elements[field](None), field)
        for index, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
            view = clear_owner(context, builder, member, builder.extract_value(value, index))
            value = builder.insert_value(value, view, index)
        return value

    return value_type(value_type), lambda context, builder, _, values: clear_owner(
        context, builder, value_type, values[0]
    )


borrow_arrays = intrinsic(_borrow_arrays)
bytes_between: Callable[[Array, int, int, int], np.uint64] = intrinsic(_bytes_between)
lowest_bit: Callable[[np.uint64], int] = intrinsic(_lowest_bit)
add_lanes: Callable[[Array, int, Array, int, float | np.float32], None] = intrinsic(_add_lanes)
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
