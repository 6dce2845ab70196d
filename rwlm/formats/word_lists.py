"""Vocabulary files and class files, as other tools write them. See docs/vocabulary.md."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.text import read_rows

Rows = list[tuple[int, list[str]]]  # the number and the fields of each line that is not blank

INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_log = logging.getLogger("rwlm")


def _rows(path: PathLike, encoding: str) -> Rows:
    if not (rows := list(read_rows(path, encoding))):
        raise FormatError(f"{path}: has no words")
    return rows


def read_words(path: PathLike, encoding: str = "utf-8") -> list[str]:
    """The distinct words of a vocabulary file, in order. Numbers beside them are ignored."""
    rows = _rows(path, encoding)
    for number, fields in rows:
        if not all(map(_NUMBER.fullmatch, fields[1:])):
            if all(len(row) == 2 and INTEGER.fullmatch(row[0]) for _, row in rows):  # uniq -c
                return list(dict.fromkeys(row[1] for _, row in rows))
            raise FormatError(
                f"{path}:{number}: expected one word and perhaps numbers, not {_shown(fields)}",
                hint="`rwlm vocab TEXT -o FILE` makes a vocabulary from a text.",
            )
    return list(dict.fromkeys(fields[0] for _, fields in rows))


def _shown(fields: list[str]) -> str:
    return repr(" ".join(fields)[:60])


def _word_class(fields: list[str]) -> tuple[str, str] | None:
    fits = len(fields) in (2, 3) and all(map(INTEGER.fullmatch, fields[1:]))
    return (fields[0], str(int(fields[1]))) if fits else None


def _brown(fields: list[str]) -> tuple[str, str] | None:
    fits = len(fields) == 3 and not fields[0].strip("01") and INTEGER.fullmatch(fields[2])
    return (fields[1], fields[0]) if fits else None


def _srilm(fields: list[str]) -> tuple[str, str] | None:
    has_probability = len(fields) == 3 and _NUMBER.fullmatch(fields[1])
    fits = len(fields) == 2 or (has_probability and 0 <= float(fields[1]) <= 1)
    return (fields[-1], fields[0]) if fits else None


# Each format's line, and what takes the word and its class from it
_FORMATS: dict[str, tuple[str, Callable[[list[str]], tuple[str, str] | None]]] = {
    "word-class": ("WORD CLASS-NUMBER [COUNT]", _word_class),
    "brown": ("BITS WORD COUNT", _brown),
    "srilm": ("CLASS [PROBABILITY] WORD", _srilm),
}


def read_classes(
    path: PathLike, format: str | None = None, encoding: str = "utf-8"
) -> dict[str, str]:
    """The class of each word. Without a `format`, the file must leave no doubt about it."""
    rows = _rows(path, encoding)
    if format is not None:
        return _classes(path, rows, format)
    fits = {name: sum(bool(_FORMATS[name][1](row)) for _, row in rows) for name in _FORMATS}
    # SRILM's format fits any two columns, so mostly numbers in the second speak against it.
    if 2 * sum(len(row) == 2 and bool(_NUMBER.fullmatch(row[1])) for _, row in rows) > len(rows):
        del fits["srilm"]
    readings, errors = {}, []
    for name in (name for name in fits if fits[name] == max(fits.values())):
        try:
            readings[name] = _classes(path, rows, name)
        except FormatError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len(readings) > 1:
        raise FormatError(
            f"{path}: could be read as "
            + " or as ".join(f"{name} ({_FORMATS[name][0]})" for name in readings),
            hint="Say which with --class-format.",
        )
    [(format, classes)] = readings.items()
    if format == "word-class":
        _refuse_other_numbers(path, [int(label) for label in classes.values()])
    _log.info(f"{path}: read as {format} ({_FORMATS[format][0]})")
    return classes


def _classes(path: PathLike, rows: Rows, format: str) -> dict[str, str]:
    layout, parse = _FORMATS[format]
    classes, line_of = {}, dict[str, int]()
    otherwise = f"If this is not a {format} file, name its format with --class-format."
    for number, fields in rows:
        if (entry := parse(fields)) is None:
            raise FormatError(
                f"{path}:{number}: expected {layout}, not {_shown(fields)}",
                hint=f"Give one word and its class on each line. {otherwise}",
            )
        word, label = entry
        if word in classes:
            raise FormatError(
                f"{path}:{number}: {word!r} already has a class on line {line_of[word]}",
                hint=f"Each word belongs to one class; remove one of the two lines. {otherwise}",
            )
        classes[word], line_of[word] = label, number
    return classes


def _refuse_other_numbers(path: PathLike, labels: list[int]) -> None:
    distinct = len(set(labels)) == len(labels) > 2
    if distinct or look_like_counts(labels):
        raise FormatError(
            f"{path}: the second column could be classes, but looks like "
            + ("word ids or counts, since no number repeats" if distinct else "word counts"),
            hint="For classes, pass --class-format word-class. A vocabulary goes to --vocab.",
        )


def look_like_counts(labels: Sequence[int]) -> bool:
    """Class numbers have few gaps. Counts have none at first, where most words are, then many."""
    sizes = Counter(labels)
    values = sorted(sizes)
    if len(values) < 4 or values[0] < 0 or values[-1] - values[0] < 2 * len(values):
        return False
    # rnnlm and faster-rnnlm list the sentence end first, whatever its count.
    falling = all(a >= b for a, b in pairwise(labels[1:]))
    large = sum(sizes[value] for value in values[len(values) // 2 :])
    zipfian = len(values) >= 10 and values[5] - values[1] == 4 and 6 * large < len(labels)
    return sizes[values[-1]] == 1 and (falling or zipfian)
