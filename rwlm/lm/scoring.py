"""Scoring whole word sequences with any language model, in bounded memory."""

import math
from collections.abc import Sequence

import numpy as np

from rwlm.arrays import Doubles, Floats, Ids, Indices, positions_in_runs, starts_of
from rwlm.lm.base import LanguageModel, States
from rwlm.lm.forest import grow_forest

FOREST_TOKENS = 4096  # enough to fill the tiles, few enough for the work to stay in cache
_SIDE_BY_SIDE = 64
_NO_ROWS = np.empty(0, np.int32)


def encode_sentences(
    model: LanguageModel, sentences: Sequence[Sequence[str]]
) -> tuple[Ids, Indices]:
    """The ids of all sentences end to end, each closed by a sentence end, and where each starts."""
    words: list[str] = []
    starts, end = [0], model.vocabulary.end
    for sentence in sentences:
        words += sentence
        words.append(end)
        starts.append(len(words))
    return model.encode(words), np.array(starts)


def score_tokens(
    model: LanguageModel, tokens: Ids, starts: Indices, states: States | None = None
) -> Floats:
    """(N,): the log probability of each token of the sequences `tokens[starts[b] : starts[b + 1]]`.

    Every sequence begins a sentence, unless `states` (B, S) gives each its own history; those are
    then advanced in place. Sequences share the work on their common prefixes.
    """
    if states is not None or len(tokens) <= FOREST_TOKENS:
        return _score_in_order(model, tokens, starts, states)
    openings = tokens[np.minimum(starts[:-1] + np.arange(3)[::-1, None], starts[1:] - 1)]
    order = np.lexsort(openings)  # brings those that begin alike into one forest
    lengths = np.diff(starts)[order]
    positions = positions_in_runs(starts[order], lengths)
    log_probs = np.empty(len(tokens), np.float32)
    log_probs[positions] = _score_in_order(model, tokens[positions], starts_of(lengths), None)
    return log_probs


def _score_in_order(
    model: LanguageModel, tokens: Ids, starts: Indices, states: States | None
) -> Floats:
    log_probs = np.empty(len(tokens), np.float32)
    first = 0
    while first < len(starts) - 1:
        last = int(starts.searchsorted(starts[first] + FOREST_TOKENS, "right")) - 1
        if states is None and last > first:
            span, roots = slice(starts[first], starts[last]), np.zeros(last - first, np.int32)
            forest, nodes, _ = grow_forest(
                tokens[span], starts[first : last + 1] - span.start, roots, 1
            )
            log_probs[span] = model.score_forest(model.start(), forest, _NO_ROWS)[0][nodes]
        else:
            if last == first:  # too long for one forest; and one alone would waste the tiles
                last = min(first + _SIDE_BY_SIDE, len(starts) - 1)
            own = (
                model.start().repeat(last - first, axis=0) if states is None else states[first:last]
            )
            _score_in_pieces(model, tokens, starts[first : last + 1], own, log_probs)
        first = last
    return log_probs


def _score_in_pieces(
    model: LanguageModel, tokens: Ids, starts: Indices, states: States, log_probs: Floats
) -> None:
    done = starts[:-1].copy()
    while len(rows := np.flatnonzero(done < starts[1:])):
        lengths = (starts[1:] - done)[rows]
        if lengths.sum() > FOREST_TOKENS:
            lengths = np.minimum(lengths, max(1, FOREST_TOKENS // len(rows)))
        positions = positions_in_runs(done[rows], lengths)
        roots = np.arange(len(rows), dtype=np.int32)
        forest, nodes, tips = grow_forest(tokens[positions], starts_of(lengths), roots, len(rows))
        scores, states[rows] = model.score_forest(states[rows], forest, tips)
        log_probs[positions] = scores[nodes]
        done[rows] += lengths


def sentence_totals(log_probs: Floats, starts: Indices) -> Doubles:
    """Sum the tokens of each sentence, in float64."""
    return np.add.reduceat(log_probs, starts[:-1], dtype=np.float64)


def score_sentences(model: LanguageModel, sentences: Sequence[Sequence[str]]) -> Doubles:
    """The log probability of each sentence on its own, its end included."""
    tokens, starts = encode_sentences(model, sentences)
    return sentence_totals(score_tokens(model, tokens, starts), starts)


def perplexity(log_prob: float, tokens: float) -> float:
    try:
        return math.exp(-log_prob / tokens)
    except OverflowError:
        return math.inf
