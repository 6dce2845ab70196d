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
from rwlm.nn.parameters import Parameter, Parameters

Timing = tuple[int, Ids, Doubles, tuple[float, float]]  # the update kernels' first arguments


def gradient_norm(parameters: Parameters) -> float:
    total = 0.0
    for parameter in parameters:
        rows = parameter.touched
        totals = np.empty(-(-len(rows) // TASK_ROWS))
        updates.sum_squares(leader(), rows, parameter.rows_in(parameters.grads), totals)
        total += totals.sum()
    return math.sqrt(total)


class Optimiser(ABC):
    """`state` is all that it remembers: named arrays, which a checkpoint may fill in place."""

    def __init__(
        self,
        parameters: Parameters,
        momentum: float,
        weight_decay: float,
        table_factor: float = 1.0,
    ) -> None:
        """`table_factor` multiplies the word tables' rate, but not their weight decay."""
        self.table_factor = table_factor
        self.parameters, self.momentum, self.weight_decay = parameters, momentum, weight_decay
        # The number of steps so far, and the log of the share that their weight decay leaves
        self.state: dict[str, NDArray[Any]] = {"clock": np.zeros(2)}
        for parameter in parameters:
            self.state[f"{parameter.name}.clock"] = np.zeros((2, parameter.height))
            for name in self.moments(parameter):
                self.state[f"{parameter.name}.{name}"] = parameter.rows_in(parameters.zeros())

    def step(self, rate: float, factor: float = 1.0) -> None:
        """Apply `factor` times the gradients, and forget them. Vectors have no weight decay."""
        self.state["clock"] += 1, -rate * self.weight_decay
        steps, decay = self.state["clock"].tolist()
        for parameter in self.parameters:
            clock = steps, decay if len(parameter.shape) == 2 else 0.0
            timing = leader(), parameter.touched, self.state[f"{parameter.name}.clock"], clock
            own_rate = rate * self.table_factor if parameter.is_table else rate
            self.update(parameter, timing, float(own_rate), float(factor))
        self.parameters.forget_gradients()
        self.parameters.changed()

    def arrays(self, parameter: Parameter, *moments: str) -> list[Floats]:
        """The value, the gradient and these moments as matrices; one not kept has no rows."""
        own = [array.reshape(parameter.height, -1) for array in (parameter.value, parameter.grad)]
        return own + [self.state.get(f"{parameter.name}.{name}", NO_ROWS) for name in moments]

    def has_momentum(self, parameter: Parameter) -> bool:
        return self.momentum > 0 and not parameter.is_table

    @abstractmethod
    def moments(self, parameter: Parameter) -> list[str]:
        """The names of the arrays to keep for a parameter."""

    @abstractmethod
    def update(self, parameter: Parameter, timing: Timing, rate: float, factor: float) -> None: ...


class SGD(Optimiser):
    def moments(self, parameter: Parameter) -> list[str]:
        return ["velocity"] * self.has_momentum(parameter)

    def update(self, parameter: Parameter, timing: Timing, rate: float, factor: float) -> None:
        value, grad, velocity = self.arrays(parameter, "velocity")
        updates.sgd(*timing, value, grad, velocity, rate * factor, float(self.momentum))


class AdamW(Optimiser):
    BETA2 = 0.99

    def moments(self, parameter: Parameter) -> list[str]:
        return ["square"] + ["mean"] * self.has_momentum(parameter)

    def update(self, parameter: Parameter, timing: Timing, rate: float, factor: float) -> None:
        steps = timing[-1][0]
        rate *= math.sqrt(1 - self.BETA2**steps)
        if self.has_momentum(parameter):
            rate /= 1 - self.momentum**steps
        value, grad, mean, square = self.arrays(parameter, "mean", "square")
        updates.adam(
            *timing, value, grad, mean, square, (factor, rate, float(self.momentum), self.BETA2)
        )


OPTIMISERS: dict[str, type[Optimiser]] = {"adamw": AdamW, "sgd": SGD}
