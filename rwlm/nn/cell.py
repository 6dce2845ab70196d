"""What a cell is: settings, and the equations of one time step.

The equations run once, on symbols. From what they record come the parameters, the machine code of
the forward pass, and, by differentiation, that of the backward pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

from rwlm.errors import UsageError
from rwlm.kernels.equations import Place
from rwlm.nn.expression import Operand, Value, as_value


class Buffer(NamedTuple):
    """Memory with a row of `blocks` * `units` numbers for each token."""

    role: str  # input, attention, vector, state, source, linear or output
    name: str
    units: int
    blocks: int = 1

    @property
    def width(self) -> int:
        return self.blocks * self.units


class Linear(NamedTuple):
    """W x + U source + b. Its parameters are NAME.input, NAME.recurrent and NAME.bias."""

    name: str
    buffer: int
    takes_input: bool
    source: Value | None
    source_buffer: int
    bias: tuple[float, ...] | None  # the initial value in each block


class Step:
    """One time step, as a cell's equations see it. `x` is the input."""

    def __init__(self, input_width: int, with_attention: bool = False) -> None:
        self.buffers: list[Buffer] = []
        self.linears: list[Linear] = []
        self.updates: dict[str, Value] = {}
        self.input_width = input_width
        self.x = Value(Place(self.declare("input", "x", input_width)), units=input_width)
        self._with_attention = with_attention

    @cached_property
    def attention(self) -> Value | None:
        """One score for the token if the caller can supply them, else None."""
        if not self._with_attention:
            return None
        return Value(Place(self.declare("attention", "attention", 1), scalar=True))

    def declare(self, role: str, name: str, units: int, blocks: int = 1) -> int:
        if any(buffer[:2] == (role, name) for buffer in self.buffers):
            raise UsageError(f"a cell has two of {role} {name!r}")
        if not all(isinstance(size, Integral) and size > 0 for size in (units, blocks)):
            raise UsageError(f"a cell's {role} {name!r} must have a positive whole number of units")
        self.buffers.append(Buffer(role, name, int(units), int(blocks)))
        return len(self.buffers) - 1

    def state(self, name: str, units: int) -> Value:
        """The state that the step before left with `update`, at first zero."""
        state = Buffer("state", name, units)  # asking again gives the same state
        index = self.buffers.index(state) if state in self.buffers else self.declare(*state)
        return Value(Place(index, row="previous"), units=units)

    def update(self, **states: Operand) -> None:
        """Set the states, by name, that the next step starts from."""
        self.updates.update({name: as_value(value) for name, value in states.items()})

    def vector(self, name: str, units: int) -> Value:
        """A parameter with one number for each unit, at first zero."""
        return Value(Place(self.declare("vector", name, units), row="shared"), units=units)

    def linear(
        self,
        name: str,
        blocks: int,
        units: int,
        *inputs: Value,
        bias: bool | Sequence[float] = True,
    ) -> list[Value]:
        """`blocks` vectors from one learned affine map of `x`, of one other vector, or of both.

        `bias` is whether there is one, or its initial value in each block.
        """
        sources = [value for value in inputs if value is not self.x]
        if len(sources) > 1 or not inputs or any(value.units is None for value in sources):
            raise UsageError(f"linear map {name!r} takes x, one other vector, or both")
        buffer = self.declare("linear", name, units, blocks)
        source = sources[0] if sources else None
        source_buffer = self.declare("source", name, source.units or 0) if source else -1
        initial = None if not bias else (0.0,) * blocks if bias is True else tuple(bias)
        if initial and len(initial) != blocks:
            raise UsageError(f"linear map {name!r} has {blocks} blocks and {len(initial)} biases")
        takes_input = len(sources) < len(inputs)
        self.linears.append(Linear(name, buffer, takes_input, source, source_buffer, initial))
        return [Value(Place(buffer, block), units=units) for block in range(blocks)]

    def score(self, name: str, *inputs: Value, bias: bool | Sequence[float] = True) -> Value:
        """Like `linear`, but a single number that every unit sees."""
        self.linear(name, 1, 1, *inputs, bias=bias)
        return Value(Place(self.linears[-1].buffer, scalar=True))


@dataclass(frozen=True)
class Cell(ABC):
    """Subclasses add their settings as fields. One with a `kind` can be named in `--layers`."""

    width: int

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Cell"]]] = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            Cell.kinds[cls.kind] = cls

    def __post_init__(self) -> None:
        if not isinstance(self.width, Integral) or self.width < 1:
            raise UsageError(f"a cell's width must be a positive whole number, not {self.width!r}")

    @abstractmethod
    def equations(self, step: Step) -> Value | Sequence[Value]:
        """Call `step.update` with the new states; return the output, or its equal parts."""
