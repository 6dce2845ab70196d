"""N-best lists. Each format is one module, found by its name, that offers:

read(path, encoding)   yield an `NBest` for each utterance, holding only that one in memory
score_lines(rescored)  one line for each hypothesis, in input order, with the neural score
write(lists, path)     write rescored lists, best hypothesis first
"""

from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType

from rwlm.errors import FormatError, UsageError
from rwlm.files import PathLike, write_text
from rwlm.formats.nbest.lists import NBest, Rescored
from rwlm.text import is_one_word

FORMATS = ("kaldi", "srilm", "moses", "jsonl")


def list_format(name: str) -> ModuleType:
    if name not in FORMATS:
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {name!r}")
    return import_module(f"{__name__}.{name}")


def read_lists(path: PathLike, format: str, encoding: str = "utf-8") -> Iterator[NBest]:
    """Yield the list of each utterance, in input order."""
    seen = set()
    for nbest in list_format(format).read(path, encoding):
        if nbest.utterance in seen:
            raise FormatError(
                f"{nbest.place}: utterance {nbest.utterance!r} already had a list",
                hint="Keep the hypotheses of an utterance together, and give each utterance an "
                "id of its own.",
            )
        if not is_one_word(nbest.utterance):
            raise FormatError(
                f"{nbest.place}: {nbest.utterance!r} cannot be an utterance id",
                hint="An id is the first field of a transcript, so it must be one word.",
            )
        seen.add(nbest.utterance)
        yield nbest
    if not seen:
        raise FormatError(f"{path}: holds no hypotheses", hint="Check that the decoder finished.")


def write_rescored(lists: Iterable[Rescored], path: PathLike, format: str, emit: str) -> None:
    """Write the "best" transcripts, the re-ranked "nbest" lists, or the neural "scores"."""
    writer = list_format(format)
    if emit == "nbest":
        no_folder = path == "-" and format in ("kaldi", "srilm")
        (list_format("jsonl") if no_folder else writer).write(lists, path)
        return
    with write_text(path) as stream:
        for rescored in lists:
            if emit == "best":
                print(rescored.utterance, *rescored.best, file=stream)
            else:
                print(*writer.score_lines(rescored), sep="\n", file=stream)
