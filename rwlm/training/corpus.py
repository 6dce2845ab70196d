"""Training text as word ids in a mapped file, so that it is read once and may exceed memory."""

import itertools
import tempfile
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rwlm.arrays import Ids, Indices, starts_of
from rwlm.files import writing
from rwlm.memory import require_memory
from rwlm.text import SENTENCE_END
from rwlm.vocabulary import Vocabulary

_PIECE_TOKENS = 2**20


def _check_memory(words: int, sentences: int) -> None:
    """Leave room for the tables that counting and choosing a vocabulary will need."""
    require_memory(
        250 * words + 8 * sentences,
        f"a text with {words:,} distinct words in its first {sentences:,} sentences",
        hint="Replace its rarest words beforehand, or use a machine with more memory.",
    )


class Corpus:
    """Sentence s is tokens[starts[s] : starts[s + 1]], and its last token is a sentence end.

    words   what the ids stand for: at first the text's own words, and after `recode` a vocabulary's
    counts  of each id
    """

    def __init__(self, sentences: Iterable[list[str]], folder: Path | None = None) -> None:
        """The ids go to a nameless file in `folder`, which vanishes with the process."""
        ids: dict[str, int] = defaultdict(itertools.count().__next__)
        end, lengths, piece = ids[SENTENCE_END], array("i"), array("i")
        place = f"{folder or tempfile.gettempdir()}: the encoded text"
        with writing(place), tempfile.TemporaryFile(dir=folder) as file:
            for words in sentences:
                piece.extend(map(ids.__getitem__, words))
                piece.append(end)
                lengths.append(len(words) + 1)
                if len(piece) >= _PIECE_TOKENS:
                    file.write(piece)
                    del piece[:]
                    _check_memory(len(ids), len(lengths))
            file.write(piece)
            file.flush()
            mapped = np.memmap(file, np.int32, "r+") if lengths else np.empty(0, np.int32)
        self.tokens: Ids = np.asarray(mapped)
        self.starts = starts_of(np.frombuffer(lengths, np.int32))
        self.words = list(ids)
        self.counts: Indices = np.zeros(len(ids), np.int64)
        self.checksum = zlib.crc32("\n".join(self.words).encode())
        for tokens in self._pieces():
            self.counts += np.bincount(tokens, minlength=len(ids))
            self.checksum = zlib.crc32(tokens.data, self.checksum)

    def __len__(self) -> int:
        return len(self.tokens)

    def word_counts(self) -> dict[str, int]:
        return dict(zip(self.words, self.counts.tolist(), strict=True))

    def recode(self, vocabulary: Vocabulary) -> None:
        """Change to the ids of a vocabulary, which needs an unknown token if it lacks any word."""
        new_ids = vocabulary.encode(self.words)
        new_ids[self.words.index(SENTENCE_END)] = vocabulary.end_id
        for tokens in self._pieces():
            tokens[:] = new_ids[tokens]
        self.counts = np.bincount(new_ids, self.counts, len(vocabulary)).astype(np.int64)
        self.words = vocabulary.words

    def _pieces(self) -> Iterable[Ids]:
        return (self.tokens[at : at + _PIECE_TOKENS] for at in range(0, len(self), _PIECE_TOKENS))
