"""Word error rates, with intervals and a paired test that resample whole utterances."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from rwlm.arrays import Indices
from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats.transcripts import Transcripts, read_transcripts
from rwlm.lm.tokeniser import Tokeniser

RESAMPLES = 2000


class Edits(NamedTuple):
    substitutions: int
    insertions: int
    deletions: int


def count_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> Edits:
    """Of the alignments with the fewest errors, the one with the most correct words."""
    # A substitution costs a shade more than other errors, so the remainder counts them.
    unit = len(reference) + 1
    cost = Levenshtein.distance(reference, hypothesis, weights=(unit, unit, unit + 1))
    errors, substitutions = divmod(cost, unit)
    insertions = (errors - substitutions + len(hypothesis) - len(reference)) // 2
    return Edits(substitutions, insertions, errors - substitutions - insertions)


class References:
    """The reference of each utterance, and the rule by which both sides are normalised."""

    def __init__(self, path: PathLike, rule: str = "none", encoding: str = "utf-8") -> None:
        self.path, self.normalise = path, Tokeniser(rule).split
        transcripts = read_transcripts(path, encoding)
        self.words = {name: self.normalise(words) for name, words in transcripts.items()}
        # Moses numbers its sentences from 0, which can only mean lines if no id is a number.
        numbered = () if any(map(str.isdecimal, self.words)) else enumerate(self.words)
        self._by_line = {str(line): name for line, name in numbered}

    def name_of(self, utterance: str, place: PathLike) -> str:
        name = self._by_line.get(utterance, utterance)
        if name not in self.words:
            raise FormatError(
                f"{place}: utterance {utterance!r:.60} has no reference in {self.path}",
                hint="Each reference is a line `utterance words`. Check that both files are of "
                "the same set.",
            )
        return name

    def lengths(self, names: Iterable[str]) -> Indices:
        lengths = np.array([len(self.words[name]) for name in names], np.int64)
        if not lengths.sum():
            raise FormatError(
                f"{self.path}: has no words for these utterances, so they have no error rate",
                hint="Each line is `utterance words`.",
            )
        return lengths


def rate(errors: Indices, lengths: Indices) -> float:
    """In percent, from the errors and the reference words of each utterance."""
    return float(100 * errors.sum() / lengths.sum())


def bootstrap_interval(errors: Indices, lengths: Indices) -> list[float]:
    """The central 95% of `rate` over resampled utterances. `errors` may be differences."""
    random = np.random.default_rng(0)
    draws = (random.integers(len(errors), size=len(errors)) for _ in range(RESAMPLES))
    rates = [100 * errors[draw].sum() / max(1, lengths[draw].sum()) for draw in draws]
    return np.percentile(rates, [2.5, 97.5]).tolist()


def paired_test(first: Indices, second: Indices, lengths: Indices) -> dict[str, Any]:
    """How the second system's rate differs from the first's.

    The p-value is two-sided: how often swapping the systems' outputs at random, utterance by
    utterance, gives a difference at least as large.
    """
    differences = second - first
    sizes, counts = np.unique(np.abs(differences), return_counts=True)
    kept = np.random.default_rng(0).binomial(counts, 0.5, (10 * RESAMPLES, len(counts)))
    as_large = np.abs((2 * kept - counts) @ sizes) >= abs(differences.sum())
    return {
        "difference": rate(differences, lengths),
        "difference_interval": bootstrap_interval(differences, lengths),
        "p_value": float((as_large.sum() + 1) / (len(as_large) + 1)),
    }


def word_error_rates(
    references: References,
    paths: Sequence[PathLike],
    missing: str = "error",
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """The figures of the first output. Those of a second are under "other", with a paired test.

    An utterance that an output lacks is an "error", counts as "empty", or is left out ("skip").
    """
    outputs = [_read_output(references, path, missing, encoding) for path in paths]
    names = [
        name
        for name in references.words
        if missing != "skip" or all(name in output for output in outputs)
    ]
    lengths = references.lengths(names)
    edits = [
        np.array([count_edits(references.words[name], output.get(name, [])) for name in names])
        for output in outputs
    ]
    figures = _figures(edits[0], lengths)
    if len(edits) > 1:
        figures["other"] = _figures(edits[1], lengths)
        figures |= paired_test(edits[0].sum(axis=1), edits[1].sum(axis=1), lengths)
    return figures


def _read_output(
    references: References, path: PathLike, missing: str, encoding: str
) -> Transcripts:
    output = {
        references.name_of(utterance, path): references.normalise(words)
        for utterance, words in read_transcripts(path, encoding).items()
    }
    absent = [name for name in references.words if name not in output]
    if absent and missing == "error":
        raise FormatError(
            f"{path}: lacks {len(absent)} of the utterances of {references.path}, "
            f"such as {absent[0]!r}",
            hint="Count their words as deleted with --missing empty, or use --missing skip.",
        )
    return output


def _figures(edits: Indices, lengths: Indices) -> dict[str, Any]:
    errors = edits.sum(axis=1)
    return {
        "wer": rate(errors, lengths),
        "interval": bootstrap_interval(errors, lengths),
        "errors": int(errors.sum()),
        "words": int(lengths.sum()),
        **dict(zip(Edits._fields, edits.sum(axis=0).tolist(), strict=True)),
        "utterances": len(errors),
        "utterances_with_errors": int(np.count_nonzero(errors)),
    }
