"""`--precision fast` stays within 0.01 of float32, whatever the weights."""

import numpy as np
import pytest

from rwlm.kernels.packing import Kind
from rwlm.lm.scoring import encode_sentences, score_tokens
from rwlm.nn.precision import fastest
from tests.networks import random_model, random_sentences

WORDS = 2500


def huge_output_column(weights):
    weights["output.weight"][:, 3] *= 300


def one_huge_rare_word(weights):
    weights["output.weight"][2400] *= 2000
    weights["output.bias"][2400] = -300


def one_huge_input_word(weights):
    weights["embedding"][2400, 5] = 3e4


def shared_offset(weights):
    weights["output.weight"] += 40


def identical_words(weights):
    weights["output.weight"][5:] = 8 * weights["output.weight"][5]


def rescaled_input_unit(weights):
    weights["embedding"][:, 0] *= 1e4
    weights["layer1.gates.input"][:, 0] /= 1e4


def lopsided_recurrent_rows(weights):
    weights["layer1.gates.recurrent"][:, 7] *= 3000


def chaotic(weights):
    weights["layer1.gates.recurrent"] *= 15


def all_large(weights):
    for value in weights.values():
        value *= 8


def ordinary(weights):
    pass


@pytest.mark.parametrize("output", ["full", "classes"])
@pytest.mark.parametrize(
    "distort",
    [
        ordinary,
        huge_output_column,
        one_huge_rare_word,
        one_huge_input_word,
        shared_offset,
        identical_words,
        rescaled_input_unit,
        lopsided_recurrent_rows,
        chaotic,
        all_large,
    ],
)
def test_fast_is_close_to_float32(distort, output):
    stored = random_model("embed:48,lstm:64", WORDS, output, deviation=0.2)
    distort({parameter.name: parameter.value for parameter in stored.network.parameters})
    sentences = [*random_sentences(600, WORDS, longest=40), ["w3", "w2400", "w7", "w8"]]
    exact, fast = (
        score_tokens(model, *encode_sentences(model, sentences)).astype(np.float64)
        for model in map(stored.language_model, ("float32", "fast"))
    )
    assert abs(fast - exact).max() < 0.01
    assert abs(np.expm1((fast - exact).mean())) < 2e-4


def test_ordinary_weights_get_the_narrowest_types():
    stored = random_model("embed:48,lstm:64", WORDS, deviation=0.2)
    assert stored.language_model().precision == fastest(stored.network, "fast")
    assert stored.language_model("float32").precision.output is Kind.FLOAT32
