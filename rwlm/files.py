"""Writing files so that a crash or a full disk never leaves half of one."""

import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

from xopen import xopen

from rwlm.errors import RwlmError, UsageError

PathLike: TypeAlias = str | os.PathLike[str]


def protect_inputs(output: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output that would replace an input, or a file in a folder of inputs."""
    target = Path(output).resolve()
    if output == "-" or not target.is_file():
        return
    for path in filter(None, inputs):
        if os.path.exists(path) and (target.samefile(path) or target.parent.samefile(path)):
            cause = "is" if target.samefile(path) else "exists already, in a folder that is"
            raise UsageError(f"{output}: {cause} also an input", hint="Name another file to write.")


def _unwritable(path: PathLike, error: OSError) -> RwlmError:
    return RwlmError(
        f"{path}: cannot be written: {error.strerror or error}",
        hint="Check that its folder exists, is writable and has room.",
    )


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Report any system error in the block as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise _unwritable(path, error) from error


def _scratch_prefix(target: Path) -> str:
    """Of one length, since the target's own name may be as long as names can be."""
    return f".partial-{zlib.crc32(os.fsencode(target.name)):08x}-"


@contextmanager
def scratch_folder(path: PathLike) -> Iterator[Path]:
    """A hidden folder beside `path`, for as long as the block lasts."""
    target = Path(path).resolve()
    with writing(path):
        folder = Path(tempfile.mkdtemp(prefix=_scratch_prefix(target), dir=target.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(*paths: PathLike) -> None:
    """The scratch folders of killed processes. Only the one writer of `paths` may call this."""
    for target in (Path(path).resolve() for path in paths):
        for folder in target.parent.glob(f"{_scratch_prefix(target)}*"):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write, which takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()  # write through a link, not over it
    # In a folder, so that it can have the target's name, from which libraries choose a format, and
    # so that temporary files of their own go with it.
    with scratch_folder(path) as folder:
        temporary = folder / target.name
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
            raise _unwritable(path, error) from error


@contextmanager
def write_text(path: PathLike, errors: str = "strict") -> Iterator[TextIO]:
    """Open UTF-8 text for writing, compressed as the extension says. `-` is stdout."""
    if path == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors=errors)
        yield sys.stdout
        sys.stdout.flush()
    elif Path(path).is_dir() or os.fspath(path).endswith("/"):
        raise UsageError(f"{path}: names a folder", hint="Name a file to write.")
    elif Path(path).exists() and not Path(path).is_file():  # a pipe or a device has no old content
        with open(path, "w", encoding="utf-8", errors=errors) as stream:
            yield stream
    else:
        with (
            replacing(path) as temporary,
            xopen(temporary, "wt", errors=errors, threads=0) as stream,
        ):
            yield stream
