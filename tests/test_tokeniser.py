import random
from itertools import chain

import numpy as np
import pytest

from rwlm.errors import FormatError, RwlmError
from rwlm.lm.scoring import encode_sentences, score_sentences, score_tokens
from rwlm.lm.tokenised import Tokenised
from rwlm.lm.tokeniser import Tokeniser
from rwlm.tasks.loading import open_model
from rwlm.tasks.nbest import rescore_lists
from tests.ngram_samples import random_entries, word_log_probs, write_arpa
from tests.test_nbest import beam

ENTRIES = random_entries(3)
# Under the plain rule: words of none to three tokens, one of them unknown.
SPELLINGS = {"--": "", "A": "a", "b.": "b", "c-D": "c d", "a/b/c": "a b c", "a-zz": "a zz"}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("“Well, it\u2019s 3.5% — 1,000.”", "well it's 3.5% 1,000"),
        ("'Twenty-one' AT&T U.S. <unk> <NOISE>", "twenty one at&t u s <unk> <NOISE>"),
        ("¿Qué? हिन्दी। ﬁn", "qué हिन्दी fin"),
    ],
)
def test_the_plain_rule(text, tokens):
    assert Tokeniser("plain").split(text.split()) == tokens.split()


@pytest.fixture(scope="module")
def subwords():
    rng = random.Random(0)
    words = ["Walk", "walked", "talk", "talked,", "talking", "<unk>"]
    return Tokeniser("plain").with_learnt_subwords(
        [rng.choices(words, k=9) for _ in range(50)], 280
    )


def test_subwords_spell_any_word(subwords):
    tokens = subwords.split(["Walking", "<unk>", "żółw!", "..."])
    assert set(tokens) <= set(subwords.pieces())
    assert tokens.count("<unk>") == 1
    assert subwords.join(tokens) == ["walking", "<unk>", "żółw"]
    assert len(subwords.split(["talk"])) < len("talk")


def test_failures_of_subwords_name_their_cause():
    def unreadable():
        yield ["word"]
        raise FormatError("text:2: bad")

    with pytest.raises(FormatError, match="text:2"):
        Tokeniser().with_learnt_subwords(unreadable(), 300)
    with pytest.raises(RwlmError, match="256 bytes"):
        Tokeniser().with_learnt_subwords([["word"]], 10)
    with pytest.raises(RwlmError, match="not a SentencePiece model"):
        Tokeniser(subwords=b"word").split(["word"])


@pytest.fixture
def model(tmp_path):
    return Tokenised(open_model(write_arpa(tmp_path / "lm", ENTRIES)), Tokeniser("plain"))


def expected_by_word(words):
    spellings = [SPELLINGS[word].split() for word in words]
    scores = iter(word_log_probs(ENTRIES, [token for tokens in spellings for token in tokens]))
    return [sum(next(scores) for _ in tokens) for tokens in spellings] + list(scores)


def test_a_word_scores_the_sum_of_its_tokens_in_a_forest(model):
    rng = random.Random(0)
    sentences = [rng.choices(list(SPELLINGS), k=rng.randrange(6)) for _ in range(200)]
    scores = score_tokens(model, *encode_sentences(model, sentences))
    expected = [score for words in sentences for score in expected_by_word(words)]
    assert scores == pytest.approx(expected, abs=1e-4)

    pieces = ["A", "c-D", "--"], ["--"], ["a/b/c", "b."]  # the state passes between forests
    state = model.start().copy()
    scores = [score_tokens(model, model.encode(p), np.array([0, len(p)]), state) for p in pieces]
    assert np.concatenate(scores) == pytest.approx(expected_by_word([*chain(*pieces)])[:-1])


def test_stepping_word_by_word_gives_the_same_scores(model):
    words, state, scores = ["--", *SPELLINGS, "--"], model.start(), []
    for word in model.encode([*words, "</s>"])[:, None]:
        scores.append(model.log_probs(state, word)[0])
        state = model.advance(state, word)
    assert scores == pytest.approx(expected_by_word(words), abs=1e-4)
    assert [word for word in SPELLINGS if not model.knows(word)] == ["a-zz"]


def test_rescoring_normalises_but_prints_the_decoders_text(model):
    (rescored,) = rescore_lists(model, [beam(("A -- b.", 0), ("a b", -99))])
    assert rescored.best == ["A", "--", "b."]
    expected = score_sentences(model.inner, [["a", "b"]])[0]
    assert [scores.neural for scores in rescored.scores] == pytest.approx([expected] * 2)
