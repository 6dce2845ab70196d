"""The two halves of log softmax(x W' + b)[word]: the word's logit, and the normaliser."""

import math
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Floats, Ids, Indices, positions_in_runs, starts_of
from rwlm.kernels import pool, rows
from rwlm.kernels import softmax as kernels
from rwlm.kernels.packing import NOTHING, Kind, Packed, empty_panels, empty_rows
from rwlm.kernels.softmax import BLOCK_WORDS, FIRST_SLOT, FIRST_TOKEN, TOKENS, WORDS, Slots
from rwlm.kernels.target import LANES
from rwlm.kernels.team import leader
from rwlm.kernels.threads import thread_count
from rwlm.nn import products
from rwlm.nn.parameters import Parameter

# In scoring, an int8 normaliser has the words above this probability recomputed in float32.
LIKELY = 0.01


class Normalisers(NamedTuple):
    """`log_sums` (N,), and what `Softmax.backward` needs."""

    log_sums: Floats
    x: Floats
    blocks: Indices
    slots: Slots
    kind: Kind


class Softmax:
    """One softmax for each group of words; group g is the rows from group_starts[g] on."""

    def __init__(
        self, weight: Parameter, bias: Parameter | None, group_starts: Indices | None = None
    ) -> None:
        self.weight, self.bias = weight, bias
        starts = np.array([0, weight.height]) if group_starts is None else group_starts
        counts = -(-np.diff(starts) // BLOCK_WORDS)
        self._groups = np.arange(len(counts)).repeat(counts)  # of each block
        ranks = np.arange(len(self._groups)) - starts_of(counts)[self._groups]
        first_words = starts[self._groups] + ranks * BLOCK_WORDS
        words = np.minimum(starts[self._groups + 1] - first_words, BLOCK_WORDS)
        panels = starts_of(-(-words // LANES))
        self._panels = int(panels[-1])
        self._blocks = np.zeros((len(words), 6), np.int64)
        self._blocks[:, :3] = np.column_stack([first_words, words, panels[:-1]])
        self._numbers = np.arange(len(words))

    def logits(self, x: Floats, chosen: Ids, words: Ids) -> Floats:
        """The logit of words[n] for x[chosen[n]], in float32."""
        out = np.empty(len(words), np.float32)
        bias = products.value_of(self.bias)
        rows.pair_logits(leader(), x, chosen, self.weight.value, bias, words, out)
        return out

    def logits_backward(self, x: Floats, words: Ids, dlogits: Floats, dx: Floats) -> None:
        """Add the gradients of the logits of words[n] for x[n], to dx and to the parameters."""
        rows.add_rows(leader(), self.weight.value, words, dlogits, dx, products.in_turn(len(x)))
        products.add_to_rows(self.weight, words, x, dlogits)
        if self.bias is not None:
            np.add.at(self.bias.touch(), words, dlogits)

    def normalise(
        self, x: Floats, kind: Kind, tokens: Indices | None = None, training_seed: int | None = None
    ) -> Normalisers:
        """The log sum of exp(logits) in each row's group.

        tokens         with several groups: how many rows of x belong to each, in order
        training_seed  given if `backward` will follow; it varies the rounding of probabilities
        """
        blocks, first_blocks = self._schedule(len(x), tokens)
        count = int(blocks[-1, FIRST_SLOT] + blocks[-1, TOKENS])
        training = training_seed is not None
        least_exact = math.log(LIKELY) if kind is Kind.INT8 and not training else math.inf
        kept_kind, kept = (kind if training else Kind.FLOAT32), training or least_exact < 0
        peaks, sums = pool.empty((2, count))
        slots = Slots(peaks, sums, empty_rows(kept_kind.left, count * kept, BLOCK_WORDS))
        team, bias = leader(), products.value_of(self.bias)
        log_sums = np.full(len(x), -np.inf, np.float32)
        kernels.exponentiate(
            team,
            products.as_left(x, kind),
            self._packed(kind, blocks if training else self._blocks),
            bias,
            blocks,
            slots,
            -math.inf if training else least_exact,
            log_sums,
            2 * (training_seed or 0) + 1,
            pool.empty((thread_count(), kernels.SCRATCH_ROWS * BLOCK_WORDS)),
        )
        exps = slots.exps.values if least_exact < 0 else x  # read only to recompute likely words
        weight = self.weight.value
        kernels.combine(
            team, blocks, first_blocks, peaks, sums, exps, least_exact, x, weight, bias, log_sums
        )
        return Normalisers(log_sums, x, blocks, slots, kind)

    def backward(self, normalisers: Normalisers, scale: float, seed: int) -> Floats:
        """Add the gradients of scale * sum(log_sums) to the parameters, and return that of x.

        `log_sums` may meanwhile have been raised by terms from outside this softmax.
        """
        log_sums, x, blocks, slots, kind = normalisers
        count, width = x.shape
        tasks = min(thread_count(), len(blocks))
        # Packing a block of weights costs about as much as eight tokens.
        cost = starts_of((blocks[:, TOKENS] + 8) * (blocks[:, WORDS] + LANES))
        parts = (cost[:-1] + cost[1:]).searchsorted(np.arange(tasks + 1) * 2 * cost[-1] / tasks)
        padded_width, depth = -(-width // LANES) * LANES, int(blocks[:, TOKENS].max())
        scratch = (
            empty_panels(kind.right, tasks * padded_width, BLOCK_WORDS),
            empty_panels(kind.right, tasks * padded_width, depth),
            empty_panels(kind.left, tasks * BLOCK_WORDS, depth),
        )
        if len(blocks) == len(self._blocks):
            add = self.weight.claim()
        else:
            words = positions_in_runs(blocks[:, kernels.FIRST_WORD], blocks[:, WORDS])
            add = self.weight.claim(words.astype(np.int32))
        shares = pool.empty((tasks * count, width))
        kernels.backpropagate(
            leader(),
            x,
            self.weight.value,
            blocks,
            slots,
            log_sums,
            float(scale),
            3 * seed + 1,
            parts,
            scratch,
            shares,
            self.weight.grad,
            add,
            NOTHING if self.bias is None else self.bias.touch(),
        )
        dx = shares[:count]
        if tasks > 1:
            products.scatter_add(dx, np.tile(products.in_turn(count), tasks - 1), shares[count:])
        return dx

    def _schedule(self, count: int, tokens: Indices | None) -> tuple[Indices, Ids]:
        """The blocks that have tokens, and each token's first block among them."""
        if tokens is None:
            blocks = self._blocks.copy()
            blocks[:, TOKENS], blocks[:, FIRST_SLOT] = count, self._numbers * count
            return blocks, np.zeros(count, np.int32)
        used = tokens[self._groups] > 0
        blocks, groups = self._blocks[used], self._groups[used]
        blocks[:, FIRST_TOKEN], blocks[:, TOKENS] = starts_of(tokens)[groups], tokens[groups]
        blocks[:, FIRST_SLOT] = starts_of(tokens[groups])[:-1]
        return blocks, groups.searchsorted(np.arange(len(tokens))).astype(np.int32).repeat(tokens)

    def _packed(self, kind: Kind, blocks: Indices) -> Packed:
        """Only `blocks` are sure to be filled. A small batch in training needs few of them."""
        if ("blocks", kind) not in self.weight.derived:
            packed = empty_panels(kind.right, self._panels * LANES, self.weight.shape[1])
            kernels.pack_blocks(leader(), self.weight.value, blocks, packed)
            if len(blocks) < len(self._blocks):
                return packed
            self.weight.derived["blocks", kind] = packed
        return self.weight.derived["blocks", kind]
