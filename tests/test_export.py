"""Exported models, run by ONNX Runtime and, where it is installed, by PyTorch."""

import os
import runpy
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

from rwlm import nn
from rwlm.errors import RwlmError
from rwlm.formats.model_file import read_model, write_model
from tests.commands import run
from tests.networks import random_model
from tests.test_import import distributions


@dataclass(frozen=True)
class EveryOperation(nn.Cell):
    kind = "every-operation"

    def equations(self, step):
        old, older = step.state("old", self.width), step.state("older", self.width)
        [z] = step.linear("z", 1, self.width, step.x, step.vector("v", 3))
        new = nn.above(z, older) + old / (1 + nn.exp(-z))
        step.update(old=new, older=old)
        return [nn.tanh(new), step.score("s", old)]


MODELS = [
    ("embed:6,lstm:6:forget-bias=1,lstm:6:forget-bias=1", "sampled", True),
    ("embed:5,gru:6,lstm:7:projection=3:bias=false,rnn:4:activation=relu", "full", False),
    ("embed:5,peephole-lstm:7:projection=3:cell-clip=0.2:projection-clip=0.1", "classes", False),
    ("embed:5,gru-before:4,chainer-gru:3,augru:6,augru-code:4,agru:5", "full", True),
    (
        "embed:4,dense:4:input-weights=false,history:3,dense:5,rnn:4:activation=sigmoid",
        "classes",
        True,
    ),
    ("embed:5,mogrifier:5", "sampled", True),
    ("embed:5,dense:3", "full", False),
    ("embed:5,every-operation:4", "full", False),
]
every_model = pytest.mark.parametrize(("layers", "output", "tie"), MODELS)
WORDS = np.array([[0, 5, 22, 1, 0, 7], [0, 9, 9, 3, 14, 2]]).T  # (T, B)


def export(model, path, program, *options):
    write_model(path.with_name("model.rwlm"), model)
    run("export", path.with_name("model.rwlm"), path, "--to", program, *options)
    return path


def assert_same_in_two_parts(model, forward):
    first, state = forward(WORDS[:4], np.zeros((2, model.network.state_width), np.float32))
    log_probs = np.concatenate([first, forward(WORDS[4:], state)[0]])
    for row in range(2):
        assert_allclose(log_probs[:, row], distributions(model, WORDS[:, row]), rtol=0, atol=1e-5)


@every_model
def test_onnx(tmp_path, layers, output, tie):
    model = random_model(layers, output=output, tie=tie, deviation=0.6)
    path = export(model, tmp_path / "m.onnx", "onnx")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    assert_same_in_two_parts(model, lambda w, s: session.run(None, {"words": w, "state": s}))
    assert (tmp_path / "m.onnx.vocab").read_text().split() == model.vocabulary.words


@every_model
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_pytorch(tmp_path, layers, output, tie):
    torch = pytest.importorskip("torch")
    model = random_model(layers, output=output, tie=tie, deviation=0.6)
    path = export(model, tmp_path / "m.pt", "pytorch")
    module = runpy.run_path(str(tmp_path / "m_pt.py"))["Model"]().requires_grad_(False)
    module.load_state_dict(torch.load(path, weights_only=True))
    assert_same_in_two_parts(
        model, lambda w, s: [x.numpy() for x in module(torch.tensor(w), torch.tensor(s))]
    )


@pytest.mark.parametrize("name", ["m.safetensors", "m.pt"])
@pytest.mark.parametrize(("layers", "output", "tie"), MODELS[:2])
def test_pytorchs_own_layers_come_back(tmp_path, name, layers, output, tie):
    if name == "m.pt":
        pytest.importorskip("torch")
    model = random_model(layers, output=output, tie=tie)
    path = export(model, tmp_path / name, "pytorch")
    if name == "m.safetensors" and tie:
        assert {"encoder.weight", "rnn.weight_hh_l1", "decoder.bias"} < load_file(path).keys()
    files = [str(path), str(tmp_path / "back.rwlm"), "--vocab", f"{path}.vocab"]
    chosen = [] if tie else ["--set", "activation=relu"]
    run("import", *files, "--from", "pytorch", *chosen)
    back = read_model(tmp_path / "back.rwlm")
    assert_allclose(distributions(back, WORDS[:, 0]), distributions(model, WORDS[:, 0]), atol=1e-5)


def test_word_vectors(tmp_path):
    model = random_model("embed:3,lstm:2")
    model.vocabulary.words[2] = "100%é"
    words, vectors = model.vocabulary.words, model.network.embedding.value
    header, *lines = export(model, tmp_path / "v.txt", "word2vec").read_text("utf-8").splitlines()
    assert header == "23 3"
    assert [line.split(" ")[0] for line in lines] == words
    assert_array_equal(np.array([line.split(" ")[1:] for line in lines], np.float32), vectors)

    header, rest = export(model, tmp_path / "v.bin", "word2vec").read_bytes().split(b"\n", 1)
    for word, vector in zip(words, vectors, strict=True):
        found, rest = rest.split(b" ", 1)
        assert (found.decode(), rest[12:13]) == (word, b"\n")
        assert_array_equal(np.frombuffer(rest[:12], "<f4"), vector)
        rest = rest[13:]
    assert (header, rest) == (b"23 3", b"")


def test_nothing_is_overwritten_unasked(tmp_path):
    model, beside = random_model("embed:3,gru:2"), tmp_path / "m_safetensors.py"
    beside.write_text("mine")
    with pytest.raises(RwlmError, match=r"m_safetensors\.py: already exists"):
        export(model, tmp_path / "m.safetensors", "pytorch")
    assert {path.name for path in tmp_path.iterdir()} == {beside.name, "model.rwlm"}
    export(model, tmp_path / "m.safetensors", "pytorch", "--overwrite")
    assert "nn.GRU(3, 2, 1)" in beside.read_text()
    with pytest.raises(RwlmError, match="is also an input"):
        export(model, tmp_path / "model.rwlm", "onnx", "--overwrite")


def test_a_pipe_or_a_device_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(RwlmError, match="not a plain file"):
        export(random_model("embed:3,gru:2"), pipe, "onnx")
    assert pipe.is_fifo()
    assert {path.name for path in tmp_path.iterdir()} == {"pipe", "model.rwlm"}
