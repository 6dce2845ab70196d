"""Training on several ranks, against training on one."""

import os
import shutil
import signal
import sys

import numpy as np
import pytest

from tests.runs import interrupt, write_chains

pytest.importorskip("mpi4py")
MPIRUN = shutil.which("mpirun", path=os.path.dirname(sys.executable))
pytestmark = pytest.mark.skipif(not MPIRUN, reason="needs the mpich package")
# Plain SGD in float32, so that the order of sums is all that differs.
EXACT = {"precision": "float32", "optimizer": "sgd", "learning_rate": 1, "dropout": 0.2}


def on_ranks(runs, count, **options):
    return runs.start(launcher=[MPIRUN, "-n", str(count)], **options)


def assert_same_model(runs):
    weights = runs.weights()
    for name, expected in runs.weights("alone").items():
        np.testing.assert_allclose(weights[name], expected, atol=2e-4, err_msg=name)


@pytest.mark.parametrize(
    "options", [{"output": "sampled", "samples": 8}, {"output": "classes", "tie": False}]
)
def test_two_ranks_train_the_model_that_one_does(runs, options):
    write_chains(runs.text, 200, 0, words=300)  # so that most rows sit out each update
    options |= EXACT | {"epochs": 1, "batch_size": 5}
    alone = runs.train("alone", **options)
    process = on_ranks(runs, 2, **options)
    assert process.communicate(timeout=300)[1].count("dev perplexity") == 1
    assert process.returncode == 0
    assert_same_model(runs)
    (validation,) = runs.events("validation")
    for name in "loss", "dev_perplexity":
        assert validation[name] == pytest.approx(alone["history"][0][name], rel=1e-4)
    assert set(runs.files()) == {"m", "m.log.jsonl", "alone", "alone.log.jsonl"}


def test_a_run_is_stopped_and_resumed_on_other_numbers_of_ranks(runs):
    options = EXACT | {"context": "stream", "resume": True, "epochs": 8}
    runs.train("alone", **options)
    interrupt(runs, 10, **options)
    process = on_ranks(runs, 2, until="m", checkpoint_minutes=1e-9, **options)
    process.send_signal(signal.SIGTERM)
    assert "--resume continues" in process.communicate(timeout=300)[1]
    runs.train(**options)
    assert [start["ranks"] for start in runs.events("start")] == [1, 2, 1]
    assert_same_model(runs)


def test_an_error_is_told_once_and_ends_every_rank(runs):
    process = on_ranks(runs, 2, batch_size=1)
    message = process.communicate(timeout=300)[1]
    assert message.count("2 ranks cannot share a batch") == 1 and "Traceback" not in message
    assert process.returncode == 2 and not runs.files()
