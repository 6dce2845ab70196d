"""Exchange clustering: move each word to the class that most helps a class bigram model.

With f(n) = n ln n, that model's log likelihood is, apart from a constant,

    sum over c, d of f(pairs[c, d])  -  2 * sum over c of f(totals[c])
"""

import math
from typing import NamedTuple

from rwlm.arrays import Doubles, Ids, Indices
from rwlm.kernels.jit import kernel, subkernel

_LEAST_GAIN = 1e-4  # above rounding noise, so that ties move nothing


class Side(NamedTuple):
    """The neighbours on one side of each word, itself apart, and the class counts seen from there.

    starts  (V + 1,)  word w has neighbours[starts[w] : starts[w + 1]], `counts` times each
    pairs   (C, C)    pairs[d, c] is how often class d stands on this side of class c
    tally   (C,)      scratch, zero between words: the current word's neighbours by class
    met     (C,)      scratch: the classes whose tally is not zero
    """

    starts: Indices
    neighbours: Ids
    counts: Indices
    pairs: Indices
    tally: Indices
    met: Ids


@subkernel
def _f(n: int, table: Doubles) -> float:
    return table[n] if n < len(table) else n * math.log(n)


@subkernel
def _tally(side: Side, word: int, classes: Ids) -> int:
    """Returns the number of classes met."""
    met = 0
    for n in range(side.starts[word], side.starts[word + 1]):
        d = classes[side.neighbours[n]]
        if side.tally[d] == 0:
            side.met[met] = d
            met += 1
        side.tally[d] += side.counts[n]
    return met


@subkernel
def _add_pairs(side: Side, other: Side, met: int, c: int, sign: int, loops: int) -> None:
    for n in range(met):
        d = side.met[n]
        side.pairs[d, c] += sign * side.tally[d]
        other.pairs[c, d] += sign * side.tally[d]
    side.pairs[c, c] += sign * loops


@subkernel
def _add_gains(side: Side, met: int, table: Doubles, gains: Doubles) -> None:
    for n in range(met):
        d = side.met[n]
        added = side.tally[d]
        for c in range(len(gains)):
            gains[c] += _f(side.pairs[d, c] + added, table) - _f(side.pairs[d, c], table)


@kernel
def exchange(
    words: Ids,
    counts: Indices,
    loops: Indices,
    left: Side,
    right: Side,
    classes: Ids,
    totals: Indices,
    table: Doubles,
    gains: Doubles,
) -> float:
    """Move `words` in turn, updating `classes`, `totals` and both `pairs`. Returns the gain.

    loops  (V,)  how often each word follows itself
    table        f of the small numbers
    gains  (C,)  scratch
    """
    gained = 0.0
    for index in range(len(words)):
        word = words[index]
        old = best = classes[word]
        on_left, on_right = _tally(left, word, classes), _tally(right, word, classes)
        _add_pairs(left, right, on_left, old, -1, loops[word])
        _add_pairs(right, left, on_right, old, -1, loops[word])
        totals[old] -= counts[word]

        for c in range(len(gains)):
            gains[c] = 2 * (_f(totals[c], table) - _f(totals[c] + counts[word], table))
            # Both sides add to pairs[c, c], which `_add_gains` takes for two separate counts.
            n, a, b = left.pairs[c, c], left.tally[c], right.tally[c]
            if loops[word] or (a and b):
                gains[c] += _f(n + a + b + loops[word], table) + _f(n, table)
                gains[c] -= _f(n + a, table) + _f(n + b, table)
        _add_gains(left, on_left, table, gains)
        _add_gains(right, on_right, table, gains)
        for c in range(len(gains)):
            if gains[c] > gains[best] + _LEAST_GAIN:
                best = c
        gained += gains[best] - gains[old]

        classes[word] = best
        totals[best] += counts[word]
        _add_pairs(left, right, on_left, best, 1, loops[word])
        _add_pairs(right, left, on_right, best, 1, loops[word])
        for c in range(len(gains)):
            left.tally[c] = right.tally[c] = 0
    return gained
