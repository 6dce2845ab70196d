"""Back-off n-gram models."""

import math
from functools import cached_property

import numpy as np

from rwlm.arrays import Floats, Ids, Indices
from rwlm.errors import UsageError
from rwlm.kernels import ngram
from rwlm.kernels.ngram import ABSENT, FIRST_WORD, START
from rwlm.lm.base import LanguageModel, States, checked_ids, checked_states
from rwlm.lm.forest import Forest
from rwlm.memory import require_memory
from rwlm.vocabulary import NO_WORD, Vocabulary

MAX_NGRAMS = 2**30
_NO_WORD_LOG_PROB = -100 * math.log(10)  # as in KenLM


class NgramTrie:
    """The arrays of `kernels.ngram`, growing as n-grams are added, shortest first."""

    def __init__(self, expected: int) -> None:
        self.count = self.unigrams = 0
        self.keys = np.empty(0, np.int64)
        self.values = np.empty((0, 2), np.float32)
        self._reserve(expected + FIRST_WORD)
        self.extend_unigrams(FIRST_WORD)
        self.values[FIRST_WORD + NO_WORD, 0] = _NO_WORD_LOG_PROB

    def _reserve(self, capacity: int) -> None:
        slots = 1 << (capacity * 3 // 2).bit_length()
        hint = "Prune it, for example with SRILM's `ngram -prune`."
        require_memory(16 * capacity + 4 * slots, "the n-gram model", hint)
        keys, values = np.empty(capacity, np.int64), np.empty((capacity, 2), np.float32)
        keys[: self.count] = self.keys[: self.count]
        values[: self.count] = self.values[: self.count]
        self.keys, self.values = keys, values
        self.table = np.zeros(slots, np.int32)
        if self.count > self.unigrams:
            ngram.index_nodes(keys, self.table, self.unigrams, self.count)

    def _make_room(self, nodes: int) -> None:
        if nodes > len(self.keys):
            self._reserve(nodes * 3 // 2)

    def extend_unigrams(self, nodes: int) -> None:
        self._make_room(nodes)
        self.values[self.count : nodes] = -np.inf, 0
        self.count = self.unigrams = nodes

    def add(self, words: Ids, entries: Floats) -> None:
        """words (N, order): unigram nodes; entries (N, 2): log probability, back-off weight."""
        self._make_room(self.count + words.size - len(words))
        self.count = ngram.add_ngrams(
            self.keys, self.values, self.table, self.count, words, entries
        )


class NgramModel(LanguageModel):
    """`<s>` is not in the vocabulary, since it is never predicted."""

    def __init__(self, vocabulary: Vocabulary, trie: NgramTrie, order: int) -> None:
        self.vocabulary, self.order, self.trie = vocabulary, order, trie
        self._width = max(order - 1, 1)

    def start(self) -> States:
        nodes = np.full((1, self._width), ABSENT, np.int32)
        nodes[0, 0] = START
        return nodes.view(np.float32)

    def advance(self, states: States, words: Ids) -> States:
        words, rows = checked_ids(self._checked(states), words, None, len(self.vocabulary))
        advanced = np.empty(states.shape, np.float32)
        self._extend(states, words, rows, advanced)
        return advanced

    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        words, rows = checked_ids(self._checked(states), words, rows, len(self.vocabulary))
        unused = np.empty((len(words), self._width), np.float32)
        return self._extend(states, words, rows, unused)

    def _checked(self, states: States) -> States:
        nodes = _nodes(checked_states(states, self._width))
        if nodes.view(np.uint32).max(initial=0) >= self.trie.count:
            raise UsageError("states must come from this model's own methods")
        return states

    def score_forest(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        states = np.empty((len(roots) + len(forest.words), roots.shape[1]), np.float32)
        states[: len(roots)] = roots
        scores = self._extend(states, forest.words, forest.parents, states[len(roots) :])
        return scores, states[keep]

    def _extend(self, states: States, words: Ids, rows: Ids, advanced: States) -> Floats:
        scores = np.empty(len(words), np.float32)
        ngram.extend_contexts(
            self.trie.keys,
            self.trie.values,
            self.trie.table,
            self.vocabulary.end_id,
            _nodes(states),
            np.ascontiguousarray(words, np.int32),
            np.ascontiguousarray(rows, np.int32),
            scores,
            _nodes(advanced),
        )
        return scores

    def distribution(self, states: States) -> Floats:
        trie, nodes = self.trie, _nodes(self._checked(states))
        keys, listed = self._by_context
        scores = np.tile(trie.values[: trie.unigrams, 0], (len(nodes), 1))
        for contexts in nodes.T.astype(np.int64):  # shortest first, so that the longest prevails
            scores += trie.values[contexts, 1:]
            bounds = keys.searchsorted([contexts << 32, (contexts + 1) << 32])
            for row, first, last in zip(scores, *bounds, strict=True):
                row[keys[first:last] & 0xFFFFFFFF] = listed[first:last]
        return scores[:, FIRST_WORD:]

    @cached_property
    def _by_context(self) -> tuple[Indices, Floats]:
        """The sorted keys of the listed n-grams above the unigrams, and their log probabilities."""
        trie = self.trie
        nodes = trie.unigrams + np.flatnonzero(trie.values[trie.unigrams : trie.count, 0] > -np.inf)
        nodes = nodes[trie.keys[nodes].argsort()]
        return trie.keys[nodes], trie.values[nodes, 0]


def _nodes(states: States) -> Ids:
    return np.ascontiguousarray(states).view(np.int32)
