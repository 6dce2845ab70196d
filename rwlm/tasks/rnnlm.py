"""Scoring hypotheses as the `rnnlm` program does for Kaldi's rnnlm_compute_scores.sh."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from rwlm.formats.nbest.lists import Hypothesis, NBest, OldLm
from rwlm.lm.base import LanguageModel
from rwlm.tasks.nbest import score_lists
from rwlm.tasks.weights import Weights
from rwlm.text import split_words, without_markers

KALDI_UNKNOWN = "<RNN_UNK>"


def rnnlm_scores(
    model: LanguageModel, lines: Iterable[str], *, has_ids: bool, independent: bool
) -> Iterator[float]:
    """One log10 probability for each line, blank or not.

    Unless `independent`, lines that share an id continue from the first line of the id before.
    """
    # With no weight on any score, the first hypothesis is the best, and its state is carried on.
    first_wins = {"lm_scale": 0.0}
    context = "sentence" if independent else "stream"
    lists = _lists(map(split_words, lines), has_ids)
    for group, batch in score_lists(model, lists, first_wins, None, context):
        log_probs = batch.language(batch.weights)[0]
        if not model.knows(KALDI_UNKNOWN):  # Kaldi's script charges these words its own penalty
            marks = [h.words.count(KALDI_UNKNOWN) for nbest in group for h in nbest.hypotheses]
            log_probs -= [Weights.unknown_penalty * count for count in marks]
        yield from (log_probs / math.log(10)).tolist()


def _lists(lines: Iterable[list[str]], has_ids: bool) -> Iterator[NBest]:
    rows = (
        ("".join(fields[:1]), fields[1:]) if has_ids else (str(number), fields)
        for number, fields in enumerate(lines)
    )
    for name, run in groupby(rows, itemgetter(0)):
        hypotheses = [Hypothesis(without_markers(words), 0, 0.0) for _, words in run]
        yield NBest(name, hypotheses, OldLm.ABSENT, name)
