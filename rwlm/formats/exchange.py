"""What `rwlm import` and `rwlm export` hand to the reader or writer of a format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rwlm.errors import UsageError
from rwlm.files import PathLike, protect_inputs


@dataclass(frozen=True)
class Source:
    """Another program's model, and what its file does not record. None leaves it to the reader."""

    path: PathLike
    vocab: PathLike
    encoding: str = "utf-8"  # of `vocab`
    end: str | None = None
    unknown: str | None = None
    context: str = "sentence"
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Destination:
    """Where to write. A writer claims all of its files before it writes any."""

    path: PathLike
    overwrite: bool = False
    inputs: tuple[PathLike, ...] = ()

    def claim(self, suffix: str = "") -> Path:
        """`path`, or the file beside it with `suffix` added to the name, if it may be written."""
        return self.claim_path(Path(f"{self.path}{suffix}"))

    def claim_path(self, path: Path) -> Path:
        if path.is_dir():
            raise UsageError(f"{path}: is a folder", hint="Name a file to write.")
        protect_inputs(path, *self.inputs)
        if path.is_file() and not self.overwrite:
            raise UsageError(f"{path}: already exists", hint="Pass --overwrite to replace it.")
        return path
