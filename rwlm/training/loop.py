"""The training loop: updates, with validation, checkpoints and recovery between them."""

import math
import time
from typing import NoReturn

from rwlm.config import Config
from rwlm.errors import RwlmError
from rwlm.training.checkpoint import Progress
from rwlm.training.corpus import Corpus
from rwlm.training.deadline import Deadline
from rwlm.training.report import Report
from rwlm.training.saving import Saver
from rwlm.training.signals import Signals
from rwlm.training.trainer import Trainer

MOST_SETBACKS = 5
_VALIDATION_TOKENS = 10**7  # by default; or, if more, 50 times the dev text
_CHECKPOINT_SHARE = 0.02  # of the time, at most, for the checkpoints that follow validations


class Loop:
    """Ranks decide alike, since they share their losses, one clock and any signal."""

    def __init__(
        self,
        trainer: Trainer,
        dev: Corpus,
        config: Config,
        saver: Saver,
        report: Report,
        progress: Progress,
        began: float,
    ) -> None:
        """`began` is when the command did, by `time.monotonic`."""
        self._trainer, self._dev, self._saver, self._report = trainer, dev, saver, report
        self.progress, self._origin = progress, began - progress.seconds
        self._per_epoch = trainer.batches.per_epoch
        self._steps = self._per_epoch * trainer.recipe.epochs
        gap = config.validate_every or max(_VALIDATION_TOKENS, 50 * len(dev))
        epoch_tokens = self._per_epoch * trainer.batches.tokens
        self._validations = max(1, round(epoch_tokens / gap))  # in each epoch
        self._checkpoint_gap = 60 * config.checkpoint_minutes
        self._checkpoint_at = self._checkpoint_cost = 0.0
        self._deadline: Deadline | None = None
        self._signals, self._signal = Signals(), 0

    def run(self) -> int:
        """Returns the signal that stopped it after a checkpoint, or 0 when it has finished."""
        sound = self._update(timed=False)  # it loads or compiles the kernels
        self._set_deadline()
        self._checkpoint_at = self.progress.seconds
        with self._signals:
            while True:
                if not (sound and self._pause()):
                    self._go_back()
                elif self._done() == 1:
                    self._saver.finish()
                    return 0
                if self._signal and self._checkpoint():
                    return self._signal
                sound = self._update()

    def _done(self) -> float:
        return max(self.progress.step / self._steps, self.progress.time_share)

    def _tick(self) -> float:
        """Read the clock, and return the time since it was last read."""
        before, own = self.progress.seconds, time.monotonic() - self._origin
        self.progress.seconds, signal = self._trainer.ranks.largest(own, self._signals.caught)
        self._signal = int(signal)
        return self.progress.seconds - before

    def _set_deadline(self) -> None:
        trainer, progress = self._trainer, self.progress
        if minutes := trainer.recipe.max_minutes:
            trainer.rehearse_validation(self._dev, 2)  # compiles
            self._tick()
            share = trainer.rehearse_validation(self._dev, 64)
            validation, size = self._tick() / share, trainer.model.network.parameters.values.nbytes
            self._deadline = Deadline(
                60 * minutes, progress.seconds, progress.time_share, validation, size
            )

    def _update(self, timed: bool = True) -> bool:
        """Returns whether training is still sound."""
        trainer, progress = self._trainer, self.progress
        rate = progress.rate_factor * trainer.recipe.rate(progress.step, self._done())
        loss = trainer.update(progress.step, rate)
        took = self._tick() * timed
        if progress.step == 0:
            progress.first_loss = progress.recent_loss = loss
        progress.step += 1
        progress.recent_loss += (loss - progress.recent_loss) / 10
        # Far worse than guessing, and than the start. A NaN fails the comparison too.
        guessing = math.log(len(trainer.model.vocabulary))
        if not progress.recent_loss < 1.5 * max(guessing, progress.first_loss) + 1:
            return False
        progress.loss_sum, progress.loss_count = progress.loss_sum + loss, progress.loss_count + 1
        if self._deadline:
            progress.time_share = self._deadline.advance(
                progress.time_share, progress.seconds, took
            )
        self._report.updated(progress, loss, rate, took, self._done())
        return True

    def _pause(self) -> bool:
        """Validate and write a checkpoint, if they are due. Returns whether training is sound."""
        progress = self.progress
        if self._done() == 1:
            return self._validate(last=True)
        if self._deadline and not self._deadline.allows_pause(progress.seconds):
            return True
        gap = self._checkpoint_gap
        if progress.step * self._validations % self._per_epoch < self._validations:
            if not self._validate(last=False):
                return False
            gap = min(gap, self._checkpoint_cost / _CHECKPOINT_SHARE)
        if self._signal or progress.seconds - self._checkpoint_at < gap:
            return True
        return self._checkpoint()

    def _validate(self, last: bool) -> bool:
        progress, words = self.progress, len(self._trainer.model.vocabulary)
        perplexity = self._trainer.validate(self._dev) if self._saver.is_finite() else math.nan
        # With a better model on disk, one that has merely overfitted does no harm.
        if not perplexity < (1e300 if self._saver.notes else _hopeless(words, progress)):
            return False
        best = self._saver.keep_if_best(perplexity, progress, last)
        took = self._tick()
        if self._deadline and best:
            self._deadline.expect(took)
        self._report.validated(progress, perplexity, best)
        progress.loss_sum, progress.loss_count, progress.setbacks = 0.0, 0, 0
        return True

    def _checkpoint(self) -> bool:
        if finite := self._saver.is_finite():
            self._saver.checkpoint(self.progress)
            self._checkpoint_cost = self._tick()
            self._checkpoint_at = self.progress.seconds
        return finite

    def _go_back(self) -> None:
        """Each setback in a row cuts the rate harder: by 2, by 4, by 8 and so on."""
        failed = self.progress
        if failed.setbacks == MOST_SETBACKS:
            self._trainer.ranks.on_first(self._give_up)
        self.progress = progress = self._saver.go_back()
        progress.seconds, progress.setbacks = failed.seconds, failed.setbacks + 1
        progress.rate_factor = failed.rate_factor / 2**progress.setbacks
        peak = self._trainer.recipe.learning_rate * progress.rate_factor
        self._report.event(
            "rollback",
            progress,
            f"Training diverged at update {failed.step:,}. "
            f"Going back to update {progress.step:,}, with a learning rate of {peak:.3g}.",
            diverged_at=failed.step,
            learning_rate=peak,
        )
        self._checkpoint()

    def _give_up(self) -> NoReturn:
        peak = self._trainer.recipe.learning_rate * self.progress.rate_factor
        raise RwlmError(
            f"training diverged {MOST_SETBACKS + 1} times in a row, "
            f"the last with a learning rate of {peak:.3g}",
            hint="Start again with --overwrite, a lower --learning-rate, and --clip 1.",
        )


def _hopeless(words: int, progress: Progress) -> float:
    """A perplexity that only a model that has diverged reaches."""
    return math.exp(min(4 * max(math.log(words), progress.first_loss) + 10, 690))
