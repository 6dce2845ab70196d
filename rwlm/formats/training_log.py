"""The log of a training run, a JSON object a line. docs/formats.md describes it."""

import json
import os
from pathlib import Path
from typing import Any

from rwlm.errors import FormatError
from rwlm.files import PathLike, writing
from rwlm.text import read_lines

SUFFIX = ".log.jsonl"
_PLACE = "step", "epoch", "seconds"
_FIGURES = {"train": ("loss", "learning_rate"), "validation": ("loss", "dev_perplexity")}


def log_path(model: PathLike) -> Path:
    path = Path(model).resolve() if Path(model).is_symlink() else Path(model)
    return Path(f"{path}{SUFFIX}")


def append_entry(path: Path, entry: dict[str, Any]) -> None:
    with writing(path), path.open("ab") as file:
        file.write(json.dumps(entry).encode() + b"\n")


def drop_torn_line(path: Path) -> None:
    """A full disk may have left half an entry."""
    with writing(path):
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def read_history(path: PathLike) -> list[dict[str, Any]]:
    """The train and validation entries, without those of work that was lost or taken back."""
    history: list[dict[str, Any]] = []
    damaged = 0
    for number, line in read_lines(path):
        if not line.strip():
            continue
        if damaged:  # only the last line may be: a run that is writing it, or a full disk
            break
        entry = _entry(line)
        if entry is None:
            damaged = number
        elif entry["event"] in _FIGURES:
            history.append(entry)
        elif entry["event"] in ("start", "rollback"):
            while history and history[-1]["step"] > entry["step"]:
                history.pop()
    else:
        return history
    raise FormatError(
        f"{path}:{damaged}: is not an entry of a training log",
        hint=f"Name a model, or the {SUFFIX} file beside it.",
    )


def _entry(line: str) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
        numbers = (entry[name] for name in (*_PLACE, *_FIGURES.get(entry["event"], ())))
        return entry if all(abs(number) < 1e300 for number in numbers) else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
