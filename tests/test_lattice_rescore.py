import json

import pytest
from rapidfuzz.distance import Levenshtein

from rwlm.errors import RwlmError, UsageError
from rwlm.formats.transcripts import read_transcripts
from rwlm.tasks.weights import Weights
from tests import commands
from tests.lattice_samples import SYMBOLS, Link, brute_force, kaldi_text, random_links, slf_text
from tests.ngram_samples import random_entries, unigram_entries, write_arpa

ENTRIES = random_entries(1)
LATTICES = {f"u{n}": random_links(n) for n in range(4)}
TOTALS = {name: brute_force(links, Weights(), ENTRIES) for name, links in LATTICES.items()}
BEST = [" ".join([name, *next(iter(totals))]) for name, totals in TOTALS.items()]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_arpa(tmp_path / "lm", ENTRIES)
    (tmp_path / "slf").mkdir()
    for name, links in LATTICES.items():
        (tmp_path / "slf" / f"{name}.slf").write_text(slf_text(links, name))
    (tmp_path / "ark").write_text("".join(map(kaldi_text, LATTICES.values(), LATTICES)))
    (tmp_path / "words").write_text("".join(f"{word} {n}\n" for n, word in enumerate(SYMBOLS)))


def run(line):
    return commands.run("lattice-rescore", *line.split()).splitlines()


@pytest.mark.parametrize("lattices", ["slf", "ark --format kaldi --words words"])
def test_outputs(lattices):
    assert run(f"lm {lattices}") == BEST
    assert run(f"lm {lattices} --shard 2/3") == BEST[1::3]
    assert run(f"lm {lattices} --ensemble lm") == BEST
    ctm = [line.split() for line in run(f"lm {lattices} --emit ctm")]
    assert [word for name, *_, word in ctm if name == "u1"] == BEST[1].split()[1:]
    records = list(map(json.loads, run(f"lm {lattices} --emit nbest --nbest 2 --beam 0")))
    assert [r["total"] for r in records if r["utt"] == "u1"] == pytest.approx(
        list(TOTALS["u1"].values())[:2], abs=1e-3
    )
    for emit, output in ("lattice", "one.gz"), ("expanded-lattice", "many/"):
        run(f"lm {lattices} --emit {emit} -o {output}")
        assert run(f"lm {output} {lattices[3:]} --lambda 0") == BEST


def test_a_bad_lattice_is_named_and_the_others_are_finished(tmp_path, rwlm_cli):
    (tmp_path / "slf/u1.slf").write_text(slf_text(LATTICES["u1"])[:-60])
    result = rwlm_cli("lattice-rescore", "lm", "slf", "missing.slf", "-o", "out", status=1)
    assert (tmp_path / "out").read_text().splitlines() == [BEST[0], *BEST[2:]]
    assert "u1.slf:" in result.stderr and "missing.slf:" in result.stderr
    assert "2 of 5 lattices" in result.stderr


def test_nothing_is_overwritten_in_vain(tmp_path):
    with pytest.raises(UsageError, match="also an input"):
        run("lm slf -o slf/u2.slf")
    with pytest.raises(RwlmError, match="already exists"):
        run("lm slf --emit lattice -o slf")
    with pytest.raises(RwlmError, match="1 of 1"):
        run("lm ark -o words")
    assert (tmp_path / "words").read_text().startswith("<eps> 0")


@pytest.mark.parametrize(
    "options",
    [
        "--format kaldi",
        "--words words",
        "--format kaldi --words words --mix linear",
        "--context stream --shard 1/2",
    ],
)
def test_bad_usage(options):
    with pytest.raises(UsageError):
        run(f"lm ark {options}")


def test_unknown_words_and_fillers(tmp_path):
    write_arpa(tmp_path / "lm", unigram_entries({"a": 0.001, "<unk>": 0.8, "</s>": 0.199}))
    links = [Link(0, 1, "a", -9, -1), Link(0, 1, "um", -9, -1)]
    (tmp_path / "u.slf").write_text(slf_text(links))
    assert run("lm u.slf") == ["u a"]
    assert run("lm u.slf --unknown-penalty 0") == ["u um"]
    assert run("lm u.slf --filler um") == ["u"]


def test_the_first_pass_of_a_real_decoder_in_each_format(shared, tmp_path):
    asr = shared / "data/asr"
    folder, arpa = asr / "dev/lattices", asr / "ptb3.arpa.gz"
    outputs = [
        run(f"lm {lattices} --lambda 0 --lm-scale 9.5 --word-penalty -0.4308")
        for lattices in [
            f"{folder}/slf_lm",
            f"{folder}/slf --format pocketsphinx --arpa {arpa}",
            f"{folder}/kaldi/lat.txt.gz --format kaldi --words {folder}/kaldi/words.txt",
        ]
    ]
    assert outputs[0] == outputs[1] == outputs[2]
    references = read_transcripts(asr / "dev/ref.txt")
    pairs = [(references[name], words) for name, *words in map(str.split, outputs[0])]
    assert sum(Levenshtein.distance(*pair) for pair in pairs) == 183  # as the data's notes state


def test_an_old_lm_that_cannot_have_been_the_decoders(tmp_path, caplog):
    write_arpa(tmp_path / "closed", unigram_entries({"a": 0.5, "</s>": 0.5}))
    (tmp_path / "u.slf").write_text(slf_text([Link(0, 1, "a", -9, -1), Link(0, 1, "b", -99, -1)]))
    with pytest.raises(RwlmError):
        run("lm u.slf --arpa closed")
    assert "--arpa cannot score 'b'" in caplog.text


def test_white_space_within_a_word_adds_no_column_and_no_line(tmp_path):
    (tmp_path / "u.slf").write_text(slf_text([Link(0, 1, r"new\040york\012city", -9, -1)]))
    assert run("lm u.slf") == ["u new york city"]
    assert [line.split()[4:] for line in run("lm u.slf --emit ctm")] == [["new_york_city"]]
