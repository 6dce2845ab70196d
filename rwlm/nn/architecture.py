"""The `--layers` notation: `embed:200,lstm:400:projection=200`."""

import math
from dataclasses import fields
from typing import Any, get_args, get_type_hints

import rwlm.nn.cells  # noqa: F401  (registers the kinds)
from rwlm.errors import UsageError
from rwlm.nn.cell import Cell

_EXAMPLE = "For example: embed:200,lstm:200,lstm:200"


def parse_layers(text: str) -> tuple[int, list[Cell]]:
    """The width of the word vectors, and the cells above them from bottom to top."""
    layers = []
    for item in text.split(","):
        kind, width, *settings = (*item.strip().split(":"), "")
        if not (width.isascii() and width.isdigit() and 0 < float(width) < 2**31):
            raise UsageError(f"layers: {item!r} is not KIND:WIDTH with a positive width", _EXAMPLE)
        layers.append((kind, int(width), settings[:-1]))
    (kind, embedding_width, settings), *rest = layers
    if kind != "embed" or settings:
        raise UsageError(f"layers: {text!r} must begin with embed:WIDTH", _EXAMPLE)
    return embedding_width, [parse_cell(*layer) for layer in rest]


def parse_cell(kind: str, width: int, settings: list[str]) -> Cell:
    """`settings` are texts such as "cell-clip=3"."""
    if kind not in Cell.kinds:
        raise UsageError(
            f"layers: {kind!r} is not a kind of layer that can follow the embedding",
            hint=f"The kinds are {', '.join(sorted(Cell.kinds))}.",
        )
    cell = Cell.kinds[kind]
    types = get_type_hints(cell)
    names = {field.name.replace("_", "-"): field.name for field in fields(cell)[1:]}
    chosen = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        if name not in names:
            raise UsageError(
                f"layers: {kind} has no setting {name!r}",
                hint=f"Its settings are: {', '.join(names) or 'none'}.",
            )
        chosen[names[name]] = _setting(name, text, types[names[name]])
    return cell(width, **chosen)


def _setting(name: str, text: str, kind: Any) -> Any:
    choices = {"true": True, "false": False} if kind is bool else {c: c for c in get_args(kind)}
    try:
        value = choices[text] if choices else kind(text)
        if isinstance(value, str) or (math.isfinite(value) and (value >= 0 or "bias" in name)):
            return value
    except (KeyError, ValueError, OverflowError):
        pass
    expected = " or ".join(choices) or f"a {'whole ' * (kind is int)}number that is not negative"
    raise UsageError(f"layers: {name} must be {expected}, not {text!r}")
