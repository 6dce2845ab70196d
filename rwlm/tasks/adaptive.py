"""Scoring that learns from the text so far: a neural cache, and dynamic evaluation.

Each word is scored before anything is learnt from it, so perplexities stay true ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from rwlm.arrays import Floats, Ids, starts_of
from rwlm.errors import UsageError
from rwlm.lm.base import LanguageModel
from rwlm.lm.cache import NeuralCache
from rwlm.lm.forest import Forest
from rwlm.lm.neural import NO_WORD_LOG_PROB, NeuralModel
from rwlm.lm.scoring import FOREST_TOKENS
from rwlm.lm.tokenised import Tokenised
from rwlm.nn.network import Network
from rwlm.nn.precision import Precision
from rwlm.nn.products import in_turn
from rwlm.nn.steps import Steps
from rwlm.training.batches import Batch
from rwlm.training.gradients import add_gradients
from rwlm.training.optimisers import SGD, gradient_norm

SEGMENT_TOKENS = 16  # scored between two updates of dynamic evaluation
_CLIP = 5.0  # the norm of a gradient: only an unusual segment reaches it


@dataclass(frozen=True)
class Adaptation:
    """A `cache` of 0 words, or a `dynamic_rate` of 0, turns that part off."""

    cache: int
    cache_weight: float
    cache_sharpness: float
    dynamic_rate: float


class AdaptiveScorer:
    """Scores one text, whose pieces must come in order. The model itself is not changed."""

    def __init__(self, model: LanguageModel, adaptation: Adaptation, context: str) -> None:
        self._tokenised = model if isinstance(model, Tokenised) else None
        inner = self._tokenised.inner if self._tokenised else model
        if not isinstance(inner, NeuralModel):
            raise UsageError("adaptive scoring needs one neural model, with no n-gram or ensemble")
        self._model, self._adaptation, self._by_sentence = inner, adaptation, context == "sentence"
        self._last_word = inner.vocabulary.end_id
        # Row 0 is carried from piece to piece, and row 1 stays blank.
        self._states = np.zeros((2, inner.start().shape[1]), np.float32)
        mixing = adaptation.cache_weight, adaptation.cache_sharpness
        self._cache = NeuralCache(adaptation.cache, *mixing, inner.network.output_width)
        if adaptation.dynamic_rate:
            architecture = inner.network.architecture
            output = "classes" if architecture.class_sizes else "full"
            self._learner = Network(replace(architecture, output=output))
            self._learner.parameters.values[:] = inner.network.parameters.values
            self._optimiser = SGD(self._learner.parameters, momentum=0.0, weight_decay=0.0)

    def score(self, words: Ids) -> Floats:
        """The log probability of each word, and of the sentence ends among them."""
        tokens, starts = self._tokenised.spell(words) if self._tokenised else (words, None)
        pieces = np.split(tokens, range(FOREST_TOKENS, len(tokens), FOREST_TOKENS))
        log_probs = np.concatenate([self._score_piece(piece) for piece in pieces])
        if starts is None:
            return log_probs
        return np.diff(np.r_[0, np.cumsum(log_probs, dtype=np.float64)][starts]).astype(np.float32)

    def _score_piece(self, targets: Ids) -> Floats:
        inputs = np.r_[self._last_word, targets[:-1]].astype(np.int32)
        self._last_word = targets[-1]
        if self._adaptation.dynamic_rate:
            outputs = np.empty((len(targets), self._learner.output_width), np.float32)
            log_probs = np.empty(len(targets), np.float32)
            for first in range(0, len(targets), SEGMENT_TOKENS):
                span = slice(first, first + SEGMENT_TOKENS)
                log_probs[span] = self._learn(inputs[span], targets[span], outputs[span])
        else:
            chain = Forest(inputs, *self._steps(inputs))
            last = np.array([len(inputs) + 1], np.int32)
            rows, self._states[:1] = self._model.grow(self._states, chain, last)
            outputs = rows[2:]
            log_probs = self._model.log_probs_after(outputs, in_turn(len(targets)), targets)
        if self._adaptation.cache:
            return self._cache.mixed(log_probs, outputs, targets)
        return log_probs

    def _steps(self, inputs: Ids) -> Steps:
        parents = in_turn(len(inputs)) + 1
        parents[0] = 0
        if self._by_sentence:
            parents[inputs == self._model.vocabulary.end_id] = 1
        return Steps(parents, starts_of(np.ones(len(inputs), np.int64)))

    def _learn(self, inputs: Ids, targets: Ids, outputs: Floats) -> Floats:
        """Score a segment, then take one step of gradient descent on it."""
        known = np.maximum(targets, 0)  # word 0 stands in where a vocabulary has no unknown token
        masks, last = in_turn(len(inputs)), np.array([len(inputs) + 1], np.int32)
        batch = Batch(np.maximum(inputs, 0), known, self._steps(inputs), masks, last)
        kind = self._model.precision.layers  # not int8, which needs likely words recomputed
        states = self._states[:, : self._learner.state_width]
        log_probs = add_gradients(
            self._learner, batch, states, Precision(kind, kind), 1 / SEGMENT_TOKENS, outputs=outputs
        )
        norm = gradient_norm(self._learner.parameters)
        self._optimiser.step(self._adaptation.dynamic_rate, _CLIP / max(norm, _CLIP))
        return np.where(targets == known, log_probs, np.float32(NO_WORD_LOG_PROB))
