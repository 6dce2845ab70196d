"""Laying matrices out for the tile, as float32 or as scaled integers.

Every line (a row or column that is summed along) has its own scale, so that a row's result never
depends on its neighbours. An int16 line is scaled to a length just under 2^15, and so by
Cauchy-Schwarz no dot product overflows 32 bits. An int8 line is scaled by its largest entry.
"""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rwlm.arrays import Floats
from rwlm.kernels import pool
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.maths import absolute, dither, filled, lane_max, lane_sum, maximum, rounded, sqrt
from rwlm.kernels.memory import UNSIGNED_ZERO, load, on_stack, per_word, prefetch, store
from rwlm.kernels.target import LANES
from rwlm.kernels.team import share
from rwlm.kernels.tile import interleave, transpose_words

INT16_LENGTH, INT8_PEAK = 32760, 127
NOTHING = np.empty(0, np.float32)  # for an optional array
NO_ROWS = np.empty((0, 0), np.float32)  # for an optional matrix
NO_DITHER = 0
_STRIP_PANELS = 128 // LANES  # `pack_columns` reads 512 bytes of each row at a time


class Kind(Enum):
    """The number types of a product's left and right operands."""

    FLOAT32 = np.float32, np.float32
    INT16 = np.int16, np.int16
    INT8 = np.uint8, np.int8  # x86 multiplies unsigned bytes by signed ones

    def __init__(self, left: type, right: type) -> None:
        self.left, self.right = np.dtype(left), np.dtype(right)

    def __repr__(self) -> str:
        return self.name.lower()


class Packed(NamedTuple):
    """Lines of `depth` numbers, where line i is `scales[i]` times its stored values.

    values   (lines, padded depth), or panels of LANES lines (panels, words, one word of each line)
    offsets  for int8 on the right: what cancels the shift of the unsigned left operand
    """

    values: NDArray[Any]
    scales: Floats
    offsets: Floats
    depth: int


def _padded_words(dtype: np.dtype, depth: int) -> int:
    return -(-depth * dtype.itemsize // (4 * LANES)) * LANES


def empty_rows(dtype: np.dtype, lines: int, depth: int) -> Packed:
    # An odd number of vectors apart, here and below, so that lines fall in different cache sets.
    words = _padded_words(dtype, depth) | LANES
    scales = np.empty(lines, np.float32)
    return Packed(pool.empty((lines, words * 4 // dtype.itemsize), dtype), scales, scales, depth)


def empty_panels(dtype: np.dtype, lines: int, depth: int) -> Packed:
    panels = -(-lines // LANES)
    shape = panels, _padded_words(dtype, depth) + 1, LANES * 4 // dtype.itemsize
    scales, offsets = np.zeros((2, panels * LANES), np.float32)
    return Packed(pool.empty(shape, dtype), scales, offsets, depth)


@subkernel
def rows_from(rows: Packed, first: int, depth: int) -> Packed:
    return Packed(rows.values[first:], rows.scales[first:], rows.offsets, depth)


@subkernel
def panels_from(panels: Packed, first: int, depth: int) -> Packed:
    line = first * LANES
    return Packed(panels.values[first:], panels.scales[line:], panels.offsets[line:], depth)


@subkernel
def _measured(size: Any, x: Any, values: NDArray[Any]) -> Any:
    """`size` grown by x: a sum of squares for int16, the largest entry for int8."""
    return size + x * x if per_word(values) == 2 else maximum(absolute(x), size)


@subkernel
def _scale_of(size: Any, values: NDArray[Any]) -> Any:
    if per_word(values) == 2:
        return sqrt(size + 1e-30) * (1 / INT16_LENGTH)
    return (size + 1e-30) * (1 / INT8_PEAK) if per_word(values) == 4 else filled(1)


@subkernel
def _find_scales(source: Floats, values: NDArray[Any], scales: Floats) -> None:
    """One for each row of `source`."""
    for row in range(len(source) if per_word(values) > 1 else 0):
        even = odd = filled(0)
        for column in range(0, source.shape[1], 2 * LANES):
            even = _measured(even, load(source, (row, column)), values)
            odd = _measured(odd, load(source, (row, column + LANES)), values)
        scales[row] = (
            lane_sum(even + odd) if per_word(values) == 2 else lane_max(maximum(even, odd))
        )
    for row in range(0, len(scales), LANES):
        store(scales, row, _scale_of(load(scales, row), values))


@subkernel
def quantised(x: Any, values: NDArray[Any], key: int, column: int) -> Any:
    """With a dither key, rounding is right on average: a long tail of small entries survives."""
    if per_word(values) == 1:
        return x
    return rounded(x if key == NO_DITHER else x + dither(key, column) * 0.99)


@subkernel
def pack_row_range(source: Floats, first: int, last: int, out: Packed) -> None:
    """A few rows at a time: they stay in the L1 cache, and need not wait for one another."""
    values, together = out.values, 1 + 4096 // source.shape[1]
    for start in range(first, last, together):
        stop = min(start + together, last)
        _find_scales(source[start:stop], values, out.scales[start:stop])
        for row in range(start, stop):
            inverse = filled(np.float32(1) / out.scales[row])
            for column in range(0, source.shape[1], LANES):
                x = load(source, (row, column)) * inverse
                store(values, (row, column), quantised(x, values, NO_DITHER, column))


@kernel
def pack_rows(team: int, source: Floats, out: Packed) -> None:
    """The rows of `source` as a left operand."""
    for task in share(team, (len(source) + 31) // 32, 8 * source.shape[1]):
        pack_row_range(source, task * 32, min(task * 32 + 32, len(source)), out)


@kernel
def pack_panels(team: int, source: Floats, out: Packed) -> None:
    """The rows of `source` as a right operand."""
    values = out.values
    square = on_stack(values, LANES, 1)
    sums = on_stack(source, LANES, 1)
    for panel in share(team, (len(source) + LANES - 1) // LANES, 8 * source.shape[1]):
        first = panel * LANES
        lines = min(LANES, len(source) - first)
        _find_scales(source[first : first + lines], values, out.scales[first : first + lines])
        for lane in range(lines):
            store(sums, (lane, 0), filled(0))
        for start in range(0, source.shape[1], square.shape[1]):
            for lane in range(LANES):
                row = first + min(lane, lines - 1)
                inverse, total = filled(np.float32(1) / out.scales[row]), load(sums, (lane, 0))
                for column in range(0, square.shape[1], LANES):
                    prefetch(source, (row + LANES, start + column))
                    x = load(source, (row, start + column)) * inverse
                    x = x if per_word(values) == 1 else rounded(x)
                    store(square, (lane, column), x)
                    total += x
                if per_word(values) == 4:
                    store(sums, (lane, 0), total)
            transpose_words(square, values, panel, start // per_word(values))
        for lane in range(lines):
            total = lane_sum(load(sums, (lane, 0)))
            out.offsets[first + lane] = -UNSIGNED_ZERO * total * out.scales[first + lane]


@kernel
def pack_columns(
    team: int,
    source: NDArray[Any],
    factors: Floats,
    width: int,
    out: Packed,
    sums: Floats,
    key: int,
) -> None:
    """The first `width` columns of `source` as either operand.

    factors  optional: row k of `source` is first multiplied by factors[k]
    sums     optional: the sum of each column is added to it
    key      NO_DITHER, or the dither key of the first row
    """
    values, depth = out.values, len(source)
    totals = on_stack(factors, 3, _STRIP_PANELS)  # sizes, then inverse scales; sums; rounded sums
    word = on_stack(factors, 4, 1)
    panels = (width + LANES - 1) // LANES
    strips = max(min(panels, 2), (panels + _STRIP_PANELS - 1) // _STRIP_PANELS)
    for strip in share(team, strips, depth * panels // strips * 6):
        first = strip * panels // strips * LANES
        last = (strip + 1) * panels // strips * LANES
        for column in range(0, last - first, LANES):
            for line in range(3):
                store(totals, (line, column), filled(0))
        for start in range(0, depth if per_word(values) > 1 or len(sums) else 0, 8):
            for column in range(first, last, LANES):
                size, total = load(totals, (0, column - first)), load(totals, (1, column - first))
                for row in range(start, min(start + 8, depth)):
                    prefetch(source, (row + 16, column))
                    x = load(source, (row, column))
                    x = x * factors[row] if len(factors) else x
                    size, total = _measured(size, x, values), total + x
                store(totals, (0, column - first), size)
                store(totals, (1, column - first), total)
        for column in range(first, last, LANES):
            scale = _scale_of(load(totals, (0, column - first)), values)
            store(out.scales, column, scale)
            store(totals, (0, column - first), 1 / scale)
            if len(sums):
                store(sums, column, load(sums, column) + load(totals, (1, column - first)))
        for start in range(0, depth, per_word(values)):
            for column in range(first, last, LANES):
                inverse = load(totals, (0, column - first))
                total = load(totals, (2, column - first))
                for place in range(per_word(values)):
                    row, x = start + place, filled(0)
                    if row < depth:
                        prefetch(source, (row + 8, column))
                        x = load(source, (row, column))
                        x = x * factors[row] if len(factors) else x
                        x = quantised(x * inverse, values, key and key + row, column)
                    store(word, (place, 0), x)
                    total += x
                if per_word(values) == 4:
                    store(totals, (2, column - first), total)
                interleave(word, values, column // LANES, start // per_word(values))
        for column in range(first, last, LANES):
            shift = load(totals, (2, column - first)) * -UNSIGNED_ZERO
            store(out.offsets, column, shift * load(out.scales, column))
