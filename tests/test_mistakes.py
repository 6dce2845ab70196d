"""Slips at the command line: each gets one message and its exit status, and changes no file."""

import gzip
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from rwlm.cli import rwlm
from rwlm.errors import RwlmError
from rwlm.formats.model_file import write_model
from tests.networks import random_model

LISTS = "m lists --format jsonl"


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (f"nbest-rescore {LISTS} --weights weights -o weights", 2, "weights: is also an input"),
        ("lattice-rescore m text --weights weights -o weights", 2, "weights: is also an input"),
        (f"nbest-rescore {LISTS} -o folder", 2, "folder: names a folder"),
        ("vocab text -o new/", 2, "new/: names a folder"),
        (f"nbest-rescore {LISTS} --arpa ''", 2, "'--arpa': it is empty"),
        ("evaluate-perplexity m ''", 2, "'TEXT': it is empty"),
        ("train new --train - --dev -", 2, "'--train' is - already"),
        ("wer - -", 2, "'REF' is - already"),
        ("import m - --from pytorch --vocab text", 2, "MODEL cannot be -"),
        ("evaluate-perplexity m text --cache 9 --cache-weight nan", 2, "nan is not a number"),
        ("lattice-rescore m text --beam nan", 2, "nan is not a number"),
        (f"evaluate-perplexity m text --shard 1/{10**20}", 2, "is not I/N"),
        ("sample m --prompt caf\udce9", 2, "'--prompt': it is not text"),
        ("vocab text --unknown 'a b'", 2, "unknown must be one word"),
        ("train new --train text --dev text --unknown '</s>'", 2, "unknown must be one word"),
        ("train --train text lists --dev text", 1, "lists: exists already, and is not an rwlm"),
        ("train m --train text --dev text", 1, "m: exists already\nPass --resume"),
        ("evaluate-perplexity m.gz text", 1, "m.gz: is neither an rwlm model nor"),
    ],
)
def test_a_slip_is_named_and_changes_nothing(tmp_path, monkeypatch, line, status, message):
    monkeypatch.chdir(tmp_path)
    write_model("m", random_model("embed:16,lstm:16"))
    Path("m.gz").write_bytes(gzip.compress(Path("m").read_bytes()))
    Path("text").write_text("red fox\n")
    Path("lists").write_text('{"utt": "u1", "text": "red fox", "score": -3}\n')
    Path("weights").write_text("lm-scale = 9\n")
    Path("folder").mkdir()
    before = files()
    result = CliRunner().invoke(rwlm, shlex.split(line))
    if isinstance(result.exception, RwlmError):
        assert result.exception.exit_status == status and message in str(result.exception)
    else:
        assert result.exit_code == status and message in result.stderr
    assert files() == before


def test_help_says_in_full_what_each_command_does():
    listed = CliRunner().invoke(rwlm, ["--help"]).stdout.partition("Commands:")[2]
    assert "word errors." in " ".join(listed.split()) and "..." not in listed
