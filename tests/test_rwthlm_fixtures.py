"""`rwlm rwthlm`, import and export, against results of the real rwthlm."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from rwlm.formats.exchange import Destination, Source
from rwlm.formats.rwthlm.conversion import export_model, import_model
from tests.rwthlm_support import contents, rwthlm, token_lines

SCORED = [
    *("ff-sigmoid-fixed", "ff-tanh", "lstm-classes", "lstm-concat-split", "lstm-float"),
    *("lstm-nobias", "lstm-noclasses", "lstm-unk-oovs", "lstm2-singletons"),
    *("mixed-renamed-tokens", "rnn-first", "rnn-sigmoid", "rnn-tanh-fixed-batch"),
]
TRAINED = ["feedforward", "lstm-momentum-batch", "lstm-sgd", "rnn-batch-nobias"]


@pytest.fixture
def enter(shared, tmp_path, monkeypatch):
    def copy_of(name):
        source = shared / "fixtures" / "rwthlm" / name
        shutil.copytree(source, tmp_path / name, copy_function=shutil.copyfile)
        (tmp_path / name).chmod(0o755)
        monkeypatch.chdir(tmp_path / name)
        return json.loads(Path("expected.json").read_text())

    return copy_of


@pytest.mark.parametrize("name", SCORED)
def test_scores(enter, name, capsys):
    case = enter(name)
    rwthlm(*case["options"], "--remap ours.txt", case["network"])
    *_, label, value = capsys.readouterr().out.splitlines()
    assert (label, len(value.split(".")[1])) == ("perplexity:", 20)
    assert float(value) == pytest.approx(case["perplexity"], abs=1e-4)
    assert Path("ours.txt").read_bytes() == Path("remapped.txt").read_bytes()

    rwthlm(*case["options"], "--verbose", case["network"])
    output = capsys.readouterr().out
    words, _, log10 = zip(*token_lines(output), strict=True)
    assert list(words) == case["tokens"]
    np.testing.assert_allclose(np.array(log10) * math.log(10), case["logprobs"], atol=3e-5)
    if Path("verbose.txt").exists():
        theirs = Path("verbose.txt").read_text().splitlines()
        assert output.splitlines()[:5] == theirs[:5]
        assert sorted(map(len, output.splitlines())) == sorted(map(len, theirs))


@pytest.mark.parametrize("name", TRAINED)
def test_an_epoch_of_training(enter, name):
    case = enter(f"train-{name}")
    rwthlm(*case["options"], case["start_network"])
    ours, theirs = contents(case["start_network"]), contents(case["after_network"])
    assert ours[:3] == pytest.approx(theirs[:3], abs=1e-4)
    np.testing.assert_allclose(ours[3], theirs[3], atol=1e-5)


@pytest.mark.parametrize("name", ["plain", "silence-oov", "dependent"])
def test_best_paths(enter, name, capsys):
    case = enter(f"lattice-{name}")
    for run in case["runs"]:
        if "--num-oovs" in run["options"]:  # rwthlm divided by K + 1 twice
            place = run["options"].index("--num-oovs") + 1
            run["options"][place] = (int(run["options"][place]) + 1) ** 2 - 1
        rwthlm(*run["options"], "--output ctm", *case["lattices"], case["network"])
        costs = [line for line in capsys.readouterr().out.splitlines() if "single best" in line]
        for result, line in zip(run["results"], costs, strict=True):
            assert float(line.split()[-1]) == pytest.approx(result["best_cost"], abs=1e-3)
            assert Path(f"{result['input']}.ctm").read_text() == Path(result["ctm"]).read_text()


@pytest.mark.parametrize("name", SCORED)
def test_import_then_export(enter, name):
    case = enter(name)
    options, real = case["options"], 4 if case["real"] == "float32" else 8
    end = options[options.index("--map-sb") + 1] if "--map-sb" in options else None
    model = import_model(Source(case["network"], "vocab.txt", end=end))
    export_model(model, Destination(f"again{case['network']}"))
    ours, theirs = contents(f"again{case['network']}", real), contents(case["network"], real)
    assert ours[:3] == theirs[:3]
    kept = ours[3] != 0  # all but the velocities
    assert kept.sum() >= len(kept) / 2
    np.testing.assert_array_equal(ours[3][kept], theirs[3][kept].astype(np.float32))
    assert Path(f"again{case['network']}.vocab").read_text() == Path("remapped.txt").read_text()
