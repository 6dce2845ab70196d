"""The architecture in a network's file name, such as `lm-i300-m300`."""

import re
from pathlib import Path
from typing import NamedTuple

from rwlm.errors import UsageError
from rwlm.files import PathLike

ACTIVATIONS = {"i": "identity", "l": "tanh", "L": "sigmoid", "r": "tanh", "R": "sigmoid"}
_FIELD = re.compile(r"([ilLrRmM2-9])([0-9]{1,9})")
_MISTYPED = re.compile(r"[^\W\dv][0-9]+")  # but v2 is a version
_HINT = "Name it PREFIX-LAYER-LAYER..., such as lm-i300-m300. Types: i, l, L, r, R, m and 2 to 9."


class Field(NamedTuple):
    """One layer. `type` is i, l, L, r, R or m; a first layer joins `history` word vectors."""

    type: str
    width: int
    history: int = 1

    def __str__(self) -> str:
        return f"{self.history if self.history > 1 else self.type}{self.width}"

    @property
    def is_recurrent(self) -> bool:
        return self.type in "rRm"


def parse_name(path: PathLike) -> list[Field]:
    """The layers from bottom to top. Folders, and the parts before the first layer, are ignored."""
    fields: list[Field] = []
    for part in Path(path).name.split("-")[1:]:
        match = _FIELD.match(part)
        if not match and not fields and not _MISTYPED.fullmatch(part):
            continue
        if not match or not int(match[2]):
            raise UsageError(f"{path}: {part!r} is not a layer type and a positive width", _HINT)
        kind, width = match[1].replace("M", "m"), int(match[2])
        history = int(kind) if kind.isdigit() and not fields else 1
        if width % history:
            raise UsageError(f"{path}: in {part!r}, {history} words cannot share {width} units")
        fields.append(Field("i" if kind.isdigit() else kind, width, history))
    if not fields:
        raise UsageError(f"{path}: the name gives no layers", _HINT)
    if fields[0].type == "m":
        raise UsageError(f"{path}: the first layer cannot be an LSTM", _HINT)
    return fields


def spelled(fields: list[Field]) -> str:
    return "-".join(map(str, fields))
