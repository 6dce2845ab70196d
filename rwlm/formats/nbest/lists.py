"""What the readers of n-best lists produce and their writers take. Scores are natural logs."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.text import number_or_nan

# Beyond any real score, and small enough for weighted sums to stay finite.
_LARGEST_SCORE = 1e100


class OldLm(Enum):
    """Where a list keeps the score of the LM that its decoder used."""

    APART = auto()  # in `old_lm`
    IN_GRAPH = auto()  # in `old_lm`, perhaps together with pronunciation and transition scores
    IN_TOTAL = auto()  # in `old_lm`, and also weighted within `acoustic`, which is a total
    HIDDEN = auto()  # only weighted within `acoustic`, which is a total
    ABSENT = auto()  # nowhere: `acoustic` is an unscaled acoustic score
    UNUSED = auto()  # nowhere: `acoustic` is the score of an end-to-end model

    @property
    def is_listed(self) -> bool:
        return self in (OldLm.APART, OldLm.IN_GRAPH, OldLm.IN_TOTAL)


class Hypothesis(NamedTuple):
    words: list[str]
    length: float  # the number of words that are charged the word penalty
    acoustic: float
    old_lm: float = 0.0
    graph: float = 0.0  # scaled like the LM score, but never replaced
    source: Any = None  # whatever the format's writer must pass through


class Entry(NamedTuple):
    """A hypothesis as it is read, before it joins its list."""

    utterance: str
    line: int
    old_lm: OldLm
    hypothesis: Hypothesis


class NBest(NamedTuple):
    utterance: str
    hypotheses: list[Hypothesis]  # never empty
    old_lm: OldLm
    place: str  # path:line, for messages


class Scores(NamedTuple):
    """total = acoustic + lm_scale * language + word_penalty * length"""

    total: float
    acoustic: float
    language: float  # the mix of the two LMs, plus any graph score
    neural: float  # the new model alone, unknown-word penalties included


class Rescored(NamedTuple):
    utterance: str
    hypotheses: list[Hypothesis]  # in input order
    scores: list[Scores]

    def ranked(self) -> list[tuple[Hypothesis, Scores]]:
        """Best first. Ties keep their input order."""
        pairs = zip(self.hypotheses, self.scores, strict=True)
        return sorted(pairs, key=lambda pair: -pair[1].total)

    @property
    def best(self) -> list[str]:
        return self.ranked()[0][0].words


def parse_score(value: Any, what: str, path: PathLike, line: int) -> float:
    if not abs(score := number_or_nan(value)) < _LARGEST_SCORE:
        raise FormatError(
            f"{path}:{line}: {what} should be a finite number, but is {value!r:.40}",
            hint="Correct the line, or check that --format names the format of the file.",
        )
    return score


def gather(entries: Iterable[Entry], path: PathLike) -> Iterator[NBest]:
    """Join neighbouring entries of one utterance. All must have the same kinds of score."""
    first = None
    for utterance, run in groupby(entries, attrgetter("utterance")):
        group = list(run)
        first = first or group[0]
        for entry in group:
            if entry.old_lm is not first.old_lm:
                raise FormatError(
                    f"{path}:{entry.line}: the scores are not those of line {first.line}",
                    hint="Give every hypothesis the same fields.",
                )
        hypotheses = [entry.hypothesis for entry in group]
        yield NBest(utterance, hypotheses, first.old_lm, f"{path}:{group[0].line}")
