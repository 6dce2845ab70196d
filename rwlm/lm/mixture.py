"""Mixtures of language models whose vocabularies may differ."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from rwlm.arrays import Floats, Ids, starts_of
from rwlm.errors import UsageError
from rwlm.lm.base import LanguageModel, States
from rwlm.lm.forest import Forest
from rwlm.lm.tokenised import Tokenised
from rwlm.vocabulary import NO_WORD, Vocabulary

_NEVER = -100 * math.log(10)  # stands for log 0, since scores must stay finite
_BLOCK_SCORES = 2**20  # entries of one block of distributions


def mix_models(
    models: Sequence[LanguageModel], weights: Sequence[float], mix: str = "linear"
) -> LanguageModel:
    """Weights are scaled to sum to 1. A model of weight 0 takes no part, nor do its words."""
    if len(weights) != len(models):
        raise UsageError(f"{len(models)} models need as many weights, not {len(weights)}")
    if not (all(weight >= 0 for weight in weights) and 0 < sum(weights) < math.inf):
        raise UsageError(f"weights must be finite, not negative and not all 0: {list(weights)}")
    members = [model for model, weight in zip(models, weights, strict=True) if weight]
    shares = [weight / sum(weights) for weight in weights if weight]
    if mix != "linear" and len(members) > 1 and any(map(_splits_words, members)):
        raise UsageError(
            "a log-linear mixture cannot be normalised if a model splits or rewrites words",
            hint="Use --mix linear.",
        )
    kind = {"linear": LinearMixture, "log-linear": LogLinearMixture}[mix]
    return members[0] if len(members) == 1 else kind(members, shares)


def _splits_words(model: LanguageModel) -> bool:
    """If so, `vocabulary` and `distribution` are about tokens, not words."""
    if isinstance(model, _Mixture):
        return any(map(_splits_words, model.members))
    return isinstance(model, Tokenised)


def _word_vocabulary(model: LanguageModel) -> Vocabulary:
    """Subwords are no words, so a model of them brings only its special tokens to a union."""
    own = model.vocabulary
    if isinstance(model, Tokenised) and model.tokeniser.subwords is not None:
        return Vocabulary([w for w in (own.end, own.unknown) if w in own], own.end, own.unknown)
    return own


class _Mixture(LanguageModel):
    """The vocabulary is the union of the members'; a state is their states side by side.

    A member divides the probability of its unknown token evenly between that token and the words
    of the union that it lacks, so that it still sums to 1. With no such token, they get nothing.
    """

    def __init__(self, members: Sequence[LanguageModel], weights: Sequence[float]) -> None:
        self.members, self.weights = members, np.array(weights, np.float32)
        self.context = members[0].context
        self.vocabulary = _union(list(map(_word_vocabulary, members)))
        bounds = starts_of([member.start().shape[1] for member in members])
        self._columns = [slice(first, last) for first, last in pairwise(bounds)]
        self._ids = dict(self.vocabulary.ids)
        # (M, words + 1): each member's id for a word, and the log of the share that the word gets
        # of that id's probability. The last column serves NO_WORD.
        views = [self._view(member) for member in members]
        self._member_ids = np.stack([ids for ids, _ in views])
        self._log_shares = np.stack([shares for _, shares in views])

    def _view(self, member: LanguageModel) -> tuple[Ids, Floats]:
        union, own = self.vocabulary, member.vocabulary
        ids = np.append(member.encode(union.words), np.int32(own.unknown_id))
        ids[union.end_id], ids[union.unknown_id] = own.end_id, own.unknown_id
        lacking = np.array([not member.knows(word) for word in union.words])
        lacking[union.end_id] = False
        lacking |= ids[:-1] == own.unknown_id
        log_shares = np.zeros(len(ids), np.float32)
        closed = own.unknown_id == NO_WORD
        log_shares[:-1][lacking] = _NEVER if closed else -math.log(lacking.sum())
        return ids, log_shares

    def knows(self, word: str) -> bool:
        return word in self.vocabulary or any(member.knows(word) for member in self.members)

    def encode(self, words: Sequence[str]) -> Ids:
        fresh = [w for w in dict.fromkeys(words) if w not in self._ids and self.knows(w)]
        if fresh:
            self._admit(fresh)
        unknown = self.vocabulary.unknown_id
        return np.array([self._ids.get(word, unknown) for word in words], np.int32)

    def _admit(self, words: list[str]) -> None:
        """Number words that are in no vocabulary, but that a member can spell from subwords."""
        first = len(self._ids)
        self._ids.update(zip(words, range(first, first + len(words)), strict=True))
        ids = [member.encode(words) for member in self.members]
        shares = [[0 if member.knows(w) else _NEVER for w in words] for member in self.members]
        self._member_ids = np.insert(self._member_ids, [first], ids, axis=1)
        self._log_shares = np.insert(self._log_shares, [first], shares, axis=1)

    def _parts(self, states: States) -> Iterator[tuple[LanguageModel, States, Ids]]:
        for member, columns, ids in zip(self.members, self._columns, self._member_ids, strict=True):
            yield member, np.ascontiguousarray(states[:, columns]), ids

    def start(self) -> States:
        return np.hstack([member.start() for member in self.members])

    def advance(self, states: States, words: Ids) -> States:
        return np.hstack([m.advance(own, ids[words]) for m, own, ids in self._parts(states)])

    def _member_log_probs(self, states: States, words: Ids, rows: Ids | None) -> Floats:
        """(M, N)"""
        scores = [m.log_probs(own, ids[words], rows) for m, own, ids in self._parts(states)]
        return np.stack(scores) + self._log_shares[:, words]

    def _member_distributions(self, states: States) -> Floats:
        """(M, B, V)"""
        if _splits_words(self):
            raise UsageError(
                "a mixture cannot be sampled if one of its models splits or rewrites words",
                hint="Sample from that model alone.",
            )
        size = len(self.vocabulary)
        scores = [m.distribution(own)[:, ids[:size]] for m, own, ids in self._parts(states)]
        return np.stack(scores) + self._log_shares[:, None, :size]


class LinearMixture(_Mixture):
    """P(w) = sum over m of weight[m] P_m(w)."""

    def _mixed(self, scores: Floats) -> Floats:
        top = scores.max(axis=0)
        return top + np.log(np.tensordot(self.weights, np.exp(scores - top), 1))

    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        return self._mixed(self._member_log_probs(states, words, rows))

    def distribution(self, states: States) -> Floats:
        return self._mixed(self._member_distributions(states))

    def score_forest(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        results = [
            member.score_forest(own, forest._replace(words=ids[forest.words]), keep)
            for member, own, ids in self._parts(roots)
        ]
        scores = np.stack([scores for scores, _ in results]) + self._log_shares[:, forest.words]
        return self._mixed(scores), np.hstack([states for _, states in results])


class LogLinearMixture(_Mixture):
    """P(w) = product over m of P_m(w)^weight[m], normalised over the whole vocabulary."""

    def _unnormalised(self, states: States) -> tuple[Floats, Floats]:
        """The scores (B, V), and the logs of their sums (B,)."""
        scores = np.tensordot(self.weights, self._member_distributions(states), 1)
        top = scores.max(axis=1)
        return scores, top + np.log(np.exp(scores - top[:, None]).sum(axis=1))

    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        rows = np.arange(len(words), dtype=np.int32) if rows is None else rows
        used, rows_of_words = np.unique(rows, return_inverse=True)
        log_sums = np.empty(len(used), np.float32)
        step = max(1, _BLOCK_SCORES // len(self.vocabulary))
        for first in range(0, len(used), step):
            block = slice(first, first + step)
            log_sums[block] = self._unnormalised(states[used[block]])[1]
        return self.weights @ self._member_log_probs(states, words, rows) - log_sums[rows_of_words]

    def distribution(self, states: States) -> Floats:
        scores, log_sums = self._unnormalised(states)
        return scores - log_sums[:, None]


def _union(vocabularies: Sequence[Vocabulary]) -> Vocabulary:
    """However the members spell their end and unknown tokens, the union has one of each."""
    first = vocabularies[0]
    unknown = next((v.unknown for v in vocabularies if v.unknown_id != NO_WORD), first.unknown)
    words: dict[str, None] = {}
    for own in vocabularies:
        spelling = {own.end: first.end, own.unknown: unknown}
        words.update(dict.fromkeys(spelling.get(word, word) for word in own.words))
    return Vocabulary(words, first.end, unknown)
