"""rwthlm's vocabulary files, and the order of words on which its networks depend."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rwlm.errors import FormatError
from rwlm.files import PathLike, write_text
from rwlm.formats.word_lists import INTEGER, look_like_counts
from rwlm.text import read_lines
from rwlm.vocabulary import Vocabulary

BOUNDARY = "<sb>"
_BLANK = "<blank-line>"
WORD = re.compile(r"[^ \t\v\f]+")


def read_fields(path: PathLike, encoding: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and words. With no `encoding` they are byte strings, as in rwthlm."""
    errors = "strict" if encoding else "surrogateescape"
    for number, line in read_lines(path, encoding or "utf-8", errors):
        yield number, WORD.findall(line)


@dataclass(frozen=True)
class Words:
    """Words in the order of a network's arrays, which is by class, and the size of each class.

    doubt  why this reading of their file is probably not what its writer meant
    """

    words: list[str]
    class_sizes: tuple[int, ...]
    doubt: str = ""

    def vocabulary(self, boundary: str, unknown: str) -> Vocabulary:
        """With accents composed, as rwlm's readers do, wherever that keeps the words distinct."""
        taken, words = set(self.words), []
        for word in self.words:
            composed = unicodedata.normalize("NFC", word)
            words.append(word if composed in taken or word in (boundary, unknown) else composed)
            taken.add(composed)
        return Vocabulary(words, boundary, unknown)


def in_internal_order(labels: dict[str, int]) -> tuple[list[str], tuple[int, ...]]:
    """The words by the size of their class, its label and their given order, and the sizes."""
    sizes = Counter(labels.values())
    words = sorted(labels, key=lambda word: (sizes[labels[word]], labels[word]))
    return words, tuple(sizes[label] for label, _ in groupby(words, labels.__getitem__))


def read_vocabulary(path: PathLike, boundary: str, encoding: str | None = None) -> list[Words]:
    """The file's meaning and, if it has a blank line, what rwthlm made of it: one more word."""
    labels, line_of, unlabelled, blank_line = {}, dict[str, int](), [], 0
    for number, fields in read_fields(path, encoding):
        if not fields:
            if blank_line:
                continue
            fields, blank_line = [_BLANK], number
        word, label, *_ = *fields, str(number - 1)
        if word in labels:
            raise FormatError(
                f"{path}:{number}: {word!r} is already on line {line_of[word]}",
                hint="Remove one of the two lines.",
            )
        if not INTEGER.fullmatch(label) or int(label) < 0:
            raise FormatError(
                f"{path}:{number}: the class of {word!r} is {label!r}, not a whole number from 0",
                hint="Write `word` or `word class` on each line. rwthlm took a label that is not "
                "a number for 0, and could not be trusted with negative ones.",
            )
        labels[word], line_of[word] = int(label), number
        if len(fields) == 1 and number != blank_line:
            unlabelled.append(word)

    meant = {word: label for word, label in labels.items() if line_of[word] != blank_line}
    if not meant:
        raise FormatError(f"{path}: has no words")
    sizes, doubt = Counter(meant.values()), ""
    if word := next((word for word in unlabelled if sizes[labels[word]] > 1), ""):
        doubt = (
            f"{path}:{line_of[word]}: {word!r} has no class, and its position puts it into "
            f"class {labels[word]} of other words."
        )
    elif not unlabelled and look_like_counts(list(meant.values())):
        doubt = f"{path}: the second column is taken for classes, but looks like word counts."
    readings = [(meant, doubt)]
    if blank_line:
        readings.append((labels, f"{path}:{blank_line}: the blank line counts as a word."))
    for reading, _ in readings:
        reading.setdefault(boundary, max(reading.values()) + 1)
    return [Words(*in_internal_order(reading), doubt) for reading, doubt in readings]


def write_vocabulary(path: PathLike, words: Words) -> None:
    classes = (label for label, size in enumerate(words.class_sizes) for _ in range(size))
    with write_text(path, errors="surrogateescape") as stream:
        stream.write("\n".join(map("{}\t{}".format, words.words, classes)))
