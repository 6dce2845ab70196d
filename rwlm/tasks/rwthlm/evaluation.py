"""rwthlm's perplexity, and its line for each token."""

import math
import sys
from collections.abc import Iterator

import numpy as np

from rwlm.arrays import Floats, starts_of
from rwlm.formats.rwthlm.vocabulary import Words
from rwlm.lm.calibration import calibrated
from rwlm.lm.scoring import FOREST_TOKENS, perplexity, score_tokens
from rwlm.nn.network import Network
from rwlm.tasks.rwthlm.feedforward import score_windows, windows_of
from rwlm.tasks.rwthlm.sequences import Sequences
from rwlm.tasks.rwthlm.settings import Settings
from rwlm.vocabulary import Vocabulary

_GROUP = 1024  # sequences whose states are held at once


def evaluate(network: Network, words: Words, text: Sequences, settings: Settings) -> float:
    """The perplexity. With --verbose, also prints the tokens, in the text's order."""
    vocabulary = Vocabulary(words.words, settings.map_sb, settings.map_unk)
    total, in_order = 0.0, text.chosen(np.argsort(text.firsts))
    for group, scores in _scored(network, vocabulary, in_order, settings):
        tokens, log_probs = text.tokens[group.positions()], scores.astype(np.float64)
        if settings.unk:
            log_probs[tokens == vocabulary.unknown_id] -= math.log(settings.num_oovs + 1)
        total += log_probs.sum()
        if settings.verbose:
            names = map(words.words.__getitem__, tokens.tolist())
            sys.stdout.writelines(map(_line, names, log_probs.tolist()))
    return perplexity(float(total), int(text.lengths.sum()))


def _scored(
    network: Network, vocabulary: Vocabulary, text: Sequences, settings: Settings
) -> Iterator[tuple[Sequences, Floats]]:
    model = calibrated(network, vocabulary, "stream", settings.precision)
    for group in text.batches(_GROUP):
        if settings.feedforward:
            windows = windows_of(network, group)
            parts = np.array_split(windows, 1 + len(windows) // FOREST_TOKENS)
            yield group, np.concatenate([score_windows(network, p, model.precision) for p in parts])
            continue
        contexts, states = text.tokens[group.firsts - 1], None
        if (contexts != vocabulary.end_id).any():
            zeros = np.zeros((len(contexts), model.start().shape[1]), np.float32)
            states = model.advance(zeros, contexts)
        tokens = text.tokens[group.positions()]
        yield group, score_tokens(model, tokens, starts_of(group.lengths), states)


def _line(word: str, log_prob: float) -> str:
    probability, log10 = math.exp(log_prob), log_prob / math.log(10)
    if probability < 5e-9 and math.isfinite(log10):  # from the logarithm, which cannot underflow
        shown = f"{10 ** (log10 % 1):.5f}e{math.floor(log10):03d}"
    else:
        shown = f"{probability:.8f}"
    return f"\tp( {word} | ... ) \t = [1gram] {shown} [ {log10:.5f} ]\n"
