"""python -m benchmarks.cells_side rwlm|pytorch THREADS: tokens a second, forward and backward.

Sequences are time-major and equally long, which is PyTorch's best case: it needs no packing.
Both sides give the gradients of the inputs, the scores and the weights, and take new weights
before each pass, as in training.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from rwlm.arrays import Floats

SHAPES = {36: (100, 128), 128: (50, 64), 512: (35, 32)}  # (T, B) by width; the first is DIEN's
KINDS = "lstm", "gru", "augru"
_SECONDS = 0.15


def rwlm_pass(kind: str, precision: str, x: Floats, scores: Floats) -> Callable[[], Any]:
    from rwlm import nn

    cell = nn.RNNCell(
        getattr(nn, kind.upper())(x.shape[2]), x.shape[2], seed=0, precision=precision
    )

    def work() -> Any:
        cell.set_weights({})  # discards the packed weights, as an update does
        given = scores if cell.takes_scores else None
        return nn.dynamic_rnn(cell, x, time_major=True, att_scores=given).backward(x)

    return work


def pytorch_pass(kind: str, precision: str, inputs: Floats, scores: Floats) -> Callable[[], Any]:
    import torch

    dtype = torch.bfloat16 if precision == "fast" else torch.float32
    if precision == "fast" and not torch.cpu._is_avx512_bf16_supported():
        dtype = torch.float32
    _, rows, width = inputs.shape
    x, a = (torch.tensor(v, dtype=dtype, requires_grad=True) for v in (inputs, scores))
    module = (torch.nn.LSTM if kind == "lstm" else torch.nn.GRU)(width, width, dtype=dtype)

    def augru() -> Any:
        """All input products at once, then two products a step."""
        projected = torch.nn.functional.linear(x, module.weight_ih_l0, module.bias_ih_l0)
        gates, candidates = (part.unbind() for part in projected.split(2 * width, -1))
        to_gates, to_candidate = module.weight_hh_l0.T.split(2 * width, -1)
        states = [x.new_zeros(rows, width)]
        for gate, candidate, score in zip(gates, candidates, a.unbind(1), strict=True):
            r, written = torch.addmm(gate, h := states[-1], to_gates).sigmoid().chunk(2, -1)
            n = torch.addmm(candidate, r * h, to_candidate).tanh()
            states.append(h.lerp(n, score * written))
        return torch.stack(states[1:])

    def work() -> Any:
        y = augru() if kind == "augru" else module(x)[0]
        return torch.autograd.grad(y, [x, a, *module.parameters()], x.detach(), allow_unused=True)

    return work


def fastest_seconds(work: Callable[[], Any]) -> float:
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < _SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main(side: str, threads: str) -> None:
    if side == "pytorch":
        from benchmarks.torch_peer import prepare_process
    else:
        from rwlm.kernels.threads import set_threads as prepare_process  # type: ignore[assignment]
    prepare_process(int(threads))
    rng, speeds = np.random.default_rng(0), {}
    for width, (steps, rows) in SHAPES.items():
        x = rng.standard_normal((steps, rows, width), np.float32)
        scores = rng.random((rows, steps, 1), np.float32)
        for kind in KINDS:
            for precision in "float32", "fast":
                work = (pytorch_pass if side == "pytorch" else rwlm_pass)(
                    kind, precision, x, scores
                )
                speeds[f"{kind} {width} {precision}"] = steps * rows / fastest_seconds(work)
    print(json.dumps(speeds))


if __name__ == "__main__":
    main(*sys.argv[1:])
