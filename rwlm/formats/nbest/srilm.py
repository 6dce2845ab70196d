"""SRILM's n-best lists: a folder with a file for each utterance, in any of three forms."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from rwlm.errors import FormatError
from rwlm.files import PathLike, bare_name, new_folder, visible_files, write_text
from rwlm.formats.nbest.lists import (
    Hypothesis,
    NBest,
    OldLm,
    Rescored,
    parse_score,
)
from rwlm.text import SENTENCE_END, SENTENCE_START, read_rows

LN_10 = math.log(10)
BYTELOG = 1024 / 10000.5  # in natural logs
_NOT_WORDS = {SENTENCE_START, SENTENCE_END, "-pau-"}
_EXTENSIONS = ".nbest", ".score", ".scores", ".hyp", ".hyps", ".list", ".txt"
_TIMED_FIELDS = 11  # word ( st: S et: E g: G a: A )


def read(path: PathLike, encoding: str) -> Iterator[NBest]:
    for file in sorted(visible_files(path), key=_utterance_of) if Path(path).is_dir() else [path]:
        yield _read_list(str(file), encoding)


def _utterance_of(file: PathLike) -> str:
    return bare_name(file, _EXTENSIONS)


def _read_list(path: str, encoding: str) -> NBest:
    rows = list(read_rows(path, encoding))
    if not rows:
        raise FormatError(
            f"{path}: is empty",
            hint="Decode the utterance again, or write `0 0 0` there for an empty hypothesis.",
        )
    header = rows[0][1]
    if header == ["NBestList1.0"]:
        parse, kind, rows = _total_only, OldLm.HIDDEN, rows[1:]
    elif header == ["NBestList2.0"]:
        parse, kind, rows = _timed, OldLm.APART, rows[1:]
    else:
        parse, kind = _three_columns, OldLm.APART
    hypotheses = [parse(fields, path, number) for number, fields in rows]
    if not hypotheses:
        logging.getLogger("rwlm").warning("%s: has no hypotheses; its transcript is empty", path)
    return NBest(_utterance_of(path), hypotheses or [Hypothesis([], 0, 0.0)], kind, path)


def _spoken(tokens: list[str]) -> list[str]:
    return [token for token in tokens if token not in _NOT_WORDS]


def _three_columns(fields: list[str], path: str, line: int) -> Hypothesis:
    if len(fields) < 3:
        raise FormatError(
            f"{path}:{line}: has fewer than three fields",
            hint="Without a header, each line is `acoustic-score lm-score word-count words`.",
        )
    acoustic = parse_score(fields[0], "the acoustic score", path, line)
    old_lm = parse_score(fields[1], "the LM score", path, line)
    length = parse_score(fields[2], "the word count", path, line)
    return Hypothesis(_spoken(fields[3:]), length, acoustic * LN_10, old_lm * LN_10)


def _total(field: str, path: str, line: int) -> float:
    if not (field.startswith("(") and field.endswith(")")):
        raise FormatError(
            f"{path}:{line}: starts with {field!r:.40}",
            hint="Under an NBestList header, each line starts with a score such as (-2750).",
        )
    return parse_score(field[1:-1], "the score", path, line) * BYTELOG


def _total_only(fields: list[str], path: str, line: int) -> Hypothesis:
    words = _spoken(fields[1:])
    return Hypothesis(words, len(words), _total(fields[0], path, line))


def _timed(fields: list[str], path: str, line: int) -> Hypothesis:
    total = _total(fields[0], path, line)
    tokens, acoustic, old_lm = [], 0.0, 0.0
    word_start = word_end = 0.0
    for first in range(1, len(fields), _TIMED_FIELDS):
        token, *rest = fields[first : first + _TIMED_FIELDS]
        if [*rest[:1], *rest[1::2]] != ["(", "st:", "et:", "g:", "a:", ")"]:
            raise FormatError(
                f"{path}:{line}: {token!r:.40} is not followed by its times and scores",
                hint="In NBestList2.0 each word is written as: red ( st: 0.1 et: 0.4 g: -2 a: -9 )",
            )
        start, end, g, a = (parse_score(text, "a time or score", path, line) for text in rest[2::2])
        is_inside_word = word_start < word_end and word_start <= start <= end <= word_end
        if is_inside_word and token not in _NOT_WORDS:
            continue  # a phone or a state, whose scores its word already includes
        word_start, word_end = start, end
        tokens.append(token)
        acoustic += a * BYTELOG
        old_lm += g * BYTELOG
    words = _spoken(tokens)
    # With no token to carry it, the score of an empty hypothesis must not read as a perfect 0.
    return Hypothesis(words, len(words), acoustic if tokens else total, old_lm)


def score_lines(rescored: Rescored) -> Iterator[str]:
    for rank, scores in enumerate(rescored.scores, 1):
        yield f"{rescored.utterance}-{rank} {scores.neural / LN_10:.4f}"


def write(lists: Iterable[Rescored], path: PathLike) -> None:
    """In the third form, as SRILM's own rescoring writes."""
    with new_folder(path) as folder:
        for rescored in lists:
            with write_text(folder / f"{rescored.utterance}.nbest") as stream:
                for hypothesis, scores in rescored.ranked():
                    log10s = f"{scores.acoustic / LN_10:.4f} {scores.language / LN_10:.4f}"
                    print(log10s, f"{hypothesis.length:.10g}", *hypothesis.words, file=stream)
