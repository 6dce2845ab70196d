"""Tiny training runs, in this process or in one of their own."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file

from rwlm.config import make_config
from rwlm.kernels.threads import set_threads
from rwlm.training.run import train
from rwlm.training.trainer import Trainer
from tests.conftest import ROOT

TINY = {"layers": "embed:16,lstm:16", "batch_size": 6, "sequence_length": 8, "threads": 1}
TINY |= {"epochs": 3, "warmup": 5, "learning_rate": 0.03, "weight_decay": 0.1, "output": "full"}


def write_chains(path, sentences, seed, words=40):
    """Each word is followed by one of two others, so there is something to learn."""
    rng, lines = np.random.default_rng(seed), []
    for _ in range(sentences):
        chain = [rng.integers(words)]
        for _ in range(rng.integers(2, 9)):
            chain.append((3 * chain[-1] + rng.integers(1, 3)) % words)
        lines.append(" ".join(f"w{word}" for word in chain) + "\n")
    path.write_text("".join(lines))
    return path


class Runs:
    """Runs on the same two texts, whose models go into the folder `out`."""

    def __init__(self, folder):
        self.text = write_chains(folder / "train.txt", 200, 0)
        self.dev = write_chains(folder / "dev.txt", 30, 1)
        self.out = folder / "out"
        self.out.mkdir()

    def _options(self, options):
        return {"train": self.text, "dev": self.dev, **TINY, **options}

    def train(self, name="m", **options):
        try:
            return train(self.out / name, make_config(**self._options(options)))
        finally:
            set_threads(None)

    def arguments(self, name="m", **options):
        arguments = ["train", str(self.out / name)]
        for key, value in self._options(options).items():
            if value is not None:
                arguments.append(f"--{'no-' * (value is False)}{key.replace('_', '-')}")
                arguments += [] if isinstance(value, bool) else [str(value)]
        return arguments

    def start(self, name="m", launcher=(), stderr=subprocess.PIPE, until=None, **options):
        """With `until`, returns once that file exists, and while the run is still going."""
        module = ["tests.dawdling", self.out / until] if until else ["rwlm"]
        command = [*launcher, sys.executable, "-m", *module, *self.arguments(name, **options)]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        process = subprocess.Popen(command, env=environment, stderr=stderr, text=True)
        while until and not (self.out / until).exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.002)
        return process

    def files(self):
        return {path.name: path.is_file() and path.read_bytes() for path in self.out.iterdir()}

    def weights(self, name="m"):
        return load_file(self.out / name)

    def events(self, kind, name="m"):
        lines = (self.out / f"{name}.log.jsonl").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if entry["event"] == kind]


def before_updates(monkeypatch, action):
    """Have `action(trainer, step, rate)` called before each update."""
    update = Trainer.update

    def watched(trainer, step, rate):
        action(trainer, step, rate)
        return update(trainer, step, rate)

    monkeypatch.setattr(Trainer, "update", watched)


def interrupt(runs, at, name="m", **options):
    """Press Ctrl-C during update number `at`."""

    def press(trainer, step, rate):
        if step == at:
            signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_updates(patch, press)
        runs.train(name, **options)
    signal.signal(signal.SIGINT, usual)


@contextmanager
def room_for(size):
    """Writes past this size of a file fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):  # it would be left cut short
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
