"""The words that a model knows, and their ids."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np

from rwlm.arrays import Ids
from rwlm.text import SENTENCE_END, UNKNOWN

NO_WORD = -1  # the id of every unknown word where the vocabulary has no token for them


class Vocabulary:
    """Distinct words in id order. `end` must be among them; `unknown` need not be."""

    def __init__(self, words: Iterable[str], end: str = SENTENCE_END, unknown: str = UNKNOWN):
        self.words = list(words)
        self.ids = {word: index for index, word in enumerate(self.words)}
        self.end, self.unknown = end, unknown
        self.end_id = self.ids[end]
        self.unknown_id = self.ids.get(unknown, NO_WORD)

    @classmethod
    def from_counts(
        cls,
        counts: Mapping[str, int],
        max_words: int | None = None,
        min_count: int = 1,
        unknown: str = UNKNOWN,
    ) -> "Vocabulary":
        """The most frequent words first. `max_words` includes the end and unknown tokens."""

        def rank(word: str) -> tuple[int, str]:
            return -counts.get(word, 0), word

        special = {SENTENCE_END, unknown}
        words = [word for word in counts.keys() - special if counts[word] >= min_count]
        words.sort(key=rank)
        if max_words is not None:
            del words[max_words - len(special) :]
        return cls(sorted([*words, *special], key=rank), unknown=unknown)

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.ids

    def encode(self, words: Sequence[str]) -> Ids:
        return np.fromiter(map(self.ids.get, words, repeat(self.unknown_id)), np.int32, len(words))
