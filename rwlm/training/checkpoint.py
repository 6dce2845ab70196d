"""All that a run needs in order to continue exactly. docs/formats.md describes the file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from rwlm.errors import FormatError
from rwlm.formats.container import open_container, write_container
from rwlm.formats.model_file import StoredModel, model_to_tensors

VERSION = 1


@dataclass
class Progress:
    """Batches and dropout masks follow from the seed and `step`: there is no random state."""

    step: int = 0  # updates made
    seconds: float = 0.0  # spent, by all the commands that have worked on this run
    time_share: float = 0.0  # how far the schedule has come by the clock of --max-minutes
    loss_sum: float = 0.0  # since the last validation
    loss_count: int = 0
    first_loss: float = 0.0
    recent_loss: float = 0.0  # a moving average
    rate_factor: float = 1.0  # below 1 once the run has diverged
    setbacks: int = 0  # divergences since the last validation


def write_checkpoint(
    path: Path,
    model: StoredModel,
    state: Mapping[str, NDArray[Any]],
    progress: Progress,
    settings: dict[str, Any],
) -> None:
    description, tensors = model_to_tensors(model)
    header = {"model": description, "settings": settings, "progress": asdict(progress)}
    write_container(path, "checkpoint", VERSION, header, {**tensors, **state})


class Checkpoint:
    """One on disk, found whole. Its tensors are read one at a time, to save memory."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.header, self.tensors = open_container(path, "checkpoint", VERSION)
        try:
            self.settings = dict(self.header["settings"])
            self.progress = Progress(**self.header["progress"])
        except (KeyError, TypeError, ValueError) as error:
            raise FormatError(f"{path}: the checkpoint is inconsistent: {error}") from error

    def fill(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, array in state.items():
            tensor = self.tensors.get(name)
            if tensor is None or tensor.shape != array.shape:
                raise FormatError(f"{self._path}: has no {name} of shape {array.shape}")
            array[...] = tensor
