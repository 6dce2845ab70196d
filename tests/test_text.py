import bz2
import gzip
import lzma
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rwlm import text
from rwlm.errors import FormatError
from rwlm.text import read_sentences

CLEAN = "the café\nno\u00a0break here\n".encode()
SAVED_AS = {
    "crlf.txt": CLEAN.replace(b"\n", b"\r\n"),
    "cr.txt": CLEAN.replace(b"\n", b"\r"),
    "bom.txt": b"\xef\xbb\xbf" + CLEAN,
    "unended.txt": CLEAN[:-1],
    "blank.txt": b"\n" + CLEAN.replace(b"\n", b"\n \n"),
    "tabs.txt": CLEAN.replace(b" ", b" \t"),
    "markers.txt": "<s> the café </s>\n<s> no\u00a0break here </s>\n".encode(),
    "decomposed.txt": CLEAN.replace("é".encode(), "e\u0301".encode()),
    "text.gz": gzip.compress(CLEAN),
    "text.bz2": bz2.compress(CLEAN),
    "text.xz": lzma.compress(CLEAN),
    "unnamed-gzip": gzip.compress(CLEAN),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED_AS[name])
    assert list(read_sentences(tmp_path / name)) == [["the", "café"], ["no\u00a0break", "here"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a b\n".encode("utf-16"), "--encoding"),
        ("a b\n".encode("utf-16-le"), "--encoding"),
        ("café\n".encode("latin-1"), "--encoding"),
        (gzip.compress(CLEAN * 100)[:-12], "cut short"),
    ],
    ids=["utf-16", "utf-16-unmarked", "latin-1", "cut-gzip"],
)
def test_unreadable_files_name_the_cause(tmp_path, content, cause):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        list(read_sentences(tmp_path / "text"))


def test_a_line_is_whole_below_the_limit_and_refused_above_it(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 10**6)
    (tmp_path / "text").write_text("a\n" + "word " * 150_000 + "\n" + "b" * 2 * 10**6)
    sentences = read_sentences(tmp_path / "text")
    assert [len(next(sentences)), len(next(sentences))] == [1, 150_000]
    with pytest.raises(FormatError, match="text:3: the line has over 1,000,000 characters"):
        next(sentences)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.lists(st.text("aé\u00a0\u2028\x0c\x85", min_size=1), min_size=1)),
    st.sampled_from([" ", "\t", " \t "]),
    st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    st.integers(1, 9),
)
def test_words_survive_any_spacing_and_any_block_size(tmp_path_factory, sentences, gap, end, block):
    path = tmp_path_factory.getbasetemp() / "spaced"
    path.write_bytes(end.join(map(gap.join, sentences)).encode())
    with mock.patch.object(text, "_BLOCK_CHARACTERS", block):
        assert list(read_sentences(path)) == sentences
