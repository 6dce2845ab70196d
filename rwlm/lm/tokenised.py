"""A model of tokens, seen as a model of whole words."""

import threading
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from rwlm.arrays import Floats, Ids, Indices, starts_of
from rwlm.lm.base import LanguageModel, States, checked_ids, checked_states
from rwlm.lm.forest import Forest
from rwlm.lm.tokeniser import Tokeniser


class Tokenised(LanguageModel):
    """A word's probability is the product of its tokens' probabilities under `inner`.

    `vocabulary` and `distribution` are those of the tokens. A word that is one token has that
    token's id. Any other gets a new id, beyond the vocabulary, when it is first encoded.
    """

    def __init__(self, inner: LanguageModel, tokeniser: Tokeniser) -> None:
        self.inner, self.tokeniser = inner, tokeniser
        self.vocabulary, self.context = inner.vocabulary, inner.context
        self._spellings: list[tuple[int, ...]] = [(token,) for token in range(len(self.vocabulary))]
        self._ids = {self.vocabulary.end: self.vocabulary.end_id}
        self._growing = threading.Lock()

    def encode(self, words: Sequence[str]) -> Ids:
        with self._growing:
            for word in dict.fromkeys(words):
                if word not in self._ids:
                    self._ids[word] = self._new_id(self.tokeniser.tokens_of(word))
        return np.fromiter(map(self._ids.__getitem__, words), np.int32, len(words))

    def _new_id(self, tokens: list[str]) -> int:
        spelling = tuple(self.inner.encode(tokens).tolist())
        if len(spelling) == 1 and 0 <= spelling[0] < len(self.vocabulary):
            return spelling[0]
        self._spellings.append(spelling)
        return len(self._spellings) - 1

    def knows(self, word: str) -> bool:
        unknown = self.vocabulary.unknown
        return all(
            self.inner.knows(token) and (token != unknown or word == unknown)
            for token in self.tokeniser.tokens_of(word)
        )

    def spell(self, words: Ids) -> tuple[Ids, Indices]:
        """The tokens of these words end to end, and where those of each word start."""
        spellings = list(map(self._spellings.__getitem__, words.tolist()))
        starts = starts_of(list(map(len, spellings)))
        return np.fromiter(chain.from_iterable(spellings), np.int32, starts[-1]), starts

    def start(self) -> States:
        return self.inner.start()

    def advance(self, states: States, words: Ids) -> States:
        tokens, starts = self.spell(self._checked(states, words)[0])
        lengths, states = np.diff(starts), states.copy()
        for step in range(lengths.max(initial=0)):
            rows = np.flatnonzero(lengths > step)
            states[rows] = self.inner.advance(states[rows], tokens[starts[rows] + step])
        return states

    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        words, rows = self._checked(states, words, rows)
        forest = Forest(words, rows, np.array([0, len(words)]))
        return self.score_forest(states, forest, rows[:0])[0]

    def distribution(self, states: States) -> Floats:
        return self.inner.distribution(states)

    def _checked(self, states: States, words: Ids, rows: Ids | None = None) -> tuple[Ids, Ids]:
        states = checked_states(states, self.inner.start().shape[1])
        return checked_ids(states, words, rows, len(self._spellings))

    def score_forest(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        """Stretch each node into a chain of its tokens, and score that forest in one call."""
        tokens, starts = self.spell(forest.words)
        root_count, node_count = len(roots), len(forest.words)
        tips, tip_depths = _tips(forest, starts, root_count)
        if not len(tokens):
            return np.zeros(node_count, np.float32), roots[tips[keep]]
        owners = np.arange(node_count).repeat(np.diff(starts))  # the word node of each token
        offsets = np.arange(len(tokens)) - starts[owners]
        before = forest.parents[owners]
        depths = tip_depths[before] + offsets
        parents = np.where(offsets == 0, tips[before], root_count + np.arange(len(tokens)) - 1)

        # A forest lists its nodes by depth, which renumbers the rows.
        order = depths.argsort(kind="stable")
        new_rows = np.arange(root_count + len(tokens), dtype=np.int32)
        new_rows[root_count + order] = new_rows[root_count:].copy()
        stretched = Forest(tokens[order], new_rows[parents[order]], starts_of(np.bincount(depths)))
        log_probs, states = self.inner.score_forest(roots, stretched, new_rows[tips[keep]])
        return np.bincount(owners[order], log_probs, node_count).astype(np.float32), states


def _tips(forest: Forest, starts: Indices, root_count: int) -> tuple[Indices, Indices]:
    """For each row of a forest of words: the row after its last token, and that row's depth.

    Tokens are numbered as `starts` lays them out. A word with no token ends where its parent does.
    """
    tips = np.arange(root_count + len(forest.words))
    depths = np.zeros_like(tips)
    lengths = np.diff(starts)
    for first, last in pairwise(forest.levels):
        parents, rows = forest.parents[first:last], slice(root_count + first, root_count + last)
        last_tokens = root_count + starts[first + 1 : last + 1] - 1
        tips[rows] = np.where(lengths[first:last] > 0, last_tokens, tips[parents])
        depths[rows] = depths[parents] + lengths[first:last]
    return tips, depths


def tokeniser_of(model: LanguageModel) -> Tokeniser:
    """That of the model, or of an ensemble's first member."""
    model = getattr(model, "members", [model])[0]
    return model.tokeniser if isinstance(model, Tokenised) else Tokeniser()
