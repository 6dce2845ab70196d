"""Writing rescored lattices in the form that the user asked for."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

from rwlm.errors import FormatError, RwlmError
from rwlm.files import new_folder, write_text
from rwlm.formats.lattice.files import LatticeFormat
from rwlm.formats.lattice.graph import Lattice
from rwlm.tasks.lattice.rescored import Rescored
from rwlm.text import as_one_word

_Writer: TypeAlias = Callable[[Lattice, str], object]
_ON_ONE_LINE = str.maketrans("\r\n", "  ")  # SLF can spell these within a word
_log = logging.getLogger("rwlm")


class Failures:
    """Names each bad lattice when it is met, and fails the run when the others are done."""

    def __init__(self) -> None:
        self.failed = self.total = 0

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self.total += 1
        try:
            yield
        except FormatError as error:
            self.failed += 1
            _log.error("Error: %s", error)

    def conclude(self) -> None:
        if self.failed:
            raise RwlmError(f"{self.failed} of {self.total} lattices could not be rescored")


def write_results(
    results: Iterable[Rescored | RwlmError],
    output: str,
    format: LatticeFormat,
    emit: str,
    list_size: int,
) -> None:
    """An `output` that is a folder, or ends in a slash, gets a file for each lattice."""
    extensions = {"best": "txt", "ctm": "ctm", "nbest": "jsonl"}
    failures = Failures()
    with _writer(output, extensions.get(emit, "lat" if format.is_kaldi else "slf")) as write:
        for result in results:
            with failures.attempt():
                if isinstance(result, RwlmError):
                    raise result
                lines = _lines(result, format, emit, list_size)
                write(result.lattice, "".join(line + "\n" for line in lines))
        if failures.failed == failures.total:  # leave an earlier output as it is
            failures.conclude()
    failures.conclude()


@contextmanager
def _writer(output: str, extension: str) -> Iterator[_Writer]:
    if output == "-" or not (output.endswith(os.sep) or Path(output).is_dir()):
        with write_text(output) as stream:
            yield lambda _, text: stream.write(text)
        return
    with new_folder(output) as folder:

        def write(lattice: Lattice, text: str) -> None:
            name = "".join(quote(c, safe="") if c in "/%" else c for c in lattice.key)
            try:
                with open(folder / f"{name}.{extension}", "x", encoding="utf-8") as stream:
                    stream.write(text)
            except FileExistsError:
                hint = "Write to a single file, or give each lattice its own name."
                raise lattice.error("an earlier lattice has the same name", hint) from None

        yield write


def _lines(result: Rescored, format: LatticeFormat, emit: str, list_size: int) -> Iterator[str]:
    key = result.lattice.key
    if emit == "best":
        yield " ".join([key, *result.best.words]).translate(_ON_ONE_LINE)
    elif emit == "ctm":
        for start, end, word in result.timed_words():
            yield f"{key} 1 {start:.3f} {end - start:.3f} {as_one_word(word)}"
    elif emit == "nbest":
        for rank, path in enumerate(result.nbest(list_size), 1):
            record = {
                "utt": key,
                "rank": rank,
                "text": " ".join(path.words),
                "am": round(path.acoustic, 4),
                "lm": round(path.language, 4),
                "n_words": len(path.words),
                "total": round(path.total, 4),
            }
            yield json.dumps(record, ensure_ascii=False)
    elif emit == "lattice":
        yield from format.lines(result.rescored_lattice())
    else:
        yield from format.lines(result.expanded_lattice())
