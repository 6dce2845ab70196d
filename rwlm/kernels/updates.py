"""Optimiser steps, on the listed rows of a matrix, whose gradients are rows `places` of `grad`.

A clock is (steps made, their decay: the sum of their rates times its strength). `clocks` (2, rows)
holds the clock of each row's last update, from which a row that sat out some steps catches up.
"""

import math

import numpy as np

from rwlm.arrays import Doubles, Floats, Ids
from rwlm.kernels.jit import kernel, subkernel
from rwlm.kernels.maths import filled, lane_sum, sqrt
from rwlm.kernels.memory import load, prefetch, store
from rwlm.kernels.rows import dot, rows_of, task_count
from rwlm.kernels.target import LANES
from rwlm.kernels.team import share

ADAM_EPSILON = 1e-8


@subkernel
def _ahead(n: int, rows: Ids) -> int:
    """Which of the listed rows to fetch into the cache while working on the n-th."""
    return min(n + 2, len(rows) - 1)


@kernel
def sum_squares(team: int, rows: Ids, grad: Floats, totals: Doubles) -> None:
    """Write one partial sum for each task, of which there are `task_count(len(rows))`."""
    for task in share(team, task_count(len(rows)), 4 * grad.shape[1]):
        total = filled(0)
        for n in rows_of(task, len(rows)):
            row, upcoming = rows[n], rows[_ahead(n, rows)]
            for column in range(0, grad.shape[1], LANES):
                prefetch(grad, (upcoming, column))
                x = load(grad, (row, column))
                total += x * x
        totals[task] = lane_sum(total)


@subkernel
def _catch_up(clocks: Doubles, row: int, clock: tuple[float, float]) -> tuple[float, float]:
    """The steps since the row's last update, and their decay."""
    steps, decay = clock[0] - clocks[0, row], clock[1] - clocks[1, row]
    clocks[0, row], clocks[1, row] = clock
    return steps, decay


@kernel
def sgd(
    team: int,
    rows: Ids,
    places: Ids,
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
            row, place, ahead = rows[n], places[n], _ahead(n, rows)
            retained = math.exp(-_catch_up(clocks, row, clock)[1])
            for column in range(0, grad.shape[1], LANES):
                prefetch(grad, (places[ahead], column))
                prefetch(value, (rows[ahead], column))
                v = load(grad, (place, column)) * -rate
                if len(velocity):
                    v += load(velocity, (row, column))
                    store(velocity, (row, column), v * momentum)
                store(value, (row, column), load(value, (row, column)) * retained + v)


@kernel
def adam(
    team: int,
    rows: Ids,
    places: Ids,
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
    for task in share(team, task_count(len(rows)), 24 * grad.shape[1]):
        for n in rows_of(task, len(rows)):
            row, place, ahead = rows[n], places[n], _ahead(n, rows)
            retained = math.exp(-_catch_up(clocks, row, clock)[1])
            for column in range(0, grad.shape[1], LANES):
                prefetch(square, (rows[ahead], column))
                prefetch(value, (rows[ahead], column))
                m = load(grad, (place, column)) * factor
                v = load(square, (row, column)) * beta2 + m * m * (1 - beta2)
                store(square, (row, column), v)
                if len(mean):
                    m = load(mean, (row, column)) * beta1 + m * (1 - beta1)
                    store(mean, (row, column), m)
                change = m * rate / (sqrt(v) + np.float32(ADAM_EPSILON))
                store(value, (row, column), load(value, (row, column)) * retained - change)


@kernel
def rms_by_row(
    team: int,
    rows: Ids,
    places: Ids,
    clocks: Doubles,
    clock: tuple[float, float],
    value: Floats,
    grad: Floats,
    squares: Floats,
    settings: tuple[float, float, float, float],
) -> None:
    """RMSProp with one mean square for each row, and the decay as a term of the loss.

    With rms the root of that mean, value = (rms * value - rate * grad) / (rms + decay): the
    implicit form of the step, which cannot overshoot zero however long the row has sat out.

    settings  a factor on grad; the rate; beta; the most steps by which a mean square fades
    """
    factor, rate, beta, most_steps = settings
    correction, width = 1 / (1 - beta ** clock[0]), grad.shape[1]
    for task in share(team, task_count(len(rows)), 8 * width):
        for n in rows_of(task, len(rows)):
            row, place, ahead = rows[n], places[n], _ahead(n, rows)
            steps, decay = _catch_up(clocks, row, clock)
            square = dot(grad, place, grad, place) * factor * factor / width
            squares[row] = squares[row] * beta ** min(steps, most_steps) + square * (1 - beta)
            rms = math.sqrt(squares[row] * correction) + ADAM_EPSILON
            retained, step = rms / (rms + decay), rate * factor / (rms + decay)
            for column in range(0, width, LANES):
                prefetch(grad, (places[ahead], column))
                prefetch(value, (rows[ahead], column))
                x = load(value, (row, column)) * retained - load(grad, (place, column)) * step
                store(value, (row, column), x)
