"""Loading an ARPA 3-gram of the Penn Treebank, and scoring its test text.

The peer is the `kenlm` module. Installing that needs a C++ compiler, so where it is missing, the
peer is a Python dictionary.
"""

import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from benchmarks.harness import WORK, Row, race, report, treebank
from rwlm.files import write_text
from rwlm.formats.arpa import read_arpa
from rwlm.lm.scoring import score_sentences
from rwlm.text import read_sentences

ARPA = WORK / "3-gram.arpa"
DISCOUNT = 0.75
Scorer: TypeAlias = Callable[[list[str]], float]  # the total log probability of some lines


def rows() -> Iterator[Row]:
    if not ARPA.exists():
        _write_model(treebank("train"))
    peer = "KenLM" if find_spec("kenlm") else "Python"
    ours, theirs = race(*((__name__, name, treebank("test")) for name in ("rwlm", peer)))
    speed = "tokens_per_second"
    yield Row("Load an ARPA 3-gram", ours["load"], peer, theirs["load"], "s", lower_is_better=True)
    yield Row("Score with an ARPA 3-gram", ours[speed], peer, theirs[speed])


def _write_model(text: Path) -> None:
    """Absolute discounting: what it takes from a context's counts becomes its back-off weight."""
    counts: list[Counter[tuple[str, ...]]] = [Counter(), Counter(), Counter()]
    for words in read_sentences(text):
        words = ["<s>", *words, "</s>"]
        for order, found in enumerate(counts, 1):
            found.update(zip(*(words[k:] for k in range(order)), strict=False))
    kinds = Counter(gram[:-1] for found in counts for gram in found)
    totals = {(): counts[0].total()} | counts[0] | counts[1]
    with write_text(ARPA) as stream:
        stream.write("\\data\\\n")
        stream.writelines(f"ngram {n}={len(found)}\n" for n, found in enumerate(counts, 1))
        for order, found in enumerate(counts, 1):
            stream.write(f"\n\\{order}-grams:\n")
            for gram, count in sorted(found.items()):
                line = f"{math.log10((count - DISCOUNT) / totals[gram[:-1]]):.6f}\t{' '.join(gram)}"
                if gram in kinds:
                    line += f"\t{math.log10(DISCOUNT * kinds[gram] / count):.6f}"
                stream.write(line + "\n")
        stream.write("\n\\end\\\n")


def _rwlm(path: Path) -> Scorer:
    model = read_arpa(path)
    return lambda lines: score_sentences(model, [line.split() for line in lines]).sum()


def _kenlm(path: Path) -> Scorer:
    kenlm = import_module("kenlm")
    config = kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    model = kenlm.Model(str(path), config)
    return lambda lines: sum(map(model.score, lines))


def _python(path: Path) -> Scorer:
    entries = {}
    for line in path.read_text().splitlines():
        if len(fields := line.split("\t")) > 1:
            entries[tuple(fields[1].split())] = float(fields[0]), sum(map(float, fields[2:]))

    def score(gram: tuple[str, ...]) -> float:
        if gram in entries:
            return entries[gram][0]
        return entries.get(gram[:-1], (0, 0))[1] + score(gram[1:])

    def sentence(line: str) -> float:
        words = ("<s>", *line.split(), "</s>")
        return sum(score(words[max(0, end - 3) : end]) for end in range(2, len(words) + 1))

    return lambda lines: sum(map(sentence, lines))


def _time(name: str, text: str) -> None:
    load = {"rwlm": _rwlm, "KenLM": _kenlm, "Python": _python}[name]
    lines = Path(text).read_text().splitlines()
    load(ARPA)(lines[:10])  # so that both the file and the kernels are loaded
    start = time.perf_counter()
    score = load(ARPA)
    seconds, tokens = time.perf_counter() - start, sum(len(line.split()) + 1 for line in lines)

    def work() -> int:
        score(lines)
        return tokens

    report(work, load=seconds)


if __name__ == "__main__":
    _time(*sys.argv[1:])
