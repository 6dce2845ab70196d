"""Choosing the vocabulary of a new model, and its word classes."""

import logging
import re

import numpy as np

from rwlm.arrays import Ids
from rwlm.config import Config
from rwlm.errors import FormatError
from rwlm.formats.rwthlm.vocabulary import BOUNDARY
from rwlm.formats.word_lists import read_classes, read_words
from rwlm.text import SENTENCE_END
from rwlm.training.clustering import exchange_classes
from rwlm.training.corpus import Corpus
from rwlm.vocabulary import Vocabulary

_MARKER = re.compile(r"<s>|<sb>|<eps>|#[0-9]+")  # other tools list these, but they are not words
_log = logging.getLogger("rwlm")


def choose_vocabulary(config: Config, corpus: Corpus) -> Vocabulary:
    counts = corpus.word_counts()
    if config.vocab is None:
        return Vocabulary.from_counts(counts, config.max_words, config.min_count, config.unknown)
    words = read_words(config.vocab, config.encoding)
    listed = {w: counts.get(w, 0) for w in words if w in counts or not _MARKER.fullmatch(w)}
    if counts.keys().isdisjoint(listed.keys() - {SENTENCE_END, config.unknown}):
        raise FormatError(
            f"{config.vocab}: has none of the training text's words",
            hint="Check that both have the same case and encoding.",
        )
    listed |= {word: counts.get(word, 0) for word in (SENTENCE_END, config.unknown)}
    min_count = config.min_count if config.min_count > 1 else 0  # listed words need not occur
    vocabulary = Vocabulary.from_counts(listed, config.max_words, min_count, config.unknown)
    if missing := sum(count for word, count in counts.items() if word not in vocabulary):
        _log.info(f"{missing / len(corpus):.2%} of the training tokens are not in the vocabulary")
    return vocabulary


def choose_classes(
    config: Config, corpus: Corpus, vocabulary: Vocabulary
) -> tuple[Vocabulary, tuple[int, ...]]:
    """The vocabulary sorted by class, and the class sizes. `corpus` has `vocabulary`'s ids."""
    if config.classes is None:
        count = config.num_classes or round(len(vocabulary) ** 0.5)
        labels = exchange_classes(corpus.tokens, corpus.counts, count)
    else:
        labels = _listed_classes(config.classes, config, vocabulary)
    words = [vocabulary.words[index] for index in np.argsort(labels, kind="stable")]
    sizes = np.unique(labels, return_counts=True)[1]
    return Vocabulary(words, vocabulary.end, vocabulary.unknown), tuple(sizes.tolist())


def _listed_classes(path: str, config: Config, vocabulary: Vocabulary) -> Ids:
    """Unlisted end and unknown tokens get a class each, and other unlisted words share one."""
    classes = read_classes(path, config.class_format, config.encoding)
    if BOUNDARY in classes and BOUNDARY not in vocabulary:
        classes.setdefault(vocabulary.end, classes[BOUNDARY])
    special = {vocabulary.end, vocabulary.unknown}
    ordinary = [word for word in vocabulary.words if word not in special]
    if unlisted := [word for word in ordinary if word not in classes]:
        if len(unlisted) == len(ordinary):
            raise FormatError(
                f"{path}: gives a class to none of the vocabulary's words",
                hint="Check its case and encoding, and name its format with --class-format.",
            )
        _log.warning(
            f"{path}: {len(unlisted):,} of {len(ordinary):,} words, such as {unlisted[0]!r}, "
            "have no class. They will share a new one."
        )
    for word in special:
        classes.setdefault(word, f" {word}")  # no label in a file has a space
    numbers: dict[str | None, int] = {}
    labels = [numbers.setdefault(classes.get(word), len(numbers)) for word in vocabulary.words]
    return np.array(labels, np.int32)
