"""The attention-gated GRUs of DIEN (Zhou et al., arXiv:1809.03672).

Each is h = (1 - s) * h + s * n, and they differ in how the score a, from 0 to 1, sets the share s.
"""

from dataclasses import dataclass

from rwlm.nn.cell import Step
from rwlm.nn.cells.gru import GRUBefore
from rwlm.nn.expression import Value, sigmoid


def attention(step: Step, h: Value, bias: float) -> Value:
    """The caller's score if there is one, else one learned from this input and the past."""
    return step.attention or sigmoid(step.score("attention", step.x, h, bias=[bias]))


@dataclass(frozen=True)
class AUGRU(GRUBefore):
    """The paper's form: a = 0 freezes the state, and a = 1 is a plain GRU."""

    kind = "augru"

    def written_share(self, step: Step, h: Value, u: Value) -> Value:
        return attention(step, h, bias=2) * (1 - u)  # starts close to a plain GRU


@dataclass(frozen=True)
class AUGRUCode(GRUBefore):
    """The released code's form (`VecAttGRUCell`): a = 0 is a plain GRU, and a = 1 writes n."""

    kind = "augru-code"

    def written_share(self, step: Step, h: Value, u: Value) -> Value:
        return 1 - (1 - attention(step, h, bias=-2)) * u  # starts close to a plain GRU


@dataclass(frozen=True)
class AGRU(GRUBefore):
    """The score replaces the update gate, whose weights stay unused, as in `QAAttGRUCell`."""

    kind = "agru"

    def written_share(self, step: Step, h: Value, u: Value) -> Value:
        return attention(step, h, bias=0)
