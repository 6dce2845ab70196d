"""Rescoring the real 100-best lists of examples/asr.

rwlm is timed from the compressed file to the best transcripts. PyTorch only scores the hypotheses.
"""

import sys
from collections.abc import Iterator
from itertools import islice

from benchmarks.harness import ROOT, WORK, Row, race, report, side, treebank
from benchmarks.rwlm_side import layers_of, trained_model
from rwlm.formats.nbest import read_lists
from rwlm.tasks.loading import open_model
from rwlm.tasks.nbest import rescore_lists

LISTS = ROOT / "examples/asr/nbest.jsonl.gz"


def rows() -> Iterator[Row]:
    training_text, text, speed = treebank("train"), WORK / "hypotheses.txt", "tokens_per_second"
    hypotheses = (h for nbest in read_lists(LISTS, "jsonl") for h in nbest.hypotheses)
    text.write_text("".join(" ".join(h.words) + "\n" for h in hypotheses))
    for size in 200, 650:
        model = trained_model(layers_of(size), training_text)
        ours, torch = race((__name__, model), side("torch_peer", "score", text, "--size", size))
        yield Row(f"Rescore 100-best lists, 2x{size}", ours[speed], "PyTorch", torch[speed])


def _time(model_path: str) -> None:
    model = open_model(model_path)

    def work(utterances: int | None = None) -> int:
        transcripts, tokens = [], 0
        for rescored in rescore_lists(model, islice(read_lists(LISTS, "jsonl"), utterances)):
            transcripts.append(rescored.best)
            tokens += sum(len(hypothesis.words) + 1 for hypothesis in rescored.hypotheses)
        return tokens

    work(1)
    report(work)


if __name__ == "__main__":
    _time(sys.argv[1])
