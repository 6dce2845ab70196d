"""Making vocabulary files and class files from text."""

from collections.abc import Iterator

import numpy as np

from rwlm.config import Config
from rwlm.training.clustering import exchange_classes, frequency_bins
from rwlm.training.corpus import Corpus
from rwlm.training.job import read_texts
from rwlm.training.words import choose_vocabulary


def read_corpus(config: Config) -> Corpus:
    """`config.train`, in the ids of the vocabulary that training would choose."""
    corpus = read_texts(config.train, config)
    corpus.recode(choose_vocabulary(config, corpus))
    return corpus


def vocabulary_lines(corpus: Corpus, with_counts: bool) -> Iterator[str]:
    for word, count in corpus.word_counts().items():
        yield f"{word}\t{count}\n" if with_counts else f"{word}\n"


def class_lines(corpus: Corpus, count: int, method: str) -> Iterator[str]:
    """By class, and within one the most frequent word first."""
    if method == "exchange":
        classes = exchange_classes(corpus.tokens, corpus.counts, count)
    else:
        classes = frequency_bins(corpus.counts, count)
    for word in np.lexsort((-corpus.counts, classes)):
        yield f"{corpus.words[word]}\t{classes[word]}\n"
