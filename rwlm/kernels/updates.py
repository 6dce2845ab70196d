"""Optimiser steps, on the listed rows of a matrix."""

import numpy as np

from rwlm.arrays import Doubles, Floats, Ids
from rwlm.kernels.jit import kernel
from rwlm.kernels.maths import filled, lane_sum, sqrt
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


@kernel
def sgd(
    team: int,
    rows: Ids,
    value: Floats,
    grad: Floats,
    velocity: Floats,
    rate: float,
    momentum: float,
    retained: Floats,
) -> None:
    """v -= rate * grad; value = retained * value + v; v *= momentum.

    velocity  may have no rows, and then counts as zero
    retained  for each listed row, the share that weight decay leaves
    """
    for task in share(team, task_count(len(rows)), 8 * grad.shape[1]):
        for n in rows_of(task, len(rows)):
            row, upcoming = rows[n], rows[min(n + 2, len(rows) - 1)]
            for column in range(0, grad.shape[1], LANES):
                prefetch(grad, (upcoming, column))
                prefetch(value, (upcoming, column))
                v = load(grad, (row, column)) * -rate
                if len(velocity):
                    v += load(velocity, (row, column))
                    store(velocity, (row, column), v * momentum)
                store(value, (row, column), load(value, (row, column)) * retained[n] + v)


@kernel
def adam(
    team: int,
    rows: Ids,
    value: Floats,
    grad: Floats,
    mean: Floats,
    square: Floats,
    settings: tuple[float, float, float, float],
    square_retained: Floats,
    retained: Floats,
) -> None:
    """value = retained * value - rate * mean / (sqrt(square) + epsilon), after both have met grad.

    settings         a factor on grad; the rate, with its bias corrections; the two betas
    mean             may have no rows, and then grad stands for it
    square_retained  for each listed row, beta2 to the power of the steps since its last update
    """
    factor, rate, beta1, beta2 = settings
    for task in share(team, task_count(len(rows)), 24 * grad.shape[1]):
        for n in rows_of(task, len(rows)):
            row, upcoming = rows[n], rows[min(n + 2, len(rows) - 1)]
            for column in range(0, grad.shape[1], LANES):
                prefetch(square, (upcoming, column))
                prefetch(value, (upcoming, column))
                m = load(grad, (row, column)) * factor
                v = load(square, (row, column)) * square_retained[n] + m * m * (1 - beta2)
                store(square, (row, column), v)
                if len(mean):
                    m = load(mean, (row, column)) * beta1 + m * (1 - beta1)
                    store(mean, (row, column), m)
                change = m * rate / (sqrt(v) + np.float32(ADAM_EPSILON))
                store(value, (row, column), load(value, (row, column)) * retained[n] - change)
