"""One softmax over the whole vocabulary."""

import numpy as np

from rwlm.arrays import Floats, Ids, Indices, even_runs
from rwlm.kernels.packing import Kind
from rwlm.nn import products
from rwlm.nn.outputs.base import Output, log_softmax
from rwlm.nn.outputs.softmax import Softmax
from rwlm.nn.parameters import Parameter


class FullOutput(Output):
    def __init__(self, weight: Parameter, bias: Parameter | None) -> None:
        self.weight, self.bias = weight, bias
        self.softmax = Softmax(weight, bias)

    def start_from_unigram(self, counts: Indices) -> None:
        if self.bias is not None:
            self.bias.value[:] = np.log((counts + 0.5) / (counts + 0.5).sum())

    def log_probs(self, x: Floats, rows: Ids, words: Ids, kind: Kind) -> Floats:
        parts = self._parts(x, 2**23)
        log_sums = [self.softmax.normalise(x[part], kind).log_sums for part in parts]
        return self.softmax.logits(x, rows, words) - np.concatenate(log_sums)[rows]

    def distribution(self, x: Floats, kind: Kind) -> Floats:
        return log_softmax(x, self.weight, self.bias, kind, np.array([0, self.weight.height]))

    def learn(
        self, x: Floats, targets: Ids, kind: Kind, scale: float, seed: int
    ) -> tuple[Floats, Floats]:
        log_probs, dxs = self.softmax.logits(x, products.in_turn(len(x)), targets), []
        for part in self._parts(x, 2**25 * 4 // kind.left.itemsize):
            normalisers = self.softmax.normalise(x[part], kind, training_seed=seed + part.start)
            log_probs[part] -= normalisers.log_sums
            dxs.append(self.softmax.backward(normalisers, scale, seed + part.start))
        self.weight.derived.clear()  # the weights are about to change, and the memory is wanted
        dx = dxs[0] if len(dxs) == 1 else np.concatenate(dxs)
        self.softmax.logits_backward(x, targets, np.full(len(x), -scale, np.float32), dx)
        return log_probs, dx

    def _parts(self, x: Floats, logits: int) -> list[slice]:
        """Even runs of tokens with about this many logits: few enough for the cache and memory,
        and enough to pay for reading the weights."""
        return even_runs(len(x), -(-len(x) // min(max(logits // self.weight.height, 64), 1536)))
