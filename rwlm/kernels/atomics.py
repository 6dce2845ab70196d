"""What threads need from the machine in order to work together. Addresses are plain integers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rwlm.kernels.lanes import I8, I32, I64, call
from rwlm.kernels.target import X86

_DENORMALS_ARE_ZERO = 0x8040  # the FTZ and DAZ bits of x86's MXCSR register


def _operation(emit: Callable[..., Any]) -> Any:
    """An intrinsic of an address and perhaps a number, which returns a number."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        result = emit(builder, *values)
        return I64(0) if result is None else result

    def of_one(typing: Any, first: Any) -> Any:
        return types.int64(types.int64), lower

    def of_two(typing: Any, first: Any, second: Any) -> Any:
        return types.int64(types.int64, types.int64), lower

    return intrinsic(of_one if emit.__code__.co_argcount == 2 else of_two)


def _cell(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.inttoptr(address, I64.as_pointer())


@_operation
def peek(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(_cell(builder, address), "seq_cst", 8)


@_operation
def poke(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store_atomic(value, _cell(builder, address), "release", 8)


@_operation
def fetch_add(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> ir.Value:
    return builder.atomic_rmw("add", _cell(builder, address), value, "seq_cst")


@_operation
def exchange(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> ir.Value:
    return builder.atomic_rmw("xchg", _cell(builder, address), value, "seq_cst")


@_operation
def relax(builder: ir.IRBuilder, spins: ir.Value) -> None:
    """One turn of a busy wait. Now and then it offers the core to whoever is being waited for."""
    if X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    with builder.if_then(builder.icmp_signed("==", builder.and_(spins, I64(511)), I64(511))):
        call(builder, "sched_yield", I32)


def _move_byte(builder: ir.IRBuilder, function: str, descriptor: ir.Value) -> ir.Value:
    byte = cgutils.alloca_once_value(builder, I8(0))
    return call(builder, function, I64, builder.trunc(descriptor, I32), byte, I64(1))


@_operation
def read_byte(builder: ir.IRBuilder, descriptor: ir.Value) -> ir.Value:
    return _move_byte(builder, "read", descriptor)


@_operation
def write_byte(builder: ir.IRBuilder, descriptor: ir.Value) -> ir.Value:
    return _move_byte(builder, "write", descriptor)


def set_float_mode(builder: ir.IRBuilder, mode: ir.Value) -> None:
    if X86:
        register = builder.bitcast(cgutils.alloca_once_value(builder, mode), I8.as_pointer())
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), register)


def flush_denormals(builder: ir.IRBuilder) -> ir.Value:
    """Make this thread treat denormal numbers, slow on x86, as zero. Returns the mode before."""
    register = cgutils.alloca_once_value(builder, I32(0))
    if X86:
        pointer = builder.bitcast(register, I8.as_pointer())
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), pointer)
    before = builder.load(register)
    set_float_mode(builder, builder.or_(before, I32(_DENORMALS_ARE_ZERO)))
    return before
