"""What the benchmark cases share: text, timing in separate processes, and the rows of the table."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from examples.treebank_text import WORK, write_treebank
from rwlm.kernels.threads import thread_count

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = int(os.environ.get("ROUNDS", "2"))


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    unit: str = "tokens/s"
    lower_is_better: bool = False

    def __str__(self) -> str:
        ratio = self.theirs / self.ours if self.lower_is_better else self.ours / self.theirs
        ours, theirs = (f"{x:,.0f}" if x >= 100 else f"{x:.3g}" for x in (self.ours, self.theirs))
        return f"| {self.work} | {self.unit} | {ours} | {self.peer} | {theirs} | {ratio:.2f}x |"


def treebank(part: str, lines: int | None = None) -> Path:
    """The Penn Treebank's train, valid or test text, or its first lines."""
    whole = write_treebank()[part]
    if lines is None:
        return whole
    head = WORK / f"{part}-{lines}.txt"
    head.write_text("".join(whole.read_text().splitlines(keepends=True)[:lines]))
    return head


def run(module: str, *arguments: Any) -> dict[str, float]:
    """The JSON that a module prints. In its own process, it disturbs no other's threads or heap."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=ROOT, env=environment)
    return json.loads(output.stdout.splitlines()[-1])


def race(*contestants: tuple[Any, ...]) -> list[dict[str, float]]:
    """`run` each in turn, ROUNDS times over, and return the fastest result of each."""
    rounds = [[run(*contestant) for contestant in contestants] for _ in range(ROUNDS)]
    by_contestant = zip(*rounds, strict=True)
    return [max(results, key=lambda r: r["tokens_per_second"]) for results in by_contestant]


def side(name: str, job: str, text: Path, *options: Any) -> tuple[Any, ...]:
    """A contestant: `torch_peer` or `rwlm_side`, with the Penn Treebank's vocabulary."""
    common = "--vocab-text", treebank("train"), "--threads", thread_count()
    return f"benchmarks.{name}", job, text, *common, *options


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux that figure starts from the parent process's.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10


def report(work: Callable[[], int], **figures: float) -> None:
    """Time `work`, which returns its number of tokens, and print the JSON that `run` reads."""
    start = time.perf_counter()
    tokens = work()
    seconds = time.perf_counter() - start
    megabytes = peak_megabytes()
    print(json.dumps({"tokens_per_second": tokens / seconds, "megabytes": megabytes, **figures}))
