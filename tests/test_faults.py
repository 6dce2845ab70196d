"""Runs that are stopped, killed, resumed, short of disk or time, or that diverge."""

import logging
import math
import os
import pty
import re
import signal
import termios
import time
from contextlib import suppress

import numpy as np
import pytest

from rwlm.errors import FormatError, RwlmError
from rwlm.files import replacing
from rwlm.formats.model_file import read_model, write_model
from rwlm.formats.training_log import read_history
from rwlm.training import report
from rwlm.training.trainer import Trainer
from tests.networks import random_model
from tests.runs import before_updates, interrupt, room_for


def curve(runs, name):
    entries = read_history(runs.out / f"{name}.log.jsonl")
    return [(e["step"], e["loss"], e["dev_perplexity"]) for e in entries if "dev_perplexity" in e]


@pytest.mark.parametrize(
    "options",
    [
        {"dropout": 0.2, "weight_drop": 0.2, "output": "sampled", "samples": 8},
        {"context": "stream", "optimizer": "sgd", "momentum": 0.5, "output": "classes"},
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(runs, options):
    runs.train("whole", **options)
    for at in 3, 40, 42:
        interrupt(runs, at, resume=True, **options)
    runs.train(resume=True, **options)
    assert [entry["step"] for entry in runs.events("start")] == [0, 4, 41, 43]
    assert runs.files()["m"] == runs.files()["whole"]
    assert curve(runs, "m") == curve(runs, "whole")


def test_sigterm_and_kill_lose_nothing_and_a_second_writer_is_refused(runs):
    options = {"epochs": 12, "resume": True, "checkpoint_minutes": 1e-5}
    runs.train("whole", epochs=12)
    for ending, waited in (signal.SIGTERM, "m.checkpoint"), (signal.SIGKILL, "m"):
        (runs.out / "m").unlink(missing_ok=True)
        process = runs.start(until=waited, **options)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(RwlmError, match="another run is training it"):
                runs.train(overwrite=True)
        finally:
            process.send_signal(ending)
            process.send_signal(signal.SIGCONT)
        message = process.communicate()[1]
        if ending == signal.SIGTERM:
            assert process.returncode == 143 and "--resume continues" in message
    runs.train(epochs=12, resume=True)
    assert runs.events("start")[1]["step"] == runs.events("stop")[0]["step"]
    assert runs.files()["m"] == runs.files()["whole"]
    assert set(runs.files()) == {"m", "m.log.jsonl", "whole", "whole.log.jsonl"}


def test_what_a_kill_leaves_is_cleared_up(runs):
    abandoned = [replacing(runs.out / name) for name in ("m", "m.checkpoint", "another")]
    temporaries = [writer.__enter__() for writer in abandoned]
    runs.train()
    assert [temporary.parent.exists() for temporary in temporaries] == [False, False, True]


def test_requeueing_a_finished_run_changes_nothing(runs):
    figures, files = runs.train(resume=True), runs.files()
    times = [path.stat().st_mtime_ns for path in sorted(runs.out.iterdir())]
    assert runs.train(resume=True) == figures
    assert runs.files() == files
    assert [path.stat().st_mtime_ns for path in sorted(runs.out.iterdir())] == times


@pytest.mark.parametrize("finished", [False, True])
def test_resume_says_what_differs(runs, finished):
    runs.train() if finished else interrupt(runs, 5)
    before = runs.files()
    with pytest.raises(RwlmError, match=r"--learning-rate was 0\.03 and is now 0\.5; --seed was 1"):
        runs.train(resume=True, learning_rate=0.5, seed=2)
    with pytest.raises(RwlmError, match="settings: the dev text differs\n"):
        runs.train(resume=True, dev=runs.text)
    with pytest.raises(RwlmError, match="the training text differs"):
        runs.train(resume=True, train=[runs.text, runs.dev])
    assert runs.files() == before
    runs.train(resume=True, threads=2, train=runs.text.rename(runs.text.with_name("moved")))


def test_resume_leaves_a_model_from_elsewhere_alone(runs):
    write_model(runs.out / "m", random_model("embed:4,lstm:4"))
    before = runs.files()
    with pytest.raises(RwlmError, match="--init-from"):
        runs.train(resume=True)
    assert runs.files() == before


def test_overwrite_drops_the_old_checkpoint_before_it_trains(runs, monkeypatch):
    interrupt(runs, 40)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        before_updates(patch, lambda *_: 1 / 0)
        runs.train(overwrite=True, seed=2)
    assert set(runs.files()) == {"m", "m.log.jsonl"}


def test_an_overwriting_run_can_be_resumed_beside_the_old_model(runs):
    runs.train(epochs=8)
    interrupt(runs, 3, overwrite=True)
    runs.train(resume=True)
    runs.train("whole")
    assert runs.files()["m"] == runs.files()["whole"]


def test_a_damaged_checkpoint_is_refused(runs):
    interrupt(runs, 5)
    content = bytearray(runs.files()["m.checkpoint"])
    content[-500] ^= 1
    (runs.out / "m.checkpoint").write_bytes(content)
    with pytest.raises(FormatError, match="checkpoint is cut short or damaged"):
        runs.train(resume=True)


@pytest.mark.parametrize(("size", "victim"), [(100, "text"), (9000, "m"), (20_000, "m.checkpoint")])
def test_a_full_disk_leaves_the_last_files_whole(runs, size, victim):
    interrupt(runs, 40)
    before = runs.files()
    with pytest.raises(RwlmError, match=f"{victim}: cannot be written"), room_for(size):
        runs.train(resume=True)
    assert set(runs.files()) == set(before)
    assert runs.files()["m.checkpoint"] == before["m.checkpoint"]
    read_model(runs.out / "m")
    with (runs.out / "m.log.jsonl").open("a") as log:
        log.write('{"event": "tra')
    runs.train(resume=True)
    runs.train("whole")
    assert runs.files()["m"] == runs.files()["whole"]
    assert curve(runs, "m") == curve(runs, "whole")


@pytest.mark.parametrize("poison", [math.nan, 1e4])
@pytest.mark.parametrize("at", [7, 35])
def test_divergence_is_noticed_at_once_and_taken_back(runs, monkeypatch, caplog, poison, at):
    rates = {}

    def spoil_once(trainer, step, rate):
        rates.setdefault(step, []).append(rate)
        if step == at and len(rates[step]) == 1:
            trainer.model.network.parameters["output.bias"].value[3] = poison

    before_updates(monkeypatch, spoil_once)
    with caplog.at_level(logging.INFO, "rwlm"):
        figures = runs.train(epochs=8)
    (rollback,) = runs.events("rollback")
    first_epoch = figures["history"][0]["step"]
    assert (rollback["diverged_at"], rollback["step"]) == (at + 1, first_epoch * (at > first_epoch))
    assert rates[at][1] == rates[at][0] / 2 and len(rates[at + 1]) == 1
    assert "diverged" in caplog.text and figures["dev_perplexity"] < 12


def test_going_back_to_the_start_equals_starting_with_the_lower_rate(runs):
    runs.train(learning_rate=64.0, precision="float32")
    lowered = runs.events("rollback")[-1]
    assert lowered["step"] == 0
    runs.train("lower", learning_rate=lowered["learning_rate"], precision="float32")
    np.testing.assert_equal(runs.weights(), runs.weights("lower"))


def test_a_hopeless_run_gives_up_and_saves_no_model(runs):
    with pytest.raises(RwlmError, match=r"(?s)diverged.*lower --learning-rate"):
        runs.train(learning_rate=1e30)
    assert "m" not in runs.files()


def test_a_weight_that_no_loss_reveals_is_never_saved(runs, monkeypatch):
    def spoil_once(trainer, step, rate):
        if step == 5 and not runs.events("rollback"):
            trainer.model.network.embedding.value[trainer.model.vocabulary.unknown_id] = math.inf

    before_updates(monkeypatch, spoil_once)
    runs.train(tie=False)
    assert runs.events("rollback")
    assert all(np.isfinite(tensor).all() for tensor in runs.weights().values())


@pytest.fixture
def clock(monkeypatch):
    """A clock on which an update takes 1 s, and validation 0.02 s a token."""
    now, rates, score = [1.0], [], Trainer._score

    def update(trainer, step, rate):
        now[0] += 1 if rates else now.pop()  # the first also compiles
        rates.append(rate)

    def timed_score(trainer, dev, starts):
        now[0] += 0.02 * int(starts[-1] - starts[0])
        return score(trainer, dev, starts)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Trainer, "_score", timed_score)
    before_updates(monkeypatch, update)
    return now, rates


@pytest.mark.parametrize("compiling", [1, 60, 77, 150])
def test_the_schedule_fits_between_start_up_and_the_time_limit(runs, clock, compiling):
    now, rates = clock
    now.append(compiling)
    runs.train(epochs=None, max_minutes=4, decay_from=0.5)
    assert 232 < now[0] - 1 <= 240
    assert np.mean(np.array(rates) == 0.03) == pytest.approx(0.5 - 4 / len(rates), abs=0.07)
    assert rates[-1] < 0.003


def test_a_resumed_run_has_only_the_time_that_is_left(runs, clock):
    now, rates = clock
    now.append(1)
    interrupt(runs, 100, epochs=None, max_minutes=4)
    now[0] += 1000  # in the queue
    runs.train(epochs=None, max_minutes=4, resume=True)
    assert 232 < now[0] - 1001 <= 240 and rates[-1] < 0.003


def test_a_limit_that_start_up_has_used_still_trains(runs, clock, caplog):
    now, rates = clock
    now.append(500)
    runs.train(epochs=None, max_minutes=4)
    assert "s longer" in caplog.text and len(rates) > 80


def test_the_clock_brings_checkpoints_and_lines_within_an_epoch(runs, clock, caplog, monkeypatch):
    clock[0].append(1)
    monkeypatch.setattr(report, "_LINE_SECONDS", 10)
    seen = []
    before_updates(monkeypatch, lambda *_: seen.append((runs.out / "m.checkpoint").exists()))
    with caplog.at_level(logging.INFO, "rwlm"):
        runs.train(epochs=1, checkpoint_minutes=0.2)
    assert seen.index(True) == 13
    lines = re.findall(r"% done: epoch .*, loss .*, 48 tokens/s, 00:(\d+) left", caplog.text)
    assert [int(left) for left in lines] == pytest.approx([21, 11, 1], abs=1)


def test_a_terminal_gets_a_bar(runs):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    process, shown = runs.start(stderr=theirs, epochs=10**6), b""
    os.close(theirs)
    bar = rb"\d%\|.*loss \d.*tokens/s, [\d:]+ left"
    with suppress(OSError):
        while not re.search(bar, shown) and len(shown) < 10**6:
            shown += os.read(ours, 4096)
    process.kill()
    process.wait()
    os.close(ours)
    assert re.search(bar, shown)
