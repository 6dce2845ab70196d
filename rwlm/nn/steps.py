"""The order in which a batch's tokens pass through time, with no padding."""

from typing import NamedTuple

import numpy as np

from rwlm.arrays import Ids, Indices, starts_of
from rwlm.kernels.threads import thread_count


class Steps(NamedTuple):
    """Tokens sorted by time step. State row r < R is an initial one; row R + n follows token n.

    parents  (N,)      the state row that each token starts from
    levels   (T + 1,)  step t takes the tokens from levels[t] to levels[t + 1]

    A token starts from an initial state or from a token of the step before. A step that starts
    from initial states alone begins a new strand. Given strands of equal size, each thread takes
    one through all its steps, in memory of its own and without waiting for the others.
    """

    parents: Ids
    levels: Indices


class Layout(NamedTuple):
    """Sequences as steps. Token n is position times[n] of sequence rows[n].

    finals  (B,)  the state row after each sequence
    """

    steps: Steps
    rows: Ids
    times: Indices
    finals: Ids


def at_once(count: int) -> Steps:
    """A single step, in which token n starts from row n."""
    return Steps(np.arange(count, dtype=np.int32), np.array([0, count]))


def strand_count(sequences: int) -> int:
    """One strand for each thread, if each then has rows enough to fill a tile."""
    return thread_count() if sequences >= 8 * thread_count() else 1


def lay_out(lengths: Indices, strands: int = 1) -> Layout:
    """Sequences of these lengths, in any order and perhaps empty. Sequence b starts from row b."""
    count, done = len(lengths), 0
    longest_first = np.argsort(-lengths, kind="stable").astype(np.int32)
    finals, parts = np.arange(count, dtype=np.int32), []
    for own in (longest_first[strand::strands] for strand in range(strands)):
        alive = len(own) - np.cumsum(np.bincount(lengths[own]))[:-1]  # (T,) sequences in each step
        levels = starts_of(alive)
        times = np.arange(len(alive)).repeat(alive)
        ranks = np.arange(levels[-1]) - levels[times]
        state_rows = count + done + levels
        parents = np.where(times > 0, state_rows[times - 1] + ranks, own[ranks]).astype(np.int32)
        lasts = state_rows[lengths[own] - 1] + np.arange(len(own))
        finals[own] = np.where(lengths[own] > 0, lasts, own)
        parts.append((parents, alive, own[ranks], times))
        done += len(times)
    parents, alive, rows, times = map(np.concatenate, zip(*parts, strict=True))
    return Layout(Steps(parents, starts_of(alive)), rows, times, finals)
