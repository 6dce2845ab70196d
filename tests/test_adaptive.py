"""Adaptive scoring, and adapting a model with --init-from."""

import numpy as np
import pytest

import rwlm
from rwlm.errors import UsageError
from rwlm.formats.model_file import read_model, write_model
from rwlm.lm.cache import NeuralCache
from rwlm.lm.scoring import encode_sentences, score_tokens
from rwlm.tasks.adaptive import SEGMENT_TOKENS, Adaptation, AdaptiveScorer
from tests.networks import random_model, random_sentences

BOTH = Adaptation(cache=50, cache_weight=0.2, cache_sharpness=5.0, dynamic_rate=0.5)


def test_cache_against_its_definition():
    rng = np.random.default_rng(0)
    outputs, words = rng.standard_normal((700, 6), np.float32), rng.integers(0, 9, 700, np.int32)
    unit, expected = outputs / np.linalg.norm(outputs, axis=1, keepdims=True), [0.1]
    for n in range(1, 700):
        past = slice(max(0, n - 40), n)
        weights = np.exp(3.0 * unit[past] @ unit[n])
        expected.append(0.75 * 0.1 + 0.25 * weights[words[past] == words[n]].sum() / weights.sum())
    cache, base = NeuralCache(40, 0.25, 3.0, 6), np.full(700, np.log(0.1), np.float32)
    found = [cache.mixed(base[s], outputs[s], words[s]) for s in (slice(0, 30), slice(30, 700))]
    np.testing.assert_allclose(np.exp(np.concatenate(found)), expected, rtol=1e-5)


@pytest.mark.parametrize("rate", [0.0, 1e-12])
@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_without_learning_it_gives_the_plain_scores(context, rate):
    model = random_model("embed:5,lstm:7", output="sampled").language_model("float32")
    tokens, starts = encode_sentences(model, random_sentences(30))
    plain = (starts, None) if context == "sentence" else (starts[[0, -1]], model.start())
    scorer = AdaptiveScorer(model, Adaptation(10, 0.0, 1.0, rate), context)
    found = np.concatenate([scorer.score(tokens[:37]), scorer.score(tokens[37:])])
    np.testing.assert_allclose(found, score_tokens(model, tokens, *plain), atol=1e-5)


@pytest.mark.parametrize("output", ["full", "classes"])
def test_adapted_probabilities_sum_to_one_and_ignore_later_words(output):
    model = random_model("embed:5,lstm:7", output=output).language_model("float32")
    tokens = encode_sentences(model, random_sentences(30))[0]
    place, scores = 2 * SEGMENT_TOKENS + 5, []
    for word in range(23):
        tokens[place] = word
        scores.append(AdaptiveScorer(model, BOTH, "stream").score(tokens[: place + 9]))
    assert np.exp([row[place] for row in scores]).sum() == pytest.approx(1, abs=1e-5)
    assert all((row[:place] == scores[0][:place]).all() for row in scores)


@pytest.mark.parametrize("options", [["--cache", "100"], ["--dynamic-rate", "0.5"]])
def test_a_repeated_text_gets_likelier(tmp_path, rwlm_cli, options):
    write_model(tmp_path / "model", random_model("embed:8,lstm:16"))
    (tmp_path / "text").write_text("w3 w9 w4 w12 w7\n" * 400)
    result = rwlm_cli(
        "evaluate-perplexity", "model", "text", "--per-sentence", *options, cwd=tmp_path
    )
    scores = [float(line.split("\t")[1]) for line in result.stdout.splitlines()]
    assert scores[-1] > scores[0] + 3


@pytest.mark.parametrize("output", ["full", "classes"])
def test_init_from_keeps_what_was_learnt_and_adds_words(tmp_path, output):
    old = random_model("embed:8,lstm:8", output=output, tie=True)
    write_model(tmp_path / "old", old)
    (tmp_path / "text").write_text("w3 fresh w4 novel\n" * 3000)
    texts = {"train": tmp_path / "text", "dev": tmp_path / "text", "init_from": tmp_path / "old"}

    rwlm.train(tmp_path / "unmoved", **texts, epochs=1, learning_rate=1e-9)
    unmoved = read_model(tmp_path / "unmoved")
    assert unmoved.vocabulary.words == [*old.vocabulary.words, "fresh", "novel"]
    for before in old.network.parameters:
        after = unmoved.network.parameters[before.name].value[: len(before.value)]
        np.testing.assert_allclose(after, before.value, atol=1e-5)

    adapted = rwlm.train(tmp_path / "adapted", **texts, epochs=15, learning_rate=0.03)
    assert adapted.score(["w3 fresh w4 novel"])[0] > -0.5
    with pytest.raises(UsageError, match="drop --layers"):
        rwlm.train(tmp_path / "other", **texts, layers="embed:9,lstm:9")
