"""Lattices as the search sees them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeVar

import numpy as np

from rwlm.arrays import Doubles, Flags, Ids, Indices, starts_of
from rwlm.errors import FormatError
from rwlm.formats.lattice.graph import Lattice
from rwlm.kernels.lattice import FULL, cut_waves, push_scores, split_by_context
from rwlm.lm.ngram import NgramModel
from rwlm.tasks.batching import batched

MAX_SPLIT_LINKS = 20_000_000
BATCH_LATTICES = 256

Item = TypeVar("Item")


class Links(NamedTuple):
    """Links between contexts, by source, in topological order. Context 0 is the start.

    A context is a node of the lattice, or one of its copies if an n-gram model has split it.
    """

    sources: Indices
    targets: Indices
    in_lattice: Indices  # the lattice's link that each one stands for
    nodes: Indices  # (contexts,) the position of each one's node in the lattice's order

    @classmethod
    def of(cls, lattice: Lattice) -> "Links":
        links, positions = lattice.link_order, lattice.positions
        sources, targets = positions[lattice.sources[links]], positions[lattice.targets[links]]
        return cls(sources, targets, links, np.arange(lattice.node_count))

    def look_ahead(self, scores: Doubles, softness: float = 0.0) -> Doubles:
        """The best score from each context onwards, or the soft maximum."""
        ahead = np.zeros(len(self.nodes))
        ahead[self.sources] = -np.inf
        sources, targets = self.sources[::-1].copy(), self.targets[::-1].copy()
        push_scores(targets, sources, scores[::-1].copy(), float(softness), ahead)
        return ahead

    def detours(self, prospects: Doubles) -> Doubles:
        """How far each link's prospect lies below the best among the links of its source."""
        best = np.full(len(self.nodes), -np.inf)
        np.maximum.at(best, self.sources, prospects)
        return best[self.sources] - prospects


def split_by_ngrams(
    lattice: Lattice, model: NgramModel, words: Ids, scores: Doubles, scale: float, beam: float
) -> tuple[Links, Doubles]:
    """Split nodes until each link has one log probability, and return those too.

    For each link of the lattice, `words` holds the model's id or SILENT, and a path gains
    `scores` + `scale` * the log probability. A context that only paths more than `beam` below the
    best at its node can reach is merged into the best's.
    """
    plain, trie = Links.of(lattice), model.trie
    first_links = starts_of(np.bincount(plain.sources, minlength=lattice.node_count))
    room, count = 8 * len(words), FULL
    while count == FULL:
        if room == MAX_SPLIT_LINKS:
            raise lattice.error(
                f"has over {MAX_SPLIT_LINKS:,} links once its n-gram contexts are told apart",
                hint="Lower --beam, prune the lattice, or decode shorter segments.",
            )
        room = min(4 * room, MAX_SPLIT_LINKS)
        copies = lattice.node_count + room // 4
        chains = np.zeros((4, copies), np.int64)
        links, log_probs = np.empty((3, room), np.int64), np.empty(room)
        count = split_by_context(
            trie.keys,
            trie.values,
            trie.table,
            first_links,
            plain.targets,
            words[plain.in_lattice],
            scores[plain.in_lattice],
            float(scale),
            float(beam),
            np.zeros((copies, model.start().size), np.int32),
            np.zeros(copies),
            chains,
            np.zeros(2 << copies.bit_length(), np.int32),
            links,
            log_probs,
        )
    sources, targets, old_links = links[:, :count]
    targets = chains[3][targets]
    # Number the copies as they appear as sources. Those of the end node become one.
    is_first = np.diff(sources, prepend=0) != 0
    contexts = np.full(copies, is_first.sum())
    contexts[sources[is_first]] = np.arange(is_first.sum())
    nodes = np.append(plain.sources[old_links[is_first]], lattice.positions[lattice.end])
    split = Links(contexts[sources], contexts[targets], plain.in_lattice[old_links], nodes)
    return split, log_probs[:count].copy()


@dataclass(frozen=True)
class Graph:
    """A link adds `fixed + lm_scale * language` to a path's score, where `language` is

    kept + mix(the model's log probability + unknown, old), or just `kept` on a silent link.
    """

    # For each link, as `Links` orders them:
    targets: Indices
    in_lattice: Indices
    words: Ids  # the model's id, or SILENT
    fixed: Doubles
    kept: Doubles
    old: Doubles
    unknown: Doubles
    detours: Doubles  # how much worse than its source's best link the look-ahead expects it to be
    exempt: Flags  # what arrives over this link is neither pruned nor recombined
    # For each context:
    link_counts: Indices
    nodes: Indices
    ahead: Doubles  # what pruning expects the rest of the path to add
    waves: Indices  # contexts of one wave are searched together
    rivals: Indices  # the beam compares hypotheses whose contexts have the same number here

    @classmethod
    def joined(cls, graphs: Sequence["Graph"]) -> "Graph":
        """Side by side, with the contexts, nodes and rivals of each numbered after the last's."""
        columns = {
            column.name: np.concatenate([getattr(graph, column.name) for graph in graphs])
            for column in fields(cls)
        }
        sizes = [len(graph.nodes) for graph in graphs]
        offsets = starts_of(sizes)[:-1]
        columns["targets"] += offsets.repeat([len(graph.targets) for graph in graphs])
        columns["nodes"] += offsets.repeat(sizes)
        columns["rivals"] += offsets.repeat(sizes)
        return cls(**columns)


def node_waves(lattice: Lattice, groups: Indices | None = None) -> Indices:
    """Cut the nodes, in order, into runs within which no link leads from one to another.

    `groups` gives each position the first position of its group. No node of a group comes before
    every link from outside the group into it has been crossed.
    """
    sources, targets = lattice.positions[lattice.sources], lattice.positions[lattice.targets]
    needs, waves = np.full((2, lattice.node_count), -1)
    np.maximum.at(needs, targets, sources)
    if groups is not None:
        entering = groups[sources] != groups[targets]
        np.maximum.at(needs, groups[targets[entering]], sources[entering])
    cut_waves(needs, waves)
    return waves


def time_groups(lattice: Lattice) -> Indices:
    """For each position, the first position of the run of nodes that share its time."""
    positions = np.arange(lattice.node_count)
    if lattice.times is None:
        return positions
    is_first = np.diff(lattice.times[lattice.order], prepend=-np.inf) != 0
    return positions[is_first][is_first.cumsum() - 1]


def batches(
    items: Iterable[Item | FormatError], links_of: Callable[[Item], int], most_links: int
) -> Iterator[list[Item | FormatError]]:
    """Runs of lattices to search together. Errors keep their places among them."""

    def size_of(item: Item | FormatError) -> int:
        return 0 if isinstance(item, FormatError) else links_of(item)

    return batched(items, size_of, most_links, BATCH_LATTICES)
