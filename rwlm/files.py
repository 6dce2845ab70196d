"""Writing files so that a crash or a full disk never leaves half of one."""

import io
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

from xopen import xopen

from rwlm.errors import RwlmError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write, which takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()  # write through a link, not over it
    # The name ends as the target's does, for libraries that choose a format by the extension.
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.partial.{target.name}")
    try:
        temporary.touch()
        mode = (target if target.exists() else temporary).stat().st_mode
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        if error.filename not in (None, temporary, str(temporary)):
            raise
        raise RwlmError(
            f"{path}: cannot be written: {error.strerror or error}",
            hint="Check that its folder exists, is writable and has room.",
        ) from error
    finally:
        if temporary.exists():
            temporary.unlink()


@contextmanager
def write_text(path: PathLike, errors: str = "strict") -> Iterator[TextIO]:
    """Open UTF-8 text for writing, compressed as the extension says. `-` is stdout."""
    if path == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors=errors)
        yield sys.stdout
        sys.stdout.flush()
    elif Path(path).exists() and not Path(path).is_file():  # a pipe or a device has no old content
        with open(path, "w", encoding="utf-8", errors=errors) as stream:
            yield stream
    else:
        with (
            replacing(path) as temporary,
            xopen(temporary, "wt", errors=errors, threads=0) as stream,
        ):
            yield stream
