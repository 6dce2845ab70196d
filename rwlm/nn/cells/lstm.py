"""Long short-term memory."""

from dataclasses import dataclass

from rwlm.nn.cell import Cell, Step
from rwlm.nn.expression import Value, clip, sigmoid, tanh


@dataclass(frozen=True)
class LSTM(Cell):
    """Gates are stored in blocks i, f, g, o. A clip or a projection of 0 means none."""

    kind = "lstm"

    peepholes: bool = False
    bias: bool = True
    forget_bias: float = 0.0  # added at every step, and not stored with the learned bias
    cell_clip: float = 0.0
    projection: int = 0
    projection_clip: float = 0.0

    def equations(self, step: Step) -> Value:
        c = step.state("c", self.width)
        h = step.state("h", self.projection or self.width)
        i, f, g, o = step.linear("gates", 4, self.width, step.x, h, bias=self.bias)
        if self.forget_bias:
            f += self.forget_bias
        if self.peepholes:
            i += step.vector("peephole_i", self.width) * c
            f += step.vector("peephole_f", self.width) * c
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        if self.cell_clip:
            c = clip(c, self.cell_clip)
        if self.peepholes:
            o += step.vector("peephole_o", self.width) * c
        h = sigmoid(o) * tanh(c)
        if self.projection:
            [h] = step.linear("projection", 1, self.projection, h, bias=False)
            if self.projection_clip:
                h = clip(h, self.projection_clip)
        step.update(c=c, h=h)
        return h


@dataclass(frozen=True)
class PeepholeLSTM(LSTM):
    kind = "peephole-lstm"

    peepholes: bool = True
