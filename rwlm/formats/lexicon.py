"""Numbering distinct byte strings, or rows of numbers, many at a time."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rwlm.arrays import Ids, Indices
from rwlm.kernels.fields import Bytes, number_words

ANY_BYTES = "surrogateescape"  # rwthlm's words are byte strings, which must pass through


class Lexicon:
    """Gives each distinct spelling the next free id."""

    def __init__(self) -> None:
        self._count = 0
        self._spellings = np.empty(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._table = np.empty(0, np.int32)

    def __len__(self) -> int:
        return self._count

    def ids(self, text: Bytes, starts: Indices, ends: Indices) -> Ids:
        most_words, most_bytes = self._count + len(starts), self._offsets[self._count] + len(text)
        if 2 * most_words >= len(self._table) or most_bytes > len(self._spellings):
            spellings, offsets = self._spellings, self._offsets[: self._count + 1]
            self._count = 0
            self._spellings = np.empty(2 * most_bytes, np.uint8)
            self._table = np.full(4 << most_words.bit_length(), -1, np.int32)
            self._offsets = np.zeros(len(self._table) // 2 + 1, np.int64)
            self._add(spellings, offsets[:-1], offsets[1:])
        return self._add(text, starts, ends)

    def row_ids(self, rows: NDArray[np.integer]) -> Ids:
        """Ids for the rows of an array, each spelt by its bytes."""
        text = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
        bounds = np.arange(len(rows) + 1) * (len(text) // max(len(rows), 1))
        return self.ids(text, bounds[:-1], bounds[1:])

    def _add(self, text: Bytes, starts: Indices, ends: Indices) -> Ids:
        ids = np.empty(len(starts), np.int32)
        self._count = number_words(
            text, starts, ends, self._spellings, self._offsets, self._table, self._count, ids
        )
        return ids

    def words(self) -> list[str]:
        offsets = self._offsets[: self._count + 1].tolist()
        spellings = self._spellings[: offsets[-1]].tobytes()
        return [spellings[start:end].decode(errors=ANY_BYTES) for start, end in pairwise(offsets)]
