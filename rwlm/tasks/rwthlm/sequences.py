"""Text as rwthlm cuts it: sequences, each of which starts from a zero state."""

import logging
from array import array
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Ids, Indices, positions_in_runs, starts_of
from rwlm.errors import FormatError
from rwlm.formats.rwthlm.vocabulary import Words, read_fields
from rwlm.tasks.rwthlm.settings import Settings
from rwlm.text import SENTENCE_END, SENTENCE_START
from rwlm.vocabulary import NO_WORD


class Sequences(NamedTuple):
    """Sequence b predicts lengths[b] tokens from tokens[firsts[b]] on, each from those before.

    The token before the first is its context. `tokens` is a boundary token and then the text.
    """

    tokens: Ids
    firsts: Indices
    lengths: Indices

    def chosen(self, which: Indices | slice) -> "Sequences":
        return Sequences(self.tokens, self.firsts[which], self.lengths[which])

    def batches(self, size: int) -> Iterator["Sequences"]:
        return (self.chosen(slice(at, at + size)) for at in range(0, len(self.firsts), size))

    def positions(self) -> Indices:
        """Of the predicted tokens, sequence by sequence."""
        return positions_in_runs(self.firsts, self.lengths)


def _sentences(path: str, settings: Settings) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and words, without any marks of its own at its start and end."""
    ends = {SENTENCE_END} if settings.debug_no_sb else {SENTENCE_END, settings.map_sb}
    for number, words in read_fields(path, None):
        if words:
            yield number, words[words[0] == SENTENCE_START : -1 if words[-1] in ends else None]


def words_of(path: str, settings: Settings) -> Words:
    """The text's words as they first appear, then the boundary token, each in its own class."""
    seen: dict[str, None] = {}
    for _, words in _sentences(path, settings):
        seen.update(dict.fromkeys(words))
    seen.pop(settings.map_sb, None)
    if not seen:
        raise FormatError(f"{path}: has no words")
    return Words([*seen, settings.map_sb], (1,) * (len(seen) + 1))


def read_sequences(path: str, words: Words, settings: Settings) -> Sequences:
    ids = {word: index for index, word in enumerate(words.words)}
    unknown = ids.get(settings.map_unk, NO_WORD) if settings.unk else NO_WORD
    longest = longest_line = 0
    stream, lengths = array("i", [ids[settings.map_sb]]), array("q")
    for number, sentence in _sentences(path, settings):
        if not settings.debug_no_sb:
            sentence.append(settings.map_sb)
        encoded = list(map(ids.get, sentence, repeat(unknown)))
        if unknown == NO_WORD and NO_WORD in encoded:
            cure = "pass --unk" if settings.map_unk in ids else "train with it in the vocabulary"
            raise FormatError(
                f"{path}:{number}: {sentence[encoded.index(NO_WORD)]!r} is not in the vocabulary",
                hint=f"To score such words as {settings.map_unk}, {cure}.",
            )
        if len(encoded) > longest:
            longest, longest_line = len(encoded), number
        stream.extend(encoded)
        lengths.append(len(encoded))
    if len(stream) == 1:
        raise FormatError(f"{path}: has no sentences")
    needed = longest + (not settings.debug_no_sb)
    if settings.word_wrapping == "verbatim" and needed > settings.sequence_length:
        raise FormatError(
            f"{path}:{longest_line}: the sentence is too long for --word-wrapping verbatim",
            hint=f"The text needs --sequence-length {needed} or more.",
        )
    if blank := number - len(lengths):
        logging.getLogger("rwlm").warning(
            f"{path}: skipped {blank:,} blank lines, in each of which rwthlm repeated a word"
        )

    firsts, sizes = _wrap(np.frombuffer(lengths, np.int64), settings)
    if settings.debug_no_sb and settings.word_wrapping != "fixed":
        firsts, sizes = firsts + 1, sizes - 1
    if not (sizes > 0).any():
        raise FormatError(f"{path}: --debug-no-sb leaves no word to predict")
    return Sequences(np.frombuffer(stream, np.int32), firsts[sizes > 0] + 1, sizes[sizes > 0])


def _wrap(sentences: Indices, settings: Settings) -> tuple[Indices, Indices]:
    """Where each piece starts in the text, and its length, which may be zero or less."""
    most = settings.sequence_length - 1
    if settings.word_wrapping == "fixed":
        total = int(sentences.sum())
        count = min(settings.batch_size, total)
        lanes = starts_of(total // count + (np.arange(count) < total % count))
        firsts = lanes[:-1] + np.arange(0, lanes[1], most)[:, None]
        return firsts.ravel(), np.minimum(lanes[1:] - firsts, most).ravel()
    pieces = sentences if settings.word_wrapping == "verbatim" else _concatenate(sentences, most)
    return starts_of(pieces)[:-1], pieces


def _concatenate(sentences: Indices, most: int) -> Indices:
    pieces = [0]
    for length in sentences.tolist():
        if length <= most < pieces[-1] + length:
            pieces.append(0)
        pieces[-1] += length
        while pieces[-1] > most:
            pieces[-1:] = most, pieces[-1] - most
    return np.array(pieces)
