"""The context of a feed-forward language model."""

from dataclasses import dataclass

from rwlm.nn.cell import Cell, Step
from rwlm.nn.expression import Value


@dataclass(frozen=True)
class History(Cell):
    """The last `width` inputs side by side, newest first. The first input also fills the past."""

    kind = "history"

    def equations(self, step: Step) -> list[Value]:
        started = step.state("started", step.input_width)
        inputs = [step.x]
        for age in range(1, self.width):
            past = step.state(f"input_{age}", step.input_width)
            step.update(**{f"input_{age}": inputs[-1]})
            inputs.append(started * past + (1 - started) * step.x)
        step.update(started=1)
        return inputs
