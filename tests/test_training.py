"""Training as it should go, and what it refuses before it starts."""

import gzip
import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rwlm
from rwlm.config import make_config
from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.formats.model_file import read_model
from rwlm.nn.parameters import Parameters, uniform
from rwlm.training.batches import Batches
from rwlm.training.corpus import Corpus
from rwlm.training.optimisers import OPTIMISERS
from rwlm.training.recipe import choose_recipe
from rwlm.training.run import train
from tests.runs import before_updates


def test_the_seed_decides_the_model(runs):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        runs.train(name, seed=seed, threads=2, dropout=0.2, output="sampled", samples=8)
    files = runs.files()
    assert files["a"] == files["b"]
    assert not np.array_equal(runs.weights("a")["embedding"], runs.weights("c")["embedding"])


@pytest.mark.parametrize("output", ["full", "sampled", "classes"])
def test_it_learns_and_reports_the_perplexity_of_the_saved_model(runs, output):
    figures = runs.train(output=output, samples=16, epochs=8)
    lines = runs.dev.read_text().splitlines()
    log_prob = sum(rwlm.load(runs.out / "m", "float32").score(lines))
    perplexity = np.exp(-log_prob / sum(len(line.split()) + 1 for line in lines))
    assert figures["dev_perplexity"] == pytest.approx(perplexity, rel=1e-3)
    assert 4 < perplexity < 8  # the source's is 4.2, and a unigram's about 35
    assert set(runs.files()) == {"m", "m.log.jsonl"}


def test_the_best_model_is_kept_and_not_the_last(runs):
    runs.dev.write_text("".join(f"w{i} w{i} w{i}\n" for i in range(40)))  # against the rule
    figures = runs.train()
    perplexities = [entry["dev_perplexity"] for entry in figures["history"]]
    assert perplexities[0] < perplexities[-1]
    notes = read_model(runs.out / "m").notes
    assert (notes["dev_perplexity"], notes["epoch"], notes["finished"]) == (
        perplexities[0],
        1,
        True,
    )


def test_a_long_epoch_is_validated_in_parts(runs, monkeypatch):
    saved = []
    before_updates(monkeypatch, lambda *_: saved.append((runs.out / "m").exists()))
    tokens = len(runs.text.read_text().split()) + 200
    history = runs.train(epochs=1, validate_every=tokens // 4)["history"]
    assert [entry["epoch"] for entry in history] == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.04)
    assert np.mean(saved) == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_an_epoch_has_every_word_after_the_word_before_it(context):
    sentences = [[f"{s}.{i}" for i in range(s % 7)] for s in range(40)]
    corpus = Corpus(sentences)
    batches = Batches(corpus, context, 3, 5, seed=1, unknown_id=-1)
    words = np.array(corpus.words)
    seen = {
        pair
        for batch in map(batches.__getitem__, range(batches.per_epoch))
        for pair in zip(words[batch.inputs], words[batch.targets], strict=True)
    }
    assert seen == {p for s in sentences for p in zip(["</s>", *s], [*s, "</s>"], strict=True)}


def test_text_as_people_save_it_gives_the_same_model(runs, tmp_path):
    lines = runs.text.read_text().splitlines()
    first, second = tmp_path / "first.gz", tmp_path / "second"
    first.write_bytes(gzip.compress(("\ufeff" + "\r\n\r\n".join(lines[:90])).encode()))
    second.write_text("\r".join(f"<s>\t{line} </s>" for line in lines[90:]))
    runs.train("clean")
    runs.train("saved", train=[first, second])
    assert runs.files()["clean"] == runs.files()["saved"]


def test_a_pipe_trains_under_an_ascii_locale(runs, rwlm_cli):
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    text = "cafe\u0301 à\u00a0la 東京\n" * 20
    result = rwlm_cli(*runs.arguments(train="-"), "--json", stdin=text, env=ascii_locale)
    assert len(json.loads(result.stdout)["history"]) == 3
    words = read_model(runs.out / "m").vocabulary.words
    assert set(words) == {"café", "à\u00a0la", "東京", "</s>", "<unk>"}


@pytest.mark.parametrize("option", ["train", "dev"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\n \n", "no sentences"), ("a\n".encode("utf-16"), "--encoding")],
)
def test_bad_text_changes_nothing(runs, tmp_path, option, content, cause):
    (runs.out / "m").write_bytes(b"old")
    (runs.out / "m.checkpoint").write_bytes(b"older")
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    with pytest.raises(FormatError, match=f"(?s)bad: .*{cause}"):
        runs.train(overwrite=True, **{option: tmp_path / "bad"})
    assert runs.files() == {"m": b"old", "m.checkpoint": b"older"}


@pytest.mark.parametrize("name", ["m", "m.checkpoint"])
def test_earlier_work_is_replaced_only_when_asked(runs, name):
    (runs.out / name).write_bytes(b"old")
    with pytest.raises(RwlmError, match=r"(?s)exists already.*--overwrite"):
        runs.train()
    assert runs.files() == {name: b"old"}
    runs.train(overwrite=True)
    assert set(runs.files()) == {"m", "m.log.jsonl"}


def test_the_output_is_checked_before_any_text_is_read(runs):
    with pytest.raises(RwlmError, match="absent/m: cannot be written"):
        runs.train("absent/m", train="no such text")
    with pytest.raises(UsageError, match="must name a file"):
        runs.train(".", train="no such text", overwrite=True)


@pytest.mark.parametrize("name", ["m", "m.checkpoint", "m.log.jsonl"])
@pytest.mark.parametrize("option", ["train", "dev", "vocab", "init_from"])
def test_an_input_is_never_an_output(runs, name, option):
    (runs.out / name).symlink_to(runs.text)
    before = runs.text.read_bytes()
    with pytest.raises(UsageError, match="is also an input"):
        runs.train(overwrite=True, **{"train": runs.dev, option: runs.text})
    assert runs.text.read_bytes() == before


def test_the_config_file_is_never_an_output(runs, tmp_path):
    (path := tmp_path / "a.toml").write_text("epochs = 1\n")
    with pytest.raises(UsageError, match="is also an input"):
        train(path, make_config(path, train=runs.text, dev=runs.dev, overwrite=True), path)


def test_a_model_is_written_through_a_link_and_keeps_its_permissions(runs, tmp_path):
    (real := tmp_path / "real").touch()
    real.chmod(0o640)
    (runs.out / "m").symlink_to(real)
    runs.train(overwrite=True)
    assert (runs.out / "m").is_symlink() and os.stat(real).st_mode & 0o777 == 0o640
    assert read_model(real).notes["finished"]


def test_options_override_the_config_file(tmp_path):
    (path := tmp_path / "a.toml").write_bytes(
        b'\xef\xbb\xbftrain = ["a", "b"]\r\ndev = "c"\r\nlearning-rate = 1\r\nbatch_size = 7'
    )
    config = make_config(path, batch_size=9, epochs=None)
    assert (config.train, config.learning_rate, config.batch_size) == (("a", "b"), 1.0, 9)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learning-rat = 1", "Did you mean learning-rate"),
        ("epochs = 1.5", "epochs must be a whole number"),
        ("epochs = true", "epochs must be a whole number"),
        ("dropout = 1", "below 1"),
        ("learning-rate = nan", "above 0"),
        ('output = "soft"', "full or classes or sampled"),
        ("output = full", "line 1"),
        ("[model]\nlayers = 'embed:8'", "no setting 'model'"),
    ],
)
def test_config_errors_name_the_file_and_the_cure(tmp_path, line, message):
    (path := tmp_path / "a.toml").write_text(line)
    with pytest.raises(UsageError, match=f"(?s)a.toml: .*{message}"):
        make_config(path, train="a", dev="b")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from(["train", "epochs", "dropout", "tie", "output", "subwords", "layers"]),
    st.text("[]{}\"'=,.-+e019 truinfa\n", max_size=12),
)
def test_any_config_is_read_or_refused(tmp_path_factory, name, value):
    (path := tmp_path_factory.getbasetemp() / "any.toml").write_text(f"{name} = {value}")
    try:
        assert make_config(path, train="a", dev="b").train == ("a",)
    except UsageError as error:
        assert "any.toml" in str(error)


def reference_step(optimizer, value, grad, memory, count, rate, momentum, decay):
    """Textbook updates in float64, with decay by exp(-rate * decay)."""
    value *= np.exp(-rate * decay)
    if optimizer == "sgd":
        memory["v"] = momentum * memory.get("v", 0) - rate * grad
        value += memory["v"]
    else:
        m = memory["m"] = momentum * memory.get("m", 0) + (1 - momentum) * grad
        v = memory["v"] = 0.99 * memory.get("v", 0) + 0.01 * grad**2
        value -= rate * m / (1 - momentum**count) / (np.sqrt(v / (1 - 0.99**count)) + 1e-8)


def reference_word_step(value, grad, memory, count, rate, l2):
    """Each touched row moves to the minimum of its gradient's line, the penalty that it has run
    up, and its squared distance from where it was, weighted by the size of its gradients."""
    for row in range(len(value)):
        square, rates = memory.get(row, (0, []))
        rates.append(rate)
        if grad[row].any():
            square = 0.999 ** min(len(rates), 30) * square + 0.001 * np.mean(grad[row] ** 2)
            size = np.sqrt(square / (1 - 0.999**count))
            value[row] -= (rate * grad[row] + l2 * sum(rates) * value[row]) / (
                size + l2 * sum(rates)
            )
            rates = []
        memory[row] = square, rates


@pytest.mark.parametrize(("momentum", "compact"), [(0, False), (0.9, True)])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_optimisers_follow_a_float64_reference(optimizer, momentum, compact):
    """A table has no momentum, and its rows catch up on their decay. Row 8 sits out 38 steps."""
    parameters, rng = Parameters(), np.random.default_rng(0)
    table = parameters.add("table", (9, 37), uniform(1), is_table=True)
    table.is_compact = compact
    parameters.add("matrix", (5, 37), uniform(1))
    bias = parameters.add("b", (37,), uniform(1))
    parameters.allocate()
    parameters.initialise(rng)
    expected = {p: (p.value.astype(np.float64), {}) for p in parameters}
    rule = OPTIMISERS[optimizer](parameters, momentum, 0.3, table_factor=2, table_l2=0.1)
    for count in range(1, 41):
        rate = rng.uniform(0.01, 0.1)
        rows = (rng.permutation(9) if count in (1, 40) else rng.permutation(8)[:3]).astype(np.int32)
        for parameter, (value, memory) in expected.items():
            own = rows if parameter is table else slice(None)
            grad = np.zeros(parameter.shape)
            grad[own] = rng.choice([-1, 1], grad[own].shape) * rng.uniform(0.5, 2, grad[own].shape)
            places = table.touch_rows(rows) if parameter is table else own
            (table.grad if parameter is table else parameter.touch())[places] += 4 * grad[own]
            if parameter is not table:
                decay = 0.3 * (parameter is not bias)
                reference_step(optimizer, value, grad, memory, count, rate, momentum, decay)
            elif optimizer == "sgd":
                reference_step(optimizer, value, grad, memory, count, 2 * rate, 0, 0.1)
            else:
                reference_word_step(value, grad, memory, count, 2 * rate, 0.1)
        rule.step(rate, 0.25)
    for parameter, (value, _) in expected.items():
        np.testing.assert_allclose(parameter.value, value, atol=2e-5, err_msg=parameter.name)


def test_options_win_over_what_a_config_file_implies(tmp_path):
    (tmp_path / "sampled.toml").write_text('output = "sampled"')
    (tmp_path / "classes.toml").write_text("num-classes = 5")
    texts = {"train": "a", "dev": "b"}
    assert make_config(tmp_path / "sampled.toml", **texts, num_classes=9).output is None
    assert make_config(tmp_path / "classes.toml", **texts, output="full").num_classes is None


def test_defaults_follow_the_size_of_the_text():
    config = make_config(train="a", dev="b")
    small, large = choose_recipe(config, 20_000, 2_000), choose_recipe(config, 10**8, 10**6)
    assert (small.layers, small.output) == ("embed:128,lstm:128", "full")
    assert large.layers == "embed:128,lstm:768,dense:128:activation=identity"
    assert small.epochs > large.epochs == 1
    assert small.dropout > large.dropout == 0
