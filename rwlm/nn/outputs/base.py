"""What every output layer offers."""

from abc import ABC, abstractmethod

import numpy as np

from rwlm.arrays import Floats, Ids, Indices
from rwlm.kernels.packing import Kind
from rwlm.nn import products
from rwlm.nn.parameters import Parameter


class Output(ABC):
    """In all methods x is (N, H), contiguous, and `kind` is the number type of the products."""

    weight: Parameter  # (V, H)
    bias: Parameter | None  # (V,)

    @abstractmethod
    def start_from_unigram(self, counts: Indices) -> None:
        """Set the biases so that, with zero weights, words have their smoothed frequencies."""

    @abstractmethod
    def log_probs(self, x: Floats, rows: Ids, words: Ids, kind: Kind) -> Floats:
        """log P(words[n] | x[rows[n]])"""

    @abstractmethod
    def distribution(self, x: Floats, kind: Kind) -> Floats:
        """(N, V) log probabilities."""

    @abstractmethod
    def learn(
        self, x: Floats, targets: Ids, kind: Kind, scale: float, seed: int
    ) -> tuple[Floats, Floats]:
        """Add the gradients of -scale * sum(log P(targets)) to the parameters.

        Returns each target's log probability, and the gradient of x.
        """


def log_softmax(
    x: Floats, weight: Parameter, bias: Parameter | None, kind: Kind, group_starts: Indices
) -> Floats:
    """(N, V), normalised within each group of words."""
    logits = products.affine(products.as_left(x, kind), weight, bias, kind)
    starts, sizes = group_starts[:-1], np.diff(group_starts)
    logits -= np.maximum.reduceat(logits, starts, axis=1).repeat(sizes, axis=1)
    sums = np.add.reduceat(np.exp(logits), starts, axis=1, dtype=np.float64)
    logits -= np.log(sums).astype(np.float32).repeat(sizes, axis=1)
    return logits
