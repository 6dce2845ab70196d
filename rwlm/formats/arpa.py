"""ARPA back-off models, as SRILM, KenLM, IRSTLM, Kaldi and the CMU tools write them."""

import logging
import math
import re
from pathlib import Path

import numpy as np

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats.fields import Fields
from rwlm.formats.lexicon import Lexicon
from rwlm.kernels.ngram import FIRST_WORD, START
from rwlm.lm.ngram import MAX_NGRAMS, NgramModel, NgramTrie
from rwlm.text import SENTENCE_END, SENTENCE_START, UNKNOWN, read_blocks
from rwlm.vocabulary import Vocabulary

MAX_ORDER = 64
_LOG10_ZERO = -99
_SPARE_NODES = 2**17  # the most that one block can add, so that a true header means no regrowth
_IRSTLM = "Convert it with IRSTLM's `compile-lm --text=yes`."
_LOOKALIKES = {
    b"mmap lm ": ("a KenLM binary", "Give the ARPA file that it was built from."),
    b"SRILM_BINARY_NGRAM": ("an SRILM binary", "Convert it with SRILM's `ngram -write-lm`."),
    b"Trie Language Model": ("a Sphinx binary", "Convert it to ARPA with Sphinx's lm_convert."),
    b"\0B<ConstArpaLm>": ("a Kaldi ConstArpaLm", "Give the ARPA file that it was built from."),
    b"blmt": ("an IRSTLM binary", _IRSTLM),
    b"Qblmt": ("an IRSTLM binary", _IRSTLM),
}
log = logging.getLogger("rwlm")


class NotArpaError(FormatError):
    """The file is no n-gram model of any kind that we can name."""


def read_arpa(path: PathLike, encoding: str = "utf-8") -> NgramModel:
    _refuse_lookalike(path)
    reader = _Reader(path)
    for first_line, block in read_blocks(path, encoding):
        if not reader.ended:  # read on all the same: a compressed file's checksum comes last
            reader.read(Fields(path, first_line, block))
    return reader.model()


def _refuse_lookalike(path: PathLike) -> None:
    if Path(path).is_file():  # a pipe can be read only once
        with open(path, "rb") as stream:
            head = stream.read(32)
        for magic, (kind, hint) in _LOOKALIKES.items():
            if head.startswith(magic):
                raise FormatError(f"{path}: is {kind}, not an ARPA file", hint)


class _Reader:
    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.started = self.ended = False
        self.order = 0  # of the section being read
        self.last_line = 0
        self.declared: dict[int, int] = {}
        self.found: dict[int, int] = {}
        self.positive = 0
        self.trie = NgramTrie(0)
        self.lexicon = Lexicon()
        # Ids are trie nodes. No field can hold the white space that stands for the other two.
        reserved = np.frombuffer(bytearray(f" {SENTENCE_START}\t".encode()), np.uint8)
        bounds = np.array([0, 1, len(reserved) - 1, len(reserved)])
        self.lexicon.ids(reserved, bounds[:-1], bounds[1:])

    def read(self, fields: Fields) -> None:
        if not len(fields):
            return
        self.last_line = fields.line_numbers[-1]
        marks = np.flatnonzero(fields.text[fields.starts[fields.firsts]] == ord("\\")).tolist()
        first = 0
        for mark in [*marks, len(fields)]:
            if self.order:
                self._entries(fields, first, mark)
            elif self.started:
                for line in range(first, mark):
                    self._count(fields, line)
            elif fields.line(0) in ("iARPA", "qARPA"):
                raise fields.error(0, f"is IRSTLM's {fields.line(0)} format, not ARPA", _IRSTLM)
            if mark < len(fields):
                self._mark(fields, mark)
            if self.ended:
                return
            first = mark + 1

    def _count(self, fields: Fields, line: int) -> None:
        text = fields.line(line)
        if match := re.fullmatch(r"ngram\s*(\d{1,9})\s*=\s*(\d{1,18})", text):
            self.declared[int(match[1])] = int(match[2])
        elif not text.startswith("#"):
            raise fields.error(line, f"expected `ngram N=COUNT` or \\1-grams:, not {text[:40]!r}")
        if sum(self.declared.values()) > MAX_NGRAMS or max(self.declared, default=0) > MAX_ORDER:
            raise fields.error(
                line,
                f"the limits are {MAX_NGRAMS:,} n-grams and order {MAX_ORDER}",
                hint="Prune the model, for example with SRILM's `ngram -prune`.",
            )

    def _mark(self, fields: Fields, line: int) -> None:
        text = fields.line(line)
        if not self.started:
            self.started = text == "\\data\\"
        elif text == "\\end\\":
            self.ended = True
        elif text == f"\\{self.order + 1}-grams:" and self.order < MAX_ORDER:
            if not self.order:
                self.trie = NgramTrie(sum(self.declared.values()) + _SPARE_NODES)
            self.order += 1
            self.found[self.order] = 0
        else:
            raise fields.error(line, f"expected \\{self.order + 1}-grams: or \\end\\, not {text}")

    def _entries(self, fields: Fields, first: int, last: int) -> None:
        order, firsts = self.order, fields.firsts[first:last]
        weighted = fields.sizes[first:last] == order + 2
        layout = f"A {order}-gram line is a log probability, {order} word(s) and perhaps a weight."
        if not (whole := weighted | (fields.sizes[first:last] == order + 1)).all():
            line = first + int(whole.argmin())
            raise fields.error(
                line,
                f"{fields.line(line)[:60]!r} is not a {order}-gram entry",
                hint=f"{layout} If this is the last line, the file was cut short.",
            )
        entries = np.zeros((len(firsts), 2))
        weights = firsts[weighted] + order + 1
        entries[:, 0] = fields.numbers(fields.starts[firsts], fields.ends[firsts], layout)
        entries[weighted, 1] = fields.numbers(fields.starts[weights], fields.ends[weights], layout)
        self.positive += int(np.count_nonzero(entries[:, 0] > 0))
        np.minimum(entries[:, 0], 0, out=entries[:, 0])
        entries[entries < -1e30] = _LOG10_ZERO
        if entries.max(initial=0) > 1e30:
            raise fields.error(first + int(entries[:, 1].argmax()), "the weight is infinite")

        spots = (firsts[:, None] + np.arange(1, order + 1)).ravel()
        words = self.lexicon.ids(fields.text, fields.starts[spots], fields.ends[spots])
        if order == 1:
            self.trie.extend_unigrams(len(self.lexicon))
        elif len(self.lexicon) > self.trie.unigrams:
            raise fields.error(
                first + int((words >= self.trie.unigrams).argmax()) // order,
                f"{self.lexicon.words()[self.trie.unigrams]!r} is not among the 1-grams",
                hint=f"{layout} Each word needs a 1-gram of its own.",
            )
        self.trie.add(words.reshape(-1, order), (entries * math.log(10)).astype(np.float32))
        self.found[order] += len(firsts)

    def model(self) -> NgramModel:
        if not self.started:
            raise NotArpaError(f"{self.path}: is not an ARPA file: no line reads \\data\\")
        if not self.ended:
            raise FormatError(
                f"{self.path}:{self.last_line}: the file stops before \\end\\, so it was cut short",
                hint="Copy or build the model again.",
            )
        words = self.lexicon.words()[FIRST_WORD:]
        for marker, listed in [
            (SENTENCE_START, self.trie.values[START, 0] > -np.inf),
            (SENTENCE_END, SENTENCE_END in words),
        ]:
            if not listed:
                raise FormatError(
                    f"{self.path}: {marker} is not among the 1-grams",
                    hint="Build the model from sentences marked with <s> and </s>.",
                )
        for order in sorted(self.declared.keys() | self.found.keys()):
            declared, found = self.declared.get(order, 0), self.found.get(order, 0)
            if declared != found:
                log.warning(f"{self.path}: has {found} {order}-grams; its header says {declared}")
        if self.positive:
            log.warning(f"{self.path}: {self.positive} log probabilities above 0 were read as 0")

        # The longest n-grams are no one's context, so their weights, if any, count for nothing.
        if self.order == 1:
            self.trie.values[: self.trie.unigrams, 1] = 0
        unknown = UNKNOWN if UNKNOWN in words or "<UNK>" not in words else "<UNK>"
        return NgramModel(Vocabulary(words, unknown=unknown), self.trie, self.order)
