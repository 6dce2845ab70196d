"""Vectors of float32, as wide as the CPU's registers.

`Lanes` stands for such a vector while machine code is being generated: its operators emit LLVM
instructions. Inside a kernel the same operators work on what `load` returns, and `@lanewise` makes
any function of `Lanes` callable there. So one definition serves every vector width.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from rwlm.kernels.target import LANES

F32, I8, I32, I64 = ir.FloatType(), ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOATS, INTEGERS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
LANE_NUMBERS = INTEGERS(list(range(LANES)))
_FUSE = ("contract",)  # allows fused multiply-adds, and no other change of rounding


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic, or a function of the C library, by name."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def splat(builder: ir.IRBuilder, scalar: ir.Value, count: int = LANES) -> ir.Value:
    """The scalar in every lane."""
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))


class Lanes:
    """`count` may be a multiple of LANES. LLVM then interleaves the work on several registers."""

    def __init__(
        self, builder: ir.IRBuilder, value: "ir.Value | float", count: int = LANES
    ) -> None:
        if not isinstance(value, ir.Value):
            value = ir.VectorType(F32, count)([float(value)] * count)
        self.builder, self.value, self.count = builder, value, value.type.count

    def like(self, other: "Lanes | ir.Value | float") -> "Lanes":
        return other if isinstance(other, Lanes) else Lanes(self.builder, other, self.count)

    def _binary(self, instruction: str, other: "Lanes | float") -> "Lanes":
        emit = getattr(self.builder, instruction)
        return self.like(emit(self.value, self.like(other).value, flags=_FUSE))

    def __add__(self, other: "Lanes | float") -> "Lanes":
        return self._binary("fadd", other)

    def __sub__(self, other: "Lanes | float") -> "Lanes":
        return self._binary("fsub", other)

    def __mul__(self, other: "Lanes | float") -> "Lanes":
        return self._binary("fmul", other)

    def __truediv__(self, other: "Lanes | float") -> "Lanes":
        return self._binary("fdiv", other)

    def apply(self, intrinsic: str, *others: "Lanes") -> "Lanes":
        """One of LLVM's lane-by-lane functions, such as sqrt or fabs."""
        values = [lanes.value for lanes in (self, *others)]
        return self.like(
            call(self.builder, f"llvm.{intrinsic}.v{self.count}f32", self.value.type, *values)
        )

    def if_above(
        self, limit: "Lanes | float", yes: "Lanes | float", no: "Lanes | float"
    ) -> "Lanes":
        above = self.builder.fcmp_ordered(">", self.value, self.like(limit).value)
        return self.like(self.builder.select(above, self.like(yes).value, self.like(no).value))

    def fold(self, combine: Callable[["Lanes", "Lanes"], "Lanes"]) -> ir.Value:
        """Combine all lanes into one scalar, in a fixed order."""
        folded, distance = self, self.count
        while distance := distance // 2:
            partners = ir.VectorType(I32, self.count)([i ^ distance for i in range(self.count)])
            swapped = self.builder.shuffle_vector(folded.value, folded.value, partners)
            folded = combine(folded, self.like(swapped))
        return self.builder.extract_element(folded.value, I32(0))


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes_type = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def as_lanes(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> Lanes:
    """A kernel's vector as it is, or its number in every lane."""
    if kind != lanes_type:
        value = splat(builder, context.cast(builder, value, kind, types.float32))
    return Lanes(builder, value)


def lanewise(function: Callable[..., Lanes]) -> Callable[..., Any]:
    """Let kernels call a function of `Lanes`, with numbers in the place of any arguments."""
    _register(function, function, lambda kinds: True)
    return function


def _register(name: Any, function: Callable[..., Lanes], applies: Callable[..., bool]) -> None:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        operands = zip(values, signature.args, strict=True)
        return function(*(as_lanes(context, builder, *operand) for operand in operands)).value

    def result_type(first: Any, second: Any = None, third: Any = None) -> Any:
        return lanes_type if applies((first, second, third)) else None

    type_callable(name)(lambda context: result_type)
    if name is function:
        lower_builtin(name, types.VarArg(types.Any))(emit)
    else:
        for kinds in (lanes_type,) * 2, (lanes_type, types.Number), (types.Number, lanes_type):
            lower_builtin(name, *kinds)(emit)


for _name in "add", "sub", "mul", "truediv":
    for _spelling in _name, f"i{_name}":
        _register(
            getattr(operator, _spelling),
            getattr(operator, _name),
            lambda kinds: lanes_type in kinds,
        )
