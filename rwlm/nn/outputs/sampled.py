"""The full softmax, trained against a sample of the vocabulary that a batch shares."""

import numpy as np

from rwlm.arrays import Floats, Ids, Indices
from rwlm.kernels import pool
from rwlm.kernels.packing import Kind
from rwlm.nn import products
from rwlm.nn.outputs.full import FullOutput
from rwlm.nn.outputs.softmax import Softmax
from rwlm.nn.parameters import Parameter, constant


class SampledOutput(FullOutput):
    """`choose_negatives` must come before `learn`, whose log probabilities are estimates."""

    def choose_negatives(self, counts: Indices, samples: int) -> None:
        """Include each word with probability min(1, k * count^0.75), `samples` in all."""
        weights = (counts + 1.0) ** 0.75
        self._samples = min(samples, len(counts))
        ranked = np.sort(weights)[::-1]
        tails = np.cumsum(ranked[::-1])[::-1][: self._samples]
        factors = (self._samples - np.arange(self._samples)) / tails  # k if the first i are certain
        certain = np.argmax(factors * ranked[: self._samples] <= 1 + 1e-9)
        inclusion = np.minimum(1, factors[certain] * weights)
        self._log_inclusion = np.log(inclusion).astype(np.float32)
        self._cumulative = np.cumsum(inclusion)
        shape = self._samples, self.weight.shape[1]
        self._negatives = Softmax(
            Parameter("negatives", shape, constant(0), 0, False),
            Parameter("negatives' bias", shape[:1], constant(0), 0, False),
        )

    def _draw(self, seed: int) -> Ids:
        """One draw from each unit of cumulative probability: a sorted sample of fixed size.

        A word astride two units may come twice; its expected count is its inclusion all the same.
        """
        points = np.arange(self._samples) + np.random.default_rng(seed).random(self._samples)
        return self._cumulative[:-1].searchsorted(points, "right").astype(np.int32)

    def learn(
        self, x: Floats, targets: Ids, kind: Kind, scale: float, seed: int
    ) -> tuple[Floats, Floats]:
        words, negatives = self._draw(seed), self._negatives
        weight, bias = negatives.weight, negatives.bias
        assert bias is not None
        weight.value = products.gather(self.weight.value, words)
        biases = 0 if self.bias is None else self.bias.value[words]
        bias.value = biases - self._log_inclusion[words]
        for parameter in weight, bias:
            parameter.grad = pool.empty(parameter.shape)
            parameter.derived.clear()
            parameter.forget_gradient()

        # The target joins the sum once: as a term of its own unless it was drawn.
        logits = self.softmax.logits(x, products.in_turn(len(x)), targets)
        logits -= self._log_inclusion[targets]
        drawn = words[words[:-1].searchsorted(targets)] == targets
        own_terms = np.where(drawn, np.float32(-np.inf), logits)
        normalisers = negatives.normalise(x, kind, training_seed=seed)
        log_sums = np.logaddexp(normalisers.log_sums, own_terms, out=normalisers.log_sums)

        dx = negatives.backward(normalisers, scale, seed)
        products.add_to_rows(self.weight, words, weight.grad)
        if self.bias is not None:
            np.add.at(self.bias.touch(), words, bias.grad)
        dlogits = (np.exp(own_terms - log_sums) - 1) * np.float32(scale)
        self.softmax.logits_backward(x, targets, dlogits, dx)
        return logits + self._log_inclusion[targets] - log_sums, dx
