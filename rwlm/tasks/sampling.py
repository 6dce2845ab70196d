"""Drawing sentences from a language model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rwlm.arrays import Doubles, Floats, Ids, Indices
from rwlm.errors import UsageError
from rwlm.lm.base import LanguageModel, States
from rwlm.lm.tokenised import tokeniser_of

_MOST_ROWS, _BATCH_NUMBERS = 128, 2**21  # rows at a time, and the probabilities that they may have
_BLOCK = 128  # words


@dataclass(frozen=True)
class Sampling:
    """The temperature applies first, then `top_k`, then `top_p` to what that leaves."""

    temperature: float = 1.0  # 0 takes the most probable token
    top_k: int | None = None
    top_p: float = 1.0
    max_tokens: int = 200
    allow_unknown: bool = True

    def __post_init__(self) -> None:
        if not (0 <= self.temperature < math.inf and 0 < self.top_p <= 1):
            raise UsageError(
                "temperature must be finite and at least 0, and top-p above 0, up to 1"
            )


def sample(
    model: LanguageModel, count: int, prompt: Sequence[str], sampling: Sampling, seed: int
) -> Iterator[tuple[list[str], bool]]:
    """Sentences that begin with `prompt`, and whether each ended within `max_tokens`.

    With the same seed, a larger `count` begins with the same sentences.
    """
    state, tokeniser, words = model.start(), tokeniser_of(model), model.vocabulary.words
    for word in model.encode(prompt):
        state = model.advance(state, word[None])
    rows = max(1, min(_MOST_ROWS, _BATCH_NUMBERS // len(words)))
    beginning = tokeniser.split(prompt)
    for first in range(0, count, rows):
        rng = np.random.default_rng([seed, first])
        chances = (rng.random((2, rows)) for _ in range(sampling.max_tokens))
        states = state.repeat(min(rows, count - first), 0)
        drawn, unfinished = _batch(model, states, sampling, chances)
        for row, ids in enumerate(drawn):
            yield tokeniser.join(beginning + [words[i] for i in ids]), row not in unfinished


def _batch(
    model: LanguageModel, states: States, sampling: Sampling, chances: Iterator[Doubles]
) -> tuple[list[list[int]], set[int]]:
    vocabulary, alive = model.vocabulary, np.arange(len(states))
    drawn: list[list[int]] = [[] for _ in alive]
    for chance in chances:
        log_probs = model.distribution(states)
        if not sampling.allow_unknown and vocabulary.unknown in vocabulary:
            log_probs[:, vocabulary.unknown_id] = -np.inf
        tokens = _choose(log_probs, sampling, chance[:, alive])
        going = tokens != vocabulary.end_id
        alive, tokens = alive[going], tokens[going]
        if not len(alive):
            break
        for row, token in zip(alive.tolist(), tokens.tolist(), strict=True):
            drawn[row].append(token)
        states = model.advance(states[going], tokens)
    return drawn, set(alive.tolist())


def _choose(log_probs: Floats, sampling: Sampling, chance: Doubles) -> Ids:
    """A token for each row of `log_probs` (B, V), which is overwritten. `chance` is (2, B)."""
    rows, words = np.arange(len(log_probs))[:, None], log_probs.shape[1]
    if sampling.temperature < 1e-30 or sampling.top_k == 1:
        return log_probs.argmax(axis=1).astype(np.int32)
    kept = None
    if sampling.top_k and sampling.top_k < words:
        kept = log_probs.argpartition(-sampling.top_k, axis=1)[:, -sampling.top_k :]
        log_probs, words = log_probs[rows, kept], sampling.top_k
    log_probs -= log_probs.max(axis=1, keepdims=True)
    log_probs *= max(1 / sampling.temperature, 1e-30)
    weights = np.exp(log_probs, out=log_probs)
    if sampling.top_p < 1:
        falling = np.sort(weights, axis=1)[:, ::-1]
        totals = falling.cumsum(axis=1, dtype=np.float64)
        last = (totals < sampling.top_p * totals[:, -1:]).sum(axis=1, keepdims=True)
        weights *= weights >= falling[rows, last]
    # A block of words and then a word in it: a running sum over all words would take far longer.
    blocks = _draw(np.add.reduceat(weights, np.arange(0, words, _BLOCK), axis=1), chance[0])
    columns = blocks[:, None] * _BLOCK + np.arange(_BLOCK)
    within = weights[rows, np.minimum(columns, words - 1)] * (columns < words)
    tokens = blocks * _BLOCK + _draw(within, chance[1])
    return (tokens if kept is None else kept[rows[:, 0], tokens]).astype(np.int32)


def _draw(weights: Floats, chance: Doubles) -> Indices:
    totals = weights.cumsum(axis=1, dtype=np.float64)
    return (totals < (1 - chance[:, None]) * totals[:, -1:]).sum(axis=1)
