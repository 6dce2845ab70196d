"""The order in which a batch's tokens pass through time, with no padding."""

from typing import NamedTuple

import numpy as np

from rwlm.arrays import Ids, Indices, starts_of


class Steps(NamedTuple):
    """Tokens sorted by time step. State row r < R is an initial one; row R + n follows token n.

    parents  (N,)      the state row that each token starts from
    levels   (T + 1,)  step t takes the tokens from levels[t] to levels[t + 1]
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


def lay_out(lengths: Indices) -> Layout:
    """Sequences of these lengths, in any order and perhaps empty. Sequence b starts from row b."""
    count = len(lengths)
    longest_first = np.argsort(-lengths, kind="stable")
    alive = count - np.cumsum(np.bincount(lengths))[:-1]  # (T,) sequences in each step
    levels = starts_of(alive)
    times = np.arange(len(alive)).repeat(alive)
    ranks = np.arange(levels[-1]) - levels[times]
    rows = longest_first[ranks].astype(np.int32)
    parents = np.where(times > 0, count + levels[times - 1] + ranks, rows).astype(np.int32)
    finals = np.where(
        lengths > 0, count + levels[lengths - 1] + np.argsort(longest_first), np.arange(count)
    )
    return Layout(Steps(parents, levels), rows, times, finals.astype(np.int32))
