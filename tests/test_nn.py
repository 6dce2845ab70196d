"""`rwlm.nn` as its users meet it: stacks, wrong arguments, the manual's code and the example."""

import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rwlm
from examples import dien
from rwlm import nn
from rwlm.config import make_config
from rwlm.errors import UsageError
from rwlm.formats.model_file import read_model
from rwlm.nn.architecture import parse_layers
from tests.conftest import ROOT
from tests.networks import random_sentences

X = np.random.default_rng(0).normal(size=(3, 5, 4)).astype(np.float32)
SCORES = np.random.default_rng(1).random((3, 5, 1))


def test_a_stack_is_its_cells_in_turn():
    cells = [nn.AUGRU(6), nn.LSTM(7, projection=2), nn.Dense(5), nn.AGRU(3)]
    stack, lengths = nn.RNNCell(cells, 4, seed=0), [5, 2, 0]
    assert (stack.state_size, stack.output_size) == ((6, (7, 2), (), 3), 3)
    assert stack.zero_state(9)[1].c.shape == (9, 7)
    whole, x, results = nn.dynamic_rnn(stack, X, lengths, att_scores=SCORES), X, []
    for number, equations in enumerate(cells, 1):
        cell = nn.RNNCell(equations, x.shape[2])
        cell.set_weights({name: stack.weights[f"layer{number}.{name}"] for name in cell.weights})
        scores = SCORES if cell.takes_scores else None
        results.append(nn.dynamic_rnn(cell, x, lengths, att_scores=scores))
        x = results[-1].outputs
    assert_array_equal(whole.outputs, x)
    assert_array_equal(whole.state[1].h, results[1].state.h)

    dc = np.ones((3, 7))
    gradients, dx, dscores = whole.backward(x, (None, (dc, None), None, None)), x, 0
    for number in 4, 3, 2, 1:
        own = results[number - 1].backward(dx, (dc, np.zeros((3, 2))) if number == 2 else None)
        dx, dscores = own.inputs, dscores + (0 if own.att_scores is None else own.att_scores)
        for name, gradient in own.weights.items():
            assert_array_equal(gradients.weights[f"layer{number}.{name}"], gradient)
    assert_array_equal(gradients.inputs, dx)
    assert_allclose(gradients.att_scores, dscores)


@pytest.mark.parametrize("precision", ["float32", "fast"])
@pytest.mark.parametrize(("steps", "lengths"), [(0, None), (5, [0, 0, 0])])
def test_no_steps_at_all(precision, steps, lengths):
    cell, h = nn.RNNCell(nn.GRU(4), 4, precision=precision), X[:, 0]
    outputs, state = result = nn.dynamic_rnn(cell, X[:, :steps], lengths, h)
    gradients = result.backward(X[:, :steps], h)
    assert_array_equal(outputs, np.zeros((3, steps, 4)))
    assert_array_equal([state, gradients.initial_state], [h, h])
    assert not any(gradient.any() for gradient in [gradients.inputs, *gradients.weights.values()])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inputs": X[..., :3]}, r"inputs must have shape \(B, T, 4\), not \(3, 5, 3\)"),
        ({"inputs": X[:0]}, "must have a row"),
        ({"inputs": [X[0], X[1, :2]]}, "unequal lengths"),
        ({"inputs": X.astype(complex)}, "real numbers"),
        *(({"sequence_length": [n, 1, 1]}, "from 0 to 5") for n in (6, -1, 1.5, np.nan)),
        ({"sequence_length": [1, 1, 1], "time_major": True}, r"shape \(5,\)"),
        ({"initial_state": X[:, 0]}, "must be a tuple of 2"),
        ({"initial_state": (None, (X[:2, 0], None))}, r"initial_state\[1\]\[0\] must have shape"),
        ({"att_scores": SCORES.swapaxes(0, 1)}, r"att_scores must have shape \(3, 5, 1\)"),
        ({"att_scores": None}, "needs att_scores"),
        ({"cell": nn.RNNCell(nn.GRU(4), 4)}, "no use for att_scores"),
        ({"cell": nn.GRU(4)}, "not an RNNCell"),
    ],
)
def test_wrong_arguments(changes, message):
    given = {"cell": nn.RNNCell([nn.AUGRU(4), nn.LSTM(4)], 4), "inputs": X, "att_scores": SCORES}
    with pytest.raises(UsageError, match=message):
        nn.dynamic_rnn(**given | changes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.GRU(0), "positive whole number"),
        (lambda: nn.RNNCell(nn.LSTM(3, projection=-1), 2), "positive whole number"),
        (lambda: nn.RNNCell(nn.LSTM(3, cell_clip=-1), 2), "must not be negative"),
        (lambda: nn.RNNCell(nn.RNN(3, "gelu"), 2), "activation must be"),
        (lambda: nn.RNNCell(nn.Dense(3, bias=False, input_weights=False), 2), "as wide as"),
        (lambda: nn.RNNCell(nn.GRU(3), 4)(X[:, 0], X[:2, 0, :3]), "not grow"),
        (lambda: nn.RNNCell(nn.GRU(3), 4)(X[:, 0]).backward(X[:, 0]), "d_outputs must have"),
        (lambda: nn.Stateful(nn.RNNCell(nn.GRU(3), 4)).backward([None]), "record=True"),
        (lambda: parse_layers("embed:3,augru:3:projection=2"), "no setting 'projection'"),
    ],
)
def test_wrong_cells_and_steps(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_neither_weights_nor_inputs_can_go_stale():
    cell, x = nn.RNNCell(nn.RNN(4), 4), X.copy()
    result = nn.dynamic_rnn(cell, x)
    expected = result.backward(X).weights
    x[:], result.outputs[:] = 0, 0
    for name, gradient in result.backward(X).weights.items():
        assert_array_equal(gradient, expected[name])
    with pytest.raises(ValueError, match="read-only"):
        cell.weights["affine.input"][:] = 0
    cell.set_weights({"affine.input": np.eye(4), "affine.recurrent": np.zeros((4, 4))})
    assert_allclose(nn.dynamic_rnn(cell, X).outputs, np.tanh(X), atol=1e-6)
    with pytest.raises(UsageError, match="have changed"):
        result.backward(X)


def test_the_default_precision_bears_features_of_unlike_sizes():
    cell, x = nn.RNNCell(nn.Dense(4), 4), X * [1e4, 1, 1, 1]
    cell.set_weights({"affine.input": np.diag([1e-4, 1, 1, 1])})
    assert_allclose(nn.dynamic_rnn(cell, x).outputs, np.tanh(X), atol=1e-6)


def test_a_stateful_cell_that_does_not_record_does_not_grow():
    link = nn.Stateful(nn.RNNCell(nn.LSTM(64), 4))
    link(X[:, 0])
    tracemalloc.start()
    for _ in range(200):
        link(X[:, 0])
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 300_000


@pytest.fixture
def text(tmp_path):
    """Each sentence repeats one word, which a model with a memory soon learns."""
    lines = [" ".join([words[0]] * 6) for words in random_sentences(400) if words]
    (tmp_path / "train.txt").write_text("\n".join(lines))
    (tmp_path / "valid.txt").write_text("\n".join(lines[:20]))
    return {"train": tmp_path / "train.txt", "dev": tmp_path / "valid.txt"}


def test_the_manuals_code(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nn.Cell, "kinds", dict(nn.Cell.kinds))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/nn.md").read_text("utf-8"), re.DOTALL)
    assert "class MinimalGatedUnit" in blocks[-2]
    exec("\n".join(blocks), {"__name__": __name__})
    assert read_model("mgu.rwlm").network.architecture.layers.endswith("mgu:64:forget-bias=2")


@pytest.mark.parametrize(
    ("layers", "output"),
    [
        ("augru:16", "full"),
        ("augru-code:16,agru:16", "sampled"),
        ("gru:16,gru-before:16,chainer-gru:16", "classes"),
        ("history:3,dense:16,rnn:16", "classes"),
        ("lstm:24:projection=16:cell-clip=3:forget-bias=1", "sampled"),
    ],
)
def test_cells_learn_as_language_models_and_see_no_later_word(text, tmp_path, layers, output):
    options = {"output": output, "batch_size": 8, "sequence_length": 8, "learning_rate": 0.02}
    model = rwlm.train(tmp_path / "m", layers=f"embed:16,{layers}", epochs=6, **options, **text)
    [same], [changed] = (model.score_words([f"w5 w5 w5 {word} w5"]) for word in ("w5", "w9"))
    assert same[1:4].mean() > -2  # a guess gives -3
    assert_array_equal(same[:3], changed[:3])


def test_chainers_recipe(text, tmp_path):
    config, small = ROOT / "configs/chainer-ptb.toml", {"layers": "embed:8,lstm:8", "epochs": 1}
    assert make_config(config, **text).clip == pytest.approx(5 / 35, rel=1e-5)
    rwlm.train(tmp_path / "start", config, learning_rate=1e-9, **small, **text)
    for parameter in read_model(tmp_path / "start").network.parameters:
        assert 0.08 < np.abs(parameter.value).max() <= 0.1, parameter.name


def test_dien_beats_a_plain_gru():
    plain, attentive = dien.compare(steps=120).values()
    assert attentive > max(plain + 0.05, 0.8)
