"""From a cell's equations to the phases that the time loop runs, forward and backward.

A phase is the element-by-element work between two recurrent products. Phases keep nothing but their
results: going backward they evaluate the equations again, which costs less than storing them.
"""

from collections import defaultdict
from functools import cached_property

from rwlm.errors import UsageError
from rwlm.kernels.equations import Phases, Place, Program, Write, compile_equations
from rwlm.nn.cell import Cell, Step
from rwlm.nn.expression import Value, gradients, in_order


class Plan:
    """A traced cell. Of K buffers, buffer K + k holds the gradient of buffer k."""

    def __init__(self, cell: Cell, input_width: int, with_attention: bool = False) -> None:
        step = Step(input_width, with_attention)
        result = cell.equations(step)
        self.outputs = [result] if isinstance(result, Value) else list(result)
        self.buffers, self.linears, self.updates = step.buffers, step.linears, step.updates
        self.recurrent = [linear for linear in step.linears if linear.source]
        self.states = [index for index, buffer in enumerate(self.buffers) if buffer.role == "state"]
        self.output = step.declare("output", "y", self.outputs[0].units or 1, len(self.outputs))
        if set(self.updates) != {self.buffers[index].name for index in self.states}:
            raise UsageError(f"{type(cell).__name__} must update each of its states, and no other")

        updates = {Place(k, row="next"): self.updates[self.buffers[k].name] for k in self.states}
        outputs = {Place(self.output, block): value for block, value in enumerate(self.outputs)}
        # An output that is also a state is not written twice.
        twins = [place.buffer for place, value in updates.items() if [value] == self.outputs]
        self.output_state = twins[0] if twins else None
        self._sources = [
            {Place(linear.source_buffer): linear.source} for linear in step.linears if linear.source
        ]
        self._updates, self._results = updates, updates | outputs
        values = [value for phase in (*self._sources, self._results) for value in phase.values()]
        self._read = {value.source for value in in_order(values) if isinstance(value.source, Place)}
        self.reads_input = step.x.source in self._read

    @cached_property
    def forward(self) -> int:
        """The compiled phases: the source of each recurrent product, then states and output."""
        last = self._results if self.output_state is None else self._updates
        return compile_equations(
            tuple(
                tuple(_program(group, next(iter(group)).buffer) for group in self._by_width(phase))
                for phase in (*self._sources, last)
            )
        )

    @cached_property
    def backward(self) -> int:
        """The compiled gradients of those phases, in reverse order."""
        phases: Phases = ()
        written: set[Place] = set()
        for phase in reversed([*self._sources, self._results]):
            programs = []
            for group in self._by_width(phase):
                seeds = [(value, Value(self._gradient(place))) for place, value in group.items()]
                results = {self._gradient(place): d for place, d in gradients(seeds).items()}
                programs.append(_program(results, next(iter(group)).buffer, written))
                written |= results.keys()
            phases += (tuple(programs),)
        return compile_equations(phases)

    @cached_property
    def starts_at_zero(self) -> set[int]:
        """The buffers whose gradient the phases do not write in every block."""
        read = {place[:2] for place in self._read}
        return {
            index
            for index, buffer in enumerate(self.buffers)
            if buffer.role in ("linear", "vector", "attention", "state")
            and any((index, block) not in read for block in range(buffer.blocks))
        }

    def _gradient(self, place: Place) -> Place:
        row = "token" if place.row == "shared" else place.row  # summed over the tokens afterwards
        return place._replace(buffer=place.buffer + len(self.buffers), row=row)

    def _by_width(self, results: dict[Place, Value]) -> list[dict[Place, Value]]:
        groups: dict[int, dict[Place, Value]] = defaultdict(dict)
        for place, value in results.items():
            buffer = self.buffers[place.buffer]
            if value.units not in (None, buffer.units):
                raise UsageError(
                    f"a cell gives {value.units} units to its {buffer.role} {buffer.name!r}, "
                    f"which has {buffer.units}"
                )
            groups[buffer.units][place] = value
        return list(groups.values())


def _program(
    results: dict[Place, Value], units_of: int, added: set[Place] | None = None
) -> Program:
    position = {value: index for index, value in enumerate(in_order(results.values()))}
    instructions = tuple(
        (value.source, *map(position.get, value.operands)) if value.operands else value.source
        for value in position
    )
    writes = (Write(place, position[v], place in (added or ())) for place, v in results.items())
    return Program(instructions, tuple(writes), units_of)
