"""PyTorch at its fastest on a CPU.

That takes oneDNN's fused recurrent layers, bfloat16 where the CPU multiplies it natively, flushed
denormals, a fused optimiser, batches sorted by length with no padding sent to the output layer, and
an allocator that keeps its pages. Reading the text and looking up its words are not timed. The
weights are untrained, which does not change PyTorch's speed.
"""

import ctypes
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchmarks.harness import report
from benchmarks.jobs import CLIP, WARM_UP_SENTENCES, read_job

Sentences = list[list[int]]


def prepare_process(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    if sys.platform == "linux":
        for setting, value in {-1: 2**31 - 1, -4: 0}.items():  # M_TRIM_THRESHOLD, M_MMAP_MAX
            ctypes.CDLL(None).mallopt(setting, value)


def autocast(precision: str) -> Any:
    wanted = precision == "fast" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=wanted)


class Peer(nn.Module):
    def __init__(self, words: int, job: Namespace) -> None:
        super().__init__()
        self.job, size = job, job.size
        self.vectors, self.drop = nn.Embedding(words, size), nn.Dropout(job.dropout)
        stack = nn.GRU if job.cell == "gru" else nn.LSTM
        self.stack = stack(size, size, job.layers, dropout=job.dropout * (job.layers > 1))
        if job.output == "adaptive":
            self.top = nn.AdaptiveLogSoftmaxWithLoss(size, words, [words // 20, words // 5])
        else:
            self.top = nn.Linear(size, words)

    def forward(self, inputs: Any, targets: Any, state: Any = None, real: Any = None) -> Any:
        """The mean loss over the `real` positions of (T, B), and the final state."""
        outputs, state = self.stack(self.drop(self.vectors(inputs)), state)
        outputs = self.drop(outputs)
        if real is None:
            outputs, targets = outputs.flatten(0, 1), targets.flatten()
        else:
            outputs, targets = outputs[real], targets[real]
        if self.job.output == "adaptive":
            return self.top(outputs, targets).loss, state
        return nn.functional.cross_entropy(self.top(outputs), targets), state

    def learn(self, sentences: Sentences) -> int:
        ids = torch.tensor([word for sentence in sentences for word in sentence])
        rows, length = self.job.batch, self.job.length
        columns = ids[: len(ids) - len(ids) % rows].view(rows, -1).T.contiguous()
        optimiser, state = torch.optim.SGD(self.parameters(), 1.0, fused=True), None
        for inputs, targets in zip(
            columns[:-1].split(length), columns[1:].split(length), strict=True
        ):
            with autocast(self.job.precision):
                loss, state = self(inputs, targets, state)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), CLIP, foreach=True)
            optimiser.step()
            state = tuple(map(torch.detach, state)) if isinstance(state, tuple) else state.detach()
        return columns[1:].numel()

    def score(self, sentences: Sentences) -> int:
        self.eval()
        with torch.no_grad(), autocast(self.job.precision):  # which casts each weight only once
            if self.job.job == "score-singly":
                for sentence in sentences:
                    targets = torch.tensor(sentence)[:, None]
                    self(targets.roll(1, 0), targets)[0].item()
            else:
                for padded in padded_batches(sentences):
                    targets = torch.tensor(padded).T
                    self(targets.roll(1, 0).clamp(min=0), targets, real=targets >= 0)
        return sum(map(len, sentences))


def padded_batches(sentences: Sentences, tokens: int = 1024) -> Iterator[Sentences]:
    """Sentences of like length together, filled out with -1."""
    ordered, first = sorted(sentences, key=len, reverse=True), 0
    while first < len(ordered):
        width = len(ordered[first])
        batch = ordered[first : first + max(1, tokens // width)]
        yield [sentence + [-1] * (width - len(sentence)) for sentence in batch]
        first += len(batch)


def read_words(path: Path) -> list[list[str]]:
    return [[*words, "</s>"] for words in map(str.split, path.read_text().splitlines()) if words]


def main() -> None:
    job = read_job()
    prepare_process(job.threads)
    counts = Counter(word for words in read_words(job.vocab_text) for word in words)
    ids = {word: rank for rank, (word, _) in enumerate(counts.most_common())}
    sentences = [[ids.get(word, 0) for word in words] for words in read_words(job.text)]
    peer = Peer(len(ids), job)
    work = peer.learn if job.job == "train" else peer.score
    work(sentences[:WARM_UP_SENTENCES])
    report(lambda: work(sentences))


if __name__ == "__main__":
    main()
