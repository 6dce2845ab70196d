"""What `import rwlm` offers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rwlm.arrays import Floats
from rwlm.config import make_config
from rwlm.errors import RwlmError, UsageError
from rwlm.files import PathLike
from rwlm.formats.frameworks.cells import import_cell
from rwlm.kernels.threads import set_threads
from rwlm.lm.base import LanguageModel
from rwlm.lm.scoring import encode_sentences, score_sentences, score_tokens
from rwlm.tasks.loading import open_model
from rwlm.text import sentence_words

__all__ = ["Model", "RwlmError", "import_cell", "load", "set_threads", "train"]
Sentence = str | Sequence[str]  # a line of text, or its words


class Model:
    """A model to score with, from any number of threads. `lm` is its step-by-step interface."""

    def __init__(self, lm: LanguageModel) -> None:
        self.lm = lm

    def score(self, sentences: Iterable[Sentence]) -> list[float]:
        """The natural-log probability of each sentence on its own, its end included."""
        return score_sentences(self.lm, _words_of(sentences)).tolist()

    def score_words(self, sentences: Iterable[Sentence]) -> list[Floats]:
        """For each sentence, the natural-log probability of each word and then of its end."""
        tokens, starts = encode_sentences(self.lm, _words_of(sentences))
        return np.split(score_tokens(self.lm, tokens, starts), starts[1:])[:-1]


def _words_of(sentences: Iterable[Sentence]) -> list[list[str]]:
    if isinstance(sentences, str):
        raise UsageError("expected a list of sentences", hint="For one, pass [sentence].")
    return [sentence_words(each if isinstance(each, str) else " ".join(each)) for each in sentences]


def load(path: PathLike, precision: str = "fast") -> Model:
    """Open an rwlm model or an ARPA file. `precision` is "fast" or "float32"."""
    return Model(open_model(path, precision))


def train(model: PathLike, config: PathLike | None = None, **options: Any) -> Model:
    """Do what `rwlm train` does, with its options as keywords, and return the best model."""
    from rwlm.training import run

    settings = make_config(config, **options)
    run.train(model, settings, config)
    return load(model, settings.precision)
