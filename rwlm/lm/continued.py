"""Sentences that follow earlier ones."""

from collections.abc import Sequence

from rwlm.arrays import Floats, Ids
from rwlm.lm.base import LanguageModel, States
from rwlm.lm.forest import Forest
from rwlm.lm.scoring import encode_sentences, score_tokens


class Continued(LanguageModel):
    """`model`, with every sentence starting where `sentence` ends.

    Alternatives for the next sentence then share their prefixes, as they do from a fresh start.
    """

    def __init__(self, model: LanguageModel, sentence: Sequence[str]) -> None:
        self._start = model.start().copy()
        self._model: LanguageModel = model._model if isinstance(model, Continued) else model
        self.vocabulary = model.vocabulary
        score_tokens(self._model, *encode_sentences(model, [sentence]), self._start)

    def encode(self, words: Sequence[str]) -> Ids:
        return self._model.encode(words)

    def knows(self, word: str) -> bool:
        return self._model.knows(word)

    def start(self) -> States:
        return self._start

    def advance(self, states: States, words: Ids) -> States:
        return self._model.advance(states, words)

    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        return self._model.log_probs(states, words, rows)

    def distribution(self, states: States) -> Floats:
        return self._model.distribution(states)

    def score_forest(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        return self._model.score_forest(roots, forest, keep)
