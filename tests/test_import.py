"""Against what PyTorch, Chainer and TensorFlow computed: see tests/recorded/record.py."""

import json
import pickle
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

import rwlm
from rwlm import nn
from rwlm.errors import RwlmError
from rwlm.formats.exchange import Source
from rwlm.formats.frameworks.vocabulary import read_vocabulary
from rwlm.formats.model_file import read_model
from tests import commands
from tests.recorded.record import LENGTHS, WORDS

VOCABULARY = ["<eos>", "<unk>", "café", "b", "1", "d", "e"]


@cache
def recorded(program):
    cases = defaultdict(lambda: defaultdict(dict))
    with np.load(Path(__file__).with_name("recorded") / f"{program}.npz") as arrays:
        for key in sorted(set(arrays) - {"version"}):
            case, role, name = key.split("|")
            cases[case][role][name] = arrays[key]
    return cases


def flatten(state):
    return [x for part in state for x in flatten(part)] if isinstance(state, tuple) else [state]


def nest(sizes, named):
    parts = iter(value for name, value in named.items() if name.startswith("state"))

    def fill(size):
        return tuple(map(fill, size)) if isinstance(size, tuple) else next(parts)

    return fill(sizes)


@pytest.mark.parametrize(
    ("program", "name", "chosen"),
    [
        *(("pytorch", name, {}) for name in ("lstm", "projected", "gru")),
        ("pytorch", "relu", {"activation": "relu"}),
        *(("chainer", name, {}) for name in ("lstm", "n-step-lstm", "n-step-gru", "n-step-rnn")),
        ("chainer", "stateless-gru", {"link": "stateless"}),
        *(("tensorflow", name, {}) for name in ("lstm", "stack")),
        ("tensorflow", "options", {"forget_bias": 0.4, "cell_clip": 0.8, "projection_clip": 0.3}),
        *(("tensorflow", kind, {"kind": kind}) for kind in ("augru", "augru-code", "agru")),
    ],
)
def test_outputs_and_gradients_of_cells(program, name, chosen):
    case = recorded(program)[name]
    cell, inputs = rwlm.import_cell(case["w"], program, **chosen), case["in"]
    initial = nest(cell.state_size, inputs)
    result = nn.dynamic_rnn(cell, inputs["x"], LENGTHS, initial, att_scores=inputs.get("scores"))
    gradients = result.backward(case["seed"]["y"], nest(cell.state_size, case["seed"]))
    pairs = [(result.outputs, case["out"]["y"]), (gradients.inputs, case["din"]["x"])]
    for ours, role in (result.state, "out"), (gradients.initial_state, "din"):
        pairs += zip(flatten(ours), flatten(nest(cell.state_size, case[role])), strict=True)
    if cell.takes_scores:
        pairs.append((gradients.att_scores, case["din"]["scores"]))

    # The conversion is affine and moves each of their numbers to one of ours, perhaps negated.
    zeros = {key: np.zeros_like(w) for key, w in case["w"].items()}
    origin = rwlm.import_cell(zeros, program, **chosen).weights
    for key, expected in case["dw"].items():
        labels = np.arange(1.0, expected.size + 1).reshape(expected.shape)
        moved = rwlm.import_cell(zeros | {key: labels}, program, **chosen).weights
        ours = np.zeros(expected.size + 1)
        for own, gradient in gradients.weights.items():
            found = np.rint(moved[own] - origin[own]).astype(int)
            np.add.at(ours, abs(found), np.sign(found) * gradient)
        pairs.append((ours[1:], expected.ravel()))
    for ours, theirs in pairs:
        assert_allclose(ours, theirs, rtol=0, atol=1e-5)


@pytest.fixture
def run_import(tmp_path):
    def run(program, arrays, *options, words=VOCABULARY):
        """`arrays` may be a file already."""
        path = arrays
        if program == "pytorch" and isinstance(arrays, dict):
            save_file(arrays, path := tmp_path / "theirs.safetensors")
        elif isinstance(arrays, dict):
            np.savez(path := tmp_path / "theirs.npz", **arrays)
        (tmp_path / "words").write_text("\n".join(words), "utf-8")
        files = path, tmp_path / "ours.rwlm", "--vocab", tmp_path / "words"
        commands.run("import", "--from", program, *files, *options)
        return read_model(tmp_path / "ours.rwlm")

    return run


def distributions(model, words):
    """(T, V), from a zero state. `words` begins with the sentence end."""
    lm = model.language_model("float32")
    states = [lm.start()]
    for word in np.array(words[1:], np.int32):
        states.append(lm.advance(states[-1], word[None]))
    return lm.distribution(np.concatenate(states))


@pytest.mark.parametrize(
    ("program", "name", "layers"),
    [
        ("pytorch", "lstm", "embed:3,lstm:3,lstm:3"),
        ("pytorch", "gru", "embed:2,gru:3,gru:3"),
        ("pytorch", "rnn", "embed:2,rnn:3:activation=tanh"),
        ("chainer", "lstm", "embed:2,lstm:3,lstm:3"),
        ("chainer", "gru", "embed:2,chainer-gru:3,chainer-gru:3"),
        ("tensorflow", "lstm", "embed:2,lstm:3,peephole-lstm:3:projection=2"),
        ("tensorflow", "gru", "embed:2,gru-before:7"),
    ],
)
def test_a_model_gives_its_sources_log_probs(run_import, program, name, layers):
    case = recorded(program)[f"model-{name}"]
    model = run_import(program, case["w"])
    assert model.network.architecture.layers == layers
    assert model.network.tied == ((program, name) == ("pytorch", "lstm"))
    assert_allclose(distributions(model, WORDS), case["out"]["log_probs"], rtol=0, atol=1e-5)


def test_a_trainers_snapshot(run_import):
    case = recorded("chainer")["model-lstm"]
    arrays = {f"updater/model:main/{name}": w for name, w in case["w"].items()}
    arrays |= {"updater/optimizer:main/predictor/l3/W/v": np.ones((7, 3)), "stop": np.array(None)}
    model = run_import("chainer", arrays)
    assert_allclose(distributions(model, WORDS), case["out"]["log_probs"], atol=1e-5)


def renamed(old, new):
    return lambda w: {name.replace(old, new): value for name, value in w.items()}


def without(part):
    return lambda w: {name: value for name, value in w.items() if part not in name}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda w: w | {"norm.weight": np.ones(3)}, (), "no place for norm.weight"),
        (lambda w: w | {"rnn.bias_ih_l0_reverse": np.ones(9)}, (), "bidirectional"),
        (lambda w: w | {"decoder.bias": np.full(7, np.nan)}, (), "decoder.bias holds NaN"),
        (lambda w: w | {"rnn.bias_hh_l1": np.ones(8)}, (), r"shape \(8,\), where \(9,\)"),
        (lambda w: w | {"rnn.weight_ih_l1": np.ones((9, 4))}, (), "do not form one stack"),
        (without("weight_hh_l1"), (), "weight_hh_l1 is missing"),
        (without("rnn."), (), "no recurrent layer"),
        (without("decoder"), (), "no output matrix"),
        (lambda w: renamed("encoder", "a")(without("decoder.b")(w)), (), "could be the word vec"),
        (lambda w: w | renamed("rnn", "other")(w), (), "do not say whether"),
        (dict, ("--set", "forget-bias=0"), "forget-bias does not apply"),
        (dict, ("--end", "<sb>"), "has no <sb>"),
    ],
)
def test_a_model_that_would_differ_is_refused(run_import, tmp_path, change, options, message):
    with pytest.raises(RwlmError, match=message):
        run_import("pytorch", change(recorded("pytorch")["model-gru"]["w"]), *options)
    assert not (tmp_path / "ours.rwlm").exists()


def test_wrong_vocabulary_size_and_existing_model(run_import):
    weights = recorded("chainer")["model-lstm"]["w"]
    with pytest.raises(RwlmError, match="has 6 words"):
        run_import("chainer", weights, words=VOCABULARY[:-1])
    run_import("chainer", weights)
    with pytest.raises(RwlmError, match="already exists"):
        run_import("chainer", weights)
    assert run_import("chainer", weights, "--overwrite", "--context", "stream").context == "stream"


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("program", ["pytorch", "chainer", "tensorflow"])
def test_no_pickled_code_is_run(run_import, tmp_path, program):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "pickled.npz").write_bytes(pickle.dumps(trap))
    np.savez(tmp_path / "objects.npz", w=np.array([trap]))
    for name in "pickled.npz", "objects.npz":
        with pytest.raises(RwlmError):
            run_import(program, tmp_path / name)
    assert not trap.path.exists()


@pytest.mark.parametrize(("program", "extra"), [("pytorch", "torch"), ("tensorflow", "tensorflow")])
def test_a_missing_library_is_named(run_import, tmp_path, monkeypatch, program, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    (tmp_path / "model").touch()
    with pytest.raises(RwlmError, match=rf'pip install ".\[{extra}\]"'):
        run_import(program, tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v", "\ufeff<eos>\r\n<unk>\r\ncafe\u0301\r\n\r\n"),
        ("v", "café 2\n<eos>\t0\n<unk> 1"),
        ("v", "<eos> 40\n<unk> 7\ncafé 7\n"),
        ("v.json", json.dumps({"café": 2, "<eos>": 0, "<unk>": 1})),
        ("v.json", json.dumps(VOCABULARY[:3])),
    ],
)
def test_forms_of_vocabulary(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_vocabulary(Source("", tmp_path / name)).words == VOCABULARY[:3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<eos>\na\na\n", "v:3: 'a' is also at .*v:2"),
        ("<eos> 1\na 2\n", "not the ids 0 to 1"),
        ("<eos>\na b\n", "v:2: cannot use"),
        ("<eos>\n</s>\n", "has both"),
        ("a\n", "has no </s>"),
        ("", "has no words"),
    ],
)
def test_doubtful_vocabularies(tmp_path, text, message):
    (tmp_path / "v").write_text(text)
    with pytest.raises(RwlmError, match=message):
        read_vocabulary(Source("", tmp_path / "v"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([*'[]{},:" \n01a', '"<eos>"', "<eos>\n"]), max_size=9),
    st.sampled_from(["v", "v.json"]),
)
def test_any_vocabulary_is_read_or_refused(tmp_path_factory, pieces, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("".join(pieces))
    try:
        assert "<eos>" in read_vocabulary(Source("", path)).words
    except RwlmError as error:
        assert str(error).startswith(str(path))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(["pytorch", "chainer", "tensorflow"]), st.data())
def test_any_misshapen_weight_is_refused(program, data):
    name = data.draw(st.sampled_from([n for n in recorded(program) if "model" not in n]))
    weights = recorded(program)[name]["w"]
    key = data.draw(st.sampled_from(list(weights)))
    shape = tuple(data.draw(st.lists(st.integers(0, 13), min_size=1, max_size=3)))
    try:
        cell = rwlm.import_cell(weights | {key: np.ones(shape)}, program)
    except RwlmError:
        return
    assert shape == weights[key].shape or cell.input_size != 2
