"""Push-forward search over many lattices at once.

Hypotheses wait at nodes. Wave by wave, those at the wave's nodes are pruned, and the survivors of
all the lattices cross their outgoing links in one call to the model.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Doubles, Flags, Indices, positions_in_runs, starts_of
from rwlm.formats.lexicon import Lexicon
from rwlm.kernels.lattice import SILENT
from rwlm.lm.base import LanguageModel, States
from rwlm.tasks.lattice.graph import Graph
from rwlm.tasks.lattice.histories import ROOT, Histories, SearchTooLargeError, with_room
from rwlm.tasks.weights import Weights

MAX_HYPOTHESES = 20_000_000
PRUNED = -1


@dataclass(frozen=True)
class Pruning:
    beam: float  # how far below its best rival a hypothesis may lie, look-ahead included
    limit: int  # hypotheses for each node; 0 for all
    order: int  # those in one context that agree in this many last words are recombined
    # Rivals are all the hypotheses still waiting, whose best always leads to the end. Otherwise
    # they are all that were ever created, and `spare_best` must be set.
    against_waiting: bool
    spare_best: bool  # the beam leaves each node its best hypothesis
    # A link is not even scored if the look-ahead expects it to lead this far below the best rival.
    link_beam: float = math.inf


class Tree(NamedTuple):
    """Every hypothesis that was created in one lattice. The first is the empty one."""

    parents: Indices  # -1 for the first
    links: Indices  # the lattice's link from the parent
    nodes: Indices  # by their position in the lattice's order
    scores: Doubles
    language: Doubles  # on the link, unscaled
    heirs: Indices  # itself if it survived, the hypothesis that it was recombined into, or PRUNED

    @property
    def survived(self) -> Flags:
        return self.heirs == np.arange(len(self.heirs))

    def best_path(self, end: int) -> Indices:
        """The hypotheses along the best path to the node at position `end`, after the first."""
        complete = np.flatnonzero((self.nodes == end) & self.survived)
        path = [complete[self.scores[complete].argmax()]]
        while path[-1]:
            path.append(self.parents[path[-1]])
        return np.array(path[-2::-1], np.int64)


def search(
    model: LanguageModel, start: States, graphs: Sequence[Graph], weights: Weights, pruning: Pruning
) -> Iterator[Tree | SearchTooLargeError]:
    """A result for each graph. It does not depend on the other graphs."""
    try:
        trees = _Search(model, start, graphs, weights, pruning).run()
    except SearchTooLargeError as error:
        too_large = error.with_traceback(None)  # which would hold on to the search's memory
    else:
        yield from trees
        return
    if len(graphs) == 1:
        yield too_large
    else:
        for half in graphs[: len(graphs) // 2], graphs[len(graphs) // 2 :]:
            yield from search(model, start, half, weights, pruning)


class _Search:
    _COLUMNS = "parents", "links", "contexts", "histories", "scores", "language", "heirs"

    def __init__(
        self,
        model: LanguageModel,
        start: States,
        graphs: Sequence[Graph],
        weights: Weights,
        pruning: Pruning,
    ) -> None:
        self.graph, self.weights, self.pruning = Graph.joined(graphs), weights, pruning
        self.first_contexts = starts_of([len(graph.nodes) for graph in graphs])
        self.first_links = starts_of(self.graph.link_counts)
        self.known = Histories(model, start)
        self.best_rivals = np.full(len(self.graph.nodes), -np.inf)

        self.count = len(graphs)
        self.parents, self.links, self.heirs = np.full((3, self.count), PRUNED, np.int32)
        self.contexts = self.first_contexts[:-1].astype(np.int32)
        self.histories = np.full(self.count, ROOT, np.int32)
        self.scores, self.language = np.zeros((2, self.count))

    def run(self) -> list[Tree]:
        graph = self.graph
        # The hypotheses that wait; the first ones are due at once and have no rivals.
        waiting = self._extend(np.arange(self.count), np.empty(0, np.int64))
        while len(waiting):
            contexts, exempt = self.contexts[waiting], graph.exempt[self.links[waiting]]
            estimates = self.scores[waiting] + graph.ahead[contexts]
            rivals, waves = graph.rivals[contexts], graph.waves[contexts]
            if self.pruning.against_waiting:
                self.best_rivals[rivals] = -np.inf
            np.maximum.at(self.best_rivals, rivals, np.where(exempt, -np.inf, estimates))
            due = waves == waves.min()
            judged = due & ~exempt
            deficits = self.best_rivals[rivals[judged]] - estimates[judged]
            survivors = np.append(self._prune(waiting[judged], deficits), waiting[due & exempt])
            waiting = waiting[~due]
            waiting = np.append(waiting, self._extend(survivors, waiting))
        return self._trees()

    def _prune(self, hypotheses: Indices, deficits: Doubles) -> Indices:
        """Apply the beam, recombination and the limit, in that order."""
        pruning = self.pruning
        if not pruning.spare_best:
            within = deficits <= pruning.beam
            hypotheses, deficits = hypotheses[within], deficits[within]
        nodes = self.graph.nodes[self.contexts[hypotheses]]
        best_first = np.lexsort((deficits, nodes))
        within = (deficits[best_first] <= pruning.beam) | (_ranks(nodes[best_first]) == 0)
        hypotheses, nodes = hypotheses[best_first[within]], nodes[best_first[within]]

        last_words = self.known.last_words(self.histories[hypotheses], pruning.order)
        kinds = Lexicon().row_ids(np.column_stack([self.contexts[hypotheses], last_words]))
        # Kinds are numbered as they first appear, so each first one raises the running maximum.
        is_first = np.diff(np.maximum.accumulate(kinds), prepend=-1) > 0
        winners = hypotheses[is_first]
        if pruning.limit:
            winners[_ranks(nodes[is_first]) >= pruning.limit] = PRUNED
        self.heirs[hypotheses] = winners[kinds]
        return winners[winners != PRUNED]

    def _extend(self, survivors: Indices, waiting: Indices) -> Indices:
        """Create a hypothesis for each link that leaves each survivor's context."""
        graph, contexts = self.graph, self.contexts[survivors]
        self.heirs[survivors] = survivors
        counts = graph.link_counts[contexts]
        if self.count + counts.sum() > MAX_HYPOTHESES:
            raise SearchTooLargeError(f"needs over {MAX_HYPOTHESES:,} hypotheses")
        parents = survivors.repeat(counts)
        links = positions_in_runs(self.first_links[contexts], counts)
        if self.pruning.link_beam < math.inf:
            estimates = self.scores[survivors] + graph.ahead[contexts]
            deficits = np.maximum(self.best_rivals[graph.rivals[contexts]] - estimates, 0)
            hopeful = deficits.repeat(counts) + graph.detours[links] <= self.pruning.link_beam
            parents, links = parents[hopeful], links[hopeful]
        new = slice(self.count, self.count + len(links))

        histories, language = self.histories[parents], graph.kept[links]
        is_spoken = graph.words[links] != SILENT
        spoken = links[is_spoken]
        others = np.append(self.histories[waiting], histories[~is_spoken])
        histories[is_spoken], log_probs = self.known.extend(
            histories[is_spoken], graph.words[spoken], others
        )
        language[is_spoken] += self.weights.mixed(
            log_probs + graph.unknown[spoken], graph.old[spoken]
        )
        scores = self.scores[parents] + (graph.fixed[links] + self.weights.lm_scale * language)

        values = parents, links, graph.targets[links], histories, scores, language, PRUNED
        for name, value in zip(self._COLUMNS, values, strict=True):
            column = with_room(getattr(self, name), new.stop)
            column[new] = value
            setattr(self, name, column)
        self.count = new.stop
        return np.arange(new.start, new.stop)

    def _trees(self) -> list[Tree]:
        graph, sizes = self.graph, np.diff(self.first_contexts)
        owners = np.arange(len(sizes), dtype=np.uint16).repeat(sizes)[self.contexts[: self.count]]
        by_owner = owners.argsort(kind="stable")
        numbers = np.full(self.count + 1, -1)  # within each tree; the last entry serves -1
        trees = []
        for owner, (first, last) in enumerate(pairwise(starts_of(np.bincount(owners)))):
            own = by_owner[first:last]
            numbers[own] = np.arange(len(own))
            tree = Tree(
                parents=numbers[self.parents[own]],
                links=graph.in_lattice[self.links[own]],
                nodes=graph.nodes[self.contexts[own]] - self.first_contexts[owner],
                scores=self.scores[own],
                language=self.language[own],
                heirs=numbers[self.heirs[own]],
            )
            trees.append(tree)
        return trees


def _ranks(groups: Indices) -> Indices:
    """Each element's place within its group, in an array sorted by group."""
    places = np.arange(len(groups))
    return places - np.maximum.accumulate(places * (np.diff(groups, prepend=-1) != 0))
