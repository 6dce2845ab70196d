"""The words of another framework's model, whose ids are the rows of its matrices."""

import json
from itertools import pairwise
from typing import Any

from rwlm.errors import FormatError
from rwlm.formats.exchange import Source
from rwlm.formats.word_lists import INTEGER
from rwlm.text import (
    SENTENCE_END,
    UNKNOWN,
    is_one_word,
    read_blocks,
    read_rows,
    split_words,
)
from rwlm.vocabulary import Vocabulary

_HINT = "Give one word a line in id order, or lines of WORD ID with ids from 0, or JSON of either."


def read_vocabulary(source: Source) -> Vocabulary:
    entries = _from_json(source) if str(source.vocab).endswith(".json") else _from_lines(source)
    if not entries:
        raise FormatError(f"{source.vocab}: has no words", _HINT)
    place_of: dict[str, str] = {}
    for place, word in entries:
        if place_of.setdefault(word, place) != place:
            raise FormatError(f"{place}: {word!r} is also at {place_of[word]}", _HINT)

    def token(option: str, chosen: str | None, *usual: str) -> str | None:
        found = [word for word in ([chosen] if chosen else usual) if word in place_of]
        if len(found) == 1 or not (found or chosen or option == "--end"):
            return found[0] if found else None
        problem = f"both {' and '.join(found)}" if found else f"no {chosen or ' or '.join(usual)}"
        raise FormatError(
            f"{source.vocab}: has {problem}", f"Name the model's token with {option}."
        )

    end = token("--end", source.end, SENTENCE_END, "<eos>", "<EOS>")
    unknown = token("--unknown", source.unknown, UNKNOWN, "<UNK>")
    return Vocabulary(place_of, end or SENTENCE_END, unknown or UNKNOWN)


def _from_lines(source: Source) -> list[tuple[str, str]]:
    rows = [(f"{source.vocab}:{n}", row) for n, row in read_rows(source.vocab, source.encoding)]
    for place, fields in rows:
        if len(fields) != min(len(rows[0][1]), 2) or not all(map(INTEGER.fullmatch, fields[1:])):
            raise FormatError(f"{place}: cannot use {' '.join(fields)[:60]!r}", _HINT)
    entries = [(place, fields[0]) for place, fields in rows]
    numbers = [int(fields[1]) for _, fields in rows if len(fields) == 2]
    are_counts = 1 < len(numbers) > len(set(numbers)) or max(numbers, default=0) > len(numbers)
    if not numbers or (are_counts and all(a >= b for a, b in pairwise(numbers))):
        return entries
    return _by_id(source, entries, numbers)


def _from_json(source: Source) -> list[tuple[str, str]]:
    try:
        words = json.loads("".join(text for _, text in read_blocks(source.vocab, source.encoding)))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{source.vocab}: is not JSON: {error}", _HINT) from error
    if not isinstance(words, dict | list):
        raise FormatError(f"{source.vocab}: is not a list or an object of words", _HINT)
    entries = []
    for number, word in enumerate(words):
        place = f"{source.vocab}: entry {number}"
        if not (isinstance(word, str) and is_one_word(word)):
            hint = "Rename it, such as to <space>."
            raise FormatError(f"{place}: {word!r} is not one word", hint)
        entries.append((place, split_words(word)[0]))
    return _by_id(source, entries, list(words.values())) if isinstance(words, dict) else entries


def _by_id(source: Source, entries: list[tuple[str, str]], ids: list[Any]) -> list[tuple[str, str]]:
    if any(type(i) is not int for i in ids) or sorted(ids) != list(range(len(ids))):
        raise FormatError(f"{source.vocab}: its numbers are not the ids 0 to {len(ids) - 1}", _HINT)
    return [entry for _, entry in sorted(zip(ids, entries, strict=True))]
