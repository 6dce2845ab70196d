"""Neural models through the LanguageModel interface."""

import threading

import numpy as np
import pytest

import rwlm
from rwlm.errors import UsageError
from rwlm.formats.arpa import read_arpa
from rwlm.lm import word_table
from rwlm.lm.scoring import FOREST_TOKENS, encode_sentences, score_sentences, score_tokens
from rwlm.lm.tokenised import Tokenised
from rwlm.lm.tokeniser import Tokeniser
from rwlm.nn.cell import Cell
from tests.networks import random_model, random_sentences, reference_log_probs, weights_of
from tests.ngram_samples import random_entries, write_arpa

OUTPUTS = ["full", "classes", "sampled"]
PRECISIONS = ["float32", "fast"]


@pytest.fixture
def threads():
    yield rwlm.set_threads
    rwlm.set_threads(None)


def token_scores(model, sentences):
    return score_tokens(model, *encode_sentences(model, sentences))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("fast", 1e-2)])
@pytest.mark.parametrize(
    ("layers", "output", "words"),
    [
        ("embed:1,lstm:1", "full", 23),
        ("embed:37,peephole-lstm:37,lstm:20", "classes", 900),
        ("embed:20,lstm:37", "sampled", 2500),
        ("embed:8", "full", 23),
    ],
)
def test_against_float64(layers, output, words, precision, tolerance):
    stored = random_model(layers, words, output)
    model, sentences = stored.language_model(precision), random_sentences(12, words)
    weights, sizes = weights_of(stored.network), stored.network.architecture.class_sizes
    expected = [reference_log_probs(weights, sizes, [*model.encode(s), 0]) for s in sentences]
    np.testing.assert_allclose(
        token_scores(model, sentences), np.concatenate(expected), atol=tolerance
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("output", OUTPUTS)
def test_probabilities_sum_to_one(output, precision):
    model = random_model("embed:9,lstm:17", 2100, output).language_model(precision)
    states = model.advance(model.start(), np.array([5], np.int32))
    every_word = model.log_probs(states, np.arange(2100, dtype=np.int32), np.zeros(2100, np.int32))
    assert np.exp(every_word).sum() == pytest.approx(1, abs=1e-3 if precision == "fast" else 1e-5)
    assert np.exp(model.distribution(states)).sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(model.distribution(states)[0], every_word, atol=2e-3)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("output", ["full", "classes"])
def test_a_score_is_the_same_whatever_the_batch_order_and_threads(output, precision, threads):
    stored = random_model("embed:70,lstm:200,lstm:70", 2500, output, deviation=0.1)
    sentences = random_sentences(150, 2500, longest=40)
    threads(1)
    model = stored.language_model(precision)
    alone = [score_sentences(model, [words])[0] for words in sentences]
    for count in 1, 2, 5:
        threads(count)
        model = stored.language_model(precision)
        assert score_sentences(model, sentences).tolist() == alone
        assert score_sentences(model, sentences[::-1]).tolist() == alone[::-1]


@pytest.mark.parametrize("output", OUTPUTS)
def test_no_score_depends_on_a_later_word(output):
    model = random_model("embed:9,lstm:17,peephole-lstm:5", output=output).language_model()
    first = token_scores(model, [["w3", "w4", "w5", "w6"]])
    second = token_scores(model, [["w3", "w4", "w9", "w6"]])
    assert (first == second).tolist() == [True, True, False, False, False]


@pytest.mark.parametrize("kind", sorted(Cell.kinds))
def test_word_by_word_equals_the_whole_sentence(kind):
    model = random_model(f"embed:6,dense:7,{kind}:3,lstm:5").language_model("float32")
    words = ["w7", "w2", "w7", "unseen", "w11"]
    state, expected = model.start(), []
    for word in model.encode([*words, "</s>"])[:, None]:
        expected.append(model.log_probs(state, word)[0])
        state = model.advance(state, word)
    np.testing.assert_array_equal(token_scores(model, [words]), expected)


def test_a_line_longer_than_a_forest_keeps_its_state():
    stored = random_model("embed:4,lstm:5")
    model = stored.language_model("float32")
    sentences = [["w2"], [f"w{2 + i % 19}" for i in range(FOREST_TOKENS + 50)], ["w3", "w4"]]
    weights = weights_of(stored.network)
    expected = [reference_log_probs(weights, (), [*model.encode(s), 0]) for s in sentences]
    np.testing.assert_allclose(token_scores(model, sentences), np.concatenate(expected), atol=1e-5)


def test_a_full_word_table_starts_again(monkeypatch):
    stored, sentences = random_model("embed:4,lstm:5", 300), random_sentences(40, 300)
    expected = score_sentences(stored.language_model(), sentences).tolist()
    monkeypatch.setattr(word_table, "_BYTES", 800)
    model = stored.language_model()
    assert [score_sentences(model, [words])[0] for words in sentences] == expected


def test_python_threads_may_share_a_model():
    model = random_model("embed:64,lstm:128", 3000, deviation=0.1).language_model()
    sentences, results = random_sentences(300, 3000), []
    callers = [
        threading.Thread(target=lambda: results.append(score_sentences(model, sentences).tolist()))
        for _ in range(4)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert results == [score_sentences(model, sentences).tolist()] * 4


@pytest.mark.parametrize("kind", ["neural", "n-gram", "tokenised"])
def test_ids_and_states_are_checked_before_a_kernel_sees_them(kind, tmp_path):
    model = random_model("embed:4,lstm:5").language_model("float32")
    if kind == "n-gram":
        model = read_arpa(write_arpa(tmp_path / "lm", random_entries(0)))
    elif kind == "tokenised":
        model = Tokenised(model, Tokeniser("lower"))
    states, beyond = model.start().repeat(2, axis=0), len(model.vocabulary)
    for method in model.advance, model.log_probs:
        np.testing.assert_array_equal(method(states, [2, 3]), method(states, np.int32([2, 3])))
        for words in [2, beyond], [2, -2], [2, 2**32], [2, 3, 2], [2], [2.5, 3], [[2, 3]]:
            with pytest.raises(UsageError, match="words"):
                method(states, np.array(words))
        for others in states[0], states[:, 1:], states.astype(np.float64):
            with pytest.raises(UsageError, match="states"):
                method(others, np.int32([2, 3]))
    for rows in [0, 2], [0, -1], [0]:
        with pytest.raises(UsageError):
            model.log_probs(states, np.int32([2, 3]), np.int32(rows))
    with pytest.raises(UsageError, match="states"):
        model.distribution(states + 1 if kind == "n-gram" else states[:, 1:])


def test_a_line_end_within_a_sentence_is_a_space():
    model = rwlm.Model(random_model("embed:4,lstm:5").language_model("float32"))
    assert model.score(["w2\r\nw3\n"]) == model.score(["w2 w3"])
