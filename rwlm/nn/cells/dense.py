"""An affine map and an activation, without and with recurrence."""

from dataclasses import dataclass
from typing import Literal

from rwlm.errors import UsageError
from rwlm.nn.cell import Cell, Step
from rwlm.nn.expression import ACTIVATIONS, Value


@dataclass(frozen=True)
class Dense(Cell):
    """y = activation(W x + b). Without `input_weights`, W is the identity."""

    kind = "dense"

    activation: Literal["tanh", "sigmoid", "relu", "identity"] = "tanh"
    bias: bool = True
    input_weights: bool = True

    def activate(self, step: Step, *state: Value) -> Value:
        if self.activation not in ACTIVATIONS:
            raise UsageError(f"activation must be one of {', '.join(ACTIVATIONS)}")
        if not self.input_weights and step.input_width != self.width:
            raise UsageError(
                f"{self.kind} without input weights must be as wide as its input, "
                f"{step.input_width}, not {self.width}"
            )
        if self.input_weights:
            [z] = step.linear("affine", 1, self.width, step.x, *state, bias=self.bias)
        else:
            z = step.x + step.vector("offset", self.width) if self.bias else step.x
            if state:
                z += step.linear("affine", 1, self.width, *state, bias=False)[0]
        return ACTIVATIONS[self.activation](z)

    def equations(self, step: Step) -> Value:
        return self.activate(step)


@dataclass(frozen=True)
class RNN(Dense):
    """h = activation(W x + U h + b)"""

    kind = "rnn"

    def equations(self, step: Step) -> Value:
        h = self.activate(step, step.state("h", self.width))
        step.update(h=h)
        return h
