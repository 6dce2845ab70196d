import re
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rwlm.formats.arpa import read_arpa
from rwlm.formats.lattice.files import LatticeFormat
from rwlm.formats.lattice.sources import LatticeText
from rwlm.lm.scoring import encode_sentences, score_tokens, sentence_totals
from rwlm.tasks.lattice import graph, histories, search
from rwlm.tasks.lattice.rescoring import Rescorer, SearchOptions
from rwlm.tasks.weights import Weights
from tests.lattice_samples import (
    SYMBOLS,
    Link,
    brute_force,
    kaldi_text,
    random_links,
    slf_text,
)
from tests.networks import random_model
from tests.ngram_samples import random_entries, write_arpa

NEW, OLD = random_entries(1, order=4), random_entries(2, order=3)
SLF, KALDI = LatticeFormat("slf"), LatticeFormat("kaldi", symbols=dict(enumerate(SYMBOLS)))
UNPRUNED = {"beam": 0, "node_limit": 0, "recombine": 0}
WEIGHTS = Weights(lm_scale=2, word_penalty=3, neural_weight=0.7, unknown_penalty=-1)
quick = settings(derandomize=True, deadline=None, max_examples=25)
seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [read_arpa(write_arpa(folder / n, e)) for n, e in [("new", NEW), ("old", OLD)]]


def rescore(model, texts, format=SLF, weights=WEIGHTS, old_lm=None, **options):
    rescorer = Rescorer(model, format, asdict(weights), old_lm, SearchOptions(**options))
    return list(rescorer.rescore(LatticeText("file", 1, text) for text in texts))


def first_pass(model, lattice, format):
    """The paths of a lattice that was written and read again, by its own scores."""
    text = "".join(line + "\n" for line in format.lines(lattice))
    weights = Weights(WEIGHTS.lm_scale, WEIGHTS.word_penalty, neural_weight=0)
    return rescore(model, [text], format, weights, **UNPRUNED)[0]


@pytest.mark.parametrize(
    ("form", "arpa", "mix"),
    [
        ("slf", False, "log-linear"),
        ("slf", False, "linear"),
        ("slf", True, "log-linear"),
        ("no l=", True, "linear"),
        ("kaldi", False, "log-linear"),
        ("kaldi", True, "linear"),
    ],
)
@quick
@given(seeds)
def test_unpruned_search_equals_brute_force(models, form, arpa, mix, seed):
    links, weights = random_links(seed), Weights(**asdict(WEIGHTS) | {"mix": mix})
    text = kaldi_text(links) if form == "kaldi" else slf_text(links, language=form == "slf")
    format, old_lm = KALDI if form == "kaldi" else SLF, models[1] if arpa else None
    (result,) = rescore(models[0], [text], format, weights, old_lm, **UNPRUNED)
    expected = brute_force(links, weights, NEW, OLD if arpa else None, form != "no l=")
    found = result.nbest(10**6)
    assert {tuple(path.words): path.total for path in found} == pytest.approx(expected, abs=1e-3)
    assert [path.total for path in found] == pytest.approx(list(expected.values()), abs=1e-3)
    assert result.best.total == pytest.approx(max(expected.values()), abs=1e-3)


@quick
@given(seeds)
def test_recombining_at_the_order_of_the_model_loses_nothing(models, seed):
    links = random_links(seed, nodes=9)
    (result,) = rescore(models[0], [slf_text(links)], beam=0, node_limit=0, recombine=3)
    found = {tuple(path.words): path.total for path in result.nbest(10**6)}
    assert found == pytest.approx(brute_force(links, WEIGHTS, NEW), abs=1e-3)


@quick
@given(seeds, st.sampled_from(["best", "sum", "none"]))
def test_the_tightest_pruning_leaves_a_path_with_its_true_score(models, seed, look_ahead):
    links = random_links(seed)
    options = {"beam": 1e-9, "node_limit": 1, "recombine": 1, "look_ahead": look_ahead}
    (result,) = rescore(models[0], [slf_text(links)], **options)
    taken = [
        links[n] for n in result.tree.links[result.tree.best_path(result.lattice.positions[7])]
    ]
    assert brute_force(taken, WEIGHTS, NEW) == pytest.approx(
        {tuple(result.best.words): result.best.total}, abs=1e-3
    )


def test_each_kind_of_pruning_saves_work(models):
    text = slf_text(random_links(5, nodes=14))

    def created(**options):
        return len(rescore(models[0], [text], **UNPRUNED | options)[0].tree.links)

    assert max(created(beam=2), created(node_limit=2), created(recombine=1)) < created() / 2


def test_look_ahead_saves_a_path_that_starts_badly(models):
    links = [Link(0, 1, "a", -1, -1), Link(0, 2, "b", -100, -1), Link(1, 3, "c", -300, -1)]
    links += [Link(2, 3, "d", -1, -1), Link(3, 4, None, 0, -1)]
    assert rescore(models[0], [slf_text(links)], beam=1)[0].best.words == ["b", "d"]


@quick
@given(seeds)
def test_lambda_zero_gives_the_first_pass_however_tight_the_beam(models, seed):
    links, weights = random_links(seed), Weights(2, 3, neural_weight=0)
    (result,) = rescore(models[0], [slf_text(links)], weights=weights, beam=1e-6, node_limit=1)
    assert result.best.total == pytest.approx(max(brute_force(links, weights, NEW).values()))
    (result,) = rescore(
        models[0], [slf_text(links, language=False)], SLF, weights, models[1], beam=1e-6
    )
    expected = brute_force(links, weights, NEW, OLD, has_language=False)
    assert result.best.total == pytest.approx(max(expected.values()), abs=1e-3)


@pytest.mark.parametrize("format", [SLF, KALDI], ids=["slf", "kaldi"])
@quick
@given(seeds)
def test_written_lattices_keep_the_best_path(models, format, seed):
    links = random_links(seed, nodes=10)
    text = kaldi_text(links) if format.is_kaldi else slf_text(links)
    (result,) = rescore(models[0], [text], format, old_lm=models[1], beam=3, every_link=True)
    assert len(result.rescored_lattice().sources) == len(links)
    for lattice in result.rescored_lattice(), result.expanded_lattice():
        again = first_pass(models[0], lattice, format)
        assert again.best.words == result.best.words
        assert again.best.total == pytest.approx(result.best.total, abs=1e-3)
        assert again.timed_words() == [pytest.approx(word) for word in result.timed_words()]


def test_results_depend_on_neither_batch_nor_room_for_states(models, monkeypatch):
    texts = [slf_text(random_links(seed, nodes=5 + seed)) for seed in range(20)]
    alone = [rescore(models[0], [text], beam=3)[0].best for text in texts]
    monkeypatch.setattr(histories, "_FIRST_STATE_BYTES", 0)
    assert [result.best for result in rescore(models[0], texts, beam=3)] == alone


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (search, "MAX_HYPOTHESES", "hypotheses"),
        (histories, "MAX_STATE_BYTES", "model states"),
        (graph, "MAX_SPLIT_LINKS", "n-gram contexts"),
    ],
)
def test_a_lattice_past_a_limit_spoils_no_other(models, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 300)
    monkeypatch.setattr(histories, "_FIRST_STATE_BYTES", 0)
    small, large = slf_text(random_links(1, nodes=3)), slf_text(random_links(5, 30), "large")
    first, error, last = rescore(models[0], [small, large, small], old_lm=models[1], **UNPRUNED)
    assert first.best == last.best
    assert "lattice large" in str(error) and message in str(error)


def test_ties_do_not_slow_a_list_down(models):
    links = [Link(n, n + 1, word, -1.0, -1.0) for n in range(60) for word in "ab"]
    (result,) = rescore(models[0], [slf_text(links)], weights=Weights(neural_weight=0), recombine=1)
    assert len({tuple(path.words) for path in result.nbest(50)}) == 50


@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_a_network_scores_the_best_paths_as_it_scores_text(context):
    model = random_model("embed:8,lstm:8").language_model("float32")
    texts = [
        re.sub("W=([a-d])", lambda m: f"W=w{ord(m[1]) - 95}", slf_text(random_links(n)))
        for n in range(4)
    ]
    weights = Weights(1, 5, neural_weight=1, unknown_penalty=0)
    paths = [result.best for result in rescore(model, texts, weights=weights, context=context)]
    tokens, starts = encode_sentences(model, [path.words for path in paths])
    scores = score_tokens(model, tokens, starts if context == "sentence" else starts[[0, -1]])
    expected = sentence_totals(scores, starts)
    assert [path.language for path in paths] == pytest.approx(expected, abs=1e-4)
