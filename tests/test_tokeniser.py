import json
import random
from itertools import chain

import numpy as np
import pytest
import sentencepiece

import rwlm
from rwlm.errors import RwlmError
from rwlm.formats.model_file import read_model
from rwlm.lm.scoring import encode_sentences, score_sentences, score_tokens
from rwlm.lm.tokenised import Tokenised
from rwlm.lm.tokeniser import Tokeniser
from rwlm.tasks.loading import open_model
from rwlm.tasks.nbest import rescore_lists
from tests.commands import run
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


COUNTS = {"Walk": 30, "walked": 20, "talk": 90, "talked,": 10, "talking": 5, "<unk>": 50}


def test_subwords_spell_any_word():
    subwords = Tokeniser("plain").with_learnt_subwords(COUNTS, 280)
    tokens = subwords.split(["Walking", "<unk>", "żółw!", "..."])
    assert set(tokens) <= set(subwords.pieces())
    assert tokens.count("<unk>") == 1
    assert subwords.join(tokens) == ["walking", "<unk>", "żółw"]
    assert len(subwords.split(["talk"])) < len("talk")


@pytest.fixture
def train(tmp_path):
    (tmp_path / "text").write_text("Walk, talk.\nwalked talking <unk>\n" * 40)

    def trained(**options):
        texts = {"train": tmp_path / "text", "dev": tmp_path / "text"}
        settings = {"layers": "embed:8,lstm:8", "output": "full", "epochs": 1, "overwrite": True}
        return rwlm.train(tmp_path / "model", **texts, **settings, **options)

    return trained


def test_a_model_keeps_its_rule(train):
    model = train(normalise="plain")
    assert set(model.lm.vocabulary.words) == {"</s>", "<unk>", "walk", "walked", "talk", "talking"}
    assert model.score(["WALK -- talk!"]) == pytest.approx(model.score(["walk talk"]))


def test_a_model_keeps_its_subwords_and_gives_perplexity_by_word(train, tmp_path):
    train(subwords=280)
    (tmp_path / "test").write_text("żółw talked\n", "utf-8")
    figures = json.loads(
        run("evaluate-perplexity", tmp_path / "model", tmp_path / "test", "--json")
    )
    stored = read_model(tmp_path / "model")
    processor = sentencepiece.SentencePieceProcessor(model_proto=stored.tokeniser.subwords)
    pieces = processor.encode("żółw talked", out_type=str)
    log_prob = score_sentences(stored.language_model().inner, [pieces])[0]
    assert set(pieces) <= set(stored.vocabulary.words)
    assert (figures["oovs"], figures["tokens"], figures["model_tokens"]) == (0, 3, len(pieces) + 1)
    assert figures["perplexity"] == pytest.approx(np.exp(-log_prob / 3), rel=1e-3)


def test_a_sentencepiece_file_without_bytes_has_unknown_words(train, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        input=tmp_path / "text", model_prefix=tmp_path / "own", vocab_size=18, minloglevel=2
    )
    model = train(subwords=tmp_path / "own.model").lm
    assert model.knows("walking")
    assert not model.knows("żółw")


def test_failures_of_subwords_name_their_cause(train, tmp_path):
    with pytest.raises(RwlmError, match="256 bytes"):
        train(subwords=10)
    with pytest.raises(RwlmError, match=r"text: .* not a SentencePiece model"):
        train(subwords=tmp_path / "text")
    with pytest.raises(RwlmError, match="sets the vocabulary"):
        train(subwords=300, max_words=100)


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


def test_a_sentencepiece_file_may_have_line_ends_among_its_pieces(train, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        input=tmp_path / "text",
        model_prefix=tmp_path / "own",
        vocab_size=20,
        user_defined_symbols=["\n", "\r"],
        minloglevel=2,
    )
    assert train(subwords=tmp_path / "own.model").lm.knows("walking")
