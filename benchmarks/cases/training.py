"""Training by SGD, with dropout and clipping, on 20 rows of 35 words unless stated."""

from collections.abc import Iterator
from typing import Any

from benchmarks.harness import Row, race, side, treebank


def against_torch(
    work: str, lines: int, *options: Any, ours: tuple[str, ...] = (), theirs: tuple[str, ...] = ()
) -> tuple[Row, float, float]:
    """The row, and each side's peak memory."""
    text = treebank("train", lines)
    mine, peer = race(
        side("rwlm_side", "train", text, *options, *ours),
        side("torch_peer", "train", text, *options, *theirs),
    )
    name = "PyTorch, float32" if "float32" in options else "PyTorch"
    row = Row(work, mine["tokens_per_second"], name, peer["tokens_per_second"])
    return row, mine["megabytes"], peer["megabytes"]


def rows() -> Iterator[Row]:
    yield against_torch("Train 2x200", 2400, "--size", 200)[0]
    yield against_torch("Train 2x400", 1200, "--size", 400)[0]
    large, our_memory, their_memory = against_torch("Train 2x650", 700, "--size", 650)
    yield large
    yield Row("Peak memory, training 2x650", our_memory, "PyTorch", their_memory, "MB", True)
    yield against_torch("Train 2x200 GRU", 2000, "--cell", "gru")[0]
    yield against_torch(
        "Train 1x300 peephole, 100 classes, batch 32",
        5000,
        *("--size", 300, "--layers", 1, "--batch", 32),
        ours=("--cell", "peephole-lstm", "--output", "classes"),
        theirs=("--output", "adaptive"),
    )[0]._replace(peer="PyTorch, adaptive softmax")
    for size, lines in (200, 1200), (650, 350):
        options = "--size", size, "--precision", "float32"
        yield against_torch(f"Train 2x{size}, float32", lines, *options)[0]
