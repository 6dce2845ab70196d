"""Moses and Marian n-best lists: `number ||| text ||| features ||| total`, then any more fields."""

import re
from collections.abc import Iterable, Iterator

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
from rwlm.text import read_lines, sentence_words, split_words

_SEPARATOR = "|||"
_OWN_LABEL = re.compile(r"RWLM\d+=|rwlm\d*:")
_WORD_PENALTY_LABELS = {"wordpenalty0", "w"}


def read(path: PathLike, encoding: str) -> Iterator[NBest]:
    lines = read_lines(path, encoding)
    return gather((_entry(line, path, number) for number, line in lines if line.strip()), path)


def _entry(text: str, path: PathLike, line: int) -> Entry:
    fields = text.split(_SEPARATOR)
    if len(fields) < 4:
        raise FormatError(
            f"{path}:{line}: has {len(fields)} of the 4 fields that Moses writes",
            hint="Each line is: number ||| text ||| features ||| total",
        )
    words = sentence_words(fields[1])
    features = _features(fields[2], path, line)
    score, kind = parse_score(fields[3], "the total", path, line), OldLm.UNUSED
    old_lm = features.get("lm0") or features.get("lm")
    if old_lm:
        kind = OldLm.IN_TOTAL
    # Other features have weights that the file does not give, so only the total can stand for them.
    if features.get("acoustic0") and features.keys() <= {"acoustic0", "lm0", *_WORD_PENALTY_LABELS}:
        score, kind = features["acoustic0"][0], OldLm.APART if old_lm else OldLm.ABSENT
    hypothesis = Hypothesis(words, len(words), score, old_lm[0] if old_lm else 0.0, 0.0, fields)
    return Entry(fields[0].strip(" \t"), line, kind, hypothesis)


def _features(field: str, path: PathLike, line: int) -> dict[str, list[float]]:
    """The numbers that follow each label, by the label in lower case."""
    features: dict[str, list[float]] = {}
    label = ""
    for token in split_words(field):
        if token.endswith(("=", ":")):
            label = token[:-1].lower()
        else:
            features.setdefault(label, []).append(parse_score(token, "a feature", path, line))
    return features


def _with_feature(hypothesis: Hypothesis, scores: Scores) -> list[str]:
    """The fields as they were read, with the neural score as one more feature in their style."""
    fields = list(hypothesis.source)
    features = fields[2].rstrip(" \t")
    number = len(_OWN_LABEL.findall(features))
    label = f"RWLM{number}= " if "=" in features or not features else ""
    label = label or (f"rwlm{number or ''}: " if ":" in features else "")
    fields[2] = f"{features} {label}{scores.neural:.4f} "
    return fields


def score_lines(rescored: Rescored) -> Iterator[str]:
    """Order and totals stay as they are, as Marian's rescorer leaves them."""
    for hypothesis, scores in zip(rescored.hypotheses, rescored.scores, strict=True):
        yield _SEPARATOR.join(_with_feature(hypothesis, scores))


def write(lists: Iterable[Rescored], path: PathLike) -> None:
    with write_text(path) as stream:
        for rescored in lists:
            for hypothesis, scores in rescored.ranked():
                fields = _with_feature(hypothesis, scores)
                fields[3] = f" {scores.total:.4f}" + " " * (len(fields) > 4)
                print(_SEPARATOR.join(fields), file=stream)
