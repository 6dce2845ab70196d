"""Optimiser steps, on the listed rows of a matrix.

A clock is (steps made, log of the share that their weight decay leaves). `clocks` (2, rows) holds
the clock of each row's last update, from which a row that sat out some steps catches up.
"""

import math

import numpy as np

from rwlm.arrays import Doubles, Floats, Ids
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.maths import exp_of_negative, filled, lane_sum, sqrt
from rwlm.kernels.memory import load, prefetch, store
from rwlm.kernels.rows import rows_of, task_count
from rwlm.kernels.target import LANES
from rwlm.kernels.team import share

ADAM_EPSILON = 1e-8


@kernel
def sum_squares(team: int, rows: Ids, grad: Floats, totals: Doubles) -> None:
    """Write one partial sum for each task, of which there are `task_count(len(rows))`."""
    for task in share(team, task_count(len(rows)), 4 * grad.shape[1]):
        total = filled(0)
        for n in rows_of(task, len(rows)):
            row, upcoming = rows[n], rows[min(n + 2, len(rows) - 1)]
            for column in range(0, grad.shape[1], LANES):
                prefetch(grad, (upcoming, column))
                x = load(grad, (row, column))
                total += x * x
        totals[task] = lane_sum(total)


@subkernel
def _catch_up(clocks: Doubles, row: int, clock: tuple[float, float]) -> tuple[float, float]:
    """The steps since the row's last update, and the share of it that their weight decay leaves."""
    steps, decay = clock[0] - clocks[0, row], clock[1] - clocks[1, row]
    clocks[0, row], clocks[1, row] = clock
    return steps, math.exp(decay) if decay else 1.0


@kernel
def sgd(
    team: int,
    rows: Ids,
    clocks: Doubles,
    clock: tuple[float, float],
    value: Floats,
    grad: Floats,
    velocity: Floats,
    rate: float,
    momentum: float,
) -> None:
    """v -= rate * grad; value += v; v *= momentum. A velocity with no rows counts as zero."""
    for task in share(team, task_count(len(rows)), 8 * grad.shape[1]):
        for n in rows_of(task, len(rows)):
            row, upcoming = rows[n], rows[min(n + 2, len(rows) - 1)]
            retained = _catch_up(clocks, row, clock)[1]
            for column in range(0, grad.shape[1], LANES):
                prefetch(grad, (upcoming, column))
                prefetch(value, (upcoming, column))
                v = load(grad, (row, column)) * -rate
                if len(velocity):
                    v += load(velocity, (row, column))
                    store(velocity, (row, column), v * momentum)
                store(value, (row, column), load(value, (row, column)) * retained + v)


@kernel
def adam(
    team: int,
    rows: Ids,
    clocks: Doubles,
    clock: tuple[float, float],
    value: Floats,
    grad: Floats,
    mean: Floats,
    square: Floats,
    settings: tuple[float, float, float, float],
) -> None:
    """value -= rate * mean / (sqrt(square) + epsilon), after both have taken in the gradient.

    settings  a factor on grad; the rate, with its bias corrections; the two betas
    mean      may have no rows, and then the gradient stands for it
    """
    factor, rate, beta1, beta2 = settings
    log_beta2 = math.log(beta2)
    for task in share(team, task_count(len(rows)), 24 * grad.shape[1]):
        for n in rows_of(task, len(rows)):
            row, upcoming = rows[n], rows[min(n + 2, len(rows) - 1)]
            steps, retained = _catch_up(clocks, row, clock)
            fading = exp_of_negative(steps * log_beta2)
            for column in range(0, grad.shape[1], LANES):
                prefetch(square, (upcoming, column))
                prefetch(value, (upcoming, column))
                m = load(grad, (row, column)) * factor
                v = load(square, (row, column)) * fading + m * m * (1 - beta2)
                store(square, (row, column), v)
                if len(mean):
                    m = load(mean, (row, column)) * beta1 + m * (1 - beta1)
                    store(mean, (row, column), m)
                change = m * rate / (sqrt(v) + np.float32(ADAM_EPSILON))
                store(value, (row, column), load(value, (row, column)) * retained - change)
