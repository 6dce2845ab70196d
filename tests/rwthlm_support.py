"""Calling `rwlm rwthlm` in this process, and rwthlm's equations and file layout in float64."""

import math
import re
import struct
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from rwlm.cli.commands.rwthlm import command
from tests.networks import log_softmax, sigmoid

ACTIVATIONS = {"l": np.tanh, "r": np.tanh, "L": sigmoid, "R": sigmoid}
LABELS = {"a": 7, "b": 2, "c": 7, "<sb>": 2, "d": 10, "e": 7, "<unk>": 9}
SENTENCES = [list("abcab"), list("d"), list("abe"), list("ccad"), list("ab")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a folder that holds `vocab` and `text`."""
    monkeypatch.chdir(tmp_path)
    Path("vocab").write_text("".join(f"{word} {label}\n" for word, label in LABELS.items()))
    Path("text").write_text("".join(" ".join(words) + "\n" for words in SENTENCES))


def rwthlm(*arguments):
    """Strings are split at spaces."""
    words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
    command.main(words, standalone_mode=False)


def token_lines(output):
    """The word, the probability and its log10 in each line that --verbose prints."""
    pattern = r"^\tp\( (\S+) \| \.\.\. \) \t = \[1gram\] (\S+) \[ (\S+) \]$"
    return [(w, float(p), float(log)) for w, p, log in re.findall(pattern, output, re.MULTILINE)]


def contents(path, real=8):
    """The epoch count, the learning rate, the best perplexity, and all other numbers."""
    data = Path(path).read_bytes()
    numbers = np.frombuffer(data, f"<f{real}", offset=4)
    return struct.unpack_from("<i", data)[0], numbers[0], numbers[1], numbers[2:]


class Reference:
    """A random network. `numbers` is the file after its header; all arrays are views of it."""

    def __init__(self, fields, labels, bias=True):
        sizes = Counter(labels.values())
        self.words = sorted(labels, key=lambda word: (sizes[labels[word]], labels[word]))
        order = list(dict.fromkeys(labels[word] for word in self.words))
        self.classes = [[word for word in self.words if labels[word] == k] for k in order]
        self.numbers, self._used = np.random.default_rng(0).normal(0, 0.4, 20_000), 0
        self.velocity_of = {}  # by index into `numbers`
        self.layers, below = [], 0
        for field in fields.split("-"):
            kind, width = field[0], int(field[1:])
            layer = {"kind": kind, "width": width, "R": np.zeros((width, width)), "b": 0}
            if not below:
                self.history = int(kind) if kind.isdigit() else 1
                self.embedding = self._take(width // self.history, len(labels)).T
                layer["b"] = self._take(width // self.history) if bias else 0
            elif kind == "m":
                layer["W"], layer["R"] = (
                    self._moving(4, width, below),
                    self._moving(4, width, width),
                )
                layer["p"] = self._moving(3, width)
                layer["b"] = self._moving(4, width) if bias else [0] * 4
            else:
                [layer["W"]] = self._moving(1, width, below)
                [layer["b"]] = self._moving(1, width) if bias else [0]
            if kind in "rR":
                [layer["R"]] = self._moving(1, width, width)
            self.layers.append(layer)
            below = width
        shared = [(k, len(group)) for k, group in enumerate(self.classes) if len(group) > 1]
        [self.A] = self._moving(1, len(order), below)
        self.U = {k: self._take(size, below) for k, size in shared}
        [self.a] = self._moving(1, len(order)) if bias else [0]
        self.e = {k: self._take(size) if bias else 0 for k, size in shared}
        self.numbers = self.numbers[: self._used]

    def _take(self, *shape):
        self._used += math.prod(shape)
        return self.numbers[self._used - math.prod(shape) : self._used].reshape(shape, order="F")

    def _moving(self, count, *shape):
        start, arrays = self._used, [self._take(*shape) for _ in range(count)]
        size = self._used - start
        self._take(size)[:] *= 0.02
        self.velocity_of |= {index: index + size for index in range(start, start + size)}
        return arrays

    def write(self, path, epochs=1, rate=0.05, best=1e6, real=8):
        numbers = np.array([rate, best, *self.numbers], f"<f{real}")
        Path(path).write_bytes(struct.pack("<i", epochs) + numbers.tobytes())

    def log_probs(self, sequence, feedforward=False):
        """Of each word after the first."""
        ids, results = [self.words.index(word) for word in sequence], []
        for t, word in enumerate(sequence[1:]):
            if t == 0 or feedforward:
                states = [np.zeros((2, layer["width"])) for layer in self.layers]
            x = [self.embedding[ids[max(t - age, 0)]] for age in range(self.history)]
            for layer, state in zip(self.layers, states, strict=True):
                x = _step(layer, x, state)
            [k] = [k for k, group in enumerate(self.classes) if word in group]
            results.append(log_softmax(self.A @ x + self.a)[k])
            if k in self.U:
                results[-1] += log_softmax(self.U[k] @ x + self.e[k])[self.classes[k].index(word)]
        return np.array(results)

    def update(self, loss, rate, momentum):
        """One step, with the gradient of `loss()` by forward differences."""
        numbers, velocities, base = self.numbers, set(self.velocity_of.values()), loss()
        steps = {}
        for index in set(range(len(numbers))) - velocities:
            numbers[index] += 1e-7
            steps[index] = -rate * (loss() - base) / 1e-7
            numbers[index] -= 1e-7
        for index, step in steps.items():
            if index in self.velocity_of:
                step += numbers[self.velocity_of[index]]
                numbers[self.velocity_of[index]] = momentum * step
            numbers[index] += step


def _step(layer, x, state):
    h, c = state
    if layer["kind"] == "m":
        g, i, f, o = (w @ x + r @ h + b for w, r, b in zip(*map(layer.get, "WRb"), strict=True))
        pi, pf, po = layer["p"]
        c[:] = sigmoid(i + pi * c) * np.tanh(g) + sigmoid(f + pf * c) * c
        h[:] = sigmoid(o + po * c) * np.tanh(c)
    else:
        z = layer["W"] @ x + layer["b"] if "W" in layer else (np.array(x) + layer["b"]).ravel()
        h[:] = ACTIVATIONS.get(layer["kind"], lambda z: z)(z + layer["R"] @ h)
    return h
