"""The arithmetic in which cells are written: symbolic, element by element, and differentiable."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

from rwlm.errors import UsageError
from rwlm.kernels.equations import Place

Operand: TypeAlias = "Value | float"


class Value:
    """One number for each unit of a token, or a single one if `units` is None.

    `source` is a constant, a Place in memory, or the name of an operation on `operands`.
    """

    def __init__(
        self,
        source: float | Place | str,
        operands: tuple["Value", ...] = (),
        units: int | None = None,
    ) -> None:
        self.source, self.operands, self.units = source, operands, units

    def __add__(self, other: Operand) -> "Value":
        return _apply("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return _apply("sub", self, other)

    def __rsub__(self, other: Operand) -> "Value":
        return _apply("sub", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return _apply("mul", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return _apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> "Value":
        return _apply("div", other, self)

    def __neg__(self) -> "Value":
        return self * -1

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # NumPy's numbers defer to the methods above, and its functions refuse


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    if not isinstance(operand, Real):
        raise UsageError(
            f"a cell's equations take single numbers and the step's vectors, not {type(operand)}",
            hint="step.linear returns a list of vectors: [z] = step.linear(...)",
        )
    return Value(float(operand))


def _apply(operation: str, *operands: Operand) -> Value:
    values = tuple(map(as_value, operands))
    units = {value.units for value in values if value.units is not None}
    if len(units) > 1:
        raise UsageError(f"a cell combines vectors of different widths: {sorted(units)}")
    return Value(operation, values, units.pop() if units else None)


def sigmoid(x: Value) -> Value:
    return _apply("sigmoid", x)


def tanh(x: Value) -> Value:
    return _apply("tanh", x)


def exp(x: Value) -> Value:
    return _apply("exp", x)


def maximum(x: Operand, y: Operand) -> Value:
    return _apply("maximum", x, y)


def minimum(x: Operand, y: Operand) -> Value:
    return _apply("minimum", x, y)


def above(x: Operand, y: Operand) -> Value:
    """1 where x > y, else 0. It passes no gradient."""
    return _apply("above", x, y)


def clip(x: Value, limit: float) -> Value:
    """x, kept between -limit and limit."""
    if limit < 0:
        raise UsageError(f"a clip must not be negative, not {limit}")
    return minimum(maximum(x, -limit), limit)


ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "tanh": tanh,
    "sigmoid": sigmoid,
    "relu": lambda x: maximum(x, 0),
    "identity": lambda x: x,
}

# For z = operation(x, y) and its gradient d: the gradients of the operands.
_DERIVATIVES: dict[Any, Callable[..., tuple[Value, ...]]] = {
    "add": lambda d, z, x, y: (d, d),
    "sub": lambda d, z, x, y: (d, -d),
    "mul": lambda d, z, x, y: (d * y, d * x),
    "div": lambda d, z, x, y: (d / y, -d * z / y),
    "sigmoid": lambda d, z, x: (d * z * (1 - z),),
    "tanh": lambda d, z, x: (d * (1 - z * z),),
    "exp": lambda d, z, x: (d * z,),
    "maximum": lambda d, z, x, y: (d * above(x, y), d * (1 - above(x, y))),
    "minimum": lambda d, z, x, y: (d * above(y, x), d * (1 - above(y, x))),
    "above": lambda d, z, x, y: (d * 0, d * 0),
}


def in_order(results: Iterable[Value]) -> list[Value]:
    """Every value that the results depend on, each once and after its operands."""
    seen: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in seen:
            for operand in value.operands:
                visit(operand)
            seen[value] = None

    for result in results:
        visit(result)
    return list(seen)


def gradients(seeds: list[tuple[Value, Value]]) -> Mapping[Place, Value]:
    """Given (result, its gradient) pairs: the gradient of each Place that the results read."""
    found: dict[Any, Value] = {}

    def add(key: Value | Place, gradient: Value) -> None:
        found[key] = found[key] + gradient if key in found else gradient

    for result, gradient in seeds:
        add(result, gradient)
    for value in reversed(in_order(result for result, _ in seeds)):
        if isinstance(value.source, Place):
            add(value.source, found[value])
        elif value.operands:
            parts = _DERIVATIVES[value.source](found[value], value, *value.operands)
            for operand, part in zip(value.operands, parts, strict=True):
                add(operand, part)
    return {key: gradient for key, gradient in found.items() if isinstance(key, Place)}
