"""Small random networks, and a float64 LSTM language model written straight from the equations."""

import numpy as np

from rwlm.formats.model_file import StoredModel
from rwlm.nn.network import Architecture, Network
from rwlm.vocabulary import Vocabulary


def random_model(layers, words=23, output="full", tie=False, sizes=(), deviation=0.3, seed=0):
    """Its words are </s>, <unk>, w2, w3 and so on."""
    if output == "classes" and not sizes:
        sizes = (1, 3, 1, words - 7, 2)
    network = Network(Architecture(layers, words, output, tie, sizes))
    rng = np.random.default_rng(seed)
    for parameter in network.parameters:
        parameter.value[...] = rng.normal(0, deviation, parameter.shape)
    return StoredModel(network, Vocabulary(["</s>", "<unk>", *(f"w{i}" for i in range(2, words))]))


def random_sentences(count, words=23, longest=12, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, longest + 1, count)
    return [[f"w{i}" for i in rng.integers(2, words, length)] for length in lengths]


def weights_of(network):
    return {p.name: p.value.astype(np.float64) for p in network.parameters}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x):
    return x - np.logaddexp.reduce(x)


def reference_outputs(weights, inputs):
    """(T, H): the top of a stack of LSTMs, with or without peepholes, from a zero state."""
    xs, layer = weights["embedding"][inputs], 1
    while f"layer{layer}.gates.input" in weights:
        w, u, b = (weights[f"layer{layer}.gates.{part}"] for part in ("input", "recurrent", "bias"))
        pi, pf, po = (weights.get(f"layer{layer}.peephole_{gate}", 0) for gate in "ifo")
        h = c = np.zeros(u.shape[1])
        outputs = []
        for x in xs:
            i, f, g, o = np.split(w @ x + u @ h + b, 4)
            c = sigmoid(f + pf * c) * c + sigmoid(i + pi * c) * np.tanh(g)
            h = sigmoid(o + po * c) * np.tanh(c)
            outputs.append(h)
        xs, layer = np.array(outputs), layer + 1
    return xs


def reference_distribution(weights, sizes, h):
    logits = weights.get("output.weight", weights["embedding"]) @ h + weights["output.bias"]
    if not sizes:
        return log_softmax(logits)
    classes = log_softmax(weights["output.class_weight"] @ h + weights["output.class_bias"])
    groups = np.split(logits, np.cumsum(sizes)[:-1])
    return np.concatenate(
        [c + log_softmax(group) for c, group in zip(classes, groups, strict=True)]
    )


def reference_log_probs(weights, sizes, ids):
    """Of each of a sentence's ids, the last of which is 0, the sentence end."""
    outputs = reference_outputs(weights, [0, *ids[:-1]])
    pairs = zip(outputs, ids, strict=True)
    return np.array([reference_distribution(weights, sizes, h)[word] for h, word in pairs])
