"""Scoring the Penn Treebank's test text, each sentence from a fresh state."""

from collections.abc import Iterator

from benchmarks.harness import Row, race, side, treebank
from benchmarks.rwlm_side import layers_of, trained_model
from rwlm.kernels.threads import thread_count


def rows() -> Iterator[Row]:
    text, speed = treebank("test"), "tokens_per_second"
    for size in 200, 650:
        work, model = f"2x{size}", trained_model(layers_of(size), treebank("train"))
        ours, torch, onnx = race(
            side("rwlm_side", "score", text, "--size", size),
            side("torch_peer", "score", text, "--size", size),
            ("benchmarks.onnx_peer", model, text, thread_count()),
        )
        yield Row(f"Score {work}", ours[speed], "PyTorch", torch[speed])
        yield Row(f"Score {work}", ours[speed], "ONNX Runtime, int8", onnx[speed])
        errors = onnx["rwlm_error"], "ONNX Runtime, int8", onnx["error"]
        yield Row(f"Worst word's error, {work}", *errors, "nats", True)
        for name, job, lines, precision, peer in (
            (f"Score {work}, float32", "score", 1200, "float32", "PyTorch, float32"),
            (f"One sentence at a time, {work}", "score-singly", 800, "fast", "PyTorch"),
        ):
            arguments = job, treebank("test", lines), "--size", size, "--precision", precision
            ours, torch = race(side("rwlm_side", *arguments), side("torch_peer", *arguments))
            yield Row(name, ours[speed], peer, torch[speed])
