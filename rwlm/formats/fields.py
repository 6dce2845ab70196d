"""Whole blocks of lines as arrays of fields, for files too long to read a line at a time."""

import math
import unicodedata

import numpy as np

from rwlm.arrays import Doubles, Ids, Indices
from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats.lexicon import ANY_BYTES, Lexicon
from rwlm.kernels.fields import Bytes, parse_decimals, split_fields
from rwlm.text import number_or_nan


class Fields:
    """A block from `read_blocks`, split as `split_words` would. Blank lines are left out.

    starts, ends   where each field lies in `text`
    firsts, sizes  the first field of each line, and how many it has
    line_numbers   of each line, in the file
    """

    def __init__(self, path: PathLike, first_line: int, block: str) -> None:
        self.path = path
        self.data = bytearray(unicodedata.normalize("NFC", block).encode(errors=ANY_BYTES))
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
        return self.data[start:end].decode(errors=ANY_BYTES)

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
            values[n] = value = number_or_nan(spelling)
            if math.isnan(value):
                message = f"{spelling[:40]!r} is not a number"
                raise self.error(self.line_at(starts[n]), message, hint)
        return values
