"""Reading and writing the lattices of one format."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats.lattice.graph import Lattice
from rwlm.formats.lattice.kaldi import cut_archive, kaldi_lines, read_kaldi
from rwlm.formats.lattice.slf import read_slf, slf_lines
from rwlm.formats.lattice.slf_table import SlfCutter
from rwlm.formats.lattice.sources import LatticeText, read_texts
from rwlm.text import NotTextError

_KALDI_KEY = re.compile(r"(\S{1,200})")
_SLF_KEY = re.compile(r"\bU(?:TTERANCE)?=\"?([^\s\"]{1,200})")


@dataclass(frozen=True)
class LatticeFormat:
    name: str = "slf"  # or "pocketsphinx" or "kaldi"
    encoding: str = "utf-8"
    symbols: dict[int, str] = field(default_factory=dict)  # Kaldi's word ids
    frame_shift: float = 0.01  # seconds for each of Kaldi's transition ids

    @property
    def is_kaldi(self) -> bool:
        return self.name == "kaldi"

    def texts(self, paths: Iterable[PathLike]) -> Iterator[LatticeText | FormatError]:
        """An error stands for the rest of its file."""
        for path in paths:
            try:
                cutter = cut_archive if self.is_kaldi else SlfCutter()
                yield from read_texts(path, self.encoding, cutter)
            except FormatError as error:
                if self.is_kaldi and isinstance(error, NotTextError):
                    hint = "If it is a binary archive, convert it: lattice-copy ark:IN ark,t:OUT"
                    error = FormatError(str(error), hint)
                yield error

    def parse(self, text: LatticeText) -> Lattice:
        try:
            if self.is_kaldi:
                return read_kaldi(text, self.symbols, self.frame_shift)
            return read_slf(text, pocketsphinx=self.name == "pocketsphinx")
        except FormatError as error:  # among many in a file, a line number alone says little
            name = (_KALDI_KEY if self.is_kaldi else _SLF_KEY).search(text.text)
            if name and name[1] != text.file_stem and f"lattice {name[1]}" not in error.message:
                raise FormatError(f"{error.message} (in lattice {name[1]})", error.hint) from error
            raise

    def lines(self, lattice: Lattice) -> Iterator[str]:
        return kaldi_lines(lattice, self._word_ids) if self.is_kaldi else slf_lines(lattice)

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: number for number, word in self.symbols.items()}
