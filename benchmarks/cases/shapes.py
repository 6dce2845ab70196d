"""Inputs far from the Penn Treebank's recipe: odd widths, batches, vocabularies and lines."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import WORK, Row, race, side, treebank


def made_up(words: int, length: int, lines: int, every_word: bool = False) -> Path:
    """Lines of `length` words drawn by Zipf's law, and perhaps then a list of all the words."""
    path = WORK / f"zipf-{words}-{length}-{lines}.txt"
    ids = (words ** np.random.default_rng(0).random((lines, length))).astype(int).tolist()
    ids += np.arange(words).reshape(-1, 20).tolist() if every_word else []
    path.write_text("".join(" ".join(f"w{i}" for i in line) + "\n" for line in ids))
    return path


def rows() -> Iterator[Row]:
    few, many = (("--vocab-text", made_up(words, 20, 9000, True)) for words in (1000, 200_000))
    usual = "--vocab-text", made_up(10_000, 20, 9000, True)
    for work, job, text, options in (
        ("Train 2x37", "train", treebank("train", 2000), ("--size", 37)),
        ("Train 2x333", "train", treebank("train", 700), ("--size", 333)),
        ("Train 2x200, batch 1", "train", treebank("train", 250), ("--batch", 1)),
        ("Train 2x200, batch 256", "train", treebank("train", 1680), ("--batch", 256)),
        ("Train 2x200, 1,000 words", "train", made_up(1000, 20, 3000), few),
        ("Train 2x200, 200,000 words", "train", made_up(200_000, 20, 100), many),
        ("Score 2x200, 1,000 words", "score", made_up(1000, 20, 6000), few),
        ("Score 2x200, 200,000 words", "score", made_up(200_000, 20, 200), many),
        ("Score 2x200, lines of 2 words", "score", made_up(10_000, 2, 20_000), usual),
        ("Score 2x200, a line of 20,000 words", "score", made_up(10_000, 20_000, 1), usual),
    ):
        sides = (side(name, job, text, *options) for name in ("rwlm_side", "torch_peer"))
        ours, theirs = (result["tokens_per_second"] for result in race(*sides))
        yield Row(work, ours, "PyTorch", theirs)
