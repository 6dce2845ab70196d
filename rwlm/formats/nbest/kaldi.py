"""Kaldi's n-best archives: a folder of parallel files whose lines are `utterance-rank value`.

Values are costs: negated natural logs.
"""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path

from rwlm.errors import FormatError
from rwlm.files import COMPRESSIONS, PathLike, new_folder, write_text
from rwlm.formats.nbest.lists import (
    Entry,
    Hypothesis,
    NBest,
    OldLm,
    Rescored,
    gather,
    parse_score,
)
from rwlm.text import read_rows, without_markers

_LAYOUT = (
    "A Kaldi list is a folder with words_text, and either ac_cost and lm_cost, "
    "or acwt, lmwt.withlm and lmwt.nolm."
)


def _find(folder: PathLike, *names: str) -> Path | None:
    """The one file that has any of these names, compressed or not."""
    paths = [Path(folder, name + suffix) for name in names for suffix in ("", *COMPRESSIONS)]
    found = [path for path in paths if path.exists()]
    if len(found) > 1:
        raise FormatError(
            f"{folder}: has both {found[0].name} and {found[1].name}",
            hint="Move away the one that should not be read.",
        )
    return found[0] if found else None


def read(folder: PathLike, encoding: str) -> Iterator[NBest]:
    if not Path(folder).is_dir():
        raise FormatError(f"{folder}: is not a folder", _LAYOUT)
    text, acoustic = _find(folder, "words_text"), _find(folder, "ac_cost", "acwt")
    if text is None or acoustic is None:
        raise FormatError(f"{folder}: has no {'acoustic costs' if text else 'words_text'}", _LAYOUT)
    with_lm, without_lm = _find(folder, "lm_cost", "lmwt.withlm"), _find(folder, "lmwt.nolm")
    if with_lm is None:
        kind = OldLm.ABSENT
    else:
        kind = OldLm.IN_GRAPH if without_lm is None else OldLm.APART
    costs = {"acoustic": acoustic, "with_lm": with_lm, "without_lm": without_lm}
    present = {role: path for role, path in costs.items() if path is not None}
    return gather(_entries(text, present, kind, encoding), text)


def _entries(text: Path, costs: dict[str, Path], kind: OldLm, encoding: str) -> Iterator[Entry]:
    archives = [read_rows(path, encoding) for path in (text, *costs.values())]
    for text_row, *cost_rows in zip_longest(*archives):
        if text_row is None:
            longer = next(path for path, row in zip(costs.values(), cost_rows, strict=True) if row)
            raise _out_of_step(f"{text}: has fewer lines than {longer.name}")
        line, (key, *words) = text_row
        utterance, _, rank = key.rpartition("-")
        if not rank.isdecimal():
            raise FormatError(
                f"{text}:{line}: the key {key!r} does not end in a rank",
                hint="Each line is `utterance-rank words`, as nbest-to-linear writes it.",
            )
        score = {
            role: -_cost(path, row, key)
            for (role, path), row in zip(costs.items(), cost_rows, strict=True)
        }
        graph = score.get("without_lm", 0.0)
        old_lm = score.get("with_lm", graph) - graph
        words = without_markers(words)
        hypothesis = Hypothesis(words, len(words), score["acoustic"], old_lm, graph, key)
        yield Entry(utterance, line, kind, hypothesis)


def _cost(path: Path, row: tuple[int, list[str]] | None, key: str) -> float:
    if row is None:
        raise _out_of_step(f"{path}: ends before the cost of {key!r}")
    line, fields = row
    if fields[0] != key:
        raise _out_of_step(f"{path}:{line}: has {fields[0]!r} where words_text has {key!r}")
    return parse_score(" ".join(fields[1:]), "the cost", path, line)


def _out_of_step(message: str) -> FormatError:
    return FormatError(message, hint="All the files must list the same keys in the same order.")


def score_lines(rescored: Rescored) -> Iterator[str]:
    """The archive that Kaldi's recipes call lmwt.rnn."""
    for hypothesis, scores in zip(rescored.hypotheses, rescored.scores, strict=True):
        yield f"{hypothesis.source} {-scores.neural:.4f}"


def write(lists: Iterable[Rescored], path: PathLike) -> None:
    with (
        new_folder(path) as folder,
        write_text(folder / "words_text") as text,
        write_text(folder / "ac_cost") as acoustic,
        write_text(folder / "lm_cost") as graph,
    ):
        for rescored in lists:
            for rank, (hypothesis, scores) in enumerate(rescored.ranked(), 1):
                key = f"{rescored.utterance}-{rank}"
                print(key, *hypothesis.words, file=text)
                print(key, f"{-scores.acoustic:.4f}", file=acoustic)
                print(key, f"{-scores.language:.4f}", file=graph)
