"""DIEN (Zhou et al., arXiv:1809.03672) against a plain GRU, on generated click sequences.

A user has a few interests, each a topic. Within a topic the user's taste drifts from one style to
the next, and clicks on the topics are interleaved with stray ones. Will the user click a candidate?
That depends on the latest clicks on the candidate's topic, wherever they are in the history.

    python examples/dien.py [--steps N]
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rwlm import nn

Array = NDArray[Any]
Named = dict[str, Array]
TOPICS, STYLES, INTERESTS, LONGEST, WIDTH = 24, 4, 4, 40, 36


class Clicks(NamedTuple):
    """An item is topic * STYLES + style."""

    history: Array  # (B, T) items
    lengths: Array  # (B,)
    candidate: Array  # (B,) items
    clicked: Array  # (B,) 0 or 1


def generate(rng: np.random.Generator, users: int) -> Clicks:
    rows, shape = np.arange(users), (users, LONGEST)
    lengths = rng.integers(LONGEST // 2, LONGEST + 1, users)
    topics = rng.random((users, TOPICS)).argsort()[:, :INTERESTS]
    drift = (rng.random((*shape, INTERESTS)) < 0.03).cumsum(axis=1)
    styles = (rng.integers(STYLES, size=(users, 1, INTERESTS)) + drift) % STYLES
    liked = topics[:, None] * STYLES + styles  # (B, T, INTERESTS)
    history = np.take_along_axis(liked, rng.integers(INTERESTS, size=(*shape, 1)), 2)[..., 0]
    history = np.where(rng.random(shape) < 0.3, rng.integers(TOPICS * STYLES, size=shape), history)
    wanted, clicked = liked[rows, lengths - 1, 0], rng.integers(2, size=users)
    other = wanted - wanted % STYLES + (wanted + rng.integers(1, STYLES, users)) % STYLES
    return Clicks(history, lengths, np.where(clicked, wanted, other), clicked)


def attend(h: Array, query: Array, lengths: Array) -> tuple[Array, Callable[[Array], list[Array]]]:
    """A softmax of h . query over each row's steps, as (B, T, 1), and its backward pass."""
    energy = np.where(
        np.arange(h.shape[1]) < lengths[:, None], (h @ query[..., None])[..., 0], -1e9
    )
    a = np.exp(energy - energy.max(axis=1, keepdims=True))[..., None]
    a /= a.sum(axis=1, keepdims=True)

    def backward(da: Array) -> list[Array]:
        denergy = a * (da - (a * da).sum(axis=1, keepdims=True))
        return [denergy * query[:, None], (denergy.swapaxes(1, 2) @ h)[:, 0]]

    return a, backward


class Model:
    """GRU, then attention and AUGRU or a second GRU. The logit is final state . candidate."""

    def __init__(self, attentive: bool, rng: np.random.Generator) -> None:
        self.cells = {
            "lower": nn.RNNCell(nn.GRUBefore(WIDTH), WIDTH, seed=rng),
            "upper": nn.RNNCell((nn.AUGRU if attentive else nn.GRUBefore)(WIDTH), WIDTH, seed=rng),
        }
        # An item's vector is its topic's plus its style's.
        eye = np.eye(TOPICS + STYLES, dtype=np.float32)
        self.features = (eye[:TOPICS, None] + eye[None, TOPICS:]).reshape(-1, len(eye))
        self.tables = {
            "items": rng.standard_normal((len(eye), WIDTH), np.float32) * 0.5,
            "queries": rng.standard_normal((len(eye), WIDTH), np.float32) * 0.1,
            "targets": rng.standard_normal((len(eye), WIDTH), np.float32) * 0.1,
        }

    def __call__(self, clicks: Clicks) -> tuple[Array, Callable[[Array], dict[str, Named]]]:
        """The logits, and a function from their gradient to those of the weights."""
        seen, offered = self.features[clicks.history], self.features[clicks.candidate]
        lower = nn.dynamic_rnn(self.cells["lower"], seen @ self.tables["items"], clicks.lengths)
        scores, attend_backward = None, None
        if self.cells["upper"].takes_scores:
            query = offered @ self.tables["queries"]
            scores, attend_backward = attend(lower.outputs, query, clicks.lengths)
        upper = nn.dynamic_rnn(
            self.cells["upper"], lower.outputs, clicks.lengths, att_scores=scores
        )
        target = offered @ self.tables["targets"]

        def backward(dlogits: Array) -> dict[str, Named]:
            dupper = upper.backward(d_state=dlogits[:, None] * target)
            dh, dtables = dupper.inputs, {"targets": offered.T @ (dlogits[:, None] * upper.state)}
            if attend_backward:
                through_scores, dquery = attend_backward(dupper.att_scores)
                dh, dtables["queries"] = dh + through_scores, offered.T @ dquery
            dlower = lower.backward(dh)
            dtables["items"] = (seen.swapaxes(1, 2) @ dlower.inputs).sum(axis=0)
            return {"lower": dlower.weights, "upper": dupper.weights, "tables": dtables}

        return (upper.state * target).sum(axis=1), backward


def train(model: Model, rng: np.random.Generator, steps: int, batch: int = 128) -> None:
    """Adam on the cross-entropy, with a rate that falls to zero. Every batch has new users."""
    moments: dict[tuple[str, str], tuple[Any, Any]] = {}
    for step in range(1, steps + 1):
        clicks = generate(rng, batch)
        logits, backward = model(clicks)
        dlogits = (0.5 + 0.5 * np.tanh(logits / 2) - clicks.clicked) / batch
        rate = 0.02 * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for part, gradients in backward(dlogits.astype(np.float32)).items():
            cell = model.cells.get(part)
            weights, updated = cell.weights if cell else model.tables, {}
            for name, gradient in gradients.items():
                mean, square = moments.get((part, name), (0, 0))
                mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
                moments[part, name] = mean, square
                updated[name] = weights[name] - rate * mean / (np.sqrt(square) + 1e-8)
            (cell.set_weights if cell else model.tables.update)(updated)


def auc(logits: Array, clicked: Array) -> float:
    """The chance that a clicked candidate outscores one that was not."""
    negatives = np.sort(logits[clicked == 0])
    return float(negatives.searchsorted(logits[clicked == 1]).mean() / len(negatives))


def compare(steps: int, seed: int = 0) -> dict[str, float]:
    """Each model's AUC on the same unseen users, after the same training batches."""
    test, results = generate(np.random.default_rng([seed, 0]), 4000), {}
    for name, attentive in ("GRU, GRU", False), ("GRU, attention, AUGRU", True):
        model = Model(attentive, np.random.default_rng([seed, 1]))
        train(model, np.random.default_rng([seed, 2]), steps)
        results[name] = auc(model(test)[0], test.clicked)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare DIEN with a plain GRU.")
    parser.add_argument("--steps", type=int, default=300, help="updates of each model")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, area in compare(options.steps, options.seed).items():
        print(f"{name:24}AUC {area:.3f}")
