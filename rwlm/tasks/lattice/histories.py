"""The word sequences that a search has met, each scored and advanced only once."""

import numpy as np

from rwlm.arrays import Floats, Ids, Indices
from rwlm.errors import RwlmError
from rwlm.formats.lexicon import Lexicon
from rwlm.lm.base import LanguageModel, States

ROOT = 0
MAX_STATE_BYTES = 2**31
_FIRST_STATE_BYTES = 2**25
_NO_ROW = -1


class SearchTooLargeError(RwlmError):
    """The search outgrew one of its limits."""


def with_room(array: np.ndarray, rows: int) -> np.ndarray:
    """The array, or a longer copy if it has too few rows."""
    if rows <= len(array):
        return array
    longer = np.empty((2 * rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class Histories:
    """A prefix tree that grows from `ROOT`, which is its own parent and ends in a sentence end.

    A history gets a model state only when it is extended, and may lose it when room is short.
    """

    def __init__(self, model: LanguageModel, start: States) -> None:
        self._model = model
        self._index = Lexicon()  # of (parent, word) pairs
        self._index.row_ids(np.array([[-1, -1]], np.int32))
        self._parents = np.array([ROOT], np.int32)
        self._words = np.array([model.vocabulary.end_id], np.int32)
        self._log_probs = np.zeros(1, np.float32)
        self._rows = np.zeros(1, np.int64)  # in `_states`

        self._states = np.empty((_FIRST_STATE_BYTES // start.nbytes + 1, start.size), np.float32)
        self._states[0] = start
        self._owners = np.full(len(self._states), ROOT, np.int32)
        self._used = 1

    def last_words(self, histories: Ids, count: int) -> Ids:
        """(B, at most count), newest first and padded with sentence ends."""
        columns: list[Ids] = []
        while len(columns) < count and histories.any():
            columns.append(self._words[histories])
            histories = self._parents[histories]
        return np.array(columns, np.int32).reshape(len(columns), len(histories)).T

    def extend(self, histories: Ids, words: Ids, waiting: Ids) -> tuple[Ids, Floats]:
        """The history after each word, and the word's log probability.

        Only these histories, their children and those that are `waiting` may be extended later.
        """
        bare = np.unique(histories[self._rows[histories] == _NO_ROW])
        self._give_states(bare, histories, waiting)
        known = len(self._index)
        children = self._index.row_ids(np.stack([histories, words], axis=1))
        if (count := len(self._index)) > known:
            self._parents, self._words, self._log_probs, self._rows = (
                with_room(column, count)
                for column in (self._parents, self._words, self._log_probs, self._rows)
            )
            self._parents[children], self._words[children] = histories, words
            new = slice(known, count)
            self._rows[new] = _NO_ROW
            parents, rows = np.unique(self._parents[new], return_inverse=True)
            self._log_probs[new] = self._model.log_probs(
                self._states[self._rows[parents]], self._words[new], rows.astype(np.int32)
            )
        return children, self._log_probs[children]

    def _give_states(self, bare: Ids, *needed: Ids) -> None:
        if not len(bare):
            return
        if self._used + len(bare) > len(self._states):
            self._make_room(len(bare), np.concatenate(needed))
        rows: Indices = np.arange(self._used, self._used + len(bare))
        before = self._states[self._rows[self._parents[bare]]]
        self._states[rows] = self._model.advance(before, self._words[bare])
        self._rows[bare], self._owners[rows] = rows, bare
        self._used += len(bare)

    def _make_room(self, wanted: int, needed: Ids) -> None:
        """Keep the states of the `needed` histories, or of the parents of those that have none."""
        kept = np.unique(np.where(self._rows[needed] == _NO_ROW, self._parents[needed], needed))
        if (len(kept) + wanted) * self._states[0].nbytes > MAX_STATE_BYTES:
            raise SearchTooLargeError(f"needs over {MAX_STATE_BYTES >> 30} GiB of model states")
        states = self._states[self._rows[kept]]
        self._rows[self._owners[: self._used]] = _NO_ROW
        if (size := 2 * len(kept) + wanted) > len(self._states):
            self._states = np.empty((size, states.shape[1]), np.float32)
            self._owners = np.empty(size, np.int32)
        self._used = len(kept)
        self._states[: self._used], self._owners[: self._used] = states, kept
        self._rows[kept] = np.arange(self._used)
