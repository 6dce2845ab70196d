"""rwlm as a process among others: threads, forks, start-up, pipes, the shell and memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest

import rwlm
from rwlm import memory
from rwlm.cli import rwlm as commands
from rwlm.errors import RwlmError
from rwlm.formats.model_file import write_model
from rwlm.kernels import threads
from rwlm.kernels.jit import kernel
from rwlm.kernels.maths import exp, sigmoid, tanh
from rwlm.kernels.memory import load, store
from rwlm.nn.parameters import Parameters, constant
from rwlm.training.optimisers import AdamW, gradient_norm
from tests.conftest import ROOT
from tests.networks import random_model, random_sentences

SENTENCES = random_sentences(300)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("process") / "m"
    write_model(path, random_model("embed:32,lstm:32"))
    return path


@pytest.fixture
def two_threads():
    threads.set_threads(2)
    yield
    threads.set_threads(None)


def score(path):
    return rwlm.load(path).score(SENTENCES)


def test_threads_and_forked_children_may_score_at_once(path, two_threads):
    expected = score(path)
    model = rwlm.load(path)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(model.score, [SENTENCES] * 6)) == [expected] * 6
    with multiprocessing.get_context("fork").Pool(1) as children:
        assert children.apply_async(score, [path]).get(120) == expected
    with pytest.raises(ValueError, match="not initialized"):  # none of Numba's threading layers
        numba.threading_layer()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
    ],
)
def test_the_default_threads_follow_a_containers_quota(tmp_path, monkeypatch, files, expected):
    write_files(tmp_path, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "Path", lambda _, name: tmp_path / name)
    monkeypatch.setattr(threads, "usable_cores", threads.usable_cores.__wrapped__)
    monkeypatch.setattr(threads, "_chosen", None)
    assert threads.thread_count() == expected


def test_a_second_run_compiles_nothing_and_has_only_the_threads_it_was_given(runs):
    runs.train("first", threads=3, epochs=1)
    report = (
        "import os, rwlm.cli\n"
        "try: rwlm.cli.main()\n"
        "finally: print(len(os.listdir('/proc/self/task')))"
    )
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", report, *runs.arguments(threads=3, epochs=1)],
        env={**os.environ, "PYTHONPATH": str(ROOT), "NUMBA_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Compiling" not in result.stderr and "Warning" not in result.stderr
    assert "with 3 threads" in result.stderr
    assert int(result.stdout) <= 4  # one is the progress bar's, and none is BLAS's


def test_help_imports_neither_numpy_nor_numba(rwlm_cli):
    result = rwlm_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(name in result.stdout for name in commands.list_commands(None))
    assert " click\n" in result.stderr
    assert " numpy\n" not in result.stderr and " numba\n" not in result.stderr


def test_vector_maths_is_float32_with_no_library_calls_and_no_fastmath():
    def gates(x):
        store(
            x, (0, 0), sigmoid(load(x, (0, 0)) * 0.1) * tanh(load(x, (0, 0))) + exp(load(x, (0, 0)))
        )

    dispatcher = kernel(gates)
    dispatcher._cache = numba.core.caching.NullCache()
    dispatcher(np.zeros((1, 16), np.float32))
    (code,) = dispatcher.inspect_llvm().values()
    assert " x float>" in code
    assert not [s for s in (" x double>", "@llvm.exp", "@tanh", " nnan ", " fast ") if s in code]


def test_a_nan_reaches_the_norm_and_decay_never_leaves_denormals():
    parameters = Parameters()
    weight = parameters.add("w", (2, 16), constant(0))
    parameters.allocate()
    optimiser = AdamW(parameters, 0.5, 0.1)
    for step in range(160):  # 0.5 ** 126 is the least normal number
        weight.touch()[:] = step == 0
        optimiser.step(0.01)
        mean = optimiser.state["w.mean"]
        assert ((mean == 0) | (mean >= np.finfo(np.float32).tiny)).all()
    assert np.float32(1e-38) * np.float32(0.5) > 0  # the caller's own arithmetic is as it was
    weight.touch()[1, 3] = np.nan
    assert np.isnan(gradient_norm(parameters))


def test_a_closed_pipe_ends_it_quietly(path, tmp_path):
    (text := tmp_path / "text").write_text("w2 w3\n" * 20_000)
    with subprocess.Popen(
        [sys.executable, "-m", "rwlm", "evaluate-perplexity", path, text, "--per-word"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert b"w2" in process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("eval", "plain,evaluate-perplexity"),
        ("train m --optimizer a", "plain,adamw"),
        ("train m --dev va", "file,va"),
    ],
)
def test_the_shell_completes(monkeypatch, capsys, typed, offered):
    monkeypatch.setenv("_RWLM_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"rwlm {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    with pytest.raises(SystemExit):
        commands([], prog_name="rwlm")
    assert capsys.readouterr().out.split() == [offered]


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


SLURM = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
    "sys/fs/cgroup/job/memory.max": "5000\n",
    "sys/fs/cgroup/job/memory.current": "4000\n",
    "sys/fs/cgroup/job/memory.stat": "anon 3700\nactive_file 100\ninactive_file 200\n",
}
DOCKER = {
    "proc/self/cgroup": "5:cpu:/docker/1\n4:memory:/docker/1\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
    "sys/fs/cgroup/memory/memory.stat": "total_active_file 1\ntotal_inactive_file 2\n",
}


@pytest.mark.parametrize(("files", "expected"), [({}, 20480), (SLURM, 1300), (DOCKER, 8003)])
def test_available_memory_counts_containers_and_jobs(tmp_path, files, expected):
    write_files(tmp_path, {"proc/meminfo": "MemFree: 1 kB\nMemAvailable:   20 kB\n", **files})
    assert memory.available_memory(0, tmp_path) == expected


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (
            "embed:16,lstm:3000",
            r"36,\d+,\d+ parameters needs about 1\.\d GB.* 500 MB are available",
        ),
        ("embed:16,lstm:1000000", r"needs about 16,000\.\d GB"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_with_the_figure(runs, monkeypatch, layers, message):
    monkeypatch.setattr(memory, "available_memory", lambda reserved: 500e6)
    with pytest.raises(RwlmError, match=message):
        runs.train(layers=layers)
    assert not runs.files()


def test_warm_up_trains_alone_under_a_launcher(rwlm_cli):
    result = rwlm_cli("warm-up", "--layers", "embed:16,lstm:16", env={"PMI_SIZE": "4"})
    assert any(Path(result.stdout.strip()).iterdir())
