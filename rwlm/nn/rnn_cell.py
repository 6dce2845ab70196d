"""A cell, or a stack of them, with its weights."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from rwlm.arrays import Floats
from rwlm.errors import UsageError
from rwlm.kernels import pool
from rwlm.nn import arguments
from rwlm.nn.arguments import State, StateLayout
from rwlm.nn.cell import Cell
from rwlm.nn.dynamic import Result, one_step, run_cell
from rwlm.nn.layer import Layer
from rwlm.nn.parameters import Parameters
from rwlm.nn.precision import narrowest


class RNNCell:
    """`RNNCell(LSTM(64), input_size=10)`, or `RNNCell([GRU(64), GRU(32)], 10)` for a stack.

    seed           for the initial weights; by default they differ each time
    precision      "fast" multiplies integers, which suits inputs of similar sizes
    own_attention  cells such as AUGRU learn their scores, and take no `att_scores`
    weights        by name, read-only; those of a stack begin with `layer1.`, `layer2.` and so on
    """

    def __init__(
        self,
        cells: Cell | Sequence[Cell],
        input_size: int,
        *,
        seed: int | np.random.Generator | None = None,
        precision: str = "float32",
        own_attention: bool = False,
    ) -> None:
        stack = list(cells) if isinstance(cells, Sequence) else [cells]
        stacked = isinstance(cells, Sequence)
        if not stack or not all(isinstance(cell, Cell) for cell in stack):
            raise UsageError(f"expected a cell such as GRU(36), or a list of them, not {cells!r}")
        if not isinstance(input_size, int | np.integer) or input_size < 1:
            raise UsageError(f"input_size must be a positive whole number, not {input_size!r}")
        self.precision = narrowest(precision)
        self.input_size = self.output_size = int(input_size)
        self.layers: list[Layer] = []
        self._parameters = parameters = Parameters()
        for number, cell in enumerate(stack, 1):
            prefix = f"layer{number}." if stacked else ""
            self.layers.append(Layer(cell, self.output_size, parameters, prefix, not own_attention))
            self.output_size = self.layers[-1].output_width
        parameters.allocate()
        parameters.initialise(np.random.default_rng(seed))

        views = {parameter.name: parameter.value.view() for parameter in parameters}
        for view in views.values():
            view.flags.writeable = False  # a write would miss the copies packed for the products
        self.weights: Mapping[str, Floats] = MappingProxyType(views)
        self.version = 0  # counts the changes to the weights
        self.state_layout = StateLayout(self.layers, stacked)
        self.state_size: State = self.state_layout.sizes
        self.takes_scores = any(
            buffer.role == "attention" for layer in self.layers for buffer in layer.plan.buffers
        )
        self._lock = threading.Lock()

    def zero_state(self, batch_size: int) -> State:
        return self.state_layout.unpack(self.state_layout.pack("state", None, batch_size))

    def __call__(
        self, inputs: ArrayLike, state: State = None, att_scores: ArrayLike | None = None
    ) -> Result:
        """One step, from `inputs` (B, D) and `att_scores` (B, 1): `output, state`.

        If `state` has more rows, the leading B advance and the others stay as they are.
        """
        x = arguments.floats("inputs", inputs, "B", self.input_size)
        initial = self.state_layout.pack("state", state, None, len(x))
        rows = len(initial[0])
        if not 0 < len(x) <= rows:
            raise UsageError(
                f"inputs has {len(x)} rows and the state {rows}",
                hint="A batch may shrink to one row, but not grow: sort it longest first.",
            )
        return run_cell(self, one_step(rows, len(x)), x, initial, att_scores)

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace these weights, which may be only some. On an error none is replaced."""
        for name in weights.keys() - self.weights.keys():
            raise UsageError(f"no weight is named {name!r}", f"They are {', '.join(self.weights)}.")
        checked = {
            name: arguments.floats(name, value, *self.weights[name].shape)
            for name, value in weights.items()
        }
        for name, value in checked.items():
            self._parameters[name].value[...] = value
        self._parameters.changed()
        self.version += 1

    @contextmanager
    def collecting_gradients(self) -> Iterator[dict[str, Floats]]:
        """New arrays, which hold the weights' gradients after the backward passes in the block."""
        with self._lock:
            self._parameters.forget_gradients()
            for parameter in self._parameters:
                parameter.grad = pool.empty(parameter.shape)
            yield {parameter.name: parameter.grad for parameter in self._parameters}
            for parameter in self._parameters:
                parameter.touch()  # zeros, if nothing reached it
