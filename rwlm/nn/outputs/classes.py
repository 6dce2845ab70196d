"""P(word) = P(its class) * P(word | its class). The words of a class have consecutive ids."""

import numpy as np

from rwlm.arrays import Floats, Ids, Indices, starts_of
from rwlm.kernels.packing import Kind
from rwlm.nn import products
from rwlm.nn.outputs.base import Output, log_softmax
from rwlm.nn.outputs.full import FullOutput
from rwlm.nn.outputs.softmax import Softmax
from rwlm.nn.parameters import Parameter


class ClassOutput(Output):
    """A word that is alone in its class has a row in `weight`, which this layer never uses."""

    def __init__(
        self, weight: Parameter, bias: Parameter | None, classes: FullOutput, sizes: Indices
    ) -> None:
        self.weight, self.bias, self.classes = weight, bias, classes
        self.sizes, self.starts = sizes, starts_of(sizes)
        self.class_of = products.in_turn(len(sizes)).repeat(sizes)
        self.softmax = Softmax(weight, bias, self.starts)

    def start_from_unigram(self, counts: Indices) -> None:
        self.classes.start_from_unigram(np.add.reduceat(counts, self.starts[:-1]))
        if self.bias is not None:
            totals = np.add.reduceat(counts + 0.5, self.starts[:-1])
            self.bias.value[:] = np.log((counts + 0.5) / totals[self.class_of])

    def log_probs(self, x: Floats, rows: Ids, words: Ids, kind: Kind) -> Floats:
        classes = self.class_of[words]
        log_probs = self.classes.log_probs(x, rows, classes, kind)
        if len(shared := np.flatnonzero(self.sizes[classes] > 1)):
            keys = classes[shared].astype(np.int64) * len(x) + rows[shared]
            pairs, pair_of = np.unique(keys, return_inverse=True)  # (class, row), sorted by class
            tokens = np.bincount(pairs // len(x), minlength=len(self.sizes))
            grouped = products.gather(x, (pairs % len(x)).astype(np.int32))
            log_sums = self.softmax.normalise(grouped, kind, tokens).log_sums
            logits = self.softmax.logits(x, rows[shared], words[shared])
            log_probs[shared] += logits - log_sums[pair_of]
        return log_probs

    def distribution(self, x: Floats, kind: Kind) -> Floats:
        within = log_softmax(x, self.weight, self.bias, kind, self.starts)
        return within + self.classes.distribution(x, kind)[:, self.class_of]

    def learn(
        self, x: Floats, targets: Ids, kind: Kind, scale: float, seed: int
    ) -> tuple[Floats, Floats]:
        classes = self.class_of[targets]
        log_probs, dx = self.classes.learn(x, classes, kind, scale, seed)
        order = np.argsort(classes, kind="stable").astype(np.int32)
        if len(order := order[self.sizes[classes[order]] > 1]):
            grouped, words = products.gather(x, order), targets[order]
            tokens = np.bincount(classes[order], minlength=len(self.sizes))
            normalisers = self.softmax.normalise(grouped, kind, tokens, seed)
            logits = self.softmax.logits(x, order, words)
            log_probs[order] += logits - normalisers.log_sums
            dgrouped = self.softmax.backward(normalisers, scale, seed)
            dlogits = np.full(len(order), -scale, np.float32)
            self.softmax.logits_backward(grouped, words, dlogits, dgrouped)
            products.scatter_add(dx, order, dgrouped)
        return log_probs, dx
