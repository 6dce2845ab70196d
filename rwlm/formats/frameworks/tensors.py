"""Another framework's named arrays, from which its reader takes the ones that it knows."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rwlm.arrays import Floats
from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.files import PathLike, unreadable


class Converted(NamedTuple):
    """A recurrent layer: its entry in `--layers`, split at the colons, and rwlm's weights."""

    kind: str
    width: int
    settings: list[str]
    input_width: int
    weights: dict[str, Floats]


class Tensors:
    """`left` are the arrays not yet taken. `settings` say what the file does not record."""

    def __init__(
        self, path: PathLike, arrays: Mapping[str, Any], settings: Mapping[str, str]
    ) -> None:
        self.path, self.settings = path, settings
        # Single numbers are counters and rates, never weights.
        self.left = {name: np.asarray(array) for name, array in arrays.items() if np.ndim(array)}
        self._asked: dict[str, None] = {}

    def error(self, message: str, hint: str = "") -> FormatError:
        return FormatError(f"{self.path}: {message}", hint)

    def shape(self, name: str) -> tuple[int, int]:
        """That of a matrix which must be there."""
        if name not in self.left or self.left[name].ndim != 2 or not self.left[name].size:
            raise self.error(f"the matrix {name} is missing")
        return self.left[name].shape

    def take(self, name: str, *shape: int) -> Floats:
        if name not in self.left:
            raise self.error(f"{name} is missing")
        array = self.left.pop(name)
        if array.shape != shape:
            raise self.error(f"{name} has shape {array.shape}, where {shape} is needed")
        if array.dtype.kind != "f":
            raise self.error(f"{name} holds {array.dtype}", "Save the weights as floating point.")
        if not np.abs(array).max(initial=0) <= np.finfo(np.float32).max:
            raise self.error(f"{name} holds NaN or infinity", "Import an earlier checkpoint.")
        return array.astype(np.float32, copy=False)

    def bias(self, name: str, size: int) -> Floats:
        """Zeros if the layer was built without one."""
        return self.take(name, size) if name in self.left else np.zeros(size, np.float32)

    def setting(self, name: str, default: str = "", *choices: str) -> str:
        if default and name not in self.settings and name not in self._asked:
            logging.getLogger("rwlm").info(
                f"{self.path} does not record {name}: taking {default}. --set changes it."
            )
        self._asked[name] = None
        value = self.settings.get(name, default)
        if choices and value not in choices:
            raise UsageError(f"{name} must be {' or '.join(choices)}, not {value!r}")
        return value

    def layers(
        self, readers: Mapping[str, Callable[["Tensors", re.Match[str]], Converted]]
    ) -> list[Converted]:
        """Bottom to top. Each reader's key is a pattern for the name of one array of its layer."""
        found = [
            ([int(number) for number in re.findall("[0-9]{1,9}", name)], match, read)
            for name in self.left
            for pattern, read in readers.items()
            if (match := re.fullmatch(pattern, name))
        ]
        if not found:
            raise self.error(
                f"has no recurrent layer that rwlm knows among: {self.listing()}",
                hint="Check --from. docs/import-export.md lists the layers and their names.",
            )
        found.sort(key=lambda layer: layer[0])
        for lower, upper in pairwise(found):
            if lower[0] == upper[0]:
                raise self.error(
                    f"the names do not say whether {lower[1][0]} or {upper[1][0]} is lower",
                    hint="Number the layers from the bottom, such as rnn1 and rnn2.",
                )
        layers = [read(self, match) for _, match, read in found]
        for name in self.settings.keys() - self._asked:
            raise UsageError(
                f"the setting {name} does not apply to {self.path}",
                hint=f"Those that do: {', '.join(self._asked) or 'none'}.",
            )
        return layers

    def refuse_the_rest(
        self, hint: str = "If they are no part of it, save it without them."
    ) -> None:
        if self.left:
            raise self.error(
                f"rwlm has no place for {self.listing()}, and the model would differ", hint
            )

    def listing(self) -> str:
        names = sorted(self.left)
        return ", ".join(names[:6]) + ", ..." * (len(names) > 6) or "no arrays"


def reordered(array: Floats, blocks: str, wanted: str) -> Floats:
    """The equal blocks of rows that the letters of `blocks` name, in the order `wanted`."""
    parts = dict(zip(blocks, np.split(array, len(blocks)), strict=True))
    return np.concatenate([parts[letter] for letter in wanted])


def affine(name: str, w: Floats, u: Floats, b: Floats) -> dict[str, Floats]:
    return {f"{name}.input": w, f"{name}.recurrent": u, f"{name}.bias": b}


@contextmanager
def reading(path: PathLike, expected: str, hint: str) -> Iterator[None]:
    """One message for whatever a library raises on a file that is not what it reads."""
    try:
        yield
    except (RwlmError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise unreadable(path, error) from error
        raise FormatError(f"{path}: is not {expected}, or is damaged", hint) from error


def read_npz(path: PathLike, hint: str, scope: str = "") -> dict[str, Any]:
    """If some names begin with `scope`, only those arrays, without it."""
    with (
        reading(path, "an npz file of arrays", hint),
        open(path, "rb") as stream,
        np.load(stream, allow_pickle=False) as stored,
    ):
        names = [name for name in stored if name.startswith(scope)] or stored
        return {name.removeprefix(scope): stored[name] for name in names}
