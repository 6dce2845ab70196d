import bz2
import gzip
import lzma

import pytest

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
)
def test_unreadable_files_name_the_cause(tmp_path, content, cause):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(FormatError, match=cause):
        list(read_sentences(tmp_path / "text"))
