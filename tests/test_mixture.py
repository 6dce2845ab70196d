import math

import click
import numpy as np
import pytest
from click.testing import CliRunner

from rwlm.cli.model_options import mixed_model_argument
from rwlm.errors import UsageError
from rwlm.formats.arpa import read_arpa
from rwlm.lm.mixture import mix_models
from rwlm.lm.scoring import encode_sentences, score_sentences, score_tokens
from rwlm.lm.tokenised import Tokenised
from rwlm.lm.tokeniser import Tokeniser
from tests.ngram_samples import random_entries, unigram_entries, word_log_probs, write_arpa

UNIGRAMS = {
    "ab": {"a": 0.4, "b": 0.2, "</s>": 0.1, "<unk>": 0.3},
    "acd": {"a": 0.1, "c": 0.2, "d": 0.1, "</s>": 0.2, "<UNK>": 0.4},
    "closed": {"a": 0.5, "</s>": 0.5},
}
WORDS = ["a", "b", "c", "d", "</s>", "other"]
AB = np.array([0.4, 0.2, 0.1, 0.1, 0.1, 0.1])  # c, d and the rest split 0.3
ACD = np.array([0.1, 0.2, 0.2, 0.1, 0.2, 0.2])  # b and the rest split 0.4


@pytest.fixture
def paths(tmp_path):
    return {name: write_arpa(tmp_path / name, unigram_entries(p)) for name, p in UNIGRAMS.items()}


def probabilities(model, words):
    return np.exp(model.log_probs(model.start(), model.encode(words), np.zeros(len(words), "i4")))


@pytest.mark.parametrize(
    ("mix", "expected"),
    [("linear", 0.75 * AB + 0.25 * ACD), ("log-linear", AB**0.75 * ACD**0.25)],
)
def test_vocabularies_that_differ(paths, mix, expected):
    model = mix_models([read_arpa(paths["ab"]), read_arpa(paths["acd"])], [3, 1], mix)
    expected = pytest.approx(expected / expected.sum(), rel=1e-5)
    assert probabilities(model, WORDS) == expected
    assert np.exp(model.distribution(model.start()))[0, model.encode(WORDS)] == expected
    assert len(model.vocabulary) == len(WORDS)
    assert model.knows("d") and not model.knows("other")


def test_a_closed_vocabulary_gives_missing_words_nothing(paths):
    model = mix_models([read_arpa(paths["closed"]), read_arpa(paths["ab"])], [1, 1])
    assert probabilities(model, ["a", "b", "</s>", "z"]) == pytest.approx([0.45, 0.1, 0.3, 0.15])


def test_each_member_keeps_its_own_history(tmp_path):
    tables = [random_entries(order, order=order) for order in (2, 4)]
    members = [read_arpa(write_arpa(tmp_path / str(n), t)) for n, t in enumerate(tables)]
    model, words = mix_models(members, [0.3, 0.7]), list("abzdcaab")
    first, second = (np.exp(word_log_probs(table, words)) for table in tables)
    scores = score_tokens(model, *encode_sentences(model, [words]))
    assert scores == pytest.approx(np.log(0.3 * first + 0.7 * second), rel=1e-5)


@pytest.mark.parametrize("weights", [[1], [0, 0], [-1, 2], [math.nan, 1], [math.inf, 1]])
def test_bad_weights(paths, weights):
    with pytest.raises(UsageError):
        mix_models([read_arpa(paths["ab"])] * 2, weights)


@click.command()
@mixed_model_argument
def probability_of_nothing(model):
    click.echo(math.exp(score_sentences(model.open(), [[]])[0]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", 0.1),
        ("--ensemble acd", 0.15),
        ("--ensemble acd --ensemble closed --ensemble-weights 2,1,1", 0.225),
        ("--arpa acd --lambda 0.9", 0.11),
        ("--arpa acd --lambda 0", 0.2),
        ("--arpa acd --mix log-linear", math.sqrt(0.02) / np.sqrt(AB * ACD).sum()),
        ("--lambda 0.5", "need --arpa"),
        ("--ensemble acd --ensemble-weights 1", "needs 2"),
        ("--ensemble-weights half", "not a list of numbers"),
    ],
)
def test_options(paths, options, expected):
    arguments = [str(paths.get(word, word)) for word in ["ab", *options.split()]]
    result = CliRunner().invoke(probability_of_nothing, arguments)
    if isinstance(expected, str):
        assert result.exit_code == 2 and expected in result.output
    else:
        assert float(result.output) == pytest.approx(expected, rel=1e-5)


def test_a_member_that_rewrites_words(paths):
    lower, plain = Tokenised(read_arpa(paths["ab"]), Tokeniser("lower")), read_arpa(paths["acd"])
    model = mix_models([lower, plain], [1, 1])
    assert probabilities(model, [*WORDS, "A"]) == pytest.approx([*(AB + ACD) / 2, 0.2], rel=1e-5)
    with pytest.raises(UsageError, match="cannot be normalised"):
        mix_models([lower, plain], [1, 1], "log-linear")
