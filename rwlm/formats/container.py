"""The file under models and checkpoints: safetensors, with a JSON header and a checksum."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rwlm.errors import FormatError, RwlmError
from rwlm.files import PathLike, replacing

Tensors: TypeAlias = Mapping[str, NDArray[Any]]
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
    path: PathLike, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """The header and tensors of a file of this kind, in this format version or an earlier one."""
    try:
        recognised = is_container(path)
    except OSError as error:
        raise FormatError(f"{path}: cannot be read: {error.strerror}") from error
    if not recognised:
        raise FormatError(
            f"{path}: is not an rwlm {kind}",
            hint="Check the order of the arguments. Other programs' models need `rwlm import`.",
        )
    damaged = FormatError(
        f"{path}: the {kind} is cut short or damaged", hint="Copy it again from its source."
    )
    try:
        with safe_open(path, "numpy") as stored:
            header = json.loads(stored.metadata()[_KEY])
            names = stored.keys()
            tensors = {name: stored.get_tensor(name) for name in names}
        found, too_new, checksum = (
            header["format"],
            header["version"] > version,
            header.pop("crc32"),
        )
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged from error
    if found == kind and too_new:
        raise FormatError(
            f"{path}: has format version {header['version']}; this rwlm reads up to {version}",
            hint="Upgrade rwlm.",
        )
    if checksum != _checksum(header, tensors):
        raise damaged
    if found != kind:
        raise FormatError(f"{path}: is an rwlm {found}, not a {kind}")
    return header, tensors


def _checksum(header: dict[str, Any], tensors: Tensors) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(np.uint8).data, checksum)
    return checksum
