"""Reading text: the one rule for lines and words that every reader follows."""

import math
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from typing import Any

from xopen import xopen

from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.files import PathLike, unreadable

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
UNKNOWN = "<unk>"
MAX_LINE_CHARACTERS = 2**27  # above text8, a corpus that is one line of 10^8 characters
_BLOCK_CHARACTERS = 2**18
_SPACES = re.compile(r"[\0- ]+")


class NotTextError(FormatError):
    """The file is binary, or in another encoding."""


def read_blocks(
    path: PathLike, encoding: str = "utf-8", errors: str = "strict"
) -> Iterator[tuple[int, str]]:
    """Yield runs of whole lines, each line ending in LF, with the number of the run's first line.

    `path` may be compressed, a pipe or `-`. LF, CRLF and CR all end a line.
    """
    number = 1
    try:
        with xopen(path, "rt", encoding=encoding, errors=errors, threads=0) as stream:
            while block := stream.read(_BLOCK_CHARACTERS):
                if "\0" in block or "\0" in (rest := stream.readline(MAX_LINE_CHARACTERS)):
                    raise _not_text(path, encoding)
                if len(rest) == MAX_LINE_CHARACTERS:
                    line = number + block.count("\n")
                    raise FormatError(
                        f"{path}:{line}: the line has over {MAX_LINE_CHARACTERS:,} characters",
                        hint="Put each sentence on a line of its own.",
                    )
                # Files joined with `cat` have a byte-order mark at each seam.
                block = (block + rest).replace("\ufeff", "")
                if not block.endswith("\n"):
                    block += "\n"
                yield number, block
                number += block.count("\n")
    except (FormatError, MemoryError):
        raise
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    except LookupError as error:
        raise UsageError(f"--encoding: {encoding!r} is not a text encoding") from error
    except Exception as error:  # each decompressor has error types of its own
        if isinstance(error, OSError) and error.filename:
            raise unreadable(path, error) from error
        raise FormatError(
            f"{path}: the compressed data is cut short or damaged ({error})",
            hint="Copy the file again, and check that its extension matches its compression.",
        ) from error


def _not_text(path: PathLike, encoding: str) -> NotTextError:
    return NotTextError(
        f"{path}: is not {encoding} text",
        hint="Name its encoding with --encoding (such as utf-16 or latin-1). "
        "If it is a model or another binary file, check the order of the arguments.",
    )


def read_lines(
    path: PathLike, encoding: str = "utf-8", errors: str = "strict"
) -> Iterator[tuple[int, str]]:
    """Yield each line, blank ones too, without its ending and with its number counted from 1."""
    for first, block in read_blocks(path, encoding, errors):
        yield from enumerate(block[:-1].split("\n"), first)


def read_rows(path: PathLike, encoding: str = "utf-8") -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank."""
    for number, line in read_lines(path, encoding):
        if fields := split_words(line):
            yield number, fields


def read_toml(path: PathLike, refusal: type[RwlmError], example: str) -> dict[str, Any]:
    """`example` is a valid line, for the message."""
    text = "".join(block for _, block in read_blocks(path))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:  # also a number or a nesting beyond reason
        raise refusal(f"{path}: is not TOML: {error}", f"Write lines such as: {example}") from error


def split_words(line: str) -> list[str]:
    """Split at spaces and tabs only, with accents composed (NFC)."""
    words = unicodedata.normalize("NFC", line).replace("\t", " ").strip(" ").split(" ")
    return [word for word in words if word] if "" in words else words


def without_markers(words: list[str]) -> list[str]:
    """Drop a leading `<s>` and a final `</s>`: rwlm supplies its own."""
    if words and words[0] == SENTENCE_START:
        words = words[1:]
    if words and words[-1] == SENTENCE_END:
        words = words[:-1]
    return words


def sentence_words(text: str) -> list[str]:
    """The words of a sentence that is given as a string, in which line ends count as spaces."""
    return without_markers(split_words(text.replace("\n", " ").replace("\r", " ")))


def is_one_word(text: str) -> bool:
    """Whether it can stand as a field in a line."""
    return bool(text) and not any(space in text for space in " \t\r\n")


def as_one_word(text: str) -> str:
    """For a field in a format that has no quoting."""
    return _SPACES.sub("_", text)


def number_or_nan(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def read_numbered_sentences(
    path: PathLike, encoding: str = "utf-8"
) -> Iterator[tuple[int, list[str]]]:
    """The number and words of each line that is not blank. `<s> </s>` is an empty sentence."""
    return ((number, without_markers(words)) for number, words in read_rows(path, encoding))


def read_sentences(path: PathLike, encoding: str = "utf-8") -> Iterator[list[str]]:
    return (words for _, words in read_numbered_sentences(path, encoding))
