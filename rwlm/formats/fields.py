"""Whole blocks of lines as arrays of fields, for files too long to read a line at a time."""

import math
import unicodedata
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rwlm.arrays import Doubles, Ids, Indices
from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.kernels.fields import Bytes, number_words, parse_decimals, split_fields

_BYTES = "surrogateescape"  # rwthlm's words are byte strings, which must pass through


class Fields:
    """A block from `read_blocks`, split as `split_words` would. Blank lines are left out.

    starts, ends   where each field lies in `text`
    firsts, sizes  the first field of each line, and how many it has
    line_numbers   of each line, in the file
    """

    def __init__(self, path: PathLike, first_line: int, block: str) -> None:
        self.path = path
        self.data = bytearray(unicodedata.normalize("NFC", block).encode(errors=_BYTES))
        self.text: Bytes = np.frombuffer(self.data, np.uint8)
        starts, ends = np.empty((2, len(self.text) // 2 + 1), np.int64)
        line_starts = np.empty(np.count_nonzero(self.text == ord("\n")) + 1, np.int64)
        count = split_fields(self.text, starts, ends, line_starts)
        self.starts: Indices = starts[:count]
        self.ends: Indices = ends[:count]
        sizes = np.diff(line_starts)
        filled = np.flatnonzero(sizes)
        self.firsts, self.sizes = line_starts[filled], sizes[filled]
        self.line_numbers = filled + first_line

    def __len__(self) -> int:
        return len(self.firsts)

    def span(self, start: int, end: int) -> str:
        return self.data[start:end].decode(errors=_BYTES)

    def line(self, line: int) -> str:
        first = self.firsts[line]
        return self.span(self.starts[first], self.ends[first + self.sizes[line] - 1])

    def line_at(self, position: int) -> int:
        """The line that holds a byte of `text`."""
        return int(self.starts[self.firsts].searchsorted(position, "right")) - 1

    def error(self, line: int, message: str, hint: str = "") -> FormatError:
        return FormatError(f"{self.path}:{self.line_numbers[line]}: {message}", hint)

    def words(self, starts: Indices, ends: Indices) -> tuple[list[str], Ids]:
        """The distinct spellings of these spans, and the index of each span's among them."""
        lexicon = Lexicon()
        ids = lexicon.ids(self.text, starts, ends)
        return lexicon.words(), ids

    def find(self, character: str) -> Indices:
        """Where an ASCII character stands in `text`, then two sentinels past its end."""
        return np.append(np.flatnonzero(self.text == ord(character)), [len(self.text)] * 2)

    def whole_numbers(self, starts: Indices, ends: Indices, hint: str = "") -> Indices:
        values = self.numbers(starts, ends, hint)
        if (bad := (abs(values) > 2**53) | (values != np.floor(values))).any():
            start, end = starts[bad.argmax()], ends[bad.argmax()]
            message = f"{self.span(start, end)[:40]!r} is not a whole number"
            raise self.error(self.line_at(start), message, hint)
        return values.astype(np.int64)

    def numbers(self, starts: Indices, ends: Indices, hint: str = "") -> Doubles:
        """Read these spans as numbers, which may be infinite but are never NaN."""
        values = np.empty(len(starts))
        parse_decimals(self.text, starts, ends, values)
        for n in np.flatnonzero(np.isnan(values)).tolist():
            spelling = self.span(starts[n], ends[n])
            try:
                values[n] = value = float(spelling)
            except ValueError:
                value = math.nan
            if math.isnan(value):
                raise self.error(
                    self.line_at(starts[n]), f"{spelling[:40]!r} is not a number", hint
                )
        return values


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
        return [spellings[start:end].decode(errors=_BYTES) for start, end in pairwise(offsets)]
