"""Cutting UTF-8 text into fields, and reading those as numbers or words.

A field is `text[starts[n] : ends[n]]`.
"""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rwlm.arrays import Doubles, Ids, Indices
from rwlm.kernels.jit import kernel

Bytes: TypeAlias = NDArray[np.uint8]

_TAB, _NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE = b"\t\n +-.09"
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # all exact in float64


@kernel
def split_fields(text: Bytes, starts: Indices, ends: Indices, line_starts: Indices) -> int:
    """Split at spaces and tabs; return the number of fields. `text` ends in a newline.

    line_starts  (lines + 1,)  written: the first field of each line, then the total
    """
    count = line = start = 0
    line_starts[0] = 0
    for position in range(len(text)):
        byte = text[position]
        if byte <= _SPACE and (byte == _SPACE or byte == _TAB or byte == _NEWLINE):  # noqa: SIM109
            if position > start:
                starts[count], ends[count] = start, position
                count += 1
            start = position + 1
            if byte == _NEWLINE:
                line += 1
                line_starts[line] = count
    return count


@kernel
def parse_decimals(text: Bytes, starts: Indices, ends: Indices, values: Doubles) -> None:
    """Read fields such as `-12.5`. Anything else, an exponent included, gives NaN."""
    for field in range(len(starts)):
        start, end = starts[field], ends[field]
        negative = text[start] == _MINUS
        if negative or text[start] == _PLUS:
            start += 1
        mantissa = digits = 0
        point = end
        for position in range(start, end):
            byte = text[position]
            if _ZERO <= byte <= _NINE:
                mantissa = 10 * mantissa + (byte - _ZERO)
                digits += 1
            elif byte == _POINT and point == end:
                point = position
            else:
                digits = 0
                break
        if 0 < digits <= 18:
            value = mantissa / _POWERS_OF_TEN[end - point - 1 if point < end else 0]
            values[field] = -value if negative else value
        else:
            values[field] = math.nan


@kernel
def number_words(
    text: Bytes,
    starts: Indices,
    ends: Indices,
    spellings: Bytes,
    offsets: Indices,
    table: Ids,
    count: int,
    ids: Ids,
) -> int:
    """Write the id of each field, adding new words to the `count` known; return the new count.

    spellings  word w is spellings[offsets[w] : offsets[w + 1]]
    table      open addressing, -1 where free; a power of two in length
    """
    mask = len(table) - 1
    for field in range(len(starts)):
        start = starts[field]
        length = ends[field] - start
        digest = length
        for k in range(length):
            digest = (digest ^ text[start + k]) * 0x2545F4914F6CDD1D
        slot = (digest >> 32) & mask
        word = table[slot]
        while word >= 0:
            offset = offsets[word]
            if offsets[word + 1] - offset == length:
                k = 0
                while k < length and spellings[offset + k] == text[start + k]:
                    k += 1
                if k == length:
                    break
            slot = (slot + 1) & mask
            word = table[slot]
        if word < 0:
            table[slot] = word = count
            count += 1
            offset = offsets[word]
            offsets[count] = offset + length
            for k in range(length):
                spellings[offset + k] = text[start + k]
        ids[field] = word
    return count
