"""Drawn sentences, against the probabilities of a float64 reference."""

from collections import Counter

import numpy as np
import pytest

from rwlm.formats.model_file import write_model
from rwlm.tasks.sampling import Sampling, sample
from tests.commands import run
from tests.networks import random_model, reference_distribution, reference_outputs, weights_of


def next_word(model, ids):
    weights = weights_of(model.network)
    h = reference_outputs(weights, [0, *ids])[-1]
    return np.exp(reference_distribution(weights, model.network.architecture.class_sizes, h))


def assert_frequencies(ids, expected):
    counts, wanted = np.bincount(ids, minlength=len(expected)), len(ids) * expected
    assert not counts[expected == 0].any()
    assert (np.abs(counts - wanted) < 4.5 * np.sqrt(wanted) + 2).all()


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        {"temperature": 0.5},
        {"temperature": 0},
        {"top_k": 4},
        {"top_p": 0.6},
        {"temperature": 2, "top_k": 200, "top_p": 0.3},
        {"allow_unknown": False},
    ],
)
def test_the_word_after_a_prompt(chosen):
    model = random_model("embed:4,lstm:5", 300, deviation=1.2)
    model.network.parameters["output.bias"].value[1] += 5
    p = next_word(model, [7, 250]) ** (1 / (chosen.get("temperature", 1) or 0.01))
    p[1] *= chosen.get("allow_unknown", True)
    order = np.argsort(-p)
    p[order[chosen.get("top_k", 300) if chosen.get("temperature", 1) else 1 :]] = 0
    p[order[np.searchsorted(p[order].cumsum(), chosen.get("top_p", 2) * p.sum()) + 1 :]] = 0
    sampling = Sampling(max_tokens=1, **chosen)
    drawn = sample(model.language_model("float32"), 6000, ["w7", "w250"], sampling, 0)
    ids = [model.vocabulary.ids[[*words, "</s>"][2]] for words, _ in drawn]
    assert_frequencies(ids, p / p.sum())


def test_rows_keep_their_own_history_as_others_end():
    model = random_model("embed:4,lstm:5", 9, "classes", deviation=1.0, seed=3)
    drawn = sample(model.language_model("float32"), 6000, [], Sampling(max_tokens=3), 0)
    sentences = [[*model.vocabulary.encode(words).tolist(), 0] for words, _ in drawn]
    assert {len(ids) for ids in sentences} == {1, 2, 3, 4}
    for start, _ in Counter(tuple(ids[:2]) for ids in sentences if len(ids) > 2).most_common(3):
        following = [ids[2] for ids in sentences if tuple(ids[:2]) == start]
        assert_frequencies(following, next_word(model, start))


def test_the_command(tmp_path, caplog):
    write_model(tmp_path / "m.rwlm", random_model("embed:4,augru:5"))

    def lines(*options):
        return run("sample", tmp_path / "m.rwlm", *options).splitlines()

    assert lines("--seed", "1") == lines("--seed", "1", "-n", "200")[:10] != lines("--seed", "2")
    assert lines() != lines()
    prompted = lines("--prompt", "w3 zebra", "--max-tokens", "2", "--seed", "1")
    assert all(line.startswith("w3 zebra") and len(line.split()) <= 4 for line in prompted)
    assert "these words: zebra" in caplog.text
    assert "cut at --max-tokens 2" in caplog.text
