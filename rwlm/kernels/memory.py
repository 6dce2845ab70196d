"""How kernels reach memory: vector loads and stores, views and prefetches. Nothing is checked."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from rwlm.kernels.lanes import (
    F32,
    FLOATS,
    I8,
    I32,
    I64,
    INTEGERS,
    LANE_NUMBERS,
    Lanes,
    as_lanes,
    call,
    lanes_type,
    splat,
)
from rwlm.kernels.target import LANES

UNSIGNED_ZERO = 128  # how a uint8 array spells 0: it holds signed numbers, shifted


def locate(
    context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value, indices: Sequence[ir.Value]
) -> tuple[ir.Value, ir.Value]:
    """The pointer to an element, and the number of elements from there to the end of its row."""
    array = context.make_array(kind)(context, builder, value)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return pointer, builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], indices[-1])


def _vector_at(builder: ir.IRBuilder, pointer: ir.Value, element: ir.Type) -> ir.Value:
    return builder.bitcast(pointer, ir.VectorType(element, LANES).as_pointer())


def first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    """A mask of the lanes below `count`."""
    return builder.icmp_signed("<", LANE_NUMBERS, splat(builder, builder.trunc(count, I32)))


def read(builder: ir.IRBuilder, pointer: ir.Value, count: ir.Value, padding: Lanes) -> Lanes:
    """A vector of floats, with `padding` in the lanes from `count` on."""
    pointer = _vector_at(builder, pointer, F32)
    is_whole = builder.icmp_signed(">=", count, I64(LANES))
    with builder.if_else(is_whole, likely=True) as (whole, part):
        with whole:
            loaded = [(builder.load(pointer, align=4), builder.block)]
        with part:
            arguments = pointer, I32(4), first_lanes(builder, count), padding.value
            masked = call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS, *arguments)
            loaded.append((masked, builder.block))
    result = builder.phi(FLOATS)
    for value, block in loaded:
        result.add_incoming(value, block)
    return Lanes(builder, result)


def write(builder: ir.IRBuilder, pointer: ir.Value, count: ir.Value, x: Lanes) -> None:
    """Store the lanes of x below `count`."""
    pointer = _vector_at(builder, pointer, F32)
    is_whole = builder.icmp_signed(">=", count, I64(LANES))
    with builder.if_else(is_whole, likely=True) as (whole, part):
        with whole:
            builder.store(x.value, pointer, align=4)
        with part:
            arguments = x.value, pointer, I32(4), first_lanes(builder, count)
            call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)


def _element(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
    """`locate` for an intrinsic whose first arguments are an array and an index or a tuple."""
    kind, index = signature.args[:2]
    if isinstance(index, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    else:
        parts = zip([values[1]], [index], strict=True)
    indices = [context.cast(builder, value, part, types.int64) for value, part in parts]
    return locate(context, builder, kind, values[0], indices)


def _emit_load(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    pointer, count = _element(context, builder, signature, values)
    dtype = signature.args[0].dtype
    if dtype == types.float32:
        padding = Lanes(builder, 0.0)
        if len(values) == 3:
            padding = as_lanes(context, builder, values[2], signature.args[2])
        return read(builder, pointer, count, padding).value
    narrow = builder.load(_vector_at(builder, pointer, context.get_data_type(dtype)), align=1)
    if not dtype.signed:
        narrow = builder.xor(narrow, narrow.type([-UNSIGNED_ZERO] * LANES))
    return builder.sitofp(builder.sext(narrow, INTEGERS), FLOATS)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The LANES values from `array[index]` on, as floats, and zeros past the end of the row.

    Rows of integers must be padded to whole vectors, here and in `store`.
    """
    return lanes_type(array, index), _emit_load


@intrinsic
def load_or(typing: Any, array: Any, index: Any, padding: Any) -> Any:
    """`load`, with `padding` past the end of the row."""
    return lanes_type(array, index, padding), _emit_load


@intrinsic
def store(typing: Any, array: Any, index: Any, x: Any) -> Any:
    """Write x from `array[index]` on, but not past the end of the row."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        pointer, count = _element(context, builder, signature, values)
        if array.dtype == types.float32:
            write(builder, pointer, count, Lanes(builder, values[2]))
            return
        element = context.get_data_type(array.dtype)
        narrow = builder.trunc(builder.fptosi(values[2], INTEGERS), ir.VectorType(element, LANES))
        if not array.dtype.signed:
            narrow = builder.xor(narrow, narrow.type([-UNSIGNED_ZERO] * LANES))
        builder.store(narrow, _vector_at(builder, pointer, element), align=1)

    return types.void(array, index, lanes_type), emit


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    for_reading, second_level, data = I32(0), I32(2), I32(1)
    pointer = builder.bitcast(pointer, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, second_level, data)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]`, which may lie outside the array."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        emit_prefetch(builder, _element(context, builder, signature, values)[0])

    return types.void(array, index), emit


def _matrix(context: Any, builder: ir.IRBuilder, kind: Any, data: Any, shape: Any) -> ir.Value:
    array = context.make_array(kind)(context, builder)
    size = I64(kind.dtype.bitwidth // 8)
    data = builder.bitcast(data, array.data.type)
    strides = [builder.mul(shape[1], size), size]
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
    return array._getvalue()


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, I64)

    return types.int64(array), emit


@intrinsic
def matrix_at(typing: Any, like: Any, address: Any, rows: Any, columns: Any) -> Any:
    """The memory at `address` as a matrix with the dtype of `like`."""
    kind = types.Array(like.dtype, 2, "C")

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        data = builder.inttoptr(values[1], I8.as_pointer())
        return _matrix(context, builder, kind, data, list(values[2:]))

    return kind(like, types.int64, types.int64, types.int64), emit


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, like: Any, rows: Any, vectors: Any) -> Any:
    """A matrix with the dtype of `like` and rows of `vectors` registers. Both must be constants."""
    if not isinstance(rows, types.IntegerLiteral) or not isinstance(vectors, types.IntegerLiteral):
        return None
    kind = types.Array(like.dtype, 2, "C")
    height, width = rows.literal_value, vectors.literal_value

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        data = cgutils.alloca_once(builder, FLOATS, size=height * width)
        shape = [I64(height), I64(width * LANES * 32 // kind.dtype.bitwidth)]
        return _matrix(context, builder, kind, data, shape)

    return kind(like, rows, vectors), emit


@intrinsic
def per_word(typing: Any, array: Any) -> Any:
    """How many of the array's values fill 32 bits. A constant, so branches on it cost nothing."""
    return types.int64(array), lambda *_: I64(32 // array.dtype.bitwidth)
