"""Rescoring the real 100-best lists of examples/asr, or the JSONL lists that LISTS names.

PyTorch only scores the hypotheses, from word ids in memory. rwlm is timed up to the best
transcripts: from lists in memory, and from the compressed file.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice

from benchmarks.harness import ROOT, WORK, Row, race, report, side, treebank
from benchmarks.rwlm_side import layers_of, trained_model
from rwlm.formats.nbest import read_lists
from rwlm.formats.nbest.lists import NBest
from rwlm.tasks.loading import open_model
from rwlm.tasks.nbest import rescore_lists

LISTS = os.environ.get("LISTS", ROOT / "examples/asr/nbest.jsonl.gz")
SOURCES = ("memory", "a file")


def rows() -> Iterator[Row]:
    training_text, text, speed = treebank("train"), WORK / "hypotheses.txt", "tokens_per_second"
    hypotheses = (h for nbest in read_lists(LISTS, "jsonl") for h in nbest.hypotheses)
    text.write_text("".join(" ".join(h.words) + "\n" for h in hypotheses))
    for size in 200, 650:
        model = trained_model(layers_of(size), training_text)
        peer = side("torch_peer", "score", text, "--size", size)
        *results, torch = race(*((__name__, model, source) for source in SOURCES), peer)
        for source, ours in zip(SOURCES, results, strict=True):
            work = f"Rescore 100-best lists from {source}, 2x{size}"
            yield Row(work, ours[speed], "PyTorch", torch[speed])


def _time(model_path: str, source: str) -> None:
    model = open_model(model_path)

    def work(lists: Iterable[NBest]) -> int:
        transcripts, tokens = [], 0
        for rescored in rescore_lists(model, lists):
            transcripts.append(rescored.best)
            tokens += sum(len(hypothesis.words) + 1 for hypothesis in rescored.hypotheses)
        return tokens

    work(islice(read_lists(LISTS, "jsonl"), 1))
    unread = read_lists(LISTS, "jsonl")
    lists = list(unread) if source == "memory" else unread
    report(lambda: work(lists))


if __name__ == "__main__":
    _time(*sys.argv[1:])
