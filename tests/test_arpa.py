import gzip
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rwlm import memory
from rwlm.errors import FormatError, RwlmError
from rwlm.formats.arpa import read_arpa
from rwlm.formats.fields import Fields
from rwlm.lm.scoring import encode_sentences, score_sentences, score_tokens
from rwlm.tasks.loading import open_model
from rwlm.text import read_sentences, split_words
from tests.ngram_samples import LN10, arpa_text, random_entries, word_log_probs, write_arpa

FOX = (
    "\\data\\\nngram 1=5\nngram 2=2\n\n\\1-grams:\n-1.5\t<unk>\n-99\t<s>\t-0.3\n-0.7\t</s>\n"
    "-0.5\tred\t-0.2\n-0.6\tfox\n\n\\2-grams:\n-0.1\t<s> red\n-0.25\tred fox\n\n\\end\\\n"
)
quick = settings(derandomize=True, deadline=None, max_examples=60)


def log10_scores(model, *sentences):
    return score_sentences(model, [split_words(s) for s in sentences]) / LN10


def from_text(tmp_path, text):
    path = tmp_path / "lm.arpa"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_model(path)


@pytest.mark.parametrize(
    "text",
    [
        FOX,
        "Made by a tool: see \\data\\ below\n\\1-grams:\n" + FOX + "trailing text\n\\1-grams:\n",
        FOX.replace("\t", "  ").replace("\n", " \n"),
        FOX.replace("ngram 1=", "ngram  1=\t   "),
        FOX.replace("\n\n", "\n"),
        FOX.replace("\n", "\n\n"),
        "\ufeff" + FOX.replace("\n", "\r\n").rstrip(),
        FOX.replace("1=5", "1=2").replace("2=2", "2=9"),
        FOX.replace("2=2", "2=2\nngram 3=0").replace("\\end", "\\3-grams:\n\n\\end"),
        FOX.replace("-99", "0"),
        FOX.replace("-99", "-inf"),
        FOX.replace("-0.25", "-2.5E-1"),
        FOX.replace("red fox", "red fox\t-0.5"),
        FOX.replace("-0.25\tred fox", "-0.25\tred fox\n-3\tred fox"),
        FOX.replace("<unk>", "<UNK>"),
        gzip.compress(FOX.encode()),
    ],
    ids=range(16),
)
def test_dialects_give_the_same_scores(tmp_path, text):
    scores = log10_scores(from_text(tmp_path, text), "red fox", "red cat", "", "red <s>")
    assert scores == pytest.approx([-1.05, -2.5, -1.0, -2.5])


@pytest.mark.parametrize("word", ["1.5", "-3", "a\vb", "a\u00a0b", "\\end\\", "cafe\u0301", "#"])
def test_odd_words(tmp_path, word):
    model = from_text(tmp_path, FOX.replace("fox", word))
    assert log10_scores(model, f"red {word}") == pytest.approx([-1.05])


def test_weights_of_a_unigram_model_are_ignored(tmp_path):
    model = from_text(tmp_path, FOX[: FOX.index("\\2")] + "\\end\\\n")
    assert log10_scores(model, "red fox") == pytest.approx([-1.8])


def test_positive_log_probability_is_read_as_zero(tmp_path, caplog):
    model = from_text(tmp_path, FOX.replace("-0.25", "0.01"))
    assert log10_scores(model, "red fox") == pytest.approx([-0.8])
    assert "above 0" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FOX[: FOX.index("-0.25")], r":13: .* cut short"),
        (FOX[: FOX.index(" fox\n\n\\end")], r":14: .* not a 2-gram"),
        (FOX.replace("-0.6", "-0,6"), ":10: '-0,6' is not a number"),
        (FOX.replace("-0.6", "nan"), ":10: 'nan' is not a number"),
        (FOX.replace("-0.2\n", "inf\n"), ":9: the weight is infinite"),
        (FOX.replace("red fox", "red cat"), ":14: 'cat' is not among the 1-grams"),
        (FOX.replace("</s>", "end"), "</s> is not among"),
        (FOX.replace("<s>", "start"), "<s> is not among"),
        (FOX.replace("\\2-", "\\3-"), ":12: expected"),
        (FOX.replace("2=2", "2=99999999999"), ":3: the limits"),
        ("iARPA\n" + FOX, "IRSTLM"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0", "KenLM binary"),
        ("plain text\n", "neither an rwlm model nor an ARPA"),
        ("", "neither an rwlm model nor an ARPA"),
    ],
    ids=range(14),
)
def test_refusals_name_the_cause(tmp_path, text, message):
    with pytest.raises(FormatError, match=message):
        from_text(tmp_path, text)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("unknown", [True, False])
def test_scores_follow_the_back_off_rule(tmp_path, order, unknown):
    entries = random_entries(order, order=order, unknown=unknown)
    model = read_arpa(write_arpa(tmp_path / "lm", entries))
    sentences = [list(np.random.default_rng(n).choice(list("abcdz"), n % 9)) for n in range(50)]
    expected = [p for words in sentences for p in word_log_probs(entries, words)]
    tokens, starts = encode_sentences(model, sentences)
    assert score_tokens(model, tokens, starts) == pytest.approx(expected, rel=1e-5)
    as_one_stream = score_tokens(model, tokens, starts[[0, -1]])
    assert as_one_stream == pytest.approx(expected, rel=1e-5)

    state, size = model.start(), len(model.vocabulary)
    for token in tokens[:30]:
        each = model.log_probs(state, np.arange(size), np.zeros(size, np.int32))
        assert model.distribution(state)[0] == pytest.approx(each, abs=1e-4)
        state = model.advance(state, token[None])


def test_tables_grow_past_a_false_header(tmp_path):
    words = [f"w{n}" for n in range(70_000)]
    entries = {(w,): (-5, -0.5) for w in ["<s>", "</s>", *words]}
    entries |= {(w, "w1", "w2"): (-n / 1e5, 0) for n, w in enumerate(words)}
    model = from_text(tmp_path, re.sub(r"=\d+", "=1", arpa_text(entries)))
    for first in "w7", "w69999":
        sentence = [first, "w1", "w2"]
        expected = sum(word_log_probs(entries, sentence))
        assert score_sentences(model, [sentence]) == pytest.approx([expected])


@quick
@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(["{}", "{:.4f}", "{:+g}"]))
def test_numbers_read_as_python_reads_them(values, style):
    spellings = list(map(style.format, values))
    fields = Fields("file", 1, " \t".join(spellings) + "\n")
    expected = pytest.approx(list(map(float, spellings)), rel=1e-15, abs=0)
    assert fields.numbers(fields.starts, fields.ends) == expected


@quick
@given(st.integers(0, len(FOX)), st.integers(0, 9), st.text("\\\n\t -.019e=<s>é", max_size=4))
def test_damage_gives_finite_scores_or_a_message(tmp_path_factory, where, cut, inserted):
    try:
        model = from_text(
            tmp_path_factory.mktemp("lm"), FOX[:where] + inserted + FOX[where + cut :]
        )
    except FormatError as error:
        assert "lm.arpa" in str(error)
    else:
        assert np.isfinite(log10_scores(model, "red fox", "cat")).all()


@pytest.mark.parametrize(
    ("name", "sentence", "expected"),
    [
        ("kenlm-lgpl/test.arpa", "looking on a little the biarritz zz more .", -30.916813),
        ("kenlm-lgpl/test_nounk.arpa", "zz", -101.444466),
        ("kenlm-lgpl/toy0.arpa", "a a b a", -1.447568),
        ("kaldi/input.arpa", "a b", -4.36082 / LN10),
        ("kaldi/input.arpa", "b b b a", -59.26477 / LN10),
        ("kaldi/missing_backoffs.arpa", "a b", -1.89388),
        ("kaldi/unused_backoffs.arpa", "a b b", -6.006693),
        ("pocketsphinx/104.lm.gz", "go forward ten meters", -1.50515),
        ("pocketsphinx/turtle.lm", "GO FORWARD TEN METERS", -3.4963),
        ("sphinx4/hellongram.trigram.lm", "the green one right in the middle", -4.8344),
    ],
)
def test_public_sentences(shared, name, sentence, expected):
    model = read_arpa(shared / "fixtures/public" / name)
    assert log10_scores(model, sentence) == pytest.approx([expected], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        ("kenlm-lgpl/test.arpa", "also would consider higher looking", [-1.687872, -2, -3, -4, -5]),
        ("kenlm-lgpl/test.arpa", "also would consider zz", [-1.687872, -2, -3, -9.296665]),
        ("kenlm-lgpl/test.arpa", "would consider higher", [-1.687872, -1.988902, -1.810589]),
        ("kenlm-lgpl/test.arpa", "higher looking zz", [-1.509559, -1.586971, -2.472756]),
        ("kenlm-lgpl/test.arpa", "zz zz zz", [-1.995635, -15, -17]),
        ("kenlm-lgpl/test.arpa", "zz however zz", [-1.995635, -4, -6]),
        ("kenlm-lgpl/test.arpa", "foo bar bar", [-3.141592, -6, 0.281719]),
        ("kenlm-lgpl/test.arpa", "to look a", [-1.687872, -0.29221, -7]),
        ("pocketsphinx/100.lm.gz", "zz", [-3.2721]),
        ("pocketsphinx/100.lm.gz", "sphinxtrain", [-2.7884]),
        ("pocketsphinx/turtle.ug.lm", "BACKWARD", [-2.3020]),
    ],
)
def test_public_words_with_no_history(shared, name, words, expected):
    model = read_arpa(shared / "fixtures/public" / name)
    tokens, no_history = model.encode(words.split()), np.zeros_like(model.start())
    scores = score_tokens(model, tokens, np.array([0, len(tokens)]), no_history)
    assert scores / LN10 == pytest.approx(expected, abs=1e-4)


def test_public_model_without_a_start(shared):
    with pytest.raises(FormatError, match="<s> is not among"):
        read_arpa(shared / "fixtures/public/kaldi/missing_bos.arpa")


def test_first_pass_scores_of_a_real_decoder(shared):
    model, folder = read_arpa(shared / "data/asr/ptb3.arpa.gz"), shared / "data/asr/dev/nbest/kaldi"
    sentences = [words[1:] for words in read_sentences(folder / "words_text.gz")]
    costs = [float(cost) for _, cost in read_sentences(folder / "lm_cost.gz")]
    assert math.isclose(abs(score_sentences(model, sentences) + costs).max(), 0, abs_tol=2e-3)


def test_a_model_that_cannot_fit_is_refused_from_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda reserved: 1e9)
    with pytest.raises(RwlmError, match=r"needs about 2\.7 GB"):  # 16 bytes each, and 2^28 slots
        from_text(tmp_path, "\\data\\\nngram 1=100000000\n\\1-grams:\n")
