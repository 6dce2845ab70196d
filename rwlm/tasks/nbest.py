"""Rescoring n-best lists, a batch at a time, over prefix trees."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from operator import attrgetter

import numpy as np

from rwlm.arrays import Doubles, Flags, Floats, Indices, starts_of
from rwlm.errors import UsageError
from rwlm.formats.nbest.lists import NBest, OldLm, Rescored, Scores
from rwlm.lm.base import LanguageModel
from rwlm.lm.continued import Continued
from rwlm.lm.scoring import encode_sentences, score_tokens, sentence_totals
from rwlm.lm.tokenised import Tokenised, tokeniser_of
from rwlm.lm.tokeniser import Tokeniser
from rwlm.tasks.batching import batched
from rwlm.tasks.weights import Chosen, Weights, settle_weights, unknown_words

BATCH_TOKENS = 2**15
_log = logging.getLogger("rwlm")


@dataclass(frozen=True)
class Batch:
    """All that the models say about some lists, before any weight is applied.

    The B hypotheses are in input order. Their N tokens are in the order in which they were scored.
    """

    weights: Weights  # the user's, with the defaults that suit these lists
    is_total: bool  # `acoustic` still holds the old LM and the word penalty, at `weights`
    list_starts: Indices
    acoustic: Doubles  # (B,)
    graph: Doubles  # (B,)
    old_lm: Doubles  # (B,)
    lengths: Doubles  # (B,)
    places: Indices  # (B,) the place of each hypothesis in the order of scoring
    token_starts: Indices  # (B + 1,)
    neural_tokens: Floats  # (N,)
    old_tokens: Floats | None  # (N,)
    unknown_tokens: Flags  # (N,)

    def sum_tokens(self, values: Doubles | Floats | Flags) -> Doubles:
        return np.add.reduceat(values, self.token_starts[:-1], dtype=np.float64)[self.places]

    def language(self, weights: Weights) -> tuple[Doubles, Doubles]:
        """Each hypothesis's score under the new model, and all that the LM scale multiplies."""
        tokens = self.neural_tokens + weights.unknown_penalty * self.unknown_tokens
        neural = self.sum_tokens(tokens)
        if weights.mix == "linear" and self.old_tokens is not None:
            mixed = self.sum_tokens(weights.mixed(tokens, self.old_tokens.astype(np.float64)))
        else:
            mixed = weights.mixed(neural, self.old_lm)
        return neural, self.graph + mixed

    def acoustic_alone(self) -> Doubles:
        if not self.is_total:
            return self.acoustic
        scale, penalty = self.weights.lm_scale, self.weights.word_penalty
        return self.acoustic - scale * self.old_lm - penalty * self.lengths

    def totals(self) -> Doubles:
        scale, language = self.weights.lm_scale, self.language(self.weights)[1]
        if self.is_total:  # as a difference, so that equal totals stay equal at lambda 0
            return self.acoustic + scale * (language - self.old_lm)
        return self.acoustic + scale * language + self.weights.word_penalty * self.lengths

    def rescored(self, lists: list[NBest]) -> list[Rescored]:
        neural, language = self.language(self.weights)
        columns = (c.tolist() for c in (self.totals(), self.acoustic_alone(), language, neural))
        scores = list(map(Scores, *columns))
        return [
            Rescored(nbest.utterance, nbest.hypotheses, scores[first:last])
            for nbest, (first, last) in zip(lists, pairwise(self.list_starts), strict=True)
        ]


def rescore_lists(
    model: LanguageModel,
    lists: Iterable[NBest],
    chosen: Chosen | None = None,
    old_lm: LanguageModel | None = None,
    context: str = "sentence",
) -> Iterator[Rescored]:
    """Rescore each list. `chosen` holds fields of `Weights`; the rest get defaults.

    With `context="stream"`, each utterance continues from the best hypothesis of the one before.
    """
    in_use = set()
    for group, batch in score_lists(model, lists, chosen or {}, old_lm, context):
        if batch.weights not in in_use:
            in_use.add(batch.weights)
            _log.info("Rescoring with %s", batch.weights)
        yield from batch.rescored(group)


def score_lists(
    model: LanguageModel,
    lists: Iterable[NBest],
    chosen: Chosen,
    old_lm: LanguageModel | None,
    context: str,
) -> Iterator[tuple[list[NBest], Batch]]:
    """Run the models over the lists, holding one batch in memory."""
    if chosen.get("mix") == "linear" and old_lm is None:
        raise UsageError(
            "a linear mix needs the old LM's probability of each word, which lists do not hold",
            hint="Name the old LM with --arpa, or use --mix log-linear.",
        )
    rule = tokeniser_of(model).rule
    for kind, alike in groupby(lists, attrgetter("old_lm")):
        weights = _weights_for(kind, chosen, has_arpa=old_lm is not None)
        partner = old_lm
        if old_lm is not None and kind is OldLm.UNUSED and rule != "none":
            partner = Tokenised(old_lm, Tokeniser(rule))  # it never saw this decoder's text either
        for group in batched(alike, _token_count, BATCH_TOKENS if context == "sentence" else 0):
            batch = _score(model, partner, group, weights)
            yield group, batch
            if context != "sentence":
                model = Continued(model, batch.rescored(group)[0].best)


def _weights_for(kind: OldLm, chosen: Chosen, has_arpa: bool) -> Weights:
    has_old_lm = has_arpa or kind.is_listed
    end_to_end = kind in (OldLm.UNUSED, OldLm.IN_TOTAL)
    if kind is OldLm.HIDDEN and not has_arpa:
        _log.warning("The old LM stays in the scores of NBestList1.0, unless --arpa names it.")
    return settle_weights(chosen, has_old_lm=has_old_lm, end_to_end=end_to_end)


def _token_count(nbest: NBest) -> int:
    return sum(len(hypothesis.words) + 1 for hypothesis in nbest.hypotheses)


def _score(
    model: LanguageModel, old_lm: LanguageModel | None, lists: list[NBest], weights: Weights
) -> Batch:
    hypotheses = [hypothesis for nbest in lists for hypothesis in nbest.hypotheses]
    # Sorting puts common prefixes side by side, so that they fall into the same tree.
    order = sorted(range(len(hypotheses)), key=lambda index: hypotheses[index].words)
    sentences = [hypotheses[index].words for index in order]
    places = np.argsort(order)
    tokens, starts = encode_sentences(model, sentences)
    unknown = np.zeros(len(tokens), np.bool_)
    is_word = np.ones(len(tokens), np.bool_)
    is_word[starts[1:] - 1] = False
    unknown[is_word] = unknown_words(model, list(chain.from_iterable(sentences)))

    lengths, acoustic, old, graph = np.array([h[1:5] for h in hypotheses], np.float64).T
    kind, old_tokens = lists[0].old_lm, None
    if old_lm is not None:
        old_tokens = score_tokens(old_lm, *encode_sentences(old_lm, sentences))
        listed, old = old, sentence_totals(old_tokens, starts)[places]
        if kind is OldLm.IN_GRAPH:
            graph = listed - old
    return Batch(
        weights=weights,
        is_total=kind is OldLm.IN_TOTAL or (kind is OldLm.HIDDEN and old_lm is not None),
        list_starts=starts_of([len(nbest.hypotheses) for nbest in lists]),
        acoustic=acoustic,
        graph=graph,
        old_lm=old,
        lengths=lengths,
        places=places,
        token_starts=starts,
        neural_tokens=score_tokens(model, tokens, starts),
        old_tokens=old_tokens,
        unknown_tokens=unknown,
    )
