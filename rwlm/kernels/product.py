"""The matrix product."""

from rwlm.arrays import Floats
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.maths import filled
from rwlm.kernels.memory import load, on_stack, per_word, prefetch, store
from rwlm.kernels.packing import Packed
from rwlm.kernels.target import LANES
from rwlm.kernels.team import mirrored, share
from rwlm.kernels.tile import TILE_PANELS, TILE_ROWS, panels_per_tile, tile

_LEFT_BLOCK_WORDS = 48 * 1024  # a block of left rows stays in the L2 cache of any recent CPU


@kernel
def multiply(team: int, left: Packed, right: Packed, bias: Floats, out: Floats, add: bool) -> None:
    """out[m, n] = left line m . right line n + bias[n], plus the old out[m, n] if `add`.

    `bias` is optional. Each entry is summed in one order, whatever the shape or the thread count.
    """
    multiply_from(team, left, right, bias, out, add, False)


@subkernel
def multiply_from(
    team: int, left: Packed, right: Packed, bias: Floats, out: Floats, add: bool, end: bool
) -> None:
    """`multiply`, perhaps from the `end` of `right`: that part is still in cache from last time."""
    height, width = out.shape
    words = (left.depth + per_word(right.values) - 1) // per_word(right.values)
    span = panels_per_tile(right.values)
    panels = (width + LANES - 1) // LANES
    groups = (panels + span - 1) // span
    tiles = (height + TILE_ROWS - 1) // TILE_ROWS
    blocks = 1 + height // max(64, _LEFT_BLOCK_WORDS // words)
    sums = on_stack(out, TILE_ROWS, TILE_PANELS)
    for turn in share(team, blocks * groups, max(height // blocks, 4) * span * words // 2):
        task = mirrored(team, turn, blocks * groups) if end else turn
        block, panel = task // groups, task % groups * span
        count = min(span, panels - panel)
        first = block * tiles // blocks
        for index in range((block + 1) * tiles // blocks - first):
            row = (first + index) * TILE_ROWS
            rows = min(TILE_ROWS, height - row)
            for r in range(row, row + rows):
                for p in range(panel + 1, panel + count + 1):
                    prefetch(out, (r, p * LANES - 1))
            ahead = panel + (-span if end else span) + index if index < span else panel
            tile(left.values, row, right.values, panel, (rows, count, words), ahead, sums)
            for p in range(count):
                column = (panel + p) * LANES
                scale, offset = load(right.scales, column), load(right.offsets, column)
                shift = load(bias, column) if len(bias) else filled(0)
                for r in range(rows):
                    x = (load(sums, (r, p * LANES)) * scale + offset) * left.scales[row + r] + shift
                    store(out, (row + r, column), x + load(out, (row + r, column)) if add else x)
