"""Array types, and the letters that comments use for their sizes.

T steps, B rows of a batch, N tokens, D input width, H units, V words, C classes.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Ids: TypeAlias = NDArray[np.int32]  # words, rows and nodes
Indices: TypeAlias = NDArray[np.int64]  # counts, and positions in arrays that may be huge
Flags: TypeAlias = NDArray[np.bool_]


def starts_of(lengths: NDArray[np.integer] | list[int]) -> Indices:
    """Where each run begins when runs of these lengths are laid end to end, then the total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def positions_in_runs(firsts: Indices, lengths: Indices) -> Indices:
    """firsts[b], firsts[b] + 1 and so on, lengths[b] of them, for each b in turn."""
    starts = starts_of(lengths)
    return np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)


def even_runs(length: int, count: int) -> list[slice]:
    """`count` runs of nearly equal length that cover `length` items. There are no empty ones."""
    count = min(count, length)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
