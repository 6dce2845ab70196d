"""Every cell in float64, written from its published equations, and sharing no code with rwlm.

A reference takes the weights, one input, a list of states and a score (None: its own), and returns
the output and the new states.
"""

from functools import partial

import numpy as np

from rwlm import nn
from tests.networks import sigmoid


def affine(w, name, x=None, h=None):
    total = w.get(f"{name}.bias", 0)
    for part, vector in ("input", x), ("recurrent", h):
        if vector is not None:
            total = total + w[f"{name}.{part}"] @ vector
    return total


def lstm(w, x, states, a, forget_bias=0, cell_clip=np.inf, projection_clip=np.inf):
    c, h = states
    pi, pf, po = (w.get(f"peephole_{gate}", 0) for gate in "ifo")
    i, f, g, o = np.split(affine(w, "gates", x, h), 4)
    c = sigmoid(f + pf * c + forget_bias) * c + sigmoid(i + pi * c) * np.tanh(g)
    c = c.clip(-cell_clip, cell_clip)
    h = sigmoid(o + po * c) * np.tanh(c)
    if "projection.recurrent" in w:
        h = (w["projection.recurrent"] @ h).clip(-projection_clip, projection_clip)
    return h, [c, h]


def mogrifier(w, x, states, a):
    c, h = states
    f, g, o = np.split(affine(w, "gates", x, 2 * sigmoid(affine(w, "relevance", x)) * h), 3)
    c = sigmoid(f) * c + (1 - sigmoid(f)) * np.tanh(g)
    h = sigmoid(o) * np.tanh(c)
    return h, [c, h]


def gru(w, x, states, a):
    [h] = states
    xr, xu, xn = np.split(affine(w, "from_input", x), 3)
    hr, hu, hn = np.split(affine(w, "from_state", h=h), 3)
    r, u = sigmoid(xr + hr), sigmoid(xu + hu)
    h = u * h + (1 - u) * np.tanh(xn + r * hn)
    return h, [h]


def gru_before(w, x, states, a, kept=lambda u, a: u):
    [h] = states
    if "attention.bias" in w:
        a = sigmoid(affine(w, "attention", x, h))
    r, u = np.split(sigmoid(affine(w, "gates", x, h)), 2)
    h = kept(u, a) * h + (1 - kept(u, a)) * np.tanh(affine(w, "candidate", x, r * h))
    return h, [h]


def chainer_gru(w, x, states, a):
    h, started = states
    r, u, n = (started * w[f"late_{gate}"] for gate in "run")
    biases = {"gates.bias": np.concatenate([r, u]), "candidate.bias": n}
    h, _ = gru_before(w | {name: w[name] + late for name, late in biases.items()}, x, [h], a)
    return h, [h, np.ones_like(h)]


augru = partial(gru_before, kept=lambda u, a: 1 - a + a * u)
augru_code = partial(gru_before, kept=lambda u, a: (1 - a) * u)
agru = partial(gru_before, kept=lambda u, a: 1 - a)


def simple(w, x, states, a, activation=np.tanh):
    if "affine.input" in w:
        z = affine(w, "affine", x, *states)
    else:
        z = x + w.get("offset", 0) + sum(w["affine.recurrent"] @ h for h in states)
    return activation(z), [activation(z) for _ in states]


def history(w, x, states, a):
    started, *past = states
    window = [x] + [started * old + (1 - started) * x for old in past]
    return np.concatenate(window), [np.ones_like(x), *window[:-1]]


def cases(width):
    """By name: the cell, its reference, and whether it learns its own attention."""
    options = {"forget_bias": -0.7, "cell_clip": 0.6, "projection_clip": 0.3}
    relu = partial(simple, activation=lambda z: np.maximum(z, 0))
    return {
        "lstm": (nn.LSTM(width), lstm, False),
        "peephole-lstm": (nn.PeepholeLSTM(width, bias=False), lstm, False),
        "lstm with every setting": (
            nn.LSTM(width, peepholes=True, projection=width // 2 + 2, **options),
            partial(lstm, **options),
            False,
        ),
        "mogrifier": (nn.Mogrifier(width), mogrifier, False),
        "gru": (nn.GRU(width), gru, False),
        "gru-before": (nn.GRUBefore(width), gru_before, False),
        "chainer-gru": (nn.ChainerGRU(width), chainer_gru, False),
        "augru": (nn.AUGRU(width), augru, False),
        "augru-code": (nn.AUGRUCode(width), augru_code, False),
        "agru": (nn.AGRU(width), agru, False),
        "augru, own attention": (nn.AUGRU(width), augru, True),
        "augru-code, own attention": (nn.AUGRUCode(width), augru_code, True),
        "agru, own attention": (nn.AGRU(width), agru, True),
        "rnn": (nn.RNN(width), simple, False),
        "rnn, relu": (nn.RNN(width, "relu", bias=False), relu, False),
        "rnn without input weights": (
            nn.RNN(width, "sigmoid", input_weights=False),
            partial(simple, activation=sigmoid),
            False,
        ),
        "dense": (nn.Dense(width), simple, False),
        "dense, identity": (
            nn.Dense(width, "identity"),
            partial(simple, activation=np.copy),
            False,
        ),
        "history": (nn.History(3), history, False),
    }


def run(reference, weights, inputs, lengths, states, scores=None):
    """One row and one step at a time. Returns the outputs (B, T, H) and the final states."""
    outputs, finals = {}, [np.array(state, float) for state in states]
    for row, length in enumerate(lengths):
        own = [final[row] for final in finals]
        for t in range(length):
            a = None if scores is None else scores[row, t]
            outputs[row, t], own = reference(weights, inputs[row, t], own, a)
        for final, state in zip(finals, own, strict=True):
            final[row] = state
    padded = np.zeros((*inputs.shape[:2], len(next(iter(outputs.values())))))
    for place, output in outputs.items():
        padded[place] = output
    return padded, finals
