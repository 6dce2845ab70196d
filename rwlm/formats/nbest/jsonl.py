"""JSON Lines: an object for each hypothesis, or for each utterance with its hypotheses inside."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rwlm.errors import FormatError
from rwlm.files import PathLike, write_text
from rwlm.formats.nbest.lists import (
    Entry,
    Hypothesis,
    NBest,
    OldLm,
    Rescored,
    Scores,
    gather,
    parse_score,
)
from rwlm.text import read_lines, sentence_words

# The names under which decoders write each field. The first that is present counts.
_ID_KEYS = ("utt", "utt_id", "id", "audio_filepath")
_TEXT_KEYS = ("text", "hyp")
_SCORE_KEYS = ("am", "score", "logprob", "sum_logprob")
_LIST_KEYS = ("hypotheses", "nbest")
_EXAMPLE = 'Each line is an object such as {"utt": "u1", "text": "red fox", "score": -3.2}.'
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def read(path: PathLike, encoding: str) -> Iterator[NBest]:
    return gather(_entries(path, encoding), path)


def _entries(path: PathLike, encoding: str) -> Iterator[Entry]:
    for number, line in read_lines(path, encoding):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if _SURROGATE_ESCAPE.search(line):
                _dump(record).encode()  # half a pair is legal JSON, but is not text
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise FormatError(f"{path}:{number}: is not JSON: {reason}", _EXAMPLE) from error
        for fields in _flattened(record, path, number):
            yield _entry(fields, path, number)


def _flattened(record: Any, path: PathLike, line: int) -> list[dict[str, Any]]:
    if not isinstance(record, dict):
        raise FormatError(f"{path}:{line}: is not a JSON object", _EXAMPLE)
    for key in _LIST_KEYS:
        if isinstance(inner := record.get(key), list):
            if not inner or not all(isinstance(fields, dict) for fields in inner):
                raise FormatError(
                    f"{path}:{line}: {key!r} should hold one object or more",
                    hint='Each is a hypothesis, such as {"text": "red fox", "score": -3.2}.',
                )
            utterance = record[_key(record, _ID_KEYS, path, line)]
            return [{**fields, "utt": utterance} for fields in inner]
    return [record]


def _key(fields: dict[str, Any], keys: tuple[str, ...], path: PathLike, line: int) -> str:
    for key in keys:
        if fields.get(key) is not None:
            return key
    raise FormatError(f"{path}:{line}: has none of {', '.join(map(repr, keys))}", _EXAMPLE)


def _entry(fields: dict[str, Any], path: PathLike, line: int) -> Entry:
    utterance = fields[_key(fields, _ID_KEYS, path, line)]
    text = fields[_key(fields, _TEXT_KEYS, path, line)]
    if not isinstance(text, str) or not isinstance(utterance, str | int):
        raise FormatError(f"{path}:{line}: the text and the id should be strings", _EXAMPLE)
    words = sentence_words(text)
    score_key = _key(fields, _SCORE_KEYS, path, line)
    score = parse_score(fields[score_key], score_key, path, line)
    length = parse_score(fields.get("n_words", len(words)), "n_words", path, line)
    if fields.get("lm") is None:
        old_lm, kind = 0.0, OldLm.UNUSED
    else:
        old_lm = parse_score(fields["lm"], "lm", path, line)
        kind = OldLm.APART if score_key == "am" else OldLm.IN_TOTAL
    return Entry(str(utterance), line, kind, Hypothesis(words, length, score, old_lm, 0.0, fields))


def _dump(record: Any) -> str:
    return json.dumps(record, ensure_ascii=False)


def _record(utterance: str, hypothesis: Hypothesis, scores: Scores) -> dict[str, Any]:
    fields = hypothesis.source
    if not isinstance(fields, dict):  # the list came from another format
        fields = {
            "utt": utterance,
            "text": " ".join(hypothesis.words),
            "am": round(scores.acoustic, 4),
            "lm": round(scores.language, 4),
            "n_words": round(hypothesis.length),
        }
    return {**fields, "neural": round(scores.neural, 4), "total": round(scores.total, 4)}


def score_lines(rescored: Rescored) -> Iterator[str]:
    for hypothesis, scores in zip(rescored.hypotheses, rescored.scores, strict=True):
        yield _dump(_record(rescored.utterance, hypothesis, scores))


def write(lists: Iterable[Rescored], path: PathLike) -> None:
    with write_text(path) as stream:
        for rescored in lists:
            for rank, (hypothesis, scores) in enumerate(rescored.ranked(), 1):
                record = _record(rescored.utterance, hypothesis, scores)
                print(_dump({**record, "rank": rank}), file=stream)
