"""Kaldi's text archives of lattices, compact or not. Their costs are negated natural logs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats.fields import Fields
from rwlm.formats.lattice.graph import Lattice
from rwlm.formats.lattice.sources import LatticeText
from rwlm.text import read_rows

EPSILON = "<eps>"
_BLANK_LINES = re.compile(r"\n[ \t\n]*\n")
_WORDS = "--words takes the words.txt of the graph that was decoded with."
_LAYOUT = (
    "After its key, a lattice has lines `from to word graph,acoustic,alignment` and "
    "`state graph,acoustic,alignment`, and then a blank line. Check --format too."
)


def read_symbols(path: PathLike, encoding: str = "utf-8") -> dict[int, str]:
    """Kaldi's words.txt."""
    symbols: dict[int, str] = {}
    for number, fields in read_rows(path, encoding):
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 18:
            raise FormatError(
                f"{path}:{number}: {' '.join(fields)[:40]!r} is not `word id`", _WORDS
            )
        if symbols.setdefault(int(fields[1]), fields[0]) != fields[0]:
            raise FormatError(f"{path}:{number}: id {fields[1]} already has a word")
    return symbols | {0: EPSILON}


def cut_archive(block: str) -> Iterator[int]:
    return (blank.end() - 1 for blank in _BLANK_LINES.finditer("\n" + block))


def read_kaldi(source: LatticeText, symbols: Mapping[int, str], frame_shift: float) -> Lattice:
    """Each final weight becomes a link to one new end node."""
    fields = Fields(source.path, source.line, source.text)
    utterance, firsts, sizes = fields.line(0), fields.firsts[1:], fields.sizes[1:]
    if not len(firsts):
        raise fields.error(0, f"lattice {utterance[:80]} is empty", "Decode it with a wider beam.")
    if re.fullmatch(r"\d+\s+\d+\s+\d+(\s.*)?", utterance):
        raise fields.error(0, "the lattice has no key", _LAYOUT)
    starts, ends, commas = fields.starts, fields.ends, fields.find(",")
    lasts = firsts + sizes - 1
    first_commas = commas.searchsorted(starts[lasts])
    weighted = commas[first_commas] < ends[lasts]
    # 1: a final state; 3: a compact arc; 4: an arc with one transition id before its word
    counts = sizes - weighted
    if (bad := ~np.isin(counts, (1, 3, 4))).any():
        line = 1 + int(bad.argmax())
        raise fields.error(line, f"{fields.line(line)[:40]!r} is not an arc or a state", _LAYOUT)

    def column(chosen: np.ndarray) -> np.ndarray:
        return fields.whole_numbers(starts[chosen], ends[chosen], _LAYOUT)

    arcs = counts > 1
    ids, states = np.unique(column(np.append(firsts, firsts[arcs] + 1)), return_inverse=True)
    targets, word_ids = np.full(len(firsts), len(ids)), np.zeros(len(firsts), np.int64)
    targets[arcs], word_ids[arcs] = states[len(firsts) :], column((firsts + counts - 1)[arcs])
    word_ids, words = np.unique(word_ids, return_inverse=True)
    labels = [symbols.get(word, "") for word in word_ids.tolist()]
    if "" in labels:
        raise fields.error(
            1 + (words == labels.index("")).argmax(),
            f"lattice {utterance}: word {word_ids[labels.index('')]} is not in the symbol table",
            hint=_WORDS,
        )

    first_commas, weight_ends = first_commas[weighted], ends[lasts[weighted]]
    middles, tails = commas[first_commas], np.minimum(commas[first_commas + 1], weight_ends)
    language, acoustic = np.zeros((2, len(firsts)))
    language[weighted] = -fields.numbers(starts[lasts[weighted]], middles, _LAYOUT)
    acoustic[weighted] = -fields.numbers(middles + 1, tails, _LAYOUT)
    spans = np.zeros((2, len(firsts)), np.int64)  # of each alignment
    spans[:, weighted] = np.minimum(tails + 1, weight_ends), weight_ends
    if len(single := np.flatnonzero(counts == 4)):
        single = single[column(firsts[single] + 2) != 0]
        spans[:, single] = starts[firsts[single] + 2], ends[firsts[single] + 2]
    frames = np.diff(fields.find("_").searchsorted(spans), axis=0)[0] + (spans[1] > spans[0])

    lattice = Lattice(
        utterance=utterance,
        place=source.place,
        node_count=len(ids) + 1,
        start=int(states[0]),
        end=len(ids),
        times=None,
        labels=labels,
        sources=states[: len(firsts)],
        targets=targets,
        words=words,
        acoustic=acoustic,
        language=language,
        origins=np.arange(len(firsts)),
        details=lambda: list(map(fields.span, *spans.tolist())),
    ).trimmed()
    if not frames.any():
        return lattice
    return replace(lattice, times=lattice.best_from_start(frames[lattice.origins] * frame_shift))


def kaldi_lines(lattice: Lattice, word_ids: Mapping[str, int]) -> Iterator[str]:
    """As a compact lattice, with its states in topological order."""
    yield f"{lattice.key} "
    ordered = lattice.with_links(lattice.link_order)
    positions = lattice.positions - (lattice.positions > lattice.positions[lattice.end])
    states = positions.tolist()
    for source, target, word, acoustic, language, alignment in ordered.rows():
        weight = f"{0.0 - language:.9g},{0.0 - acoustic:.9g},{alignment}"
        if target == lattice.end:
            yield f"{states[source]}\t{weight}"
        else:
            yield f"{states[source]}\t{states[target]}\t{word_ids[lattice.labels[word]]}\t{weight}"
    yield ""
