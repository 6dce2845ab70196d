"""What a model or a checkpoint holds. It needs no network, so a cell of one's own may be absent."""

import math
import os
from typing import Any

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats import model_file
from rwlm.formats.container import open_container
from rwlm.training import checkpoint
from rwlm.training.outputs import CHECKPOINT_SUFFIX

_WEIGHTS = "embedding", "layer", "output."


def describe(path: PathLike) -> dict[str, Any]:
    """Also checks the file against its checksum."""
    kind, version = "model", model_file.VERSION
    if os.fspath(path).endswith(CHECKPOINT_SUFFIX):
        kind, version = "checkpoint", checkpoint.VERSION
    header, tensors = open_container(path, kind, version)
    try:
        model = header.get("model", header)
        shapes = {
            name: tensors[name].shape for name in sorted(tensors) if name.startswith(_WEIGHTS)
        }
        if kind == "model":
            notes = dict(model["notes"])
        else:
            notes = {**header["progress"], "settings": header["settings"]}
        return {
            "format": kind,
            "version": header["version"],
            "bytes": os.path.getsize(path),
            "layers": model["layers"],
            "output": model["output"],
            "tie": model["tie"],
            "context": model["context"],
            "words": shapes["embedding"][0],
            "classes": len(tensors.get("class_sizes", ())),
            "end": model["end"],
            "unknown": model["unknown"],
            "normalise": model.get("normalise", "none"),
            "subwords": "subwords" in tensors,
            "parameters": sum(map(math.prod, shapes.values())),
            "shapes": shapes,
            "notes": notes,
        }
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise FormatError(f"{path}: the {kind} is inconsistent: {error}") from error


def as_text(description: dict[str, Any], indent: str = "") -> str:
    lines = []
    for name, value in description.items():
        if isinstance(value, dict):
            lines += [f"{indent}{name}", as_text(value, f"{indent}  ")] * bool(value)
        elif value is not None:
            lines.append(f"{indent + name:28} {_shown(value)}")
    return "\n".join(lines)


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return " x ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if str(value).isprintable() else ascii(value)
