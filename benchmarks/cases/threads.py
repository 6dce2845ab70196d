"""Two threads against one."""

from collections.abc import Iterator

from benchmarks.harness import Row, race, side, treebank


def rows() -> Iterator[Row]:
    for job, size, text in (
        ("train", 200, treebank("train", 2400)),
        ("train", 650, treebank("train", 500)),
        ("score", 200, treebank("test")),
        ("score", 650, treebank("test")),
    ):
        sides = (side("rwlm_side", job, text, "--size", size, "--threads", n) for n in (2, 1))
        two, one = (result["tokens_per_second"] for result in race(*sides))
        yield Row(f"{job.title()} 2x{size}, two threads", two, "rwlm, one thread", one)
