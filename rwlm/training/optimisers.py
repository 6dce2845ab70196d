"""Update rules. They visit only the rows that have a gradient.

A word's row that sat out some steps catches up on their decay when it is next touched. Word tables
have no momentum, which would have to go on moving rows in the steps that they sit out.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rwlm.arrays import Doubles, Floats, Ids
from rwlm.kernels import updates
from rwlm.kernels.packing import NO_ROWS
from rwlm.kernels.rows import TASK_ROWS
from rwlm.kernels.team import leader
from rwlm.nn.parameters import Parameter, Parameters, aligned_zeros

Timing = tuple[int, Ids, Ids, Doubles, tuple[float, float]]  # the update kernels' first arguments


def gradient_norm(parameters: Parameters) -> float:
    total = 0.0
    for parameter in parameters:
        rows = parameter.places
        totals = np.empty(-(-len(rows) // TASK_ROWS))
        updates.sum_squares(leader(), rows, parameter.grad.reshape(parameter.height, -1), totals)
        total += totals.sum()
    return math.sqrt(total)


def _zeros_like(parameter: Parameter, names: list[str]) -> dict[str, Floats]:
    return {
        name: aligned_zeros(parameter.value.size).reshape(parameter.height, -1) for name in names
    }


class Optimiser(ABC):
    """`state` is all that it remembers: named arrays, which a checkpoint may fill in place."""

    def __init__(
        self,
        parameters: Parameters,
        momentum: float,
        weight_decay: float,
        table_factor: float = 1.0,
        table_l2: float = 0.0,
    ) -> None:
        """Word tables have `table_factor` times the rate, and `table_l2` for `weight_decay`."""
        self.parameters, self.momentum, self.weight_decay = parameters, momentum, weight_decay
        self.table_factor, self.table_l2 = table_factor, table_l2
        # The number of steps so far, and the sum of their rates
        self.state: dict[str, NDArray[Any]] = {"clock": np.zeros(2)}
        for parameter in parameters:
            self.state[f"{parameter.name}.clock"] = np.zeros((2, parameter.height))
            for name, moment in self.new_moments(parameter).items():
                self.state[f"{parameter.name}.{name}"] = moment

    def step(self, rate: float, factor: float = 1.0) -> None:
        """Apply `factor` times the gradients, and forget them. Vectors do not decay."""
        self.state["clock"] += 1, rate
        steps, rates = self.state["clock"].tolist()
        for parameter in self.parameters:
            if parameter.is_table:
                boost, strength = self.table_factor, self.table_l2
            else:
                boost, strength = 1.0, self.weight_decay * (len(parameter.shape) == 2)
            clock = steps, rates * boost * strength
            clocks = self.state[f"{parameter.name}.clock"]
            timing = leader(), parameter.touched, parameter.places, clocks, clock
            self.update(parameter, timing, float(rate * boost), float(factor))
        self.parameters.forget_gradients()
        self.parameters.changed()

    def arrays(self, parameter: Parameter, *moments: str) -> list[Floats]:
        """The value and the gradient as matrices, and these moments; one not kept has no rows."""
        own = [array.reshape(parameter.height, -1) for array in (parameter.value, parameter.grad)]
        return own + [self.state.get(f"{parameter.name}.{name}", NO_ROWS) for name in moments]

    def has_momentum(self, parameter: Parameter) -> bool:
        return self.momentum > 0 and not parameter.is_table

    @abstractmethod
    def new_moments(self, parameter: Parameter) -> dict[str, Floats]:
        """The arrays to keep for a parameter, by name."""

    @abstractmethod
    def update(self, parameter: Parameter, timing: Timing, rate: float, factor: float) -> None: ...


class SGD(Optimiser):
    def new_moments(self, parameter: Parameter) -> dict[str, Floats]:
        return _zeros_like(parameter, ["velocity"] * self.has_momentum(parameter))

    def update(self, parameter: Parameter, timing: Timing, rate: float, factor: float) -> None:
        value, grad, velocity = self.arrays(parameter, "velocity")
        updates.sgd(*timing, value, grad, velocity, rate * factor, float(self.momentum))


class AdamW(Optimiser):
    """Word tables follow `updates.rms_by_row`.

    Decoupled decay amounts to a penalty in proportion to the size of the gradients. That would hold
    back the frequent words, which need it least, and cost 3 to 6% in perplexity.
    """

    BETA2, TABLE_BETA2 = 0.99, 0.999
    # A rare word's mean square fades by this many steps at most, or each visit would be a leap.
    MOST_STEPS = 30.0

    def new_moments(self, parameter: Parameter) -> dict[str, Floats]:
        if parameter.is_table:
            return {"square": np.zeros(parameter.height, np.float32)}
        return _zeros_like(parameter, ["square"] + ["mean"] * self.has_momentum(parameter))

    def update(self, parameter: Parameter, timing: Timing, rate: float, factor: float) -> None:
        value, grad, mean, square = self.arrays(parameter, "mean", "square")
        if parameter.is_table:
            settings = factor, rate, self.TABLE_BETA2, self.MOST_STEPS
            updates.rms_by_row(*timing, value, grad, square, settings)
            return
        steps = timing[-1][0]
        rate *= math.sqrt(1 - self.BETA2**steps)
        if self.has_momentum(parameter):
            rate /= 1 - self.momentum**steps
        updates.adam(
            *timing, value, grad, mean, square, (factor, rate, float(self.momentum), self.BETA2)
        )


OPTIMISERS: dict[str, type[Optimiser]] = {"adamw": AdamW, "sgd": SGD}
