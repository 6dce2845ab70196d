"""Models, checkpoints and logs on disk: damaged, newer, stored long ago, described and drawn."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rwlm
from rwlm.config import Config
from rwlm.errors import FormatError, UsageError
from rwlm.formats import model_file
from rwlm.formats.container import write_container
from rwlm.formats.model_file import model_to_tensors, read_model, write_model
from rwlm.formats.training_log import read_history
from rwlm.tasks.plot import draw, plot
from rwlm.training import checkpoint
from tests.commands import run
from tests.conftest import ROOT
from tests.networks import random_model
from tests.runs import interrupt

STORED = ROOT / "tests" / "stored"  # written by earlier versions, and never to be written again


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "m"
    write_model(path, random_model("embed:2,lstm:2", words=8, output="classes"))
    return path


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_any_flipped_bit_or_cut_is_found(whole, place, bit):
    content = bytearray(whole.read_bytes())
    at = int(place * len(content))
    content[at:] = b"" if bit == 8 else bytes([content[at] ^ 1 << bit]) + content[at + 1 :]
    (damaged := whole.with_name("damaged")).write_bytes(content)
    with pytest.raises(FormatError, match="damaged: "):
        read_model(damaged)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    write_container(tmp_path / "m", "model", model_file.VERSION + 1, {}, {})
    with pytest.raises(FormatError, match="Upgrade rwlm"):
        rwlm.load(tmp_path / "m")


@pytest.mark.parametrize(
    "change",
    [
        {"embedding": np.zeros((7, 2), np.float32)},
        {"embedding": np.full((8, 2), np.nan, np.float32)},
        {"class_sizes": np.array([4, 5])},
        {"class_sizes": np.array([-1, 1, 1, 1, 6])},
        {"vocabulary": np.frombuffer(b"a\nb", np.uint8)},
    ],
)
def test_shapes_are_checked_before_a_kernel_sees_them(whole, tmp_path, change):
    header, tensors = model_to_tensors(read_model(whole))
    write_container(tmp_path / "m", "model", 1, header, {**tensors, **change})
    with pytest.raises(FormatError, match="inconsistent"):
        read_model(tmp_path / "m")


def test_info_describes_a_model_and_a_checkpoint(runs):
    interrupt(runs, 40)
    model = json.loads(run("info", runs.out / "m", "--json"))
    assert model["parameters"] == 42 * 16 + 4 * 16 * (16 + 16 + 1) + 42
    assert (model["words"], model["tie"], model["notes"]["finished"]) == (42, True, False)
    lines = [line.split() for line in run("info", runs.out / "m.checkpoint").splitlines()]
    assert ["step", "41"] in lines and ["embedding", "42", "x", "16"] in lines
    assert ["parameters", str(model["parameters"])] in lines
    with pytest.raises(FormatError, match="is an rwlm checkpoint, not a model"):
        rwlm.load(runs.out / "m.checkpoint")


def entry(event, step, **figures):
    figures = {"loss": 1, "learning_rate": 1, "dev_perplexity": 1} | figures
    return json.dumps({"event": event, "step": step, "epoch": step / 10, "seconds": 1, **figures})


def test_the_history_leaves_out_work_that_was_taken_back(tmp_path):
    events = [("start", 0), ("train", 1), ("train", 2), ("start", 1), ("validation", 3)]
    events += [("train", 4), ("rollback", 3), ("train", 5)]
    (log := tmp_path / "log").write_text("\n".join(entry(*event) for event in events) + '\n{"ev')
    assert [entry["step"] for entry in read_history(log)] == [1, 3, 5]
    log.write_text(f"{entry('start', 0)}\n{entry('train', 1, loss='x')}\n{entry('train', 2)}")
    with pytest.raises(FormatError, match="log:2: is not an entry"):
        read_history(log)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from(["event", "step", "loss"]), st.sampled_from([None, [], {}, "", 1e999, 9**999])
)
def test_any_log_is_read_or_refused(whole, name, value):
    line = json.dumps(json.loads(entry("train", 1)) | {name: value})
    (log := whole.with_name("log")).write_text(f"{line}\n{entry('train', 2)}\n")
    try:
        assert [entry["step"] for entry in read_history(log)] == [2]
    except FormatError as error:
        assert "log:1:" in str(error)


def test_plot_draws_what_the_run_reported(runs, tmp_path, monkeypatch):
    matplotlib = pytest.importorskip("matplotlib")
    name = r"_a$\b$<&"  # text that Matplotlib or XML would take for markup
    history = runs.train(name)["history"]
    figure = draw({name: read_history(runs.out / f"{name}.log.jsonl")}, "epoch")
    drawn = figure.axes[1].lines[0].get_xydata().tolist()
    assert drawn == [[entry["epoch"], entry["dev_perplexity"]] for entry in history]
    monkeypatch.chdir(runs.out)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        run("plot", name, "-o", "curves.svg")
    assert name in ElementTree.parse("curves.svg").getroot().itertext()
    with pytest.raises(FormatError, match=r"copy\.log\.jsonl: does not exist"):
        plot([shutil.copy(name, "copy")], "curves.png")
    with pytest.raises(UsageError, match="must end in"):
        plot([name], name)


@pytest.mark.parametrize("version", range(1, model_file.VERSION + 1))
def test_a_stored_model_of_each_version_scores_as_it_did(version):
    """The figures beside it come from the float64 reference in networks.py."""
    folder = STORED / f"version-{version}"
    expected = json.loads((folder / "scores.json").read_text())
    scores = rwlm.load(folder / "m", "float32").score(list(expected))
    assert scores == pytest.approx(list(expected.values()), abs=1e-4)


@pytest.mark.parametrize("version", range(1, checkpoint.VERSION + 1))
def test_a_stored_checkpoint_of_each_version_resumes(runs, version):
    """It was written one update before the end of the run that gave the stored model."""
    folder = shutil.copytree(STORED / f"version-{version}", runs.out, dirs_exist_ok=True)
    (folder / "m").unlink()
    stored = checkpoint.Checkpoint(folder / "m.checkpoint")
    settings = {name: value for name, value in stored.settings.items() if hasattr(Config, name)}
    figures = runs.train(train=folder / "text", dev=folder / "text", resume=True, **settings)
    assert runs.events("start")[0]["step"] == stored.progress.step > 0
    expected = read_model(STORED / f"version-{version}" / "m").notes["dev_perplexity"]
    assert figures["history"][-1]["dev_perplexity"] == pytest.approx(expected, rel=0.01)
