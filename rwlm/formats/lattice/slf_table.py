"""The `name=value` lines of an SLF lattice as columns, and HTK's quoting."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from rwlm.arrays import Doubles, Flags, Indices
from rwlm.errors import FormatError
from rwlm.formats.fields import Fields
from rwlm.formats.lattice.sources import LatticeText
from rwlm.text import number_or_nan

_SHORT_NAMES = {
    "VERSION": "V",
    "UTTERANCE": "U",
    "NODES": "N",
    "LINKS": "L",
    "time": "t",
    "WORD": "W",
    "var": "v",
    "START": "S",
    "END": "E",
    "div": "d",
    "acoustic": "a",
    "language": "l",
    "ngram": "n",
    "SUBLAT": "S",
}
# A quote opens a value only if it is closed at the end of a field, since W='em is common too.
_SPACED_VALUES = {
    quote: re.compile(
        rf"={quote}(?:\\.|[^{quote}\\ \t\n])*+[ \t](?![ \t]*\w+=)"
        rf"(?:\\.|[^{quote}\\\n])*+{quote}(?=[ \t\n])"
    )
    for quote in "\"'"
}
_ESCAPED_SPACE = re.compile(r"\\ (?![ \t]*(\w+=|\n))")
_ESCAPE = re.compile(rb"\\(?:0([23][0-7]{2})|([0-3][0-7]{2})|(.))")  # SRILM adds a 0
_HIDDEN = str.maketrans(" \t", "\1\2")  # white space within a value, while fields are split
_SHOWN = str.maketrans("\1\2", " \t")
_COMMENT, _HEADER, _NODE, _LINK = range(4)


def unquote(value: str) -> str:
    """Undo HTK's quotes and backslashes. Octal escapes are the bytes of UTF-8."""

    def byte(match: re.Match[bytes]) -> bytes:
        return match[3] or bytes([int(match[1] or match[2], 8)])

    if len(value) > 2 and value[0] == value[-1] and value[0] in "\"'":
        value = value[1:-1]
    return _ESCAPE.sub(byte, value.encode()).decode() if "\\" in value else value


def quote(value: str) -> str:
    escaped = re.sub(r"""\\|^["']""", r"\\\g<0>", value)
    return re.sub(r"[\0- ]", lambda match: f"\\{ord(match[0]):03o}", escaped)


class SlfCutter:
    """A new lattice begins with a VERSION or UTTERANCE line that comes after nodes or links."""

    _HEAD = re.compile(r"\n[ \t]*(?:VERSION|UTTERANCE|V|U)=")
    _BODY = re.compile(r"\n[ \t]*[IJ]=")

    def __init__(self) -> None:
        self._in_body = False

    def __call__(self, block: str) -> Iterator[int]:
        text, done = "\n" + block, 0
        for head in self._HEAD.finditer(text):
            if self._in_body or self._BODY.search(text, done, head.start()):
                yield head.start()
            self._in_body, done = False, head.end()
        self._in_body = self._in_body or self._BODY.search(text, done) is not None


class Rows:
    """The node lines or the link lines of a table. Fields go by their short names."""

    def __init__(self, table: "SlfTable", chosen_lines: Flags) -> None:
        self._table, self._fields = table, table.fields
        self.lines = np.flatnonzero(chosen_lines)
        self._members = np.flatnonzero(chosen_lines[table.line_of_field])
        self._names = table.name_of_field[self._members]
        self._present = {table.names[n] for n in np.flatnonzero(np.bincount(self._names))}
        self._row_of_line = chosen_lines.cumsum() - 1

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self._present

    def error(self, rows: Flags, message: str, hint: str = "") -> FormatError:
        """About the first of these rows."""
        return self._fields.error(self.lines[rows.argmax()], message, hint)

    def _column(self, name: str, required: bool = False) -> tuple[Indices, Indices, Indices]:
        """The rows that have this field, and where its values start and end."""
        table = self._table
        members = self._members[self._names == (table.names.index(name) if name in self else -1)]
        rows = self._row_of_line[table.line_of_field[members]]
        counts = np.bincount(rows, minlength=len(self))
        if counts.max(initial=0) > 1:
            raise self.error(counts > 1, f"{name}= appears twice in the line")
        if required and len(rows) < len(self):
            raise self.error(counts == 0, f"the line has no {name}=", "Check that it is complete.")
        return rows, table.equals[members] + 1, self._fields.ends[members]

    def whole_numbers(self, name: str) -> Indices:
        return self._fields.whole_numbers(*self._column(name, required=True)[1:])

    def numbers(self, name: str, default: float = 0.0) -> Doubles:
        values = np.full(len(self), default)
        if name in self:
            rows, starts, ends = self._column(name)
            values[rows] = self._fields.numbers(starts, ends)
        return values

    def words(self, name: str, read: Callable[[str], str] = str) -> tuple[list[str], Indices]:
        """The distinct values, and the index of each row's among them, or -1."""
        rows, starts, ends = self._column(name)
        indices = np.full(len(self), -1)
        spellings, indices[rows] = self._fields.words(starts, ends)
        try:
            return [read(spelling.translate(_SHOWN)) for spelling in spellings], indices
        except UnicodeError:
            raise self._table.unreadable_escapes() from None

    def texts(self, name: str, default: str = "") -> list[str]:
        values, indices = self.words(name)
        values.append(default)
        return [values[index] for index in indices.tolist()]


class SlfTable:
    def __init__(self, source: LatticeText, quoted: bool = True) -> None:
        self.place, text = source.place, source.text
        if quoted:
            for pattern in _SPACED_VALUES.values():
                text = pattern.sub(lambda match: match[0].translate(_HIDDEN), text)
            text = _ESCAPED_SPACE.sub("\\\\\1", text)
        self.fields = fields = Fields(source.path, source.line, text)
        signs = fields.find("=")
        self.equals = np.minimum(signs[signs.searchsorted(fields.starts)], fields.ends)
        self.line_of_field = np.arange(len(fields)).repeat(fields.sizes)
        names, name_of_field = fields.words(fields.starts, self.equals)
        numbers: dict[str, int] = {}
        shortened = [numbers.setdefault(_SHORT_NAMES.get(n, n), len(numbers)) for n in names]
        self.names, self.name_of_field = list(numbers), np.array(shortened)[name_of_field]

        kinds = np.array([_kind_of_line(name) for name in names])[name_of_field[fields.firsts]]
        self.nodes, self.links = Rows(self, kinds == _NODE), Rows(self, kinds == _LINK)
        if not len(self.nodes) and not len(self.links):
            raise FormatError(
                f"{self.place}: is not an SLF lattice: no line starts with I= or J=",
                hint="Check --format, and that the file is complete.",
            )
        self.header: dict[str, tuple[int, str]] = {}  # the line and the value
        for field in np.flatnonzero((kinds == _HEADER)[self.line_of_field]).tolist():
            value = fields.span(self.equals[field] + 1, fields.ends[field]).translate(_SHOWN)
            self.header[self.names[self.name_of_field[field]]] = self.line_of_field[field], value
        bare = (self.equals + 1 >= fields.ends) & (kinds >= _NODE)[self.line_of_field]
        if bare.any():
            field = int(bare.argmax())
            spelling = fields.span(fields.starts[field], fields.ends[field])
            raise fields.error(
                self.line_of_field[field],
                f"{spelling[:40]!r} is not name=value",
                hint="Quote a word that has spaces, and check that the line is complete.",
            )

    def header_number(self, name: str) -> float | None:
        if name not in self.header:
            return None
        line, value = self.header[name]
        if np.isfinite(number := number_or_nan(value)):
            return number
        raise self.fields.error(line, f"{name}= should be a number, but is {value[:40]!r}")

    def unreadable_escapes(self) -> FormatError:
        return FormatError(
            f"{self.place}: octal escapes spell a word that is not UTF-8",
            hint="Have HTK write words unescaped (NONUMESCAPES = T), and name their --encoding.",
        )


def _kind_of_line(first_name: str) -> int:
    if first_name.startswith("#"):
        return _COMMENT
    return {"I": _NODE, "J": _LINK}.get(first_name, _HEADER)
