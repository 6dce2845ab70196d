"""Cutting a corpus into batches.

An epoch lays the text out as one ring, and B rows walk through equal stretches of it, T words a
step. With sentence context the ring's sentences are shuffled and a row's state returns to zero at
each sentence. So every batch is full, whatever the sentences' lengths, and a batch depends only on
the seed and its number.
"""

from typing import NamedTuple

import numpy as np

from rwlm.arrays import Flags, Ids, starts_of
from rwlm.nn.steps import Steps, lay_out, strand_count
from rwlm.training.corpus import Corpus


class Batch(NamedTuple):
    """Tokens in step order. The first B state rows are carried over, and the next B are zero.

    masks   (N,)  each token's place in the whole batch, which decides its dropout on any rank
    finals  (B,)  the state rows to carry on
    """

    inputs: Ids
    targets: Ids
    steps: Steps
    masks: Ids
    finals: Ids


class Batches:
    def __init__(
        self,
        corpus: Corpus,
        context: str,
        rows: int,
        length: int,
        seed: int,
        unknown_id: int,
        own_rows: slice = slice(None),
    ) -> None:
        """`own_rows` chooses some of each batch's rows, for a process that shares the work."""
        self._corpus, self._by_sentence, self._seed = corpus, context == "sentence", seed
        self._stretch = -(-len(corpus) // rows)
        self.per_epoch = -(-self._stretch // length)
        length = -(-self._stretch // self.per_epoch)
        self.tokens = rows * length  # in the whole batch
        self._numbers = np.arange(rows, dtype=np.int32)[own_rows]
        count = len(self._numbers)
        self._layout = lay_out(np.full(count, length), strand_count(count))
        self._rows = self._numbers[self._layout.rows]
        self._masks = (self._layout.times + self._rows * length).astype(np.int32)
        self._offsets = self._layout.times + self._rows * np.int64(self._stretch)
        self._length, self._epoch = length, -1
        self._unknown_id = unknown_id
        # A text with no unknown words teaches nothing about them. Words seen once are as common
        # as unseen ones will be (Good-Turing), so half the time they stand in for those.
        untaught = unknown_id >= 0 and corpus.counts[unknown_id] == 0
        self._stand_ins: Flags | None = corpus.counts == 1 if untaught else None

    def _begin(self, epoch: int) -> None:
        rng, starts = np.random.default_rng([self._seed, epoch]), self._corpus.starts
        self._epoch, self._rotation = epoch, rng.integers(len(self._corpus))
        if self._by_sentence:
            order = rng.permutation(len(starts) - 1)
            self._sources, self._ring_starts = starts[order], starts_of(np.diff(starts)[order])
        if self._stand_ins is not None:
            hidden = self._stand_ins & (rng.random(len(self._stand_ins)) < 0.5)
            self._ids = np.where(hidden, self._unknown_id, np.arange(len(hidden))).astype(np.int32)

    def __getitem__(self, number: int) -> Batch:
        epoch, step = divmod(number, self.per_epoch)
        if epoch != self._epoch:
            self._begin(epoch)
        count, tokens = len(self._numbers), self._corpus.tokens
        positions = (self._offsets + (self._rotation + step * self._length)) % len(tokens)
        (parents, levels), local_rows, times, finals = self._layout
        parents = np.where((times == 0) & (step > 0), parents, parents + count)
        if self._by_sentence:
            sentences = self._ring_starts.searchsorted(positions, "right") - 1
            within = positions - self._ring_starts[sentences]
            positions = self._sources[sentences] + within
            parents = np.where(within == 0, count + local_rows, parents)
        inputs, targets = tokens[positions - 1], tokens[positions]
        if self._stand_ins is not None:
            inputs, targets = self._ids[inputs], self._ids[targets]
        return Batch(inputs, targets, Steps(parents, levels), self._masks, finals + count)
