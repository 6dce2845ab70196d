"""A cell that remembers its state between calls, as Chainer's links do."""

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike

from rwlm.arrays import Floats
from rwlm.errors import UsageError
from rwlm.nn.arguments import State
from rwlm.nn.dynamic import Result
from rwlm.nn.rnn_cell import RNNCell


class StepGradients(NamedTuple):
    """As Gradients, with an entry of `inputs` and of `att_scores` for each step."""

    inputs: list[Floats]
    initial_state: State
    att_scores: list[Floats | None]
    weights: dict[str, Floats]


class Stateful:
    """`output = link(x)` advances `link.state`. With `record`, steps are kept for `backward`."""

    def __init__(self, cell: RNNCell, record: bool = False) -> None:
        self.cell, self.record = cell, record
        self.reset_state()

    def reset_state(self, state: State = None) -> None:
        """Start again, from `state` or from zeros, and forget the recorded steps."""
        self._state = state
        self._steps: list[Result] = []

    @property
    def state(self) -> State:
        """None before the first step."""
        return self._state

    def __call__(self, inputs: ArrayLike, att_scores: ArrayLike | None = None) -> Floats:
        output, self._state = step = self.cell(inputs, self._state, att_scores)
        if self.record:
            self._steps.append(step)
        return output

    def backward(
        self, d_outputs: Sequence[ArrayLike | None], d_state: State = None
    ) -> StepGradients:
        """Go back through the recorded steps and forget them. The state stays: truncated BPTT."""
        if not self._steps or len(d_outputs) != len(self._steps):
            raise UsageError(
                f"{len(self._steps)} steps are recorded, and d_outputs has {len(d_outputs)}",
                hint="Pass record=True to Stateful, and one gradient or None for each step.",
            )
        inputs, scores = [], []
        weights: dict[str, Floats] = {}
        for step, d_output in zip(self._steps[::-1], d_outputs[::-1], strict=True):
            dx, d_state, da, dweights = step.backward(d_output, d_state)
            inputs.append(dx)
            scores.append(da)
            for name, total in weights.items():
                total += dweights[name]
            weights = weights or dweights
        self._steps = []
        return StepGradients(inputs[::-1], d_state, scores[::-1], weights)
