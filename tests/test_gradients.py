"""Whole networks' losses and gradients, against a float64 reference and its finite differences."""

import numpy as np
import pytest

from rwlm.nn.precision import FLOAT32, fastest
from rwlm.nn.steps import lay_out
from rwlm.training.batches import Batch
from rwlm.training.gradients import Noise, add_gradients
from tests.networks import random_model, reference_log_probs, reference_outputs, weights_of

SENTENCES = [[3, 7, 3, 22, 0], [0], [5, 1, 9, 4, 12, 2, 20, 0], [4, 4, 0]]


def batch_of(sentences):
    steps, rows, times, finals = lay_out(np.array([len(ids) for ids in sentences]), 2)
    places = list(zip(rows, times, strict=True))
    inputs = np.array([sentences[row][time - 1] for row, time in places], np.int32)
    targets = np.array([sentences[row][time] for row, time in places], np.int32)
    return Batch(inputs, targets, steps, rows, finals)


def learn(network, sentences=SENTENCES, precision=FLOAT32, **options):
    """The loss, and the gradients by name."""
    states = np.zeros((len(sentences), network.state_width), np.float32)
    network.parameters.changed()
    log_probs = add_gradients(network, batch_of(sentences), states, precision, 1.0, **options)
    gradients = {parameter.name: parameter.touch().copy() for parameter in network.parameters}
    network.parameters.forget_gradients()
    return -log_probs.sum(dtype=np.float64), gradients


def assert_differences(loss_of, weights, gradients, step=1e-5, tolerance=2e-5):
    """Central differences along random directions, one parameter at a time."""
    rng = np.random.default_rng(0)
    for name, gradient in gradients.items():
        for _ in range(3):
            direction = rng.normal(size=gradient.shape)
            direction /= np.linalg.norm(direction)
            above, below = (
                loss_of(weights | {name: weights[name] + sign * step * direction})
                for sign in (1, -1)
            )
            expected = (above - below) / (2 * step)
            assert np.vdot(gradient, direction) == pytest.approx(expected, abs=tolerance), name


@pytest.mark.parametrize(
    ("layers", "output", "tie", "words", "sizes"),
    [
        ("embed:1,lstm:1", "full", True, 23, ()),
        ("embed:5,lstm:37,lstm:16", "full", False, 23, ()),
        ("embed:37,peephole-lstm:37", "full", True, 1000, ()),
        ("embed:9,peephole-lstm:20,lstm:9", "classes", True, 23, (1, 3, 1, 16, 2)),
        ("embed:9,lstm:7", "classes", False, 900, (2, 1, 850, 40, 7)),
    ],
)
def test_against_float64(layers, output, tie, words, sizes):
    network = random_model(layers, words, output, tie, sizes).network

    def loss_of(weights):
        return -sum(reference_log_probs(weights, sizes, ids).sum() for ids in SENTENCES)

    learn(network, [[9, 8, 21, 0]])  # its gradients must leave no trace
    loss, gradients = learn(network)
    assert loss == pytest.approx(loss_of(weights_of(network)), rel=1e-6)
    assert_differences(loss_of, weights_of(network), gradients)


@pytest.mark.parametrize("tie", [False, True])
def test_sampled_loss_against_float64(tie):
    network = random_model("embed:6,lstm:6", 40, "sampled", tie).network
    counts = 1000 // np.arange(1, 41) ** 2
    network.output.choose_negatives(counts, 12)
    drawn = np.array([0, 1, 2, 3, 4, 6, 9, 9, 15, 22, 30, 39], np.int32)
    network.output._draw = lambda seed: drawn
    shares = (counts + 1.0) ** 0.75
    inclusion = min(
        (np.minimum(1, k * shares) for k in np.linspace(0, 0.5, 50001)),
        key=lambda p: abs(p.sum() - 12),
    )

    def loss_of(weights):
        total = 0
        for ids in SENTENCES:
            for h, word in zip(reference_outputs(weights, [0, *ids[:-1]]), ids, strict=True):
                logits = weights.get("output.weight", weights["embedding"]) @ h
                logits += weights["output.bias"] - np.log(inclusion)
                rivals = drawn if word in drawn else [word, *drawn]
                total += np.logaddexp.reduce(logits[rivals]) - logits[word]
        return total

    assert_differences(loss_of, weights_of(network), learn(network)[1], tolerance=2e-4)


def test_activation_penalty_against_float64():
    network = random_model("embed:5,lstm:6,lstm:7").network

    def loss_of(weights):
        total = 0
        for ids in SENTENCES:
            y = reference_outputs(weights, [0, *ids[:-1]])
            total += 30 / 7 * ((y**2).sum() + (np.diff(y, axis=0) ** 2).sum() / 2)
            total -= reference_log_probs(weights, (), ids).sum()
        return total

    gradients = learn(network, noise=Noise(activation_penalty=30))[1]
    assert_differences(loss_of, weights_of(network), gradients)


def test_words_are_drawn_as_often_as_their_correction_assumes():
    output = random_model("embed:2", 40, "sampled").network.output
    output.choose_negatives(1000 // np.arange(1, 41) ** 2, 12)
    counts = np.bincount(np.concatenate([output._draw(seed) for seed in range(3000)]))
    np.testing.assert_allclose(counts / 3000, np.exp(output._log_inclusion), atol=0.03)


def test_gradients_pass_through_every_kind_of_dropout():
    network = random_model("embed:8,lstm:19,lstm:8", tie=True).network
    options = {"noise": Noise(0.2, 0.3, 0.4), "seed": 5}
    weights = weights_of(network)
    loss, gradients = learn(network, **options)
    assert abs(loss - learn(network)[0]) > 0.01

    def loss_of(weights):
        for parameter in network.parameters:
            parameter.value[...] = weights[parameter.name]
        return learn(network, **options)[0]

    assert_differences(loss_of, weights, gradients, step=0.02, tolerance=5e-4)


@pytest.mark.parametrize(("output", "words"), [("full", 2500), ("full", 500), ("classes", 500)])
def test_integer_gradients_are_close(output, words):
    network = random_model("embed:40,lstm:50", words, output, deviation=0.2).network
    sentences = np.random.default_rng(0).integers(0, words, (20, 30)).tolist()
    exact_loss, exact = learn(network, sentences)
    loss, gradients = learn(network, sentences, fastest(network, "fast"))
    assert loss == pytest.approx(exact_loss, rel=1e-4)
    for name, gradient in gradients.items():
        assert np.linalg.norm(gradient - exact[name]) < 0.03 * np.linalg.norm(exact[name]), name
