"""Chainer's links on a shrinking batch, and models like its ptb example's. See record.py."""

import io

import chainer
import numpy as np
from chainer import functions as F
from chainer import links as L
from record import LENGTHS, WORDS, B, D, H, T, V, normal


def saved(link):
    """Random weights, as `save_npz` names them."""
    for _, parameter in sorted(link.namedparams()):
        parameter.array[...] = normal(*parameter.shape)
    link.cleargrads()
    file = io.BytesIO()
    chainer.serializers.save_npz(file, link)
    file.seek(0)
    return dict(np.load(file))


def padded(rows):
    return F.pad_sequence(rows, T)


def stateful_lstm(link, x, c, h):
    link.set_state(c, h)
    steps = [link(x[: sum(length > t for length in LENGTHS), t]) for t in range(T)]
    return padded(F.transpose_sequence(steps)), link.c, link.h


def stateless_gru(link, x, h):
    rows = []
    for row, length in enumerate(LENGTHS):
        states = [h[row : row + 1]]
        for t in range(length):
            states.append(link(states[-1], x[row : row + 1, t]))
        rows.append(F.concat(states[1:], 0))
    return padded(rows), F.stack([row[-1] for row in rows])


def n_step(link, x, *states):
    rows = [x[row, :length] for row, length in enumerate(LENGTHS)]
    *finals, rows = link(*(state[None] for state in states[::-1]), rows)  # it takes h before c
    return padded(rows), *(final[0] for final in finals[::-1])


def cell_case(link, run, states):
    weights = saved(link)
    inputs = {"x": normal(B, T, D)} | {f"state{i}": normal(B, H) for i in range(states)}
    leaves = {name: chainer.Variable(value) for name, value in inputs.items()}
    outputs = dict(zip(["y", "state0", "state1"], run(link, *leaves.values()), strict=False))
    seeds = {name: normal(*value.shape) for name, value in outputs.items()}
    sum(F.sum(outputs[name] * seeds[name]) for name in seeds).backward()
    return {
        "w": weights,
        "in": inputs,
        "out": {name: value.array for name, value in outputs.items()},
        "seed": seeds,
        "dw": {name[1:]: parameter.grad for name, parameter in link.namedparams()},
        "din": {name: leaf.grad for name, leaf in leaves.items()},
    }


def model_case(lower, upper):
    model = chainer.Chain(embed=L.EmbedID(V, D), l1=lower, l2=upper, l3=L.Linear(H, V))
    weights = saved(L.Classifier(model))
    logits = [model.l3(upper(lower(model.embed(word[None])))) for word in WORDS.astype(np.int32)]
    return {"w": weights, "out": {"log_probs": F.log_softmax(F.concat(logits, 0)).array}}


def record():
    return chainer.__version__, {
        "lstm": cell_case(L.LSTM(D, H), stateful_lstm, 2),
        "stateless-gru": cell_case(L.StatelessGRU(D, H), stateless_gru, 1),
        "n-step-lstm": cell_case(L.NStepLSTM(1, D, H, 0), n_step, 2),
        "n-step-gru": cell_case(L.NStepGRU(1, D, H, 0), n_step, 1),
        "n-step-rnn": cell_case(L.NStepRNNTanh(1, D, H, 0), n_step, 1),
        "model-lstm": model_case(L.LSTM(D, H), L.LSTM(H, H)),
        "model-gru": model_case(L.GRU(D, H), L.GRU(H, H)),
    }
