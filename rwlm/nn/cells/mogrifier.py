"""The Mogrifier LSTM (Melis, Kočiský and Blunsom, 2020), cut down to what pays for its time."""

from dataclasses import dataclass

from rwlm.nn.cell import Cell, Step
from rwlm.nn.expression import Value, sigmoid, tanh


@dataclass(frozen=True)
class Mogrifier(Cell):
    """The input gates the state before both meet the LSTM's weights. Blocks are f, g, o.

    Of the paper's rounds this is the one that depends on the input alone, and so needs no further
    product in the time loop. Its input gate is 1 - f, which more than makes up for the cost.
    """

    kind = "mogrifier"

    def equations(self, step: Step) -> Value:
        c, h = step.state("c", self.width), step.state("h", self.width)
        [r] = step.linear("relevance", 1, self.width, step.x)
        f, g, o = step.linear("gates", 3, self.width, step.x, 2 * sigmoid(r) * h)
        candidate = tanh(g)
        c = candidate + sigmoid(f) * (c - candidate)
        h = sigmoid(o) * tanh(c)
        step.update(c=c, h=h)
        return h
