"""Naming files, and writing them so that a crash or a full disk never leaves half of one."""

import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

from xopen import xopen

from rwlm.errors import FormatError, RwlmError, UsageError

PathLike: TypeAlias = str | os.PathLike[str]

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def visible_files(folder: PathLike) -> list[Path]:
    return [file for file in Path(folder).iterdir() if not file.name.startswith(".")]


def bare_name(path: PathLike, extensions: Collection[str]) -> str:
    """Without these or any compression's, and no others: ids such as sw2001.A have dots too."""
    path = Path(path)
    while path.suffix.lower() in (*COMPRESSIONS, *extensions):
        path = Path(path.stem)
    return path.name


def unreadable(path: PathLike, error: OSError) -> FormatError:
    return FormatError(f"{path}: cannot be read: {error.strerror}")


def protect_inputs(output: PathLike, *inputs: PathLike | None) -> None:
    """Refuse an output that would replace an input, or a file in a folder of inputs."""
    if output == "-" or is_special(output):
        return
    target = Path(output).resolve()
    for path in ("/dev/stdin" if path == "-" else path for path in inputs if path):
        both_exist = target.exists() and os.path.exists(path)
        if target.samefile(path) if both_exist else Path(path).resolve() == target:
            cause = "is"
        elif both_exist and target.parent.samefile(path):
            cause = "exists already, in a folder that is"
        else:
            continue
        raise UsageError(f"{output}: {cause} also an input", hint="Name another file to write.")


def is_special(path: PathLike) -> bool:
    """A pipe, a device or a folder."""
    return os.path.exists(path) and not os.path.isfile(path)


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
    if is_special(path):  # renaming would put a file in the place of /dev/null, say
        raise RwlmError(f"{path}: cannot be written: it is not a plain file", "Name a file.")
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
def write_text(path: PathLike, errors: str = "backslashreplace") -> Iterator[TextIO]:
    """Open UTF-8 text for writing, compressed as the extension says. `-` is stdout.

    What UTF-8 cannot hold comes only from file names, arguments and JSON escapes.
    """
    if path == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors=errors)
        yield sys.stdout
        sys.stdout.flush()
    elif Path(path).is_dir() or os.fspath(path).endswith("/"):
        raise UsageError(f"{path}: names a folder", hint="Name a file to write.")
    elif is_special(path):  # a pipe or a device has no old content
        with open(path, "w", encoding="utf-8", errors=errors) as stream:
            yield stream
    else:
        with (
            replacing(path) as temporary,
            xopen(temporary, "wt", errors=errors, threads=0) as stream,
        ):
            yield stream


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """Give a temporary folder to fill, which becomes `path` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise RwlmError(f"{path}: already exists", hint="Name a new or empty folder with -o.")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(path) as folder:
        temporary = folder / target.name  # the scratch folder itself is private to its owner
        temporary.mkdir()
        yield temporary
        temporary.replace(target)
