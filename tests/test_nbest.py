import json
import math
import random
import re
import subprocess
from itertools import count, islice

import numpy as np
import pytest

from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.formats.nbest import FORMATS, read_lists
from rwlm.formats.nbest.lists import Hypothesis, NBest, OldLm
from rwlm.lm.base import LanguageModel
from rwlm.tasks import nbest as nbest_task
from rwlm.tasks.loading import open_model
from rwlm.tasks.nbest import rescore_lists
from rwlm.tasks.rnnlm import rnnlm_scores
from rwlm.tasks.weights import Weights, choose_weights
from rwlm.vocabulary import Vocabulary
from tests.commands import run
from tests.conftest import ROOT
from tests.ngram_samples import LN10, random_entries, unigram_entries, word_log_probs, write_arpa
from tests.test_nbest_formats import list_files, save

NEW, OLD = random_entries(1), random_entries(2)
S, P = 7.0, -0.5
FIRST_PASS = "--lm-scale", S, "--word-penalty", P


def log_prob(entries, text):
    return sum(word_log_probs(entries, text.split()))


def total(row, share):
    _, text, acoustic, old = row
    mixed = share * log_prob(NEW, text) + (1 - share) * old
    return acoustic + S * mixed + P * len(text.split())


def random_rows():
    rng = random.Random(0)
    texts = [" ".join(rng.choices("abcd", k=rng.randrange(5))) for _ in range(96)]
    rows = [
        (f"u-{i // 8:02}", t, -rng.uniform(0, 30), log_prob(OLD, t)) for i, t in enumerate(texts)
    ]
    return sorted(rows, key=lambda row: (row[0], -total(row, 0)))


ROWS = random_rows()


def transcripts(share):
    lists = [ROWS[first : first + 8] for first in range(0, len(ROWS), 8)]
    best = [max(rows, key=lambda row: total(row, share)) for rows in lists]
    return "".join(f"{utterance} {text}".strip() + "\n" for utterance, text, *_ in best)


@pytest.fixture
def model(tmp_path):
    return write_arpa(tmp_path / "new.arpa", NEW)


@pytest.fixture
def old(tmp_path):
    return write_arpa(tmp_path / "old.arpa", OLD)


@pytest.fixture
def rescore(tmp_path, model):
    def command(format, *options, files=None):
        path = save(tmp_path / "in", files or list_files(format, ROWS))
        return run("nbest-rescore", model, path, "--format", format, *options)

    return command


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("share", [0, 0.6, 1])
def test_the_old_lm_is_replaced_and_never_counted_twice(rescore, old, format, share):
    assert transcripts(0) != transcripts(0.6) != transcripts(1)
    assert rescore(format, *FIRST_PASS, "--lambda", share) == transcripts(share)
    assert rescore(format, *FIRST_PASS, "--lambda", share, "--arpa", old) == transcripts(share)


@pytest.mark.parametrize("share", [0, 0.6])
def test_the_old_lm_is_taken_out_of_totals(rescore, share):
    options = *FIRST_PASS, "--lambda", share
    lines = [f"{r[0]} ||| {r[1]} ||| TM0= -1 LM0= {r[3]} ||| {total(r, 0)}\n" for r in ROWS]
    assert rescore("moses", *options, files={"lists": "".join(lines)}) == transcripts(share)


@pytest.mark.parametrize("share", [0, 0.6])
def test_the_arpa_file_takes_the_old_lm_out_of_nbestlist1(rescore, old, share):
    files = dict.fromkeys((row[0] for row in ROWS), "NBestList1.0\n")
    for row in ROWS:
        files[row[0]] += f"({total(row, 0) / LN10 / 0.04446953}) {row[1]}\n"
    options = *FIRST_PASS, "--lambda", share, "--arpa", old
    assert rescore("srilm", *options, files=files) == transcripts(share)


def test_kaldi_graph_costs_beyond_the_old_lm_are_kept(rescore, old):
    files = list_files("kaldi", [(u, t, 0.0, lm + acoustic / S) for u, t, acoustic, lm in ROWS])
    options = *FIRST_PASS, "--lambda", 1, "--arpa", old
    assert rescore("kaldi", *options, files=files) == transcripts(1)


def test_a_linear_mix_is_word_by_word(rescore, old):
    options = *FIRST_PASS, "--lambda", 0.6, "--mix", "linear", "--emit", "scores"
    lines = rescore("jsonl", *options, "--arpa", old).splitlines()
    for line, (_, text, acoustic, _) in zip(lines, ROWS, strict=True):
        new_p, old_p = (np.exp(word_log_probs(lm, text.split())) for lm in (NEW, OLD))
        expected = acoustic + S * np.log(0.6 * new_p + 0.4 * old_p).sum() + P * len(text.split())
        assert json.loads(line)["total"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(UsageError, match="--arpa"):
        rescore("jsonl", *options)


@pytest.mark.parametrize(
    ("format", "pattern", "unit"),
    [
        ("kaldi", r"^u-\d+-\d+ (\S+)$", -1),
        ("srilm", r"^u-\d+-\d+ (\S+)$", LN10),
        ("moses", r" RWLM0= (\S+) \|\|\| 0$", 1),
        ("jsonl", r'"neural": (\S+),', 1),
    ],
)
def test_scores_come_in_input_order_in_the_units_of_the_format(
    rescore, monkeypatch, format, pattern, unit
):
    monkeypatch.setattr(nbest_task, "BATCH_TOKENS", 50)
    scores = re.findall(pattern, rescore(format, "--emit", "scores"), re.MULTILINE)
    expected = [log_prob(NEW, text) for _, text, *_ in ROWS]
    assert [float(score) * unit for score in scores] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("format", FORMATS)
def test_rescored_lists_are_ranked_and_can_be_read_again(rescore, tmp_path, format):
    rescore(format, *FIRST_PASS, "--lambda", 0.6, "--emit", "nbest", "-o", tmp_path / "out")
    lists = list(read_lists(tmp_path / "out", format))
    ranked = sorted(ROWS, key=lambda row: (row[0], -total(row, 0.6)))
    hypotheses = [hypothesis for nbest in lists for hypothesis in nbest.hypotheses]
    assert [" ".join(h.words) for h in hypotheses] == [row[1] for row in ranked]
    if format in ("kaldi", "srilm"):
        totals = [h.acoustic + S * h.old_lm + P * h.length for h in hypotheses]
        assert totals == pytest.approx([total(row, 0.6) for row in ranked], abs=1e-2)


def test_inputs_and_earlier_outputs_survive(rescore, tmp_path):
    with pytest.raises(UsageError, match="also an input"):
        rescore("jsonl", "-o", tmp_path / "in/lists")
    with pytest.raises(UsageError, match="also an input"):
        rescore("kaldi", "-o", tmp_path / "in/words_text")
    with pytest.raises(RwlmError, match="already exists"):
        rescore("kaldi", "--emit", "nbest", "-o", tmp_path / "in")
    (tmp_path / "best").write_text("earlier")
    with pytest.raises(FormatError):
        rescore("jsonl", "-o", tmp_path / "best", files={"lists": "{"})
    assert (tmp_path / "best").read_text() == "earlier"


def test_shards_divide_the_utterances(rescore):
    whole = rescore("jsonl").splitlines()
    assert [rescore("jsonl", "--shard", f"{i}/5").splitlines() for i in range(1, 6)] == [
        whole[first::5] for first in range(5)
    ]


def beam(*texts_and_scores, name="u"):
    hypotheses = [Hypothesis(t.split(), len(t.split()), score) for t, score in texts_and_scores]
    return NBest(name, hypotheses, OldLm.UNUSED, name)


@pytest.mark.parametrize("unknown", ["zebra", "<unk>"])
def test_an_unknown_word_does_not_beat_a_rare_one(tmp_path, unknown):
    entries = unigram_entries({"<unk>": 0.5, "</s>": 0.49999, "rare": 0.00001})
    model = open_model(write_arpa(tmp_path / "lm", entries))
    lists = [beam((unknown, -1), ("rare", -1))]
    assert next(rescore_lists(model, lists)).best == ["rare"]
    assert next(rescore_lists(model, lists, {"unknown_penalty": 0})).best == [unknown]


def test_defaults_for_a_beam_do_not_favour_dropping_words(tmp_path):
    entries = unigram_entries({"</s>": 0.05, "word": 0.01, "rest": 0.94})
    model = open_model(write_arpa(tmp_path / "lm", entries))
    lists = [beam(("word " * 12, -2), ("", -12), ("word " * 11, -3))]
    assert len(next(rescore_lists(model, lists)).best) == 12
    totals = [s.total for s in next(rescore_lists(model, lists, {"neural_weight": 0})).scores]
    assert totals == [-2, -12, -3]


def test_lists_are_streamed(model):
    endless = (beam(("a b c " * 50, 0), name=str(number)) for number in count())
    assert len(list(islice(rescore_lists(open_model(model), endless), 3))) == 3


class Echo(LanguageModel):
    """Scores 0 for the word that came last, in whichever sentence, and -1 for any other."""

    vocabulary = Vocabulary(["</s>", "a", "b"])

    def start(self):
        return np.full((1, 1), -1, np.float32)

    def advance(self, states, words):
        return np.where(words[:, None] == 0, states, words[:, None]).astype(np.float32)

    def log_probs(self, states, words, rows=None):
        return (states[slice(None) if rows is None else rows, 0] == words).astype(np.float32) - 1

    def distribution(self, states):
        raise NotImplementedError


def test_state_is_carried_from_the_best_hypothesis_only_if_asked():
    lists = [beam(("a", -9), ("b", 0)), beam(("", 0)), beam(("a", 0), ("b", -0.1))]
    assert [r.best for r in rescore_lists(Echo(), lists)] == [["b"], [], ["a"]]
    assert [r.best for r in rescore_lists(Echo(), lists, context="stream")] == [["b"], [], ["b"]]


def test_rnnlm_continues_from_the_first_line_of_an_id():
    scores = rnnlm_scores(Echo(), ["1 a b", "1 a", "2 a", "2 b"], has_ids=True, independent=False)
    assert [score * LN10 for score in scores] == pytest.approx([-3, -2, -2, -1])


@pytest.mark.parametrize("version", ["rwlm", "faster-rnnlm"])
def test_bin_rnnlm_answers_kaldi(tmp_path, model, version):
    texts = ["a b ", "<RNN_UNK> ", "c zebra ", ""]
    keys = [f"u-{rank}\t" * (version == "rwlm") for rank in range(4)]
    (tmp_path / "text").write_text("".join(f"{k}{t}\n" for k, t in zip(keys, texts, strict=True)))
    program = tmp_path / version / "rnnlm"
    program.parent.mkdir()
    program.symlink_to(ROOT / "bin/rnnlm")
    arguments = "-independent", "-rnnlm", model, "-test", tmp_path / "text", "-nbest", "-debug", "0"
    lines = subprocess.check_output([program, *arguments], text=True).splitlines()
    expected = [log_prob(NEW, text) / LN10 - 7 * ("zebra" in text) for text in texts]
    assert list(map(float, lines)) == pytest.approx(expected, abs=1e-4)


def test_the_command_line_wins_over_the_weights_file(tmp_path):
    weights = Weights(9.5, -0.4308, 0.5, "linear", -3)
    (tmp_path / "w.toml").write_text(weights.as_toml())
    assert Weights(**choose_weights(tmp_path / "w.toml", lm_scale=None)) == weights
    assert choose_weights(tmp_path / "w.toml", lm_scale=0.0)["lm_scale"] == 0
    with pytest.raises(UsageError, match="finite"):
        choose_weights(None, lm_scale=math.nan)


@pytest.mark.parametrize("text", ["", "scale = 1", "lambda = 2", "lambda = true", "lambda: 1"])
def test_bad_weights_files_are_named(tmp_path, text):
    (tmp_path / "w.toml").write_text(text)
    with pytest.raises(FormatError, match=r"w\.toml: "):
        choose_weights(tmp_path / "w.toml")


def test_lambda_0_gives_the_first_pass_of_real_lists(model):
    chosen = {"lm_scale": 9.5, "word_penalty": -0.4308, "neural_weight": 0}
    lists = read_lists(ROOT / "examples/asr/nbest.jsonl.gz", "jsonl")
    rescored = list(rescore_lists(open_model(model), lists, chosen))
    assert len(rescored) == 40
    assert all(r.best == r.hypotheses[0].words for r in rescored)


def test_scores_are_added_to_a_marian_list_as_marian_adds_them(shared, model):
    folder = shared / "fixtures/public/marian"
    ours = run("nbest-rescore", model, folder / "text.nbest.in", "--format=moses", "--emit=scores")
    theirs = (folder / "nbest.expected").read_text("utf-8")
    assert re.sub(r"RWLM0= \S+", "X", ours) == re.sub(r"Score= \S+", "X", theirs)
