"""Two MPI ranks of one thread against one: an epoch of the Penn Treebank, by the command line."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT, ROUNDS, Row, treebank

MPIRUN = shutil.which("mpirun", path=Path(sys.executable).parent) or shutil.which("mpirun")


def epoch(ranks: int, batch: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        command: list[Any] = [MPIRUN, "-n", ranks, sys.executable, "-m", "rwlm", "train"]
        command += [f"{folder}/model"]
        command += ["--train", treebank("train"), "--dev", treebank("valid"), "--json"]
        command += ["--layers", "embed:256,lstm:256", "--output", "sampled", "--samples", 512]
        command += ["--batch-size", batch, "--epochs", 1, "--threads", 1]
        result = subprocess.run(list(map(str, command)), capture_output=True, check=True, cwd=ROOT)
    return json.loads(result.stdout)["history"][-1]


def rows() -> Iterator[Row]:
    for batch in (32, 256) if MPIRUN else ():
        rounds = [[epoch(ranks, batch) for ranks in (2, 1)] for _ in range(ROUNDS)]
        two, one = (
            max(results, key=lambda result: result["tokens_per_second"])
            for results in zip(*rounds, strict=True)
        )
        work, peer = f"Train 1x256, batch {batch}, two ranks", "rwlm, one rank"
        yield Row(work, two["tokens_per_second"], peer, one["tokens_per_second"])
        yield Row(work, two["dev_perplexity"], peer, one["dev_perplexity"], "perplexity", True)
