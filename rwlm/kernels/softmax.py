"""Softmax normalisers and their gradients, without a tokens-by-words matrix of floats.

Words form groups (the whole vocabulary, or one class each), and groups are cut into blocks. Tokens
are sorted by group. A slot is one token's meeting with one block of its group; the logits of a few
slots at a time are made, exponentiated and summed while they are in cache.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rwlm.arrays import Floats, Ids, Indices
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.maths import (
    above,
    exp_of_negative,
    filled,
    lane_max,
    lane_sum,
    maximum,
    rough_exp,
)
from rwlm.kernels.memory import address_of, load, load_or, matrix_at, per_word, store
from rwlm.kernels.packing import (
    INT8_PEAK,
    INT16_LENGTH,
    NO_DITHER,
    Packed,
    pack_columns,
    pack_panels,
    panels_from,
    quantised,
    rows_from,
)
from rwlm.kernels.product import multiply
from rwlm.kernels.rows import dot
from rwlm.kernels.target import LANES
from rwlm.kernels.team import ALONE, seat_number, share

BLOCK_WORDS = 384  # whole tiles at every vector width
SCRATCH_ROWS = 64
_INT16_LEVELS = INT16_LENGTH / math.sqrt(BLOCK_WORDS)
# The columns of a table of blocks
FIRST_WORD, WORDS, FIRST_PANEL, FIRST_TOKEN, TOKENS, FIRST_SLOT = range(6)


class Slots(NamedTuple):
    """For each slot: its largest logit, and the sum and the values of exp(logit - peak)."""

    peaks: Floats
    sums: Floats
    exps: Packed


@kernel
def pack_blocks(team: int, weight: Floats, blocks: Indices, out: Packed) -> None:
    """`pack_panels`, with each block starting a panel."""
    for block in share(team, len(blocks), BLOCK_WORDS * weight.shape[1] // 4):
        word = blocks[block, FIRST_WORD]
        own = panels_from(out, blocks[block, FIRST_PANEL], out.depth)
        pack_panels(ALONE, weight[word : word + blocks[block, WORDS]], own)


@subkernel
def _peak(logits: Floats, row: int) -> float:
    even = odd = filled(-np.inf)
    for column in range(0, logits.shape[1], 2 * LANES):
        even = maximum(even, load_or(logits, (row, column), -np.inf))
        odd = maximum(odd, load_or(logits, (row, column + LANES), -np.inf))
    return lane_max(maximum(even, odd))


@subkernel
def _levels(exps: NDArray[Any]) -> float:
    """What 1, the largest exp, is stored as. A whole block of them must not exceed INT16_LENGTH."""
    return (
        1.0 if per_word(exps) == 1 else _INT16_LEVELS if per_word(exps) == 2 else float(INT8_PEAK)
    )


@kernel
def exponentiate(
    team: int,
    x: Packed,
    weight: Packed,
    bias: Floats,
    blocks: Indices,
    slots: Slots,
    least_kept: float,
    floors: Floats,
    key: int,
    scratch: Floats,
) -> None:
    """Fill the slots.

    least_kept  `slots.exps`, if it has rows, is filled wherever a log probability exceeds this
    floors      (N,) -inf. Threads race to note peaks in it; any of them bounds the normaliser.
    key         the dither key of the first slot
    scratch     (threads, SCRATCH_ROWS * BLOCK_WORDS)
    """
    exps = slots.exps.values
    for block in share(team, len(blocks), len(floors) * x.depth * 4):
        word, words = blocks[block, FIRST_WORD], blocks[block, WORDS]
        right = panels_from(weight, blocks[block, FIRST_PANEL], x.depth)
        address = address_of(scratch[seat_number(team) :])
        for start in range(0, blocks[block, TOKENS], SCRATCH_ROWS):
            token, slot = blocks[block, FIRST_TOKEN] + start, blocks[block, FIRST_SLOT] + start
            rows = min(SCRATCH_ROWS, blocks[block, TOKENS] - start)
            logits = matrix_at(scratch, address, rows, words)
            left = rows_from(x, token, x.depth)
            multiply(ALONE, left, right, bias[word:], logits, False)
            for row in range(rows):
                slots.peaks[slot + row] = _peak(logits, row)
            for row in range(rows):
                peak, total = slots.peaks[slot + row], filled(0)
                if peak > floors[token + row]:
                    floors[token + row] = peak
                kept = len(exps) > 0 and not peak - floors[token + row] < least_kept
                for column in range(0, words, LANES):
                    e = load_or(logits, (row, column), -np.inf) - peak
                    e = rough_exp(e) if per_word(x.values) == 4 else exp_of_negative(e)
                    total += e
                    if kept:
                        e = quantised(e * _levels(exps), exps, key + slot + row, column)
                        store(exps, (slot + row, column), e)
                slots.sums[slot + row] = lane_sum(total)


@subkernel
def _correction(
    exps: Floats,
    slot: int,
    least: float,
    x: Floats,
    n: int,
    weight: Floats,
    bias: Floats,
    peak: float,
) -> float:
    """How a slot's sum changes when its exps above `least` are made again in float32."""
    change = 0.0
    for start in range(0, len(weight), LANES):
        if lane_max(above(load(exps, (slot, start)), least)):
            for word in range(start, min(start + LANES, len(weight))):
                if exps[slot, word] > least:
                    logit = dot(x, n, weight, word) + (bias[word] if len(bias) else 0.0)
                    change += math.exp(logit - peak) - exps[slot, word]
    return change


@kernel
def combine(
    team: int,
    blocks: Indices,
    first_blocks: Ids,
    peaks: Floats,
    sums: Floats,
    exps: Floats,
    least_exact: float,
    x: Floats,
    weight: Floats,
    bias: Floats,
    log_sums: Floats,
) -> None:
    """log_sums[n] = log sum exp(logits), over the group that begins at block first_blocks[n].

    Words whose log probability is above `least_exact` have their logits made again in float32.
    """
    for task in share(team, (len(x) + 7) // 8, 2000 if least_exact > 0 else 20000):
        for n in range(task * 8, min(task * 8 + 8, len(x))):
            first = last = np.int64(first_blocks[n])
            offset = n - blocks[first, FIRST_TOKEN]
            top = np.float32(-np.inf)
            while last < len(blocks) and blocks[last, FIRST_TOKEN] == blocks[first, FIRST_TOKEN]:
                top = max(top, peaks[blocks[last, FIRST_SLOT] + offset])
                last += 1
            total = 0.0
            for block in range(first, last):
                slot = blocks[block, FIRST_SLOT] + offset
                total += sums[slot] * math.exp(peaks[slot] - top)
            least_logit = top + math.log(total) + least_exact + 1e-3
            for block in range(first, last):
                slot, word = blocks[block, FIRST_SLOT] + offset, blocks[block, FIRST_WORD]
                if peaks[slot] > least_logit:
                    peak, least = peaks[slot], math.exp(least_logit - peaks[slot])
                    own = weight[word : word + blocks[block, WORDS]]
                    change = _correction(exps, slot, least, x, n, own, bias[word:], peak)
                    total += change * math.exp(peak - top)
            log_sums[n] = top + math.log(total)


@kernel
def backpropagate(
    team: int,
    x: Floats,
    weight: Floats,
    blocks: Indices,
    slots: Slots,
    log_sums: Floats,
    scale: float,
    key: int,
    parts: Indices,
    scratch: tuple[Packed, Packed, Packed],
    dx: Floats,
    dweight: Floats,
    add: bool,
    dbias: Floats,
) -> None:
    """The gradient of scale * sum(log_sums): with P the probabilities, dx = P W and dW = P' x.

    parts    task i takes blocks parts[i] to parts[i + 1], and writes its share of the gradient of
             x to dx[i * N : (i + 1) * N]
    scratch  for every task, panels for a block of W, for x and for a block of P
    add      whether to add to `dweight`; the optional `dbias` is always added to
    """
    tasks, (count, width) = len(parts) - 1, x.shape
    none = dbias[:0]
    for task in share(team, tasks, count * width * 16):
        own_dx = dx[task * count : (task + 1) * count]
        for n in range(count):
            for column in range(0, width, LANES):
                store(own_dx, (n, column), filled(0))
        packed_token = -1
        for block in range(parts[task], parts[task + 1]):
            word, words = blocks[block, FIRST_WORD], blocks[block, WORDS]
            token, tokens = blocks[block, FIRST_TOKEN], blocks[block, TOKENS]
            slot = blocks[block, FIRST_SLOT]
            p_rows = rows_from(slots.exps, slot, words)
            factors = p_rows.scales[:tokens]
            for n in range(0, tokens, LANES):
                share_of_sum = exp_of_negative(
                    load(slots.peaks, slot + n) - load(log_sums, token + n)
                )
                store(factors, n, share_of_sum * (scale / _levels(p_rows.values)))
            w_columns = panels_from(scratch[0], task * len(scratch[0].values) // tasks, words)
            x_columns = panels_from(scratch[1], task * len(scratch[1].values) // tasks, tokens)
            p_columns = panels_from(scratch[2], task * len(scratch[2].values) // tasks, tokens)

            pack_columns(
                ALONE, weight[word : word + words], none, width, w_columns, none, NO_DITHER
            )
            multiply(ALONE, p_rows, w_columns, none, own_dx[token : token + tokens], True)

            if token != packed_token:
                pack_columns(
                    ALONE, x[token : token + tokens], none, width, x_columns, none, NO_DITHER
                )
                packed_token = token
            own_dbias = dbias[word : word + words]
            pack_columns(
                ALONE, p_rows.values[:tokens], factors, words, p_columns, own_dbias, key + slot
            )
            multiply(ALONE, p_columns, x_columns, none, dweight[word : word + words], add)
