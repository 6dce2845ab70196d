"""What rwthlm makes of a lattice: its options, and which links the network sees."""

import logging
import math
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Flags, Ids
from rwlm.errors import FormatError, UsageError
from rwlm.formats.lattice.graph import END_LABELS, NON_WORDS, Lattice
from rwlm.formats.lattice.slf import read_graph, with_one_end
from rwlm.formats.lattice.slf_table import SlfTable
from rwlm.formats.lattice.sources import LatticeText, read_texts
from rwlm.kernels.lattice import SILENT
from rwlm.vocabulary import NO_WORD, Vocabulary

# rwthlm made its users list their silence labels in the vocabulary, so being there proves nothing.
_SILENCE = re.compile(r"[\[<{(*+_!#~%@$-].+|(?i:sil|sp|spn|nsn|silence|pau|pause|noise|null|eps)")
_log = logging.getLogger("rwlm")


@dataclass(frozen=True)
class LatticeOptions:
    """rwthlm's options of the same names; `neural_weight` is --lambda."""

    neural_weight: float
    pruning_threshold: float
    pruning_limit: int = 0
    dp_order: int = 3
    lm_scale: float = 1.0
    look_ahead_semiring: str = "none"
    look_ahead_lm_scale: float | None = None
    dependent: bool = False
    output: str = "lattice"
    clear_initial_links: bool = False
    set_sb_last: bool = False
    set_sb_next_to_last: bool = False
    unk: bool = False
    num_oovs: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value < math.inf:
                option = name.replace("neural_weight", "lambda").replace("_", "-")
                raise UsageError(f"--{option} must be finite and not negative, but is {value}")
        for option, value, choices in [
            ("--look-ahead-semiring", self.look_ahead_semiring, ("none", "tropical", "log")),
            ("--output", self.output, ("ctm", "lattice", "expanded-lattice")),
        ]:
            if value not in choices:
                raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


class Input(NamedTuple):
    """The lattice has the file's links first. Its times are whole centiseconds."""

    source: LatticeText
    table: SlfTable
    lattice: Lattice
    words: Ids  # (L,) the network's id for each link, or SILENT
    cleared: Flags  # by --clear-initial-links


def read_input(path: str, vocabulary: Vocabulary, options: LatticeOptions) -> Input:
    (source,) = read_texts(path, "utf-8", lambda block: (), errors="surrogateescape")
    table = SlfTable(source)
    lattice = _checked(read_graph(source, table, _unquoted, fixed_scores={"a": ""})[0], table)
    penalty, scale = lattice.weights.get("word_penalty"), lattice.weights.get("lm_scale", 1)
    if penalty or (options.lm_scale == 1 and scale != 1):
        _log.warning(
            f"{path}: as in rwthlm, {'wdpenalty' if penalty else 'lmscale'}= in the header is "
            "not used. `rwlm lattice-rescore` uses it."
        )

    lattice = with_one_end(lattice)
    cleared = (lattice.sources == lattice.start) & options.clear_initial_links
    assert lattice.times is not None
    if (late := cleared & (lattice.times[lattice.targets] > 0)).any():
        raise table.links.error(
            late, "--clear-initial-links would clear this link, which does not end at time 0"
        )
    lattice.acoustic[cleared] = lattice.language[cleared] = 0

    words = _words(lattice, table, vocabulary, options)
    words[cleared] = SILENT
    if not (words == vocabulary.end_id).any() and not lattice.labelled({vocabulary.end}).any():
        lattice, closing = lattice.with_sentence_end(words != SILENT, scored=True)
        words = np.resize(words, len(closing))
        words[closing] = vocabulary.end_id
    return Input(source, table, lattice, words, cleared)


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 2 and value[0] == value[-1] == '"' else value


def _checked(lattice: Lattice, table: SlfTable) -> Lattice:
    if lattice.times is None:
        raise lattice.error("a node has no time", "Give each node a line with I= and t=.")
    if not lattice.has_language:
        raise lattice.error("has no l= scores", "Use `rwlm lattice-rescore --arpa` for it.")
    times = np.floor(100 * lattice.times + 0.5 + 1e-9)
    lattice = replace(lattice, times=times)
    for links, message in [
        (times[lattice.targets] < times[lattice.sources], "this link goes back in time"),
        (~lattice.possible_links(), "this link has an infinite score"),
        (lattice.positions[lattice.sources] < 0, "no path from the start leads to this link"),
    ]:
        if links.any():
            raise table.links.error(links, message, "`rwlm lattice-rescore` accepts that.")
    if len(lattice.order) < lattice.node_count:
        raise FormatError(f"{lattice.place}: a node has no links")
    return lattice


def _words(
    lattice: Lattice, table: SlfTable, vocabulary: Vocabulary, options: LatticeOptions
) -> Ids:
    ids = np.array([vocabulary.ids.get(label, NO_WORD) for label in lattice.labels], np.int32)
    words, has_score = ids[lattice.words], lattice.language != 0
    special = (vocabulary.end_id, vocabulary.unknown_id if options.unk else NO_WORD, NO_WORD)
    is_listed_word = ~np.isin(words, special)

    is_dead_end = np.isin(np.arange(lattice.node_count), lattice.dead_ends())
    # Links that join several ends into one are not in the file, and do not count here.
    is_dead_end[lattice.sources[lattice.origins < 0]] = True
    is_last = is_dead_end[lattice.targets] & (lattice.origins >= 0)
    leads_to_one = np.bincount(lattice.sources, minlength=lattice.node_count) == 1
    leads_to_one &= np.bincount(lattice.sources[is_last], minlength=lattice.node_count) == 1
    relabelled = is_last & options.set_sb_last
    relabelled |= leads_to_one[lattice.targets] & options.set_sb_next_to_last
    relabelled &= has_score
    if (lost := relabelled & is_listed_word & ~lattice.labelled(NON_WORDS)).any():
        raise table.links.error(
            lost, "this link's word would be replaced by the boundary token", "Drop --set-sb-*."
        )

    words[relabelled | (lattice.labelled(END_LABELS) & (words == NO_WORD))] = vocabulary.end_id
    silences = set(filter(_SILENCE.fullmatch, lattice.labels))
    silent = ~has_score & (~is_listed_word | lattice.labelled(silences))
    silent |= (words == NO_WORD) & lattice.labelled(NON_WORDS)
    words[silent] = SILENT
    if (unknown := words == NO_WORD).any() and not options.unk:
        word = lattice.labels[lattice.words[unknown.argmax()]]
        raise table.links.error(
            unknown, f"{word!r} is not in the vocabulary", "Give --unk to map it to --map-unk."
        )
    words[unknown] = vocabulary.unknown_id
    return words
