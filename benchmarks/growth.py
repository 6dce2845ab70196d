"""Each command's time and peak memory on made-up input of a usual size and of ten times it, and
how soon input past a limit is refused.

    python -m benchmarks.growth [WORD ...]    only the rows that have one of these words
"""

import gzip
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

CAP = 2 * 2**30  # bytes of address space, for the refusals
Lines = Iterator[str]
rng = random.Random(0)


def sentence(length: int = 19) -> str:
    """Of 10,000 words, by Zipf's law."""
    return " ".join(f"w{int(10_000 ** rng.random())}" for _ in range(length))


def text(tokens: int) -> Lines:
    return (sentence() for _ in range(tokens // 20))


def distinct(words: int) -> Lines:
    return (" ".join(f"w{first + i}" for i in range(20)) for first in range(0, words, 20))


def lists(utterances: int) -> Lines:
    for utterance in range(utterances):
        start = sentence(12)
        for _ in range(100):
            scores = {"am": -100 * rng.random(), "lm": -10 * rng.random()}
            yield json.dumps({"utt": f"u{utterance}", "text": f"{start} {sentence(7)}", **scores})


def transcripts(utterances: int) -> Lines:
    return (f"u{utterance} {sentence()}" for utterance in range(utterances))


def lattice(links: int) -> Lines:
    yield f"VERSION=1.0\nN={links // 5 + 1} L={links}"
    yield from (f"I={node} t={node / 10}" for node in range(links // 5 + 1))
    for link in range(links):
        yield f"J={link} S={link // 5} E={link // 5 + 1} W={sentence(1)} a={-rng.random():.3f} l=-5"


def arpa(bigrams: int) -> Lines:
    yield f"\\data\\\nngram 1=10002\nngram 2={bigrams}\n\n\\1-grams:\n-1 </s>\n-99 <s> 0"
    yield from (f"-4.1 w{word} -0.1" for word in range(10_000))
    yield "\n\\2-grams:"
    yield from (f"-3.5 w{n % 10_000} w{n // 10_000}" for n in range(bigrams))
    yield "\n\\end\\"


def log(entries: int) -> Lines:
    for step in range(entries):
        figures = dict.fromkeys(["step", "epoch", "seconds", "loss", "learning_rate"], step)
        yield json.dumps({"event": "train", **figures})


TRAIN = "--dev dev --overwrite --epochs 1 --output sampled --layers embed:128,lstm:128"
WORDS = f"train words{{n}} --train in {TRAIN}"
# The row's name, what grows, its usual size, the lines of the file `in`, and the command
ROWS: list[tuple[str, str, int, Callable[[int], Lines] | None, str]] = [
    ("train", "tokens", 200_000, text, f"train out --train in {TRAIN}"),
    ("train", "words, each once", 100_000, distinct, WORDS),
    ("info", "words", 100_000, None, "info words{n}"),
    ("export", "words", 100_000, None, "export words{n} lm{n}-i128-m128 --to rwthlm --overwrite"),
    (
        "import",
        "words",
        100_000,
        None,
        "import lm{n}-i128-m128 out --from rwthlm --vocab lm{n}-i128-m128.vocab --overwrite",
    ),
    ("evaluate-perplexity", "tokens", 100_000, text, "evaluate-perplexity model in"),
    (
        "evaluate-perplexity --arpa",
        "bigrams",
        200_000,
        arpa,
        "evaluate-perplexity model dev --arpa in",
    ),
    ("nbest-rescore", "100-best lists", 100, lists, "nbest-rescore model in --format jsonl"),
    ("tune", "100-best lists", 30, lists, "tune model in --format jsonl --ref ref{n} -o out"),
    ("rnnlm", "hypotheses", 5000, transcripts, "rnnlm -rnnlm model -test in -nbest -independent"),
    ("wer", "utterances", 10_000, transcripts, "wer ref{n} in"),
    ("lattice-rescore", "links in one", 2000, lattice, "lattice-rescore model in --format slf"),
    ("sample", "sentences", 500, None, "sample model --count {n} --seed 1"),
    ("vocab", "tokens", 500_000, text, "vocab in"),
    ("classes", "tokens", 200_000, text, "classes in --num-classes 100"),
    (
        "rwthlm --ppl",
        "tokens",
        20_000,
        text,
        "rwthlm --vocab lm-i128-m128.vocab --unk --ppl in lm-i128-m128",
    ),
    ("plot", "log entries", 1000, log, "plot in.jsonl -o out.png"),
]
REFUSALS = [
    ("a line of 2^28 characters", "evaluate-perplexity model line.gz"),
    ("a lattice of 2^28 characters", "lattice-rescore model lattice.gz --format slf"),
    (
        "a network of 290 million parameters",
        f"train out --train dev {TRAIN} --layers embed:6000,lstm:6000",
    ),
]


def write(name: str, lines: Iterable[str]) -> None:
    with open(name, "w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def measure(command: str, status: int = 0, cap: int | None = None) -> str:
    """This process stays small, since a child's peak starts from its parent's size."""
    limit = (lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap))) if cap else None
    began = time.perf_counter()
    with open("errors", "wb") as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", "rwlm", *command.split()],
            stdout=subprocess.DEVNULL,
            stderr=errors,
            preexec_fn=limit,
        )
    _, ending, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(ending)
    assert process.returncode == status, f"{command}: {Path('errors').read_text('utf-8')}"
    return f"{seconds:.1f} | {usage.ru_maxrss * 1024 / 1e6:,.0f}"


def main() -> None:
    def wanted(row: str) -> bool:
        return not sys.argv[1:] or any(word in row for word in sys.argv[1:])

    write("dev", text(2000))
    write("in", distinct(10_000))
    os.symlink("in", "in.jsonl")
    measure(f"train model --train in {TRAIN}")
    measure("export model lm-i128-m128 --to rwthlm")
    print(
        "| Command | Grows in | Size | s | MB | Ten times: s | MB |\n|---|---|--:|--:|--:|--:|--:|"
    )
    for name, unit, size, lines, command in ROWS:
        if not wanted(f"{name} {unit}"):
            continue
        figures = []
        for n in size, size, 10 * size:  # the first fills the cache of kernels
            write("in", lines(n) if lines else ())
            write(f"ref{n}", transcripts(n if "ref{n}" in command else 0))
            figures.append(measure(command.format(n=n)))
        print(f"| `{name}` | {unit} | {size:,} | {figures[1]} | {figures[2]} |", flush=True)
    if wanted("refusals"):
        for name, piece in ("line", b"abc "), ("lattice", b"J=0 S=0 E=1 W=a\n"):
            Path(f"{name}.gz").write_bytes(gzip.compress(piece * (2**20 // len(piece))) * 2**8)
        print("\n| Refused | s | MB | Message |\n|---|--:|--:|---|")
        for name, command in REFUSALS:
            figures = [measure(command, status=1, cap=CAP), Path("errors").read_text("utf-8")]
            print(f"| {name} | {figures[0]} | {figures[1].splitlines()[0]} |", flush=True)


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parent.parent)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
