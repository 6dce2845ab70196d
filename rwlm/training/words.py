"""Choosing the vocabulary of a new model, and its word classes."""

import numpy as np

from rwlm.arrays import Indices
from rwlm.config import Config
from rwlm.training.corpus import Corpus
from rwlm.vocabulary import Vocabulary


def choose_vocabulary(config: Config, corpus: Corpus) -> Vocabulary:
    return Vocabulary.from_counts(
        corpus.word_counts(), config.max_words, config.min_count, config.unknown
    )


def choose_classes(
    config: Config, corpus: Corpus, vocabulary: Vocabulary
) -> tuple[Vocabulary, tuple[int, ...]]:
    """The vocabulary sorted by class, and the class sizes. `corpus` has `vocabulary`'s ids."""
    labels = frequency_bins(corpus.counts, config.num_classes or round(len(vocabulary) ** 0.5))
    words = [vocabulary.words[index] for index in np.argsort(labels, kind="stable")]
    sizes = np.unique(labels, return_counts=True)[1]
    return Vocabulary(words, vocabulary.end, vocabulary.unknown), tuple(sizes.tolist())


def frequency_bins(counts: Indices, bins: int) -> Indices:
    """Each word's class, such that classes hold equal sums of the square roots of counts."""
    order = np.argsort(-counts, kind="stable")
    mass = np.sqrt(counts[order] + 1)
    labels = np.empty(len(counts), np.int64)
    labels[order] = (np.cumsum(mass) - mass) / mass.sum() * bins
    return labels
