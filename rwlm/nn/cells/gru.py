"""Gated recurrent units, in the two forms whose weights cannot be converted into each other."""

from dataclasses import dataclass

from rwlm.nn.cell import Cell, Step
from rwlm.nn.expression import Value, sigmoid, tanh


@dataclass(frozen=True)
class GRU(Cell):
    """The reset gate acts after the recurrent product, as in PyTorch. Blocks are r, u, n."""

    kind = "gru"

    def gates(self, step: Step, h: Value) -> tuple[Value, Value]:
        """The share u of the state that is kept, and the candidate n."""
        xr, xu, xn = step.linear("from_input", 3, self.width, step.x)
        hr, hu, hn = step.linear("from_state", 3, self.width, h)
        return sigmoid(xu + hu), tanh(xn + sigmoid(xr + hr) * hn)

    def written_share(self, step: Step, h: Value, u: Value) -> Value:
        return 1 - u

    def equations(self, step: Step) -> Value:
        h = step.state("h", self.width)
        u, n = self.gates(step, h)
        h += self.written_share(step, h, u) * (n - h)
        step.update(h=h)
        return h


@dataclass(frozen=True)
class GRUBefore(GRU):
    """The reset gate acts before the recurrent product, as in TensorFlow, Chainer and DIEN."""

    kind = "gru-before"

    def shift(self, step: Step, gate: str, z: Value) -> Value:
        """What a gate's activation is applied to."""
        return z

    def gates(self, step: Step, h: Value) -> tuple[Value, Value]:
        r, u = step.linear("gates", 2, self.width, step.x, h, bias=(1, 1))
        r = sigmoid(self.shift(step, "r", r))
        [n] = step.linear("candidate", 1, self.width, step.x, r * h)
        return sigmoid(self.shift(step, "u", u)), tanh(self.shift(step, "n", n))


@dataclass(frozen=True)
class ChainerGRU(GRUBefore):
    """Chainer's stateful link, whose first step skips the recurrent maps, and so their biases."""

    kind = "chainer-gru"

    def shift(self, step: Step, gate: str, z: Value) -> Value:
        step.update(started=1)
        return z + step.state("started", self.width) * step.vector(f"late_{gate}", self.width)
