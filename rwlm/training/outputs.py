"""The files of a run, and the rules on when they may be continued or replaced."""

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rwlm.config import Config
from rwlm.errors import RwlmError, UsageError
from rwlm.files import PathLike, is_special, protect_inputs, remove_leftovers, writing
from rwlm.formats import model_file
from rwlm.formats.container import open_container, read_container, write_container
from rwlm.formats.training_log import log_path
from rwlm.training.checkpoint import Checkpoint
from rwlm.training.job import differences, input_files

CHECKPOINT_SUFFIX = ".checkpoint"
log = logging.getLogger("rwlm")


class Outputs:
    """The best model so far, the checkpoint while the run is unfinished, and the log."""

    def __init__(self, model: PathLike) -> None:
        path = Path(model)
        if model == "-" or os.fspath(model).endswith("/") or is_special(model):
            raise UsageError(f"{model}: MODEL must name a file", hint="For example: ptb.rwlm")
        self.model = path.resolve() if path.is_symlink() else path
        self.checkpoint = self.model.with_name(f"{self.model.name}{CHECKPOINT_SUFFIX}")
        self.log = log_path(self.model)

    @contextmanager
    def claimed(self, config: Config, *other_inputs: PathLike | None) -> Iterator[None]:
        """Be their one writer. The lock is on the log, and the system lifts it if we are killed."""
        for path in self.model, self.checkpoint, self.log:
            protect_inputs(path, *input_files(config), *other_inputs)
        with writing(self.model):
            lock = self.log.open("ab")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RwlmError(
                    f"{self.model}: another run is training it",
                    hint="Wait for that run, stop it, or name another MODEL.",
                ) from None
            except OSError as error:
                log.warning(f"Warning: cannot lock {self.log} against other runs: {error.strerror}")
            try:
                existing = [path for path in (self.model, self.checkpoint) if path.exists()]
                if existing and not (config.resume or config.overwrite):
                    raise _exists(existing[0])
                remove_leftovers(self.model, self.checkpoint)
                yield
            finally:
                if not os.fstat(lock.fileno()).st_size:  # refused before it began
                    self.log.unlink(missing_ok=True)

    def earlier_work(self, settings: dict[str, Any]) -> tuple[Checkpoint | None, dict[str, Any]]:
        """For --resume: the checkpoint, if any, and the model's notes if this run made it."""
        checkpoint = Checkpoint(self.checkpoint) if self.checkpoint.exists() else None
        if checkpoint:
            _require_same(self.checkpoint, checkpoint.settings, settings)
        if not self.model.exists():
            return checkpoint, {}
        notes = open_container(self.model, "model", model_file.VERSION)[0].get("notes", {})
        if checkpoint:  # the model may be one that --overwrite has not yet replaced
            ours = "settings" in notes and not differences(notes["settings"], settings)
            return checkpoint, notes if ours else {}
        if "settings" not in notes:
            raise RwlmError(
                f"{self.model}: was not made by rwlm train, so there is no run to resume",
                hint="To train it further, name a new MODEL and pass this one as --init-from.",
            )
        _require_same(self.model, notes["settings"], settings)
        return None, notes

    def clear(self) -> None:
        """For a new run. An old model stays until there is a new one."""
        with writing(self.checkpoint):
            self.checkpoint.unlink(missing_ok=True)
            self.log.write_bytes(b"")

    def mark_finished(self) -> None:
        header, tensors = read_container(self.model, "model", model_file.VERSION)
        header["notes"]["finished"] = True
        write_container(self.model, "model", header["version"], header, tensors)


def _exists(path: Path) -> RwlmError:
    if model_file.is_model_file(path):
        hint = "Pass --resume to continue its run, or --overwrite to replace it."
        return RwlmError(f"{path}: exists already", hint)
    return RwlmError(  # most likely a text, with MODEL left out
        f"{path}: exists already, and is not an rwlm model",
        hint="MODEL is the file to write, and each text needs a --train of its own. "
        "--overwrite would replace this file.",
    )


def _require_same(path: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    if found := differences(before, now):
        raise RwlmError(
            f"{path}: belongs to a run with other data or settings: {'; '.join(found)}",
            hint="Repeat that run's command, pass --overwrite to start again, "
            "or train a new MODEL from this one with --init-from.",
        )
