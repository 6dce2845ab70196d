"""Work on chosen rows of matrices."""

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.maths import above, filled, lane_sum, uniform
from rwlm.kernels.memory import load, prefetch, store
from rwlm.kernels.target import LANES
from rwlm.kernels.team import share, team_size

TASK_ROWS = 32


@subkernel
def task_count(rows: int) -> int:
    return (rows + TASK_ROWS - 1) // TASK_ROWS


@subkernel
def rows_of(task: int, rows: int) -> range:
    return range(task * TASK_ROWS, min((task + 1) * TASK_ROWS, rows))


@kernel
def gather_rows(team: int, source: Floats, rows: Ids, out: Floats) -> None:
    """out[n] = source[rows[n]], or zeros where rows[n] is negative."""
    for task in share(team, task_count(len(rows)), 8 * out.shape[1]):
        for n in rows_of(task, len(rows)):
            upcoming = rows[min(n + 2, len(rows) - 1)]
            for column in range(0, out.shape[1], LANES):
                prefetch(source, (upcoming, column))
                x = load(source, (rows[n], column)) if rows[n] >= 0 else filled(0)
                store(out, (n, column), x)


@kernel
def add_rows(
    team: int, source: Floats, rows: Ids, factors: Floats, out: Floats, targets: Ids
) -> None:
    """out[targets[n]] += factors[n] * source[rows[n]], in the order of n. `factors` is optional."""
    owners = team_size(team)
    for owner in share(team, owners, len(rows) * out.shape[1] // (4 * owners)):
        for n in range(len(rows)):
            if targets[n] // 4 % owners == owner:
                factor = filled(factors[n] if len(factors) else np.float32(1))
                for column in range(0, out.shape[1], LANES):
                    x = load(out, (targets[n], column)) + load(source, (rows[n], column)) * factor
                    store(out, (targets[n], column), x)


@subkernel
def dot(x: Floats, row: int, w: Floats, word: int) -> float:
    even = odd = filled(0)
    for column in range(0, x.shape[1], 2 * LANES):
        even += load(x, (row, column)) * load(w, (word, column))
        odd += load(x, (row, column + LANES)) * load(w, (word, column + LANES))
    return lane_sum(even + odd)


@kernel
def pair_logits(
    team: int, x: Floats, rows: Ids, weight: Floats, bias: Floats, words: Ids, out: Floats
) -> None:
    """out[n] = x[rows[n]] . weight[words[n]] + bias[words[n]]. `bias` is optional."""
    for task in share(team, task_count(len(rows)), 8 * x.shape[1]):
        for n in rows_of(task, len(rows)):
            for column in range(0, x.shape[1], 16):
                prefetch(weight, (words[min(n + 2, len(rows) - 1)], column))
            out[n] = dot(x, rows[n], weight, words[n])
            if len(bias):
                out[n] += bias[words[n]]


@kernel
def enlist_rows(
    rows: Ids, places: Ids, listing: Ids, count: int, compact: bool, matrix: Floats
) -> int:
    """Append to `listing[:count]` the rows whose place is -1. Returns the new count.

    Each gets a zeroed row of `matrix` as its place: its own, or if `compact` the next free one.
    """
    for n in range(len(rows)):
        row = rows[n]
        if places[row] < 0:
            places[row] = place = count if compact else row
            listing[count] = row
            count += 1
            for column in range(0, matrix.shape[1], LANES):
                store(matrix, (place, column), filled(0))
    return count


@kernel
def drop_out(team: int, x: Floats, masks: Ids, seed: int, rate: float, out: Floats) -> None:
    """Zero a share `rate` of x and scale up the rest. seed + masks[n] decides row n's mask."""
    for task in share(team, task_count(len(x)), 12 * x.shape[1]):
        for n in rows_of(task, len(x)):
            for column in range(0, x.shape[1], LANES):
                kept = above(uniform(seed + masks[n], column), rate - 0.5)
                store(out, (n, column), load(x, (n, column)) * kept * (1 / (1 - rate)))
