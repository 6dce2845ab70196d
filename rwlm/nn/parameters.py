"""Parameters: named views into one flat buffer, each knowing which of its rows have a gradient.

So clipping, optimisers, checkpoints and the exchange of gradients need no knowledge of layers.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rwlm.arrays import Flags, Floats, Ids
from rwlm.kernels.rows import enlist_rows
from rwlm.memory import require_memory

Initialiser = Callable[[np.random.Generator, tuple[int, ...]], Any]
_ALIGNMENT = 16  # floats in a cache line


class Parameter:
    """A matrix (outputs, inputs), or a vector, which counts as a single row.

    is_table  whether its rows are words, of which one batch may use only a few
    derived   what has been computed from the value, such as its packed forms
    """

    value: Floats
    grad: Floats  # meaningful in the `touched` rows only

    def __init__(
        self, name: str, shape: tuple[int, ...], initial: Initialiser, start: int, is_table: bool
    ) -> None:
        self.name, self.shape, self.initial, self.is_table = name, shape, initial, is_table
        self.span = slice(start, start + math.prod(shape))
        self.height = shape[0] if len(shape) == 2 else 1
        self.derived: dict[Any, Any] = {}
        self._count, self._whole = 0, False

    def rows_in(self, flat: Floats) -> Floats:
        """This parameter's part, as a matrix, of any buffer that is laid out like the values."""
        return flat[self.span].reshape(self.height, -1)

    @cached_property
    def all_rows(self) -> Ids:
        return np.arange(self.height, dtype=np.int32)

    @cached_property
    def _listing(self) -> tuple[Flags, Ids]:
        return np.zeros(self.height, bool), np.empty(self.height, np.int32)

    @property
    def touched(self) -> Ids:
        return self.all_rows if self._whole else self._listing[1][: self._count]

    def touch(self, rows: Ids | None = None) -> Floats:
        """The gradient, ready to be added to in `rows`, or in all rows."""
        if not self._whole:
            matrix = self.grad.reshape(self.height, -1)
            rows = self.all_rows if rows is None else rows
            self._count = enlist_rows(rows, *self._listing, self._count, matrix)
        return self.grad

    def touch_all(self) -> bool:
        """For a writer of the whole gradient: whether it must add, or may simply overwrite."""
        add = self._whole or self._count > 0
        if add:
            self.touch()
        self._whole = True
        return add

    def forget_gradient(self) -> None:
        listed, listing = self._listing
        listed[listing[: self._count]] = False
        self._count, self._whole = 0, False


class Parameters:
    """Layers `add` theirs; `allocate` then gives all of them memory."""

    values: Floats
    grads: Floats

    def __init__(self) -> None:
        self._named: dict[str, Parameter] = {}
        self.size = 0  # floats in the flat buffer, with the padding between parameters

    def add(
        self, name: str, shape: tuple[int, ...], initial: Initialiser, is_table: bool = False
    ) -> Parameter:
        parameter = self._named[name] = Parameter(name, shape, initial, self.size, is_table)
        self.size = -(-parameter.span.stop // _ALIGNMENT) * _ALIGNMENT
        return parameter

    def zeros(self) -> Floats:
        """A buffer laid out like the values. It takes up memory only where it is written."""
        require_memory(4 * self.size, f"each copy of {self.size:,} parameters")
        raw = np.zeros(self.size + _ALIGNMENT, np.float32)
        return raw[-(raw.ctypes.data // 4) % _ALIGNMENT :][: self.size]

    def allocate(self) -> None:
        self.values, self.grads = self.zeros(), self.zeros()
        for parameter in self:
            parameter.value = self.values[parameter.span].reshape(parameter.shape)
            parameter.grad = self.grads[parameter.span].reshape(parameter.shape)

    def initialise(self, rng: np.random.Generator) -> None:
        for parameter in self:
            parameter.value[...] = parameter.initial(rng, parameter.shape)
        self.changed()

    def changed(self) -> None:
        """Must follow every write to the values."""
        for parameter in self:
            parameter.derived.clear()

    def forget_gradients(self) -> None:
        for parameter in self:
            parameter.forget_gradient()

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._named.values())

    def __getitem__(self, name: str) -> Parameter:
        return self._named[name]


def uniform(limit: float) -> Initialiser:
    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        values = rng.random(shape, np.float32)
        values -= 0.5
        values *= 2 * limit
        return values

    return draw


def constant(*blocks: float) -> Initialiser:
    """A vector of equal blocks, each filled with its value."""
    return lambda rng, shape: np.repeat(blocks, shape[0] // len(blocks))
