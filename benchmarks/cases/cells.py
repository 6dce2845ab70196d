"""`rwlm.nn.dynamic_rnn`, forward and backward, against PyTorch's modules and its loop of steps."""

from collections.abc import Iterator

from benchmarks.cells_side import KINDS, SHAPES
from benchmarks.harness import ROUNDS, Row, run
from rwlm.kernels.threads import thread_count


def rows() -> Iterator[Row]:
    sides = "rwlm", "pytorch"
    rounds = [
        [run("benchmarks.cells_side", s, thread_count()) for s in sides] for _ in range(ROUNDS)
    ]
    ours, theirs = (
        {name: max(result[name] for result in results) for name in results[0]}
        for results in zip(*rounds, strict=True)
    )
    for kind in KINDS:
        peer = "PyTorch's loop" if kind == "augru" else "PyTorch"
        for width in SHAPES:
            work = f"dynamic_rnn, {kind.upper()} {width}"
            fast, exact = (f"{kind} {width} {precision}" for precision in ("fast", "float32"))
            yield Row(f"{work}, fast", ours[fast], peer, max(theirs[fast], theirs[exact]))
            yield Row(f"{work}, float32", ours[exact], f"{peer}, float32", theirs[exact])
