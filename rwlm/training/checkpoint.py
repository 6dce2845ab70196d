"""All that a run needs in order to continue exactly, in one file beside its model."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rwlm.errors import RwlmError
from rwlm.formats.container import read_container, write_container
from rwlm.formats.model_file import model_from_tensors, model_to_tensors
from rwlm.training.trainer import Trainer

VERSION = 1


@dataclass
class Progress:
    step: int = 0  # updates made
    seconds: float = 0.0  # spent, over all the processes that have worked on this run
    best: float | None = None  # validation perplexity of the model on disk
    history: list[dict[str, float]] = field(default_factory=list)  # one entry for each validation


def checkpoint_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.checkpoint")


def _arrays(trainer: Trainer) -> dict[str, Any]:
    optimiser = {f"optimiser.{name}": array for name, array in trainer.optimiser.state.items()}
    return {"states": trainer.states, **optimiser}


def write_checkpoint(
    path: Path, trainer: Trainer, progress: Progress, identity: dict[str, Any]
) -> None:
    """`identity` is what must be the same for a run to continue from here."""
    model, tensors = model_to_tensors(trainer.model)
    header = {"model": model, "identity": identity, "progress": asdict(progress)}
    write_container(path, "checkpoint", VERSION, header, {**tensors, **_arrays(trainer)})


def restore_checkpoint(path: Path, trainer: Trainer, identity: dict[str, Any]) -> Progress:
    header, tensors = read_container(path, "checkpoint", VERSION)
    before = header["identity"]
    if changed := [
        f"{k} was {before.get(k)}, now {v}" for k, v in identity.items() if before.get(k) != v
    ]:
        raise RwlmError(
            f"{path}: belongs to a run with other text or settings: {'; '.join(changed)}",
            hint="Repeat that run's command, or pass --overwrite to start again.",
        )
    parameters = trainer.model.network.parameters
    parameters.values[:] = model_from_tensors(
        path, header["model"], tensors
    ).network.parameters.values
    parameters.changed()
    for name, array in _arrays(trainer).items():
        array[...] = tensors[name]
    return Progress(**header["progress"])
