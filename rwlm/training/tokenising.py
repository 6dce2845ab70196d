"""Choosing the tokeniser of a new model, and putting its texts into tokens."""

import logging
from itertools import pairwise
from pathlib import Path

from rwlm.config import Config
from rwlm.errors import FormatError
from rwlm.lm.tokeniser import Tokeniser
from rwlm.training.corpus import Corpus


def choose_tokeniser(config: Config, corpus: Corpus) -> Tokeniser:
    """`corpus` holds the training text's own words."""
    rule, subwords = config.normalise or "none", config.subwords
    if subwords is None:
        return Tokeniser(rule, None, config.unknown)
    if subwords.isdecimal():
        logging.getLogger("rwlm").info(f"Learning up to {int(subwords):,} subwords")
        whole_words = Tokeniser(rule, None, config.unknown)
        return whole_words.with_learnt_subwords(corpus.word_counts(), int(subwords))
    try:
        return Tokeniser(rule, Path(subwords).read_bytes(), config.unknown)
    except (OSError, ValueError) as error:
        raise FormatError(
            f"{subwords}: {getattr(error, 'strerror', error)}",
            hint="--subwords takes a number, or the .model file that SentencePiece wrote.",
        ) from error


def in_tokens(corpus: Corpus, tokeniser: Tokeniser, folder: Path) -> Corpus:
    """The same sentences, from a corpus that has not been recoded."""
    if not tokeniser:
        return corpus
    spellings = [tokeniser.tokens_of(word) for word in corpus.words]
    sentences = (
        corpus.tokens[first : last - 1].tolist() for first, last in pairwise(corpus.starts)
    )
    return Corpus(([token for i in ids for token in spellings[i]] for ids in sentences), folder)
