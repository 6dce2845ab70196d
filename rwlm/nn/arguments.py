"""Checking the arrays that users pass to `rwlm.nn`: kernels check no bounds."""

from collections import namedtuple
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rwlm.arrays import Floats, Indices
from rwlm.errors import UsageError
from rwlm.nn.layer import Layer

# A (B, H) array; for a cell with several states a named tuple of them; for a stack a tuple of those
State: TypeAlias = Any


def _numbers(name: str, value: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise UsageError(
            f"{name} has rows of unequal lengths", "Pad them to one length."
        ) from error
    if array.dtype.kind not in "fiub":
        raise UsageError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def floats(name: str, value: ArrayLike, *shape: int | str) -> Floats:
    """`value` as kernels take it. A letter in `shape` stands for any size."""
    array = _numbers(name, value)
    if array.ndim != len(shape) or any(
        wanted != size and not isinstance(wanted, str)
        for wanted, size in zip(shape, array.shape, strict=True)
    ):
        raise UsageError(
            f"{name} must have shape ({', '.join(map(str, shape))}), not {array.shape}"
        )
    return np.require(array, np.float32, ["C", "ALIGNED", "WRITEABLE"])


def lengths(value: ArrayLike, rows: int, steps: int) -> Indices:
    array = _numbers("sequence_length", value)
    if array.shape != (rows,):
        raise UsageError(
            f"sequence_length must have shape ({rows},), not {array.shape}",
            hint="Inputs are (B, T, D), or (T, B, D) with time_major=True.",
        )
    if not ((array >= 0) & (array <= steps) & (array == np.floor(array))).all():
        raise UsageError(f"sequence_length must hold whole numbers from 0 to {steps}")
    return array.astype(np.int64)


class StateLayout:
    """Between a user's State and one (B, state_width) array for each layer."""

    def __init__(self, layers: list[Layer], stacked: bool) -> None:
        self._layers, self._stacked = layers, stacked
        self._columns = [list(layer.state_columns.values()) for layer in layers]
        names = [[layer.plan.buffers[k].name for k in layer.state_columns] for layer in layers]
        self._types: list[Any] = [namedtuple("State", each, rename=True) for each in names]
        self.sizes = self._nested([[c.stop - c.start for c in each] for each in self._columns])

    def _nested(self, parts: list[list[Any]]) -> State:
        states = tuple(
            each[0] if len(each) == 1 else kind(*each)
            for kind, each in zip(self._types, parts, strict=True)
        )
        return states if self._stacked else states[0]

    def unpack(self, arrays: list[Floats]) -> State:
        pairs = zip(arrays, self._columns, strict=True)
        return self._nested([[array[:, columns] for columns in each] for array, each in pairs])

    def pack(self, name: str, state: State, rows: int | None, otherwise: int = 0) -> list[Floats]:
        """None stands for zeros, in any place. `rows` of None: the state's, or else `otherwise`."""
        given = []
        states = _items(name, state, len(self._layers)) if self._stacked else [(name, state)]
        for layer, (item, each) in enumerate(zip(states, self._columns, strict=True)):
            parts = [item] if len(each) == 1 else _items(*item, len(each))
            for (label, part), columns in zip(parts, each, strict=True):
                if part is not None:
                    width = columns.stop - columns.start
                    array = floats(label, part, "B" if rows is None else rows, width)
                    rows = len(array)
                    given.append((layer, columns, array))
        rows = otherwise if rows is None else rows
        arrays = [np.zeros((rows, layer.state_width), np.float32) for layer in self._layers]
        for layer, columns, array in given:
            arrays[layer][:, columns] = array
        return arrays


def _items(name: str, state: State, count: int) -> list[tuple[str, State]]:
    parts = [None] * count if state is None else state
    if not isinstance(parts, tuple | list) or len(parts) != count:
        raise UsageError(f"{name} must be a tuple of {count}, nested like the cell's state_size")
    return [(f"{name}[{index}]", part) for index, part in enumerate(parts)]
