import json
import random
import tomllib
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rwlm.errors import FormatError
from rwlm.tasks.tuning import centre_of_plateau
from rwlm.tasks.wer import bootstrap_interval, count_edits, paired_test
from tests.commands import run
from tests.ngram_samples import write_arpa
from tests.test_nbest import NEW, OLD, log_prob
from tests.test_nbest_formats import list_files, save

sentences = st.lists(st.sampled_from(["a", "bb", "c"]), max_size=6).map(tuple)


@cache
def best_alignment(reference, hypothesis):
    """(errors, substitutions, insertions, deletions), by trying every first step."""
    if not reference or not hypothesis:
        return len(reference) + len(hypothesis), 0, len(hypothesis), len(reference)
    wrong = reference[0] != hypothesis[0]
    steps = [
        (best_alignment(reference[1:], hypothesis[1:]), (wrong, wrong, 0, 0)),
        (best_alignment(reference, hypothesis[1:]), (1, 0, 1, 0)),
        (best_alignment(reference[1:], hypothesis), (1, 0, 0, 1)),
    ]
    return min(tuple(map(sum, zip(*step, strict=True))) for step in steps)


@settings(derandomize=True, deadline=None)
@given(sentences, sentences)
def test_edits_are_those_of_the_best_alignment(reference, hypothesis):
    assert count_edits(reference, hypothesis) == best_alignment(reference, hypothesis)[1:]


@pytest.fixture
def wer(tmp_path):
    def figures(*texts, options=()):
        paths = [tmp_path / name for name in ("ref", "hyp", "other")[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        assert "WER" in run("wer", *paths, *options)
        return json.loads(run("wer", *paths, "--json", *options))

    return figures


def test_transcripts_are_joined_by_id(wer):
    figures = wer("u a b c\nv d e\nw\n", "w f\nv\nu <s> a x c </s>\n", "u a b c\nv d e\nw\n")
    kinds = "substitutions", "insertions", "deletions", "words", "wer", "difference"
    assert [figures[kind] for kind in kinds] == [1, 1, 2, 5, 80, -80]


def test_moses_numbers_name_lines_unless_the_references_are_numbered(wer):
    assert wer("u a\nv b\n", "1 b\n0 a\n")["errors"] == 0
    with pytest.raises(FormatError, match="'0' has no reference"):
        wer("1 a\n2 b\n", "0 a\n1 b\n")


def test_missing_and_repeated_utterances_are_not_passed_over(wer):
    with pytest.raises(FormatError, match=r"lacks 1 .* 'v'"):
        wer("u a\nv b\n", "u a\n")
    assert wer("u a\nv b\n", "u a\n", options=["--missing=empty"])["wer"] == 50
    assert wer("u a\nv b\n", "u a\n", options=["--missing=skip"])["wer"] == 0
    with pytest.raises(FormatError, match="ref:2: utterance 'the'"):
        wer("the cat\nthe dog\n", "u a\n")
    with pytest.raises(FormatError, match="no words"):
        wer("u\n", "u a\n")


def test_case_and_punctuation_count_unless_normalised(wer):
    assert wer("u red fox\n", "u Red - fox.\n")["errors"] == 3
    assert wer("u red fox\n", "u Red - fox.\n", options=["--normalise=plain"])["errors"] == 0


def test_the_interval_and_the_test_agree_with_the_binomial():
    ones = np.ones(400, np.int64)
    # 200 errors in 400 one-word utterances: 50 +- 1.96 * 2.5
    assert bootstrap_interval(np.arange(400) % 2, ones) == pytest.approx([45.1, 54.9], abs=0.5)
    # One system wins 9 utterances of 10: the sign test gives 2 * 11 / 1024.
    figures = paired_test(ones[:10], np.array([0] * 9 + [2]), ones[:10])
    assert figures["p_value"] == pytest.approx(22 / 1024, abs=0.004)
    assert paired_test(ones, ones, ones)["p_value"] == 1


def test_the_centre_of_a_plateau_beats_a_lucky_point():
    errors = np.full((30, 30), 150)
    errors[10:19, 14:27] = 100
    errors[3, 3] = 95
    assert centre_of_plateau(errors) == (14, 20)
    errors[3, 3] = 20  # too good to be luck
    assert centre_of_plateau(errors) == (3, 3)


def test_tuning_finds_planted_weights_and_its_file_gives_its_figure(tmp_path, wer):
    rng, rows, references = random.Random(0), [], ""
    for name in range(150):
        texts = [" ".join(rng.choices("abcd", k=rng.randrange(1, 6))) for _ in range(10)]
        own = [(f"u{name}", text, -rng.uniform(0, 60), log_prob(OLD, text)) for text in texts]
        totals = [
            a + 4 * (0.7 * log_prob(NEW, t) + 0.3 * l) + 6 * len(t.split()) for _, t, a, l in own
        ]
        references += f"u{name} {texts[np.argmax(totals)]}\n"
        rows += own
    (tmp_path / "ref").write_text(references)
    inputs = write_arpa(tmp_path / "lm", NEW), save(tmp_path, list_files("jsonl", rows))
    inputs += ("--format=jsonl",)
    tune = "tune", *inputs, "--ref", tmp_path / "ref", "-o", tmp_path / "w.toml", "--json"

    run(*tune)
    weights = tomllib.loads((tmp_path / "w.toml").read_text())
    assert (weights["lm-scale"], weights["lambda"], weights["word-penalty"]) == (4, 0.7, 6)

    figures = json.loads(run(*tune, "--lambda", 0.25))
    assert figures["lambda"] == 0.25
    assert 0 == figures["oracle_wer"] < figures["wer"] < figures["first_pass_wer"]
    best = run("nbest-rescore", *inputs, "--weights", tmp_path / "w.toml")
    assert wer(references, best)["wer"] == figures["wer"]
