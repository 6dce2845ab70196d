"""Parameters: named views into one flat buffer, each knowing which of its rows have a gradient.

So clipping, optimisers, checkpoints and the exchange of gradients need no knowledge of layers.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels.rows import enlist_rows
from rwlm.memory import require_memory

Initialiser = Callable[[np.random.Generator, Floats], None]  # fills the array
_ALIGNMENT = 16  # floats in a cache line


class Parameter:
    """A matrix (outputs, inputs), or a vector, which counts as a single row.

    is_table    whether its rows are words, of which one batch may use only a few
    is_compact  whether the touched rows lie side by side at the start of `grad`, the rest of which
                then takes up no memory. Only for a table whose gradient comes row by row.
    derived     what has been computed from the value, such as its packed forms
    """

    value: Floats
    grad: Floats  # meaningful only in the `places` of the `touched` rows

    def __init__(
        self, name: str, shape: tuple[int, ...], initial: Initialiser, start: int, is_table: bool
    ) -> None:
        self.name, self.shape, self.initial, self.is_table = name, shape, initial, is_table
        self.span = slice(start, start + math.prod(shape))
        self.height = shape[0] if len(shape) == 2 else 1
        self.derived: dict[Any, Any] = {}
        self.is_compact = False
        self._stand_in: Floats | None = None
        self._count, self._whole = 0, False

    @property
    def operand(self) -> Floats:
        """What products use: the value, unless it has been replaced for a while."""
        return self.value if self._stand_in is None else self._stand_in

    def replace_in_products(self, stand_in: Floats | None) -> None:
        self._stand_in = stand_in
        self.derived.clear()

    @cached_property
    def all_rows(self) -> Ids:
        return np.arange(self.height, dtype=np.int32)

    @cached_property
    def _listing(self) -> tuple[Ids, Ids]:
        """Each row's place in `grad`, or -1; and the rows that have one, in the order they came."""
        return np.full(self.height, -1, np.int32), np.empty(self.height, np.int32)

    @property
    def touched(self) -> Ids:
        return self.all_rows if self._whole else self._listing[1][: self._count]

    @property
    def places(self) -> Ids:
        """Where in `grad` the `touched` rows are."""
        return self.all_rows[: self._count] if self.is_compact else self.touched

    def touch_rows(self, rows: Ids) -> Ids:
        """Where in `grad` these rows are, ready to be added to."""
        if self._whole:
            return rows
        matrix = self.grad.reshape(self.height, -1)
        self._count = enlist_rows(rows, *self._listing, self._count, self.is_compact, matrix)
        return self._listing[0][rows] if self.is_compact else rows

    def touch(self) -> Floats:
        """The whole gradient, ready to be added to. Of a compact one, only a copy."""
        places = self.touch_rows(self.all_rows)
        return self.grad[places] if self.is_compact else self.grad

    def claim(self, rows: Ids | None = None) -> bool:
        """For a writer of these distinct rows, or of all: whether it must add or may overwrite."""
        assert not self.is_compact
        if add := self._whole or self._count > 0:
            self.touch_rows(self.all_rows if rows is None else rows)
        if rows is None:
            self._whole = True
        elif not add:
            places, listing = self._listing
            places[rows], listing[: len(rows)], self._count = rows, rows, len(rows)
        return add

    def forget_gradient(self) -> None:
        if self._count:
            places, listing = self._listing
            places[listing[: self._count]] = -1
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

    def allocate(self) -> None:
        self.values, self.grads = aligned_zeros(self.size), aligned_zeros(self.size)
        for parameter in self:
            parameter.value = self.values[parameter.span].reshape(parameter.shape)
            parameter.grad = self.grads[parameter.span].reshape(parameter.shape)

    def initialise(self, rng: np.random.Generator) -> None:
        for parameter in self:
            parameter.initial(rng, parameter.value)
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


def aligned_zeros(size: int) -> Floats:
    """They start on a cache line, and take up memory only where they are written."""
    require_memory(4 * size, f"each copy of {size:,} parameters")
    raw = np.zeros(size + _ALIGNMENT, np.float32)
    return raw[-(raw.ctypes.data // 4) % _ALIGNMENT :][:size]


def uniform(limit: float) -> Initialiser:
    def draw(rng: np.random.Generator, values: Floats) -> None:
        rng.random(dtype=np.float32, out=values)
        values -= 0.5
        values *= 2 * limit

    return draw


def constant(*blocks: float) -> Initialiser:
    """A vector of equal blocks, each filled with its value."""
    return lambda rng, values: np.copyto(values, np.repeat(blocks, len(values) // len(blocks)))
