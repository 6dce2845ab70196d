"""Choosing the narrowest number types that keep a model's log probabilities within 0.01."""

from rwlm.lm.neural import NeuralModel
from rwlm.nn.network import Network
from rwlm.nn.precision import fastest
from rwlm.vocabulary import Vocabulary


def calibrated(
    network: Network, vocabulary: Vocabulary, context: str, precision: str
) -> NeuralModel:
    return NeuralModel(network, vocabulary, context, fastest(network, precision))
