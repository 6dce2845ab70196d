"""A lattice, whatever its format. Scores are natural logs, and higher is better."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rwlm.arrays import Doubles, Flags, Indices, starts_of
from rwlm.errors import FormatError
from rwlm.kernels.lattice import finish_order, push_scores
from rwlm.text import SENTENCE_END, SENTENCE_START, as_one_word

NULL = "!NULL"
END_LABELS = frozenset({SENTENCE_END, "!SENT_END", "!EXIT"})
NON_WORDS = END_LABELS | {
    *(SENTENCE_START, "!SENT_START", "!ENTER", NULL, "<eps>"),
    *("<sil>", "<SIL>", "!SIL", "!sil", "-pau-", "[SILENCE]", "[SPEECH]", "[NOISE]"),
}
ADDED = -1  # the origin of a link that the file does not have
_LARGEST_SCORE = 1e30


@dataclass(frozen=True)
class Lattice:
    """L links, in the order of the file, between nodes numbered from 0."""

    utterance: str
    place: str  # path:line, for messages
    node_count: int
    start: int
    end: int
    times: Doubles | None  # (nodes,) seconds
    labels: list[str]
    sources: Indices  # (L,)
    targets: Indices  # (L,)
    words: Indices  # (L,) into `labels`
    acoustic: Doubles  # (L,)
    language: Doubles  # (L,) unscaled
    origins: Indices  # (L,) the position of each link among those of the file
    has_language: bool = True
    weights: dict[str, float] = field(default_factory=dict)  # fields of `Weights`, from a header
    details: Callable[[], list[str]] = list  # text for the writer, for each link of the file

    @property
    def key(self) -> str:
        """The utterance's name as one field."""
        return as_one_word(self.utterance)

    def error(self, message: str, hint: str = "") -> FormatError:
        return FormatError(f"{self.place}: lattice {self.utterance}: {message}", hint)

    def labelled(self, labels: Collection[str]) -> Flags:
        """Which links carry one of these labels."""
        return np.array([label in labels for label in self.labels], np.bool_)[self.words]

    def rows(self) -> Iterator[tuple[int, int, int, float, float, str]]:
        """Each link's source, target, word, acoustic score, language score and details."""
        columns = self.sources, self.targets, self.words, self.acoustic, self.language
        details = map([*self.details(), ""].__getitem__, self.origins.tolist())
        return zip(*(column.tolist() for column in columns), details, strict=True)

    @cached_property
    def order(self) -> Indices:
        """The nodes that the start reaches, each after its predecessors, and otherwise by time."""
        by_source = self.sources.argsort(kind="stable")
        first_links = starts_of(np.bincount(self.sources, minlength=self.node_count))
        finished, work = np.empty(self.node_count, np.int64), np.full((2, self.node_count), -1)
        count = finish_order(first_links, self.targets[by_source], self.start, finished, work)
        if count < 0:
            raise self.error("has a cycle", hint="Give a decoder's lattice, not a grammar.")
        order = finished[:count][::-1]
        # No node may seem earlier than a predecessor. Without times, each link takes one step.
        times = np.zeros(self.node_count) if self.times is None else self.times.copy()
        steps = np.full(len(self.sources), float(self.times is None))
        links = self._positions(order)[self.sources].argsort()
        push_scores(self.sources[links], self.targets[links], steps, 0.0, times)
        return order[times[order].argsort(kind="stable")]

    def _positions(self, order: Indices) -> Indices:
        positions = np.full(self.node_count, -1)
        positions[order] = np.arange(len(order))
        return positions

    @cached_property
    def positions(self) -> Indices:
        """Of each node in `order`, or -1."""
        return self._positions(self.order)

    @cached_property
    def link_order(self) -> Indices:
        """The links by the position of their source, and then as in the file."""
        return self.positions[self.sources].argsort(kind="stable")

    def best_from_start(self, scores: Doubles) -> Doubles:
        """The highest sum of link scores from the start to each node; -inf if there is no way."""
        links, totals = self.link_order, np.full(self.node_count, -np.inf)
        totals[self.start] = 0
        push_scores(self.sources[links], self.targets[links], scores[links], 0.0, totals)
        return totals

    def best_to_end(self, scores: Doubles) -> Doubles:
        links, totals = self.link_order[::-1], np.full(self.node_count, -np.inf)
        totals[self.end] = 0
        push_scores(self.targets[links], self.sources[links], scores[links], 0.0, totals)
        return totals

    def with_links(self, links: Indices | Flags) -> "Lattice":
        columns = "sources", "targets", "words", "acoustic", "language", "origins"
        return replace(self, **{name: getattr(self, name)[links] for name in columns})

    def with_new_node(self, time: float) -> "Lattice":
        times = None if self.times is None else np.append(self.times, time)
        return replace(self, node_count=self.node_count + 1, times=times)

    def with_new_links(self, sources: Indices | list[int], target: int, label: str) -> "Lattice":
        """Add links that score nothing."""

        def extended(column: np.ndarray, value: int) -> np.ndarray:
            return np.append(column, np.full(len(sources), value))

        return replace(
            self,
            labels=[*self.labels, label],
            sources=np.append(self.sources, sources),
            targets=extended(self.targets, target),
            words=extended(self.words, len(self.labels)),
            acoustic=extended(self.acoustic, 0),
            language=extended(self.language, 0),
            origins=extended(self.origins, ADDED),
        )

    def with_new_end(self, old_ends: Indices | list[int], label: str) -> "Lattice":
        time = 0 if self.times is None else self.times[old_ends].max()
        lattice = replace(self.with_new_node(time), end=self.node_count)
        return lattice.with_new_links(old_ends, lattice.end, label)

    def dead_ends(self) -> Indices:
        """The nodes that no link leaves."""
        return np.flatnonzero(np.bincount(self.sources, minlength=self.node_count) == 0)

    def possible_links(self) -> Flags:
        if not np.maximum(self.acoustic, self.language).max(initial=0) < _LARGEST_SCORE:
            raise self.error("a score is infinitely good", hint="Check the signs of the scores.")
        return np.minimum(self.acoustic, self.language) > -_LARGEST_SCORE

    def trimmed(self) -> "Lattice":
        """Only what lies on a possible path from the start to the end, in the same order."""
        possible = self.possible_links()
        scores = np.where(possible, 0, -np.inf)
        nodes = self.best_from_start(scores) + self.best_to_end(scores) == 0
        if not nodes[self.start]:
            raise self.error(
                "no path leads from its start to its end",
                hint="Decode it again with a wider beam, or check that the file is complete.",
            )
        links = possible & nodes[self.sources] & nodes[self.targets]
        if links.all() and nodes.all():
            return self
        kept, numbers = self.with_links(links), nodes.cumsum() - 1
        return replace(
            kept,
            node_count=int(nodes.sum()),
            start=int(numbers[self.start]),
            end=int(numbers[self.end]),
            times=None if self.times is None else self.times[nodes],
            sources=numbers[kept.sources],
            targets=numbers[kept.targets],
        )

    def with_sentence_end(self, is_word: Flags, scored: bool) -> tuple["Lattice", Flags]:
        """Choose one link without a word on each path to carry the sentence end, or add one.

        If `scored`, it is where the language scores end; otherwise it is the last link.
        """
        closing = self.targets == self.end
        if scored:
            to_come = self.best_to_end((is_word | (self.language != 0)).astype(np.float64))
            to_come[self.start] += 1
            last = (to_come[self.sources] > 0) & (to_come[self.targets] == 0)
            closing = closing if is_word[last].any() else last
        if closing.any() and not is_word[closing].any():
            return self, closing
        longer = self.with_new_end([self.end], SENTENCE_END)
        return longer, longer.targets == longer.end
