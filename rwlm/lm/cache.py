"""The neural cache (Grave, Joulin and Usunier, 2017): words that followed like states lately."""

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels.packing import Kind
from rwlm.nn import products

_BLOCK = 256  # tokens compared with the past at a time


class NeuralCache:
    """P(w) is the share of exp(sharpness * cos(h, h_i)) that goes to past states h_i followed by w.

    It remembers the last `size` tokens that it was given.
    """

    def __init__(self, size: int, weight: float, sharpness: float, width: int) -> None:
        self._size, self._weight, self._sharpness = size, weight, sharpness
        self._directions: Floats = np.empty((0, width), np.float32)
        self._words: Ids = np.empty(0, np.int32)

    def mixed(self, log_probs: Floats, outputs: Floats, words: Ids) -> Floats:
        """Mix in the cache, given the `log_probs` of `words` that came from `outputs`."""
        lengths = np.linalg.norm(outputs, axis=1, keepdims=True)
        directions = np.concatenate([self._directions, outputs / np.maximum(lengths, 1e-20)])
        seen, before = np.concatenate([self._words, words]), len(self._words)
        cached = np.exp(log_probs, dtype=np.float64)  # which stands while the cache is empty
        for first in range(max(before, 1), len(seen), _BLOCK):
            now = slice(first, min(first + _BLOCK, len(seen)))
            past = slice(max(0, first - self._size), now.stop - 1)
            scores = products.dot_products(directions[now], directions[past], Kind.FLOAT32)
            ages = np.arange(now.start, now.stop)[:, None] - np.arange(past.start, past.stop)
            scores *= self._sharpness
            scores[(ages < 1) | (ages > self._size)] = -np.inf
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            hits = scores.sum(axis=1, where=seen[now, None] == seen[past])
            cached[now.start - before : now.stop - before] = hits / scores.sum(axis=1)
        self._directions, self._words = directions[-self._size :], seen[-self._size :]
        with np.errstate(divide="ignore"):
            from_cache = np.log(self._weight * cached)
        return np.logaddexp(np.log1p(-self._weight) + log_probs, from_cache).astype(np.float32)
