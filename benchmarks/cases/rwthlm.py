"""Training through `rwlm rwthlm`, and learning word classes.

rwthlm itself is not run. On an AVX2 machine it trained i300-m300 with 100 classes at batch 32 at
0.67 times the speed of the PyTorch job below, so that share of PyTorch's speed stands in for it.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import WORK, Row, race, report, side, treebank
from rwlm.config import Config, make_config
from rwlm.formats.rwthlm.names import parse_name
from rwlm.formats.rwthlm.network import Header, Layout
from rwlm.formats.rwthlm.vocabulary import read_vocabulary
from rwlm.tasks.rwthlm.learner import Learner, fresh_network
from rwlm.tasks.rwthlm.sequences import read_sequences
from rwlm.tasks.rwthlm.settings import Settings
from rwlm.tasks.rwthlm.training import run_epoch
from rwlm.tasks.word_lists import class_lines, read_corpus
from rwlm.text import SENTENCE_END
from rwlm.training.run import train

RWTHLM_SHARE = 0.67
PRECISIONS = "fast", "float32"


def rows() -> Iterator[Row]:
    _learn_classes("exchange")  # compiles
    seconds, perplexities = _learn_classes("exchange"), []
    _learn_classes("frequency")
    for method in "exchange", "frequency":
        texts = {"train": treebank("train"), "dev": treebank("valid"), "classes": _classes(method)}
        summary = train(WORK / "classes.rwlm", make_config(epochs=1, overwrite=True, **texts))
        perplexities.append(summary["dev_perplexity"])
    tokens = len(read_corpus(Config(train=(str(treebank("train")),))))
    epoch = tokens / summary["history"][0]["tokens_per_second"]
    yield Row("Learn 100 classes", seconds, "One epoch, by default", epoch, "s", True)
    ours, binned = perplexities
    yield Row("Those classes, after an epoch", ours, "Frequency bins", binned, "perplexity", True)

    for batch, lines, peer_options in (32, 5000, ()), (1, 600, ("--length", 99)):
        text, shape = treebank("train", lines), ("--size", 300, "--layers", 1, "--batch", batch)
        peer = side("torch_peer", "train", text, *shape, "--output", "adaptive", *peer_options)
        *results, torch = race(*((__name__, text, batch, p) for p in PRECISIONS), peer)
        name, share = ("rwthlm, estimated", RWTHLM_SHARE) if batch == 32 else ("PyTorch", 1)
        for precision, result in zip(PRECISIONS, results, strict=True):
            work = f"rwthlm's i300-m300, 100 classes, batch {batch}, {precision}"
            yield Row(work, result["tokens_per_second"], name, share * torch["tokens_per_second"])


def _classes(method: str) -> Path:
    return WORK / f"{method}.classes"


def _learn_classes(method: str) -> float:
    """The seconds from the text to the class file."""
    config, start = Config(train=(str(treebank("train")),)), time.perf_counter()
    _classes(method).write_text("".join(class_lines(read_corpus(config), 100, method)))
    return time.perf_counter() - start


def _time(path: str, batch: str, precision: str) -> None:
    name = "lm-i300-m300"
    settings = Settings(name, map_sb=SENTENCE_END, batch_size=int(batch), precision=precision)
    layout = Layout(parse_name(name), read_vocabulary(_classes("exchange"), SENTENCE_END)[0])
    learner = Learner(layout, fresh_network(layout, 1), {}, settings)
    text, header = read_sequences(path, layout.words, settings), Header(0, 0.001, 0)

    def work(sequences: slice) -> int:
        if not run_epoch(learner, text.chosen(sequences), header):
            raise RuntimeError("the epoch diverged, and so was cut short")
        return int(text.lengths[sequences].sum())

    work(slice(3 * settings.batch_size))
    report(lambda: work(slice(None)))


if __name__ == "__main__":
    _time(*sys.argv[1:])
