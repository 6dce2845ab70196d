"""Paths and lattices made from the tree of a search."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from rwlm.arrays import Doubles, Flags, Indices, starts_of
from rwlm.formats.lattice.graph import Lattice
from rwlm.kernels.lattice import first_crossings, push_scores
from rwlm.tasks.lattice.search import PRUNED, Tree

# In LM log probability: beyond the rounding of tools that add scores in float32.
_LOSING_MARGIN = 0.05


def link_scores(lattice: Lattice, tree: Tree) -> Doubles:
    """Each link's language score on the best path through it that got furthest."""
    crossings = np.full(len(lattice.sources), -1)
    furthest_first = np.lexsort((-tree.scores, -tree.nodes))
    first_crossings(furthest_first, tree.parents.copy(), tree.links, crossings)
    return tree.language[crossings]


def rescored_lattice(
    lattice: Lattice, tree: Tree, best: Indices, fixed: Doubles, lm_scale: float
) -> Lattice:
    """The same links with new language scores, and with the search's best path as its own.

    The scores of neighbouring links may stem from different histories, so a path can add up to
    more than it really scores. Where one would overtake the best path, its last link is lowered.
    """
    language = link_scores(lattice, tree)
    language[tree.links[best]] = tree.language[best]
    if lm_scale:
        scores, totals = fixed + lm_scale * language, np.full(lattice.node_count, -np.inf)
        totals[lattice.start] = 0
        totals[lattice.targets[tree.links[best]]] = tree.scores[best]
        joining = np.isfinite(totals[lattice.targets])
        aside = lattice.link_order[~joining[lattice.link_order]]
        push_scores(lattice.sources[aside], lattice.targets[aside], scores[aside], 0.0, totals)
        lead = (totals[lattice.sources] + scores - totals[lattice.targets]) / lm_scale
        language -= np.where(joining & (lead > 1e-6), lead + _LOSING_MARGIN, 0)
    return replace(lattice, language=language)


def expanded_lattice(lattice: Lattice, tree: Tree) -> Lattice:
    """A node for each survivor that leads to the end. Recombined paths join their heirs."""
    at_end = tree.nodes == lattice.positions[lattice.end]
    kept = np.flatnonzero(tree.survived & ~at_end)
    kept = kept[tree.nodes[kept].argsort(kind="stable")]
    numbers = np.full(len(at_end), len(kept))  # all that reach the end share the last node
    numbers[kept] = np.arange(len(kept))
    arrivals = np.flatnonzero((tree.heirs != PRUNED) | at_end)[1:]
    arrivals = arrivals[numbers[tree.parents[arrivals]].argsort(kind="stable")]
    nodes = np.append(lattice.order[tree.nodes[kept]], lattice.end)
    return replace(
        lattice.with_links(tree.links[arrivals]),
        node_count=len(nodes),
        start=0,
        end=len(kept),
        times=None if lattice.times is None else lattice.times[nodes],
        sources=numbers[tree.parents[arrivals]],
        targets=np.where(at_end[arrivals], len(kept), numbers[tree.heirs[arrivals]]),
        language=tree.language[arrivals],
    ).trimmed()


def distinct_paths(lattice: Lattice, scores: Doubles, is_word: Flags) -> Iterator[Indices]:
    """The links of the best path of each word sequence, best first."""
    ahead = lattice.best_to_end(scores)
    losses = ahead[lattice.sources] - (ahead[lattice.targets] + scores)  # exactly 0 for the best
    links = np.lexsort((losses, lattice.sources))
    bounds = starts_of(np.bincount(lattice.sources, minlength=lattice.node_count)).tolist()
    loss_of, target_of = losses[links].tolist(), lattice.targets[links].tolist()
    word_of = [lattice.labels[word] for word in lattice.words[links].tolist()]
    is_spoken = is_word[links].tolist()

    prefixes: dict[tuple[int, str], int] = {}
    seen = set()  # of (node, prefix): a later way there can only repeat word sequences
    newest_first = count(0, -1)  # so that ties are followed to the end one at a time
    # Loss, tie-break, the link to take, its source's last link + 1, and what came before it:
    # the loss, the prefix and the trail of links.
    queue: list[tuple] = [(0.0, 0, bounds[lattice.start], bounds[lattice.start + 1], 0.0, 0, ())]
    while queue:
        loss, _, link, stop, loss_before, prefix, trail = heapq.heappop(queue)
        if link + 1 < stop:
            sibling = link + 1, stop, loss_before, prefix, trail
            heapq.heappush(queue, (loss_before + loss_of[link + 1], next(newest_first), *sibling))
        if is_spoken[link]:
            prefix = prefixes.setdefault((prefix, word_of[link]), len(prefixes) + 1)
        node, trail = target_of[link], (link, trail)
        if (node, prefix) in seen:
            continue
        seen.add((node, prefix))
        if node == lattice.end:
            path = []
            while trail:
                link, trail = trail
                path.append(link)
            yield links[path[::-1]]
        else:
            child = bounds[node], bounds[node + 1], loss, prefix, trail
            heapq.heappush(queue, (loss, next(newest_first), *child))
