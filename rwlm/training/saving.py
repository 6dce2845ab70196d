"""A trainer's way to and from the disk. The first rank does the reading and writing."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from io import BufferedRandom
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rwlm.files import writing
from rwlm.formats.model_file import write_model
from rwlm.formats.training_log import drop_torn_line
from rwlm.training.checkpoint import Checkpoint, Progress, write_checkpoint
from rwlm.training.outputs import Outputs
from rwlm.training.trainer import Trainer


class Saver:
    """`notes` are those of the model on disk, if this run made it."""

    def __init__(self, trainer: Trainer, outputs: Outputs, settings: dict[str, Any]) -> None:
        self._trainer, self._outputs, self._settings = trainer, outputs, settings
        self._ranks, self._parameters = trainer.ranks, trainer.model.network.parameters
        # The starting weights, until there is a checkpoint
        self._start: BufferedRandom | None = None
        self.notes: dict[str, Any] = {}

    def begin(self, resume: bool) -> Progress | None:
        """Where the run stands, or None if it has finished."""
        outputs, state = self._outputs, self._state()

        def look() -> tuple[Progress | None, dict[str, Any]]:
            checkpoint, notes = outputs.earlier_work(self._settings) if resume else (None, {})
            if checkpoint:
                checkpoint.fill(state)
                drop_torn_line(outputs.log)
            elif not notes.get("finished"):
                outputs.clear()
            return checkpoint.progress if checkpoint else None, notes

        progress, self.notes = self._ranks.on_first(look)
        if progress:
            self._adopt(state)
            return progress
        if self.notes.get("finished"):
            return None
        self._ranks.on_first(self._keep_start)
        return Progress()

    def _keep_start(self) -> None:
        with writing(self._outputs.checkpoint):
            self._start = tempfile.TemporaryFile(dir=self._outputs.model.parent)  # noqa: SIM115
            self._start.write(self._parameters.values.data)
            self._start.flush()

    def close(self) -> None:
        if self._start:
            with suppress(OSError):  # after a full disk, it tries again to write
                self._start.close()
        self._start = None

    def go_back(self) -> Progress:
        """To the last checkpoint, or else to the start."""
        state = self._state()

        def load() -> Progress:
            if self._start is None:
                checkpoint = Checkpoint(self._outputs.checkpoint)
                checkpoint.fill(state)
                return checkpoint.progress
            for array in state.values():
                array.fill(0)
            self._start.seek(0)
            self._start.readinto(self._parameters.values.data)
            return Progress()

        progress = self._ranks.on_first(load)
        self._adopt(state)
        return progress

    def is_finite(self) -> bool:
        values = self._parameters.values
        return bool(np.isfinite([values.min(), values.max()]).all())

    def checkpoint(self, progress: Progress) -> None:
        path, model, state = self._outputs.checkpoint, self._trainer.model, self._state()
        self._ranks.on_first(lambda: write_checkpoint(path, model, state, progress, self._settings))
        self.close()

    def keep_if_best(self, perplexity: float, progress: Progress, last: bool) -> bool:
        if self.notes and perplexity >= self.notes["dev_perplexity"]:
            if last:
                self._ranks.on_first(self._outputs.mark_finished)
            return False
        self.notes = {
            "settings": self._settings,
            "dev_perplexity": perplexity,
            "epoch": progress.step / self._trainer.batches.per_epoch,
            "finished": last,
        }
        model = replace(self._trainer.model, notes=self.notes)
        self._ranks.on_first(lambda: write_model(self._outputs.model, model))
        return True

    def finish(self) -> None:
        self._ranks.on_first(lambda: self._outputs.checkpoint.unlink(missing_ok=True))

    def _state(self) -> dict[str, NDArray[Any]]:
        """The trainer's own arrays, and a copy of the states of all ranks' rows."""
        trainer = self._trainer
        state = {parameter.name: parameter.value for parameter in self._parameters}
        state |= {f"optimiser.{name}": array for name, array in trainer.optimiser.state.items()}
        return state | {"states": np.concatenate(self._ranks.gather(trainer.carried))}

    def _adopt(self, state: dict[str, NDArray[Any]]) -> None:
        for array in state.values():
            self._ranks.copy_from_first(array)
        self._trainer.carried[:] = state["states"][self._ranks.share(len(state["states"]))]
        self._parameters.changed()
