"""Telling how a run is going: a bar on a terminal, lines on stderr, and entries in its log."""

import logging
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rwlm.formats.training_log import append_entry
from rwlm.training.checkpoint import Progress

_LINE_SECONDS = 60  # between lines, where there is no bar
_ENTRIES = 200  # of training loss in a run's log, and at least one for each line
log = logging.getLogger("rwlm")


class Report:
    """`path` is the log's, or None in a rank that keeps silent."""

    def __init__(self, path: Path | None, per_epoch: int, batch_tokens: int) -> None:
        self._path, self._per_epoch, self._batch_tokens = path, per_epoch, batch_tokens
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self._bar = tqdm(total=1.0, bar_format=layout, disable=not path or None, leave=False)
        self._origin: tuple[float, float] | None = None  # the time and the share done
        self._line_at = self._bar_at = time.monotonic()
        self._entry_done, self._loss_sum, self._losses = 0.0, 0.0, 0
        self._busy, self._updates = 0.0, 0  # since the last validation

    def close(self) -> None:
        self._bar.close()

    def event(self, name: str, progress: Progress, line: str = "", **figures: Any) -> None:
        if self._path is None:
            return
        if line:
            self._bar.clear()
            log.info(line)
        epoch = progress.step / self._per_epoch
        place = {"step": progress.step, "epoch": epoch, "seconds": round(progress.seconds, 3)}
        append_entry(self._path, {"event": name, **place, **figures})

    def updated(
        self, progress: Progress, loss: float, rate: float, took: float, done: float
    ) -> None:
        now = time.monotonic()
        if self._origin is None or done <= self._origin[1]:
            self._origin, self._entry_done = (now, done), done
        self._loss_sum, self._losses = self._loss_sum + loss, self._losses + 1
        self._busy, self._updates = self._busy + took, self._updates + (took > 0)
        if not self._bar.disable and now - self._bar_at >= 0.2:
            self._bar_at, self._bar.n = now, done
            self._bar.set_description_str(self._status(progress, now, done))
        line = ""
        if now - self._line_at >= _LINE_SECONDS:
            self._line_at = now
            line = f"{done:.1%} done: {self._status(progress, now, done)}"
        if line or (done - self._entry_done >= 1 / _ENTRIES and self._losses >= 10):
            self.event(
                "train",
                progress,
                line if self._bar.disable else "",
                loss=self._loss_sum / self._losses,
                learning_rate=rate,
                tokens_per_second=self._speed(),
            )
            self._entry_done, self._loss_sum, self._losses = done, 0.0, 0

    def validated(self, progress: Progress, perplexity: float, best: bool) -> None:
        loss, speed = progress.loss_sum / progress.loss_count, self._speed()
        pace = f"{speed:,} tokens/s, " if speed else ""  # the first update is not timed
        self.event(
            "validation",
            progress,
            f"epoch {round(progress.step / self._per_epoch, 3):g}: loss {loss:.3f}, "
            f"dev perplexity {perplexity:.2f}, {pace}{progress.seconds:.0f} s",
            loss=loss,
            dev_perplexity=perplexity,
            tokens_per_second=speed,
            saved=best,
        )
        self._busy, self._updates, self._line_at = 0.0, 0, time.monotonic()

    def _speed(self) -> int:
        return round(self._updates * self._batch_tokens / self._busy) if self._busy else 0

    def _status(self, progress: Progress, now: float, done: float) -> str:
        assert self._origin is not None
        since, start = self._origin
        left = "?"
        if done > start:
            left = tqdm.format_interval((now - since) * (1 - done) / (done - start))
        return (
            f"epoch {progress.step / self._per_epoch:.2f}, loss {progress.recent_loss:.2f}, "
            f"{self._speed():,} tokens/s, {left} left"
        )
