"""A cell with its parameters, run over the steps of a batch."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Floats, Ids, Indices, starts_of
from rwlm.kernels import pool
from rwlm.kernels.packing import NO_ROWS, NOTHING, Kind, Packed, empty_panels, empty_rows
from rwlm.kernels.product import multiply
from rwlm.kernels.recurrence import Product, run_steps
from rwlm.kernels.team import leader
from rwlm.nn import products
from rwlm.nn.cell import Cell
from rwlm.nn.parameters import Initialiser, Parameter, Parameters, constant, uniform
from rwlm.nn.plan import Plan
from rwlm.nn.steps import Steps


class Layer:
    """A state is one row of `state_width` numbers: the cell's states side by side."""

    def __init__(
        self,
        cell: Cell,
        input_width: int,
        parameters: Parameters,
        prefix: str = "",
        with_attention: bool = False,
    ) -> None:
        self.cell, self.input_width = cell, input_width
        self.plan = plan = Plan(cell, input_width, with_attention)
        self.output_width = plan.buffers[plan.output].width
        bounds = starts_of([plan.buffers[index].units for index in plan.states]).tolist()
        self.state_width = bounds[-1]
        self.state_columns = {
            index: slice(*bound) for index, bound in zip(plan.states, pairwise(bounds), strict=True)
        }
        self.parameters: dict[str, Parameter] = {}  # by their names without the prefix
        initial = uniform(cell.width**-0.5)
        declared: list[tuple[str, tuple[int, ...], Initialiser]]
        declared = [(b.name, (b.units,), constant(0)) for b in plan.buffers if b.role == "vector"]
        for linear in plan.linears:
            height = plan.buffers[linear.buffer].width
            if linear.takes_input:
                declared.append((f"{linear.name}.input", (height, input_width), initial))
            if linear.source:
                width = plan.buffers[linear.source_buffer].width
                declared.append((f"{linear.name}.recurrent", (height, width), initial))
            if linear.bias:
                declared.append((f"{linear.name}.bias", (height,), constant(*linear.bias)))
        for name, shape, initialiser in declared:
            self.parameters[name] = parameters.add(prefix + name, shape, initialiser)

    def project(self, x: Floats, kind: Kind) -> dict[int, Floats]:
        """All that depends on the input alone, by buffer: large products over all steps."""
        inputs = {0: x} if self.plan.reads_input else {}
        linears = [linear for linear in self.plan.linears if linear.takes_input]
        if linears:
            left = products.as_left(x, kind)
            for name, buffer, *_ in linears:
                weight, bias = self.parameters[f"{name}.input"], self.parameters.get(f"{name}.bias")
                inputs[buffer] = products.affine(left, weight, bias, kind)
        return inputs

    def run(
        self, x: Floats, steps: Steps, initial: Floats, kind: Kind, attention: Floats | None = None
    ) -> "Run":
        """x (N, D) and attention (N, 1), contiguous, from the states `initial` (R, state_width)."""
        return Run(self, self.project(x, kind) | {0: x}, steps, initial, kind, attention)

    def forget_packing(self) -> None:
        """Free the packed weights, for a caller who will change them before it needs them again."""
        for parameter in self.parameters.values():
            parameter.derived.clear()

    def run_on_rows(self, x: Floats, rows: Ids, steps: Steps, initial: Floats, kind: Kind) -> "Run":
        """As `run` on x[rows], but each row of x meets the input weights only once, either way.

        Only for a cell that reads its input through those weights alone.
        """
        inputs = {key: products.gather(z, rows) for key, z in self.project(x, kind).items()}
        return Run(self, inputs | {0: x}, steps, initial, kind, input_rows=rows)


class Gradients(NamedTuple):
    x: Floats
    initial: Floats
    attention: Floats | None


class Run:
    """One forward pass: its `outputs` (N, H), its states, and its backward pass."""

    def __init__(
        self,
        layer: Layer,
        inputs: dict[int, Floats],
        steps: Steps,
        initial: Floats,
        kind: Kind,
        attention: Floats | None = None,
        input_rows: Ids | None = None,
    ) -> None:
        """`inputs` comes from `layer.project`, and is written to."""
        plan, count = layer.plan, len(steps.parents)
        if not plan.states:
            steps = Steps(steps.parents, np.array([0, count]))
        self._layer, self._steps, self._kind, self._roots = layer, steps, kind, len(initial)
        self._input_rows = input_rows
        self._arrays: list[Floats] = []
        for index, buffer in enumerate(plan.buffers):
            if index in inputs or buffer.role == "input":
                array = inputs.get(index, NO_ROWS)
            elif buffer.role == "attention":
                assert attention is not None, "the layer was built to be given attention scores"
                array = attention
            elif buffer.role == "vector":
                array = layer.parameters[buffer.name].value[None]
            elif buffer.role == "state":
                array = pool.empty((len(initial) + count, buffer.width))
                array[: len(initial)] = initial[:, layer.state_columns[index]]
            elif buffer.role == "output" and plan.output_state is not None:
                array = self._arrays[plan.output_state][len(initial) :]
            else:
                array = pool.empty((count, buffer.width))
            self._arrays.append(array)
        self.outputs = self._arrays[plan.output]

        work = []
        for name, buffer_index, takes_input, _, source, _ in plan.recurrent:
            right = products.for_forward(layer.parameters[f"{name}.recurrent"], kind)
            bias = products.value_of(None if takes_input else layer.parameters.get(f"{name}.bias"))
            work.append(self._product(self._arrays, source, right, bias, buffer_index, takes_input))
        self._loop(plan.forward, self._arrays, work, backward=False)

    def states(self, rows: Ids) -> Floats:
        """(len(rows), state_width)"""
        states = np.empty((len(rows), self._layer.state_width), np.float32)
        for index, columns in self._layer.state_columns.items():
            states[:, columns] = self._arrays[index][rows]
        return states

    def backward(
        self,
        dy: Floats,
        dstates: tuple[Ids, Floats] | None = None,
        weights_kind: Kind | None = None,
    ) -> Gradients:
        """Add to the parameters' gradients, given that of `outputs` and perhaps of distinct states.

        Only for sequences: no two tokens may start from the same state. The weights' gradients
        feed nothing else, so `weights_kind` may be narrower than the run's own kind.
        """
        layer, plan, kind = self._layer, self._layer.plan, self._kind
        grads = [
            dy
            if buffer.role == "output"
            else pool.empty((len(dy) + self._roots * (buffer.role == "state"), buffer.width))
            for buffer in plan.buffers
        ]
        for index in plan.starts_at_zero:
            grads[index].fill(0)
        unused = np.ones(self._roots + len(dy), bool)  # the states that no token starts from
        unused[self._steps.parents] = False
        for index in plan.states:
            grads[index][unused.nonzero()] = 0
        if dstates is not None:
            for index, columns in layer.state_columns.items():
                grads[index][dstates[0]] = dstates[1][:, columns]
        work = {}
        for name, buffer_index, _, _, source, _ in reversed(plan.recurrent):
            right = products.for_backward(layer.parameters[f"{name}.recurrent"], kind)
            work[name] = self._product(grads, buffer_index, right, NOTHING, source, False)
        self._loop(plan.backward, self._arrays + grads, list(work.values()), backward=True)

        x, rows = self._arrays[0], self._input_rows
        dx, dx_is_written = grads[0] if rows is None else pool.empty(x.shape), plan.reads_input
        for name, buffer_index, takes_input, _, source, _ in plan.linears:
            dz, inputs = grads[buffer_index], []
            if name in work:
                inputs.append((layer.parameters[f"{name}.recurrent"], self._arrays[source]))
            if takes_input:
                left = work[name].left if name in work and rows is None else None
                if rows is not None:
                    if inputs:
                        products.add_affine_gradients(dz, inputs, None, weights_kind or kind)
                    dz, inputs = products.sum_by_row(dz, rows, len(x)), []
                weight = layer.parameters[f"{name}.input"]
                inputs.append((weight, x))
                left = left or products.as_left(dz, kind)
                right = products.for_backward(weight, kind)
                multiply(leader(), left, right, NOTHING, dx, dx_is_written)
                dx_is_written = True
            products.add_affine_gradients(
                dz, inputs, layer.parameters.get(f"{name}.bias"), weights_kind or kind
            )
        if not dx_is_written:
            dx.fill(0)

        dinitial, dattention = np.empty((self._roots, layer.state_width), np.float32), None
        for index, buffer in enumerate(plan.buffers):
            if buffer.role == "vector":
                layer.parameters[buffer.name].touch()[:] += grads[index].sum(axis=0)
            elif buffer.role == "state":
                dinitial[:, layer.state_columns[index]] = grads[index][: self._roots]
            elif buffer.role == "attention":
                dattention = grads[index]
        return Gradients(dx, dinitial, dattention)

    def _product(
        self, arrays: list[Floats], source: int, right: Packed, bias: Floats, out: int, add: bool
    ) -> Product:
        left = empty_rows(self._kind.left, *arrays[source].shape)
        return Product(arrays[source], left, right, bias, arrays[out], add)

    def _loop(
        self, equations: int, arrays: list[Floats], work: list[Product], backward: bool
    ) -> None:
        buffers = self._layer.plan.buffers
        table: Indices = np.array(
            [
                (array.ctypes.data, buffer.width, buffer.units)
                for array, buffer in zip(arrays, buffers * 2, strict=False)
            ]
        )
        count = len(work)
        if not work:  # the loop is compiled for a tuple of products, which cannot be empty
            nothing = empty_panels(self._kind.right, 0, 0)
            work = [self._product(arrays, self._layer.plan.output, nothing, NOTHING, 0, False)]
        parents, levels = self._steps
        run_steps(
            leader(), equations, table, parents, self._roots, levels, backward, tuple(work), count
        )
