"""Turning a cell's element-by-element equations into vector code.

The equations arrive as data: phases, each a list of programs. One compiled function serves every
width, because it finds its buffers in a table with a row (address, row length, units) for each.
"""

import hashlib
import operator
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rwlm.kernels import maths
from rwlm.kernels.jit import subkernel
from rwlm.kernels.lanes import F32, I8, I32, I64, Lanes, splat
from rwlm.kernels.memory import first_lanes, read, write
from rwlm.kernels.target import LANES

OPERATIONS: dict[str, Callable[..., Lanes]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    **{name: getattr(maths, name) for name in ("sigmoid", "tanh", "exp")},
    **{name: getattr(maths, name) for name in ("maximum", "minimum", "above")},
}


class Place(NamedTuple):
    """Where token n finds one value for each unit."""

    buffer: int
    block: int = 0  # a row may hold several blocks of units, such as an LSTM's four gates
    # Row n; row parents[n] or R + n of a buffer that starts with R initial states; row 0.
    row: Literal["token", "previous", "next", "shared"] = "token"
    scalar: bool = False  # one value that all units read, and whose gradient they all add to


class Write(NamedTuple):
    place: Place
    instruction: int
    add: bool = False


class Program(NamedTuple):
    """Each instruction is a constant, a Place to read, or (operation, earlier instructions...)."""

    instructions: tuple[Any, ...]
    writes: tuple[Write, ...]
    units_of: int  # the buffer whose blocks have as many units as the program runs over


Phases: TypeAlias = tuple[tuple[Program, ...], ...]
_WIDE = 2 * LANES  # units at a time: one vector alone would wait on its long chain of operations
_ARGUMENTS = (types.int64,) * 6  # table, parents, R, phase, first token, last token


def _emit_program(b: ir.IRBuilder, program: Program, arguments: list[ir.Value]) -> None:
    table, parents, roots, _, first, last = arguments
    table, parents = b.inttoptr(table, I64.as_pointer()), b.inttoptr(parents, I32.as_pointer())
    reads = [step for step in program.instructions if isinstance(step, Place)]
    places = dict.fromkeys(reads + [write.place for write in program.writes])

    def entry(buffer: int, field: int) -> ir.Value:
        return b.load(b.gep(table, [I64(3 * buffer + field)]))

    def emit_units(column: ir.Value, lanes: int) -> None:
        """`lanes` whole units, or with LANES as many as are left."""
        zero, left = Lanes(b, 0.0, lanes), b.sub(units, column)

        def pointer(place: Place) -> ir.Value:
            return b.bitcast(b.gep(starts[place], [column]), zero.value.type.as_pointer())

        def fetch(place: Place) -> Lanes:
            if place.scalar:
                return zero.like(splat(b, b.load(starts[place]), lanes))
            if lanes > LANES:
                return zero.like(b.load(pointer(place), align=4))
            return read(b, pointer(place), left, zero)

        values: list[Lanes] = []
        for step in program.instructions:
            if isinstance(step, float):
                values.append(zero.like(step))
            elif isinstance(step, Place):
                values.append(fetch(step))
            else:
                values.append(OPERATIONS[step[0]](*(values[index] for index in step[1:])))
        for place, index, add in program.writes:
            value = values[index]
            if place.scalar:
                if lanes == LANES:
                    value = zero.like(b.select(first_lanes(b, left), value.value, zero.value))
                b.store(b.fadd(b.load(starts[place]), value.fold(operator.add)), starts[place])
                continue
            value = value + fetch(place) if add else value
            if lanes > LANES:
                b.store(value.value, pointer(place), align=4)
            else:
                write(b, pointer(place), left, value)

    units = entry(program.units_of, 2)
    wide = b.and_(units, I64(-_WIDE))
    buffers = {place.buffer: (entry(place.buffer, 0), entry(place.buffer, 1)) for place in places}
    with cgutils.for_range_slice(b, first, last, I64(1)) as (token, _):
        parent = b.sext(b.load(b.gep(parents, [token])), I64)
        rows = {"token": token, "previous": parent, "next": b.add(roots, token), "shared": I64(0)}
        starts = {}
        for place in places:
            address, length = buffers[place.buffer]
            offset = b.add(b.mul(rows[place.row], length), b.mul(I64(place.block), units))
            starts[place] = b.gep(b.inttoptr(address, F32.as_pointer()), [offset])
        for place, _, add in program.writes:
            if place.scalar and not add:
                b.store(F32(0), starts[place])
        for start, stop, lanes in (I64(0), wide, _WIDE), (wide, units, LANES):
            with cgutils.for_range_slice(b, start, stop, I64(lanes)) as (column, _):
                emit_units(column, lanes)


@cache
def _compiled(phases: Phases) -> Any:
    @intrinsic
    def body(typing: Any, arguments: Any) -> Any:
        def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
            arguments = cgutils.unpack_tuple(b, values[0])
            for number, programs in enumerate(phases):
                with b.if_then(b.icmp_signed("==", arguments[3], I64(number))):
                    for program in programs:
                        _emit_program(b, program, arguments)

        return types.void(arguments), emit

    def equations(table: int, parents: int, roots: int, phase: int, first: int, last: int) -> None:
        body((table, parents, roots, phase, first, last))

    equations.__qualname__ = f"equations_{hashlib.sha256(repr(phases).encode()).hexdigest()[:24]}"
    dispatcher: Any = subkernel(equations)
    dispatcher.compile(_ARGUMENTS)
    return dispatcher.overloads[_ARGUMENTS]


def compile_equations(phases: Phases) -> int:
    """The address of machine code for `evaluate`. It lasts as long as the process."""
    compiled = _compiled(phases)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def evaluate(typing: Any, address: Any, arguments: Any) -> Any:
    """Run one phase. `arguments`: the addresses of table and parents, R, phase, first, last."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        unused = cgutils.alloca_once(b, I8, size=64)  # Numba's places for a result and an error
        kind = ir.FunctionType(I32, [unused.type] * 2 + [I64] * len(_ARGUMENTS))
        function = b.inttoptr(values[0], kind.as_pointer())
        b.call(function, [unused, unused, *cgutils.unpack_tuple(b, values[1])])

    return types.void(types.int64, types.UniTuple(types.int64, len(_ARGUMENTS))), emit
