"""Vocabulary files, class files and clustering."""

import math
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rwlm.config import Config
from rwlm.errors import FormatError, UsageError
from rwlm.formats.rwthlm.vocabulary import read_vocabulary
from rwlm.formats.word_lists import look_like_counts, read_classes, read_words
from rwlm.training import clustering
from rwlm.training.corpus import Corpus
from rwlm.training.words import choose_classes, choose_vocabulary
from tests.commands import run
from tests.conftest import ROOT


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "list").write_text(text, encoding="utf-8", newline="")
        return str(tmp_path / "list")

    return write


def groups(class_of):
    return {frozenset(w for w in class_of if class_of[w] == k) for k in class_of.values()}


@pytest.mark.parametrize(
    "text",
    ["b\n7\na\nb", "\ufeffb 9\r\n\r\n7\t4\r\na 0.5 2\r\n", "     12 b\n      3 7\n      1 a\n"],
)
def test_vocabulary_files(file, text):
    assert read_words(file(text)) == ["b", "7", "a"]


@pytest.mark.parametrize(
    ("text", "message"), [("a\nthe cat\n", ":2: expected"), ("\n", "no words")]
)
def test_what_is_no_vocabulary(file, text, message):
    with pytest.raises(FormatError, match=message):
        read_words(file(text))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("10\t2\ncat\t17\nfox\t17\n", id="mkcls"),
        pytest.param("\ufeff10 2\r\n\r\ncat 17 \r\nfox 017", id="theanolm, edited"),
        pytest.param("10\t0\t5\ncat\t2\t40\nfox\t2\t3\n", id="clustercat"),
        pytest.param("1\t10\t5\n01\tcat\t40\n01\tfox\t5\n", id="brown"),
        pytest.param("N 1 10\nANIMAL 0.75 cat\nANIMAL 2.5e-1 fox\n", id="srilm"),
        pytest.param("N 10\nANIMAL cat\nANIMAL fox\n", id="srilm without probabilities"),
    ],
)
def test_class_files(file, text):
    assert groups(read_classes(file(text))) == {frozenset({"10"}), frozenset({"cat", "fox"})}


def test_theanolm_sample(shared):
    found = read_classes(shared / "fixtures/public/theanolm/classes.txt")
    assert (len(found), len(groups(found))) == (11, 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 7\n1 0 8\n", "could be read as word-class .* or as brown .* or as srilm"),
        ("<eps> 0\na 1\nb 2\n", "looks like word ids"),
        ("</s> 3\na 90\nb 30\nc 7\nd 1\ne 1\n", "looks like word counts"),
        ("a 1\nb 1\na 2\n", ":3: 'a' already has a class on line 1"),
        ("a 1\nb 2\nc x\nd 3\n", ":3: expected WORD CLASS"),
        ("CITY 0.5 york\nCITY 0.5 new york\n", ":2: expected CLASS"),
        ("a\nb\n", ":1: expected"),
        ("a 1.0\nb 2.0\n", ":1: expected WORD CLASS"),
    ],
)
def test_doubtful_class_files(file, text, message):
    with pytest.raises(FormatError, match=message):
        read_classes(file(text))


def test_a_named_format_settles_it(file):
    path = file("0 1 7\n1 0 8\n")
    assert read_classes(path, "word-class") == {"0": "1", "1": "0"}
    assert read_classes(path, "brown") == {"1": "0", "0": "1"}
    assert read_classes(path, "srilm") == {"7": "0", "8": "1"}


def test_counts_in_any_order_are_told_from_sparse_labels():
    rng = np.random.default_rng(0)
    assert look_like_counts(rng.permutation(2000 // np.arange(1, 900)).tolist())
    assert not look_like_counts([*rng.choice([0, 8, 11, 17, 29, 43], 200), *range(61, 99, 4)])


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.text("a01 .-\t\n", max_size=24))
def test_any_file_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any-list"
    path.write_text(text)
    for read in read_words, read_classes:
        with suppress(FormatError):
            assert set(read(path)) <= set(text.split())
    with suppress(FormatError):
        for words in read_vocabulary(path, "<sb>"):
            assert sum(words.class_sizes) == len(set(words.words))


def test_training_knows_the_listed_words(file):
    path, corpus = file("<eps> 0\n<s> 1\nnew 2\nb 3\na 4\n#0 5\n"), Corpus([["a", "a", "b", "c"]])
    assert choose_vocabulary(Config(vocab=path), corpus).words == ["a", "</s>", "b", "<unk>", "new"]
    assert choose_vocabulary(Config(vocab=path, min_count=2), corpus).words == [
        "a",
        "</s>",
        "<unk>",
    ]
    with pytest.raises(FormatError, match="none of the training text's words"):
        choose_vocabulary(Config(vocab=file("A\n</s>\n")), corpus)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [("", ["a c", "b", "d e", "</s>", "<unk>"]), ("<sb> 2", ["a c", "b </s>", "d e", "<unk>"])],
)
def test_training_sorts_words_by_their_listed_class(file, extra, expected):
    corpus, config = Corpus([list("abcde")]), Config(classes=file(f"a 1\nb 2\nc 1\nz 3\n{extra}"))
    vocabulary, sizes = choose_classes(config, corpus, choose_vocabulary(config, corpus))
    found = np.split(vocabulary.words, np.cumsum(sizes)[:-1])
    assert set(map(frozenset, found)) == {frozenset(words.split()) for words in expected}


def bigram_log_likelihood(tokens, class_of):
    labels = class_of[tokens].tolist()
    pairs = Counter(zip(labels, labels[1:] + labels[:1], strict=True))
    totals = Counter(labels)
    return sum(n * math.log(n / totals[c] / totals[d]) for (c, d), n in pairs.items())


def test_no_single_move_improves_the_learned_classes(monkeypatch):
    for name, value in [("_ENOUGH", 1e-12), ("_PIECE_TOKENS", 70), ("_CALL_PAIRS", 100)]:
        monkeypatch.setattr(clustering, name, value)
    rng = np.random.default_rng(0)
    tokens = np.minimum(rng.geometric(0.15, 400) - 1, 19).repeat(rng.integers(1, 3, 400))
    class_of = clustering.exchange_classes(
        tokens.astype(np.int32), np.bincount(tokens, None, 21), 4
    )
    best = bigram_log_likelihood(tokens, class_of)
    for word, label in np.ndindex(21, 4):
        moved = np.where(np.arange(21) == word, label, class_of)
        assert bigram_log_likelihood(tokens, moved) <= best + 1e-3


def test_frequency_bins_are_never_empty():
    assert clustering.frequency_bins(np.array([3, 9999, 3, 3, 3]), 3).tolist() == [1, 0, 2, 2, 2]
    assert clustering.frequency_bins(np.array([3, 15, 3, 3, 3]), 3).tolist() == [1, 0, 1, 2, 2]


def test_the_commands(file, tmp_path):
    rng, parts = np.random.default_rng(0), [["the", "a"], ["cat", "dog", "fox"], ["ran", "sat"]]
    text = file("".join(" ".join(map(rng.choice, parts)) + "\n" for _ in range(200)))
    run("classes", text, "--num-classes", "4", "-o", tmp_path / "out")
    found = read_classes(tmp_path / "out")
    del found["<unk>"]
    assert groups(found) == set(map(frozenset, [*parts, ["</s>"]]))

    text = file("b a b\nc b a\n")
    assert run("vocab", text, "--counts", "--min-count", "2") == "b\t3\n</s>\t2\na\t2\n<unk>\t1\n"
    with pytest.raises(UsageError, match="also an input"):
        run("vocab", text, "-o", text)


def test_a_file_that_is_the_standard_input_is_not_overwritten(file):
    text = file("b a b\n")
    with open(text) as stream:
        line = [sys.executable, "-m", "rwlm", "vocab", "-", "-o", text]
        result = subprocess.run(line, stdin=stream, capture_output=True, cwd=ROOT, check=False)
    assert b"also an input" in result.stderr
    assert Path(text).read_text() == "b a b\n"
