"""The one interface through which scoring, search and mixing see a language model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.errors import UsageError
from rwlm.lm.forest import Forest
from rwlm.vocabulary import NO_WORD, Vocabulary

# (B, S): one history a row. Callers own them, and may gather, repeat and concatenate rows, but
# the columns are the model's business: one that needs integers stores their bits.
States: TypeAlias = Floats


class LanguageModel(ABC):
    """A read-only model. Everything is batched, and log probabilities are natural."""

    vocabulary: Vocabulary
    context: str = "sentence"  # "stream" if it was trained to carry its state across sentences

    def encode(self, words: Sequence[str]) -> Ids:
        """One id for each word, known or not. `vocabulary.end_id` ends a sentence."""
        return self.vocabulary.encode(words)

    def knows(self, word: str) -> bool:
        """False for a word that is scored by a stand-in."""
        return word in self.vocabulary

    @abstractmethod
    def start(self) -> States:
        """(1, S): the state before the first word of a sentence."""

    @abstractmethod
    def advance(self, states: States, words: Ids) -> States:
        """(B, S): each state after its word. After a sentence end comes the next sentence."""

    @abstractmethod
    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        """(N,): log P(words[n] | states[rows[n]]), always finite. `rows` defaults to 0, 1, 2...

        Words that share a row share the work of normalising it.
        """

    @abstractmethod
    def distribution(self, states: States) -> Floats:
        """(B, V): the log probability of every word of the vocabulary."""

    def score_forest(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        """The log probability of each node's word, and the states in the forest's rows `keep`."""
        words, parents, levels = forest
        states = np.empty((len(roots) + len(words), roots.shape[1]), np.float32)
        states[: len(roots)] = roots
        grown = states[len(roots) :]
        for first, last in pairwise(levels):
            grown[first:last] = self.advance(states[parents[first:last]], words[first:last])
        return self.log_probs(states, words, parents), states[keep]


def checked_states(states: States, width: int) -> States:
    """Users call a model's methods too, and kernels check no bounds."""
    if getattr(states, "dtype", None) != np.float32 or states.shape[1:] != (width,):
        raise UsageError(f"states must be rows of {width} float32, from this model's own methods")
    return states


def checked_ids(states: States, words: Ids, rows: Ids | None, word_count: int) -> tuple[Ids, Ids]:
    """`words`, and the row of `states` that each follows, as kernels take them."""
    words = _ids_within("words", words, NO_WORD, word_count)
    if rows is None:
        rows = np.arange(len(states), dtype=np.int32)
    else:
        rows = _ids_within("rows", rows, 0, len(states))
    if len(words) != len(rows):
        raise UsageError(f"{len(words)} words cannot follow {len(rows)} states, one each")
    return words, rows


def _ids_within(name: str, values: Ids, first: int, stop: int) -> Ids:
    ids = np.asarray(values)
    if ids.ndim != 1 or (
        len(ids) and not (ids.dtype.kind in "iu" and first <= ids.min() and ids.max() < stop)
    ):
        raise UsageError(f"{name} must be a list of whole numbers from {first} to {stop - 1}")
    return np.ascontiguousarray(ids, np.int32)
