"""Learning word classes from a text. Each function returns the class of each word id."""

import numpy as np
from tqdm import tqdm

from rwlm.arrays import Ids, Indices, starts_of
from rwlm.errors import UsageError
from rwlm.kernels.exchange import Side, exchange

MOST_CLASSES = 4096  # memory grows with the square of the number
_MOST_PASSES = 30
_ENOUGH = 1e-3  # a pass that improves the bigram perplexity by less than this share is the last
_PIECE_TOKENS = 2**22
_CALL_PAIRS = 2**26  # (word, class, class) triples in one kernel call, so that Ctrl-C is prompt


def frequency_bins(counts: Indices, bins: int) -> Ids:
    """Runs of words by falling count, with about equal sums of the square roots of their counts."""
    order = np.argsort(-counts, kind="stable")
    mass, ranks = np.sqrt(counts[order] + 1), np.arange(len(counts))
    wanted = ((np.cumsum(mass) - mass) / mass.sum() * min(bins, len(counts))).astype(np.int64)
    classes = np.empty(len(counts), np.int32)
    # A word that outweighs a whole bin must not leave the next one empty.
    classes[order] = ranks + np.minimum.accumulate(wanted - ranks)
    return classes


def exchange_classes(tokens: Ids, counts: Indices, count: int) -> Ids:
    """A local optimum of the likelihood of `tokens` under a class bigram model."""
    if count >= len(counts):
        return np.arange(len(counts), dtype=np.int32)
    if count > MOST_CLASSES:
        raise UsageError(
            f"exchange clustering learns at most {MOST_CLASSES} classes, not {count}",
            hint="Ask for fewer, or use `rwlm classes --method frequency`.",
        )
    order = np.argsort(-counts, kind="stable").astype(np.int32)
    classes = np.empty(len(counts), np.int32)
    classes[order] = np.arange(len(counts)) % count
    keys, times = _bigrams(tokens, len(counts))
    firsts, seconds = (ids.astype(np.int32) for ids in np.divmod(keys, len(counts)))
    loops = np.zeros(len(counts), np.int64)
    loops[firsts[firsts == seconds]] = times[firsts == seconds]
    left, right = (
        _side(words, neighbours, times, classes, count)
        for words, neighbours in [(seconds, firsts), (firsts, seconds)]
    )
    totals, gains = left.pairs.sum(axis=0), np.empty(count)
    small = np.arange(2.0**16)
    table = small * np.log(np.maximum(small, 1))

    seen = order[: np.count_nonzero(counts)]
    work = np.minimum(counts[seen], count).sum() * count
    parts = np.array_split(seen, 1 + work // _CALL_PAIRS)
    for _ in tqdm(range(_MOST_PASSES), "Clustering", unit="pass", disable=None, leave=False):
        gain = sum(
            exchange(part, counts, loops, left, right, classes, totals, table, gains)
            for part in parts
        )
        if gain < _ENOUGH * len(tokens):
            break
    return classes


def _bigrams(tokens: Ids, words: int) -> tuple[Indices, Indices]:
    """Each distinct first * words + second, and its count. The text is read as a ring."""
    keys, times = [], []
    for start in range(0, len(tokens), _PIECE_TOKENS):
        piece = tokens[start : start + _PIECE_TOKENS]
        before = np.append(tokens[start - 1], piece[:-1]).astype(np.int64)
        distinct, repeats = np.unique(before * words + piece, return_counts=True)
        keys.append(distinct)
        times.append(repeats)
        is_last = start + _PIECE_TOKENS >= len(tokens)
        if len(keys) > 1 and (is_last or sum(map(len, keys[1:])) > len(keys[0])):
            distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
            keys, times = [distinct], [np.bincount(places, np.concatenate(times)).astype(np.int64)]
    return keys[0], times[0]


def _side(words: Ids, neighbours: Ids, times: Indices, classes: Ids, count: int) -> Side:
    pairs = np.bincount(classes[neighbours] * count + classes[words], times, count * count)
    others = np.flatnonzero(words != neighbours)
    others = others[np.argsort(words[others], kind="stable")]
    return Side(
        starts=starts_of(np.bincount(words[others], minlength=len(classes))),
        neighbours=neighbours[others],
        counts=times[others],
        pairs=pairs.astype(np.int64).reshape(count, count),
        tally=np.zeros(count, np.int64),
        met=np.empty(count, np.int32),
    )
