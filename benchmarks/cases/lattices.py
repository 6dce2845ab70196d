"""Searching the real lattices of examples/asr, against rescoring their own 100-best lists.

Both are timed from the file to the best transcripts. Making the lists is not timed.
"""

import sys
from collections.abc import Iterator

from benchmarks.harness import ROOT, WORK, Row, race, report, treebank
from benchmarks.rwlm_side import layers_of, trained_model
from rwlm.formats.lattice.files import LatticeFormat
from rwlm.formats.nbest import read_lists
from rwlm.tasks.lattice.output import write_results
from rwlm.tasks.lattice.rescored import Rescored
from rwlm.tasks.lattice.rescoring import Rescorer, SearchOptions
from rwlm.tasks.loading import open_model
from rwlm.tasks.nbest import rescore_lists

LATTICES, LISTS = ROOT / "examples/asr/lattices.slf.gz", WORK / "lattice-lists.jsonl"
WEIGHTS = {"lm_scale": 9.5, "word_penalty": -0.4308}
SLF = LatticeFormat("slf")


def rows() -> Iterator[Row]:
    model = trained_model(layers_of(200), treebank("train"))
    exact = SearchOptions(beam=0, node_limit=0, recombine=1)
    first_pass = Rescorer(open_model(model), SLF, {"neural_weight": 0}, options=exact)
    write_results(first_pass.rescore(SLF.texts([LATTICES])), str(LISTS), SLF, "nbest", 100)
    ours, lists = race((__name__, model, "lattices"), (__name__, model, "lists"))
    speed = "tokens_per_second"
    yield Row("Rescore lattices, 2x200", ours[speed], "Their 100-best", lists[speed], "lattices/s")


def _time(model_path: str, job: str) -> None:
    model = open_model(model_path)

    def work() -> int:
        if job == "lists":
            return len([r.best for r in rescore_lists(model, read_lists(LISTS, "jsonl"), WEIGHTS)])
        results = Rescorer(model, SLF, WEIGHTS).rescore(SLF.texts([LATTICES]))
        return len([result.best for result in results if isinstance(result, Rescored)])

    work()
    report(work)


if __name__ == "__main__":
    _time(*sys.argv[1:])
