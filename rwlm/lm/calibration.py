"""Choosing the narrowest number types that keep a model's log probabilities within 0.01.

Rounding hurts weights with lopsided rows or huge entries, and dynamics that amplify small errors.
So each candidate first scores a short fixed probe beside float32, and its output layer's rounding
noise is bounded for all the words that the probe does not meet.
"""

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels import pool
from rwlm.kernels.packing import INT8_PEAK, INT16_LENGTH, Kind
from rwlm.lm.forest import Forest
from rwlm.lm.neural import NeuralModel
from rwlm.nn.network import Network
from rwlm.nn.precision import FLOAT32, fastest
from rwlm.nn.steps import lay_out
from rwlm.vocabulary import Vocabulary

_PROBE_ROWS, _PROBE_STEPS = 6, 64
# Limits on the probe's errors. A long text's worst error is about seven times their RMS, and their
# mean is the relative change in perplexity.
_MOST_RMS, _MOST_ERROR, _MOST_MEAN = 1.2e-3, 5e-3, 1.6e-4
# Limits on the standard deviation of any logit. With int8, likely words are recomputed.
_MOST_NOISE = {Kind.INT16: 1.5e-3, Kind.INT8: 0.08, Kind.FLOAT32: np.inf}


def calibrated(
    network: Network, vocabulary: Vocabulary, context: str, precision: str
) -> NeuralModel:
    narrowest, chosen = fastest(network, precision), FLOAT32
    if narrowest != FLOAT32:
        probe = _probe(network)
        outputs, exact = _score(NeuralModel(network, vocabulary, context, FLOAT32), probe)
        network.parameters.changed()  # frees the float32 packing
        for output in dict.fromkeys([narrowest.output, Kind.INT16, Kind.FLOAT32]):
            candidate = narrowest._replace(output=output)
            if not _logit_noise(network, outputs, output) < _MOST_NOISE[output]:
                continue
            errors = _score(NeuralModel(network, vocabulary, context, candidate), probe)[1] - exact
            figures = np.sqrt(np.mean(errors**2)), abs(errors).max(), abs(errors.mean())
            if np.less(figures, (_MOST_RMS, _MOST_ERROR, _MOST_MEAN)).all():
                chosen = candidate
                break
            network.parameters.changed()
        pool.release()
    return NeuralModel(network, vocabulary, context, chosen)


def _lengths(matrix: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", matrix, matrix))


def _probe(network: Network) -> Forest:
    """Words drawn by Zipf's law, and among them those with the longest vectors."""
    steps = lay_out(np.full(_PROBE_ROWS, _PROBE_STEPS)).steps
    evenly = np.arange(len(steps.parents)) * (5**0.5 - 1) / 2 % 1
    words: Ids = ((network.architecture.words + 1) ** evenly - 1).astype(np.int32)
    for place, table in enumerate((network.embedding, network.output.weight)):
        longest = np.argsort(_lengths(table.value))[-8:]
        words[7 + 20 * place :: 41][: len(longest)] = longest
    return Forest(words, *steps)


def _score(model: NeuralModel, probe: Forest) -> tuple[Floats, Floats]:
    """The top layer's outputs, and the log probabilities."""
    outputs = model.grow(model.start().repeat(_PROBE_ROWS, axis=0), probe, probe.words[:0])[0]
    return outputs, model.log_probs_after(outputs, probe.parents, probe.words)


def _logit_noise(network: Network, outputs: Floats, kind: Kind) -> float:
    """Rounding to multiples of s adds noise of deviation s / sqrt(12) to each entry."""
    weights = [p.value for p in network.parameters if p.name == "output.class_weight"]
    weights.append(network.output.weight.value)
    x_length, w_length = _lengths(outputs).max(), max(_lengths(w).max() for w in weights)
    x_step, w_step = x_length / INT16_LENGTH, w_length / INT16_LENGTH
    if kind is Kind.INT8:
        x_step = abs(outputs).max() / INT8_PEAK
        w_step = max(max(w.max(), -w.min()) for w in weights) / INT8_PEAK
    return float(np.hypot(x_step * w_length, w_step * x_length) / 12**0.5)
