"""The file under models and checkpoints: safetensors, with a JSON header and a checksum."""

import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rwlm.errors import FormatError, RwlmError
from rwlm.files import PathLike, replacing, unreadable
from rwlm.memory import require_memory

Tensors: TypeAlias = Mapping[str, NDArray[Any]]
Held = TypeVar("Held", bound=Tensors)
_KEY = "rwlm"


def is_container(path: PathLike) -> bool:
    """Whether the file begins as one, whole or not."""
    with open(path, "rb") as stream:
        return stream.read(64)[8:].startswith(b'{"__metadata__":{"%s"' % _KEY.encode())


def write_container(
    path: PathLike, kind: str, version: int, header: dict[str, Any], tensors: Tensors
) -> None:
    header = {"format": kind, "version": version, **header}
    text = json.dumps({**header, "crc32": _checksum(header, tensors)})
    with replacing(path) as temporary:
        try:
            save_file(dict(tensors), temporary, {_KEY: text})
        except SafetensorError as error:
            raise RwlmError(
                f"{path}: cannot be written: {error}", hint="Check that the disk has room."
            ) from error


def read_container(
    path: PathLike, kind: str, version: int, copies: int = 1
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The header and tensors of a file of this kind, in this format version or an earlier one.

    It is refused unless there is memory for this many `copies` of the tensors.
    """
    return _load(path, kind, version, copies, dict)


def open_container(path: PathLike, kind: str, version: int) -> tuple[dict[str, Any], Tensors]:
    """The same, but each tensor is read when it is asked for, so that only one is in memory."""
    return _load(path, kind, version, 0, lambda tensors: tensors)


class _StoredTensors(Tensors):
    def __init__(self, stored: Any) -> None:
        self._stored, self._names = stored, set(stored.keys())

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._names:
            raise KeyError(name)
        return self._stored.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _load(
    path: PathLike, kind: str, version: int, copies: int, hold: Callable[[Tensors], Held]
) -> tuple[dict[str, Any], Held]:
    try:
        recognised = is_container(path)
    except OSError as error:
        raise unreadable(path, error) from error
    if not recognised:
        raise FormatError(
            f"{path}: is not an rwlm {kind}",
            hint="Check the order of the arguments. Other programs' models need `rwlm import`.",
        )
    require_memory(copies * os.path.getsize(path), f"{path}: loading it")
    try:
        stored = safe_open(path, "numpy")
        header = json.loads(stored.metadata()[_KEY])
        found = header["format"]
        if found == kind and header["version"] > version:
            raise FormatError(
                f"{path}: has format version {header['version']}; this rwlm reads up to {version}",
                hint="Upgrade rwlm.",
            )
        tensors = hold(_StoredTensors(stored))
        if header.pop("crc32") != _checksum(header, tensors):
            raise ValueError("wrong checksum")
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise FormatError(
            f"{path}: the {kind} is cut short or damaged",
            hint="Copy it again from its source, or from a backup.",
        ) from error
    if found != kind:
        raise FormatError(f"{path}: is an rwlm {found}, not a {kind}")
    return header, tensors


def _checksum(header: dict[str, Any], tensors: Tensors) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        checksum = zlib.crc32(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(np.uint8).data, checksum)
    return checksum
