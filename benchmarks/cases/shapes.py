"""Inputs far from the Penn Treebank's recipe: odd widths, batches, vocabularies and lines."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import WORK, Row, race, side, treebank
from rwlm.text import UNKNOWN, read_sentences


def _written(name: str, lines: Iterable[Iterable[str]]) -> Path:
    path = WORK / f"{name}.txt"
    path.write_text("".join(" ".join(line) + "\n" for line in lines))
    return path


def _few_words(part: str, lines: int) -> Path:
    """The text with only the 1,000 commonest words."""
    counts = Counter(treebank("train").read_text().split())
    kept = dict(counts.most_common(999))
    sentences = read_sentences(treebank(part, lines))
    return _written(
        f"few-{part}-{lines}", ([w if w in kept else UNKNOWN for w in s] for s in sentences)
    )


def _many_words() -> Path:
    """Training text with 190,000 made-up words among its own, each of them once."""
    sentences = list(read_sentences(treebank("train")))
    made_up = np.char.add("w", np.arange(190_000).astype(str)).reshape(-1, 20).tolist()
    return _written("many", sentences + made_up)


def _recut(length: int, lines: int) -> Path:
    """The test text in lines of this length."""
    words = treebank("test").read_text().split()
    return _written(f"recut-{length}", np.reshape(words[: lines * length], (lines, length)))


def rows() -> Iterator[Row]:
    few, many = ("--vocab-text", _few_words("train", 20_000)), ("--vocab-text", _many_words())
    for work, job, text, options in (
        ("Train 2x37", "train", treebank("train", 2000), ("--size", 37)),
        ("Train 2x333", "train", treebank("train", 700), ("--size", 333)),
        ("Train 2x200, batch 1", "train", treebank("train", 250), ("--batch", 1)),
        ("Train 2x200, batch 256", "train", treebank("train", 1200), ("--batch", 256)),
        ("Train 2x200, 1,000 words", "train", _few_words("train", 3000), few),
        ("Train 2x200, 200,000 words", "train", treebank("train", 100), many),
        ("Score 2x200, 1,000 words", "score", _few_words("test", 3761), few),
        ("Score 2x200, 200,000 words", "score", treebank("test", 200), many),
        ("Score 2x200, lines of 2 words", "score", _recut(2, 20_000), ()),
        ("Score 2x200, a line of 20,000 words", "score", _recut(20_000, 1), ()),
    ):
        sides = (side(name, job, text, *options) for name in ("rwlm_side", "torch_peer"))
        ours, theirs = (result["tokens_per_second"] for result in race(*sides))
        yield Row(work, ours, "PyTorch", theirs)
