"""Transcripts and references: one `utterance words` line each."""

from typing import TypeAlias

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.text import read_rows, without_markers

Transcripts: TypeAlias = dict[str, list[str]]


def read_transcripts(path: PathLike, encoding: str = "utf-8") -> Transcripts:
    """The words of each utterance, in the file's order. An id alone is an empty transcript."""
    transcripts: Transcripts = {}
    for number, (utterance, *words) in read_rows(path, encoding):
        if utterance in transcripts:
            raise FormatError(
                f"{path}:{number}: utterance {utterance!r:.60} appears a second time",
                hint="Each line is `utterance words`, and starts with an id of its own.",
            )
        transcripts[utterance] = without_markers(words)
    if not transcripts:
        raise FormatError(f"{path}: holds no transcripts", hint="Each line is `utterance words`.")
    return transcripts
