"""The time loop: one driver for every cell, forward and backward, over sequences and trees."""

from typing import NamedTuple

from rwlm.arrays import Floats, Ids, Indices
from rwlm.kernels.equations import evaluate
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.memory import address_of
from rwlm.kernels.packing import Packed, pack_row_range, rows_from
from rwlm.kernels.product import multiply_from
from rwlm.kernels.team import ALONE, share, team_size

_CACHED_WEIGHT_BYTES = 2**19  # weights that every thread can keep in its own L2 cache
_UNEVEN = 1.3  # a strand this much above its share: the threads do better to share every step
_MOST_ROWS = 96  # in a block, so that a step's buffers stay in cache too


class Product(NamedTuple):
    """out (+)= source @ right + bias, for a step's tokens. `left` receives `source`, packed."""

    source: Floats
    left: Packed
    right: Packed
    bias: Floats
    out: Floats
    add: bool


@subkernel
def _phase(
    team: int,
    cell: tuple[int, ...],
    phase: int,
    first: int,
    last: int,
    product: Product,
    pack: bool,
) -> None:
    equations, table, parents, roots = cell
    rows = last - first
    tasks = min(rows, team_size(team))
    for task in share(team, tasks, rows // tasks * product.source.shape[1]):
        start, stop = first + task * rows // tasks, first + (task + 1) * rows // tasks
        evaluate(equations, (table, parents, roots, phase, start, stop))
        if pack:
            pack_row_range(product.source, start, stop, product.left)


@subkernel
def _step(
    team: int,
    cell: tuple[int, ...],
    first: int,
    last: int,
    products: tuple[Product, ...],
    count: int,
    odd: bool,
) -> None:
    """With rows enough, each thread takes its own through the step; else they split the units."""
    rows, threads = last - first, team_size(team)
    weight_bytes = products[0].right.values.nbytes
    cached = weight_bytes <= _CACHED_WEIGHT_BYTES
    enough, end = (2, False) if cached else (32, odd)
    blocks = threads * (1 + rows // (threads * _MOST_ROWS)) if rows >= enough * threads else 1
    inner = team if blocks == 1 else ALONE
    for block in share(team, blocks, rows // blocks * (weight_bytes // 128 + 200)):
        start, stop = first + block * rows // blocks, first + (block + 1) * rows // blocks
        for phase in range(count + 1):
            product = products[min(phase, len(products) - 1)]
            _phase(inner, cell, phase, start, stop, product, phase < count)
            if phase < count:
                left = rows_from(product.left, start, product.left.depth)
                out = product.out[start:stop]
                multiply_from(inner, left, product.right, product.bias, out, product.add, end)


@subkernel
def _strand_start(parents: Ids, roots: int, levels: Indices, part: int, parts: int) -> int:
    """Of the steps that begin a strand, the nearest to `part` / `parts` of the way through."""
    if part == 0 or part == parts:
        return part // parts * (len(levels) - 1)
    best, wanted = 0, part * len(parents) // parts
    for t in range(1, len(levels) - 1):
        token = levels[t]
        while token < levels[t + 1] and parents[token] < roots:
            token += 1
        is_start = levels[t] < token == levels[t + 1]
        if is_start and abs(levels[t] - wanted) < abs(levels[best] - wanted):
            best = t
    return best


@kernel
def run_steps(
    team: int,
    equations: int,
    table: Indices,
    parents: Ids,
    roots: int,
    levels: Indices,
    backward: bool,
    products: tuple[Product, ...],
    count: int,
) -> None:
    """Take tokens levels[t] to levels[t + 1] through each step t, the last first if `backward`.

    A step alternates the `count` + 1 phases of `equations` with the first `count` of `products`,
    which must not be empty even if `count` is 0.
    """
    cell = equations, address_of(table), address_of(parents), roots
    strands = team_size(team)
    for strand in range(strands):
        first = _strand_start(parents, roots, levels, strand, team_size(team))
        last = _strand_start(parents, roots, levels, strand + 1, team_size(team))
        if (levels[last] - levels[first]) * team_size(team) > _UNEVEN * len(parents):
            strands = 1
    inner = team if strands == 1 else ALONE
    for strand in share(team, strands, len(parents) * 100):
        first = _strand_start(parents, roots, levels, strand, strands)
        last = _strand_start(parents, roots, levels, strand + 1, strands)
        for index in range(last - first):
            t = last - 1 - index if backward else first + index
            if levels[t] < levels[t + 1]:
                _step(inner, cell, levels[t], levels[t + 1], products, count, index % 2 == 1)
