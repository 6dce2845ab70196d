"""Cutting files into the texts of single lattices, so that a bad one spoils no other."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from rwlm.errors import FormatError
from rwlm.files import PathLike, bare_name, visible_files
from rwlm.text import read_blocks

MAX_CHARACTERS = 200_000_000  # of one lattice: some three million links
_EXTENSIONS = ".slf", ".lat", ".lattice", ".htk", ".txt", ".rescored"

# Finds where new lattices begin in each block of one file.
Cutter: TypeAlias = Callable[[str], Iterable[int]]


class LatticeText(NamedTuple):
    path: PathLike
    line: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def file_stem(self) -> str:
        return bare_name(self.path, _EXTENSIONS)


def lattice_files(paths: Iterable[PathLike]) -> Iterator[PathLike]:
    """A folder stands for its files, by name."""
    for path in paths:
        if path != "-" and Path(path).is_dir():
            if not (files := visible_files(path)):
                raise FormatError(f"{path}: the folder holds no lattices")
            yield from sorted(files)
        else:
            yield path


def read_texts(
    path: PathLike, encoding: str, cutter: Cutter, errors: str = "strict"
) -> Iterator[LatticeText]:
    """Yield at least one text, and none that is blank."""
    pieces: list[str] = []
    first_line, size, found = 1, 0, False
    for line, block in read_blocks(path, encoding, errors):
        done = 0
        for cut in cutter(block):
            pieces.append(block[done:cut])
            if (text := "".join(pieces)).strip():
                found = True
                yield LatticeText(path, first_line, text)
            line += pieces[-1].count("\n")
            pieces, first_line, size, done = [], line, 0, cut
        pieces.append(block[done:])
        size += len(pieces[-1])
        if size > MAX_CHARACTERS:
            raise FormatError(
                f"{path}:{first_line}: the lattice has over {MAX_CHARACTERS:,} characters",
                hint="Prune it, or decode shorter segments; and check --format.",
            )
    if (text := "".join(pieces)).strip():
        yield LatticeText(path, first_line, text)
    elif not found:
        raise FormatError(f"{path}: holds no lattice")
