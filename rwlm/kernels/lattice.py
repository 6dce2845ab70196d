"""Passes over acyclic graphs whose links are given as arrays."""

import math

from rwlm.arrays import Doubles, Floats, Ids, Indices
from rwlm.kernels.jit import kernel
from rwlm.kernels.ngram import ABSENT, START, extend_context, find_slot

SILENT = -2  # in place of a word id, on a link that no language model sees
FULL = -1


@kernel
def finish_order(
    first_links: Indices, targets: Indices, root: int, finished: Indices, work: Indices
) -> int:
    """List nodes as a depth-first search leaves them. Return how many, or ~node on a cycle.

    The links of node n are first_links[n] to first_links[n + 1].
    work  (2, nodes)  -1 throughout
    """
    callers, next_links = work[0], work[1]
    done = len(targets) + 1
    node, count = root, 0
    next_links[root] = first_links[root]
    while node >= 0:
        link = next_links[node]
        if link == first_links[node + 1]:
            next_links[node] = done
            finished[count] = node
            count += 1
            node = callers[node]
        else:
            next_links[node] += 1
            target = targets[link]
            if next_links[target] < 0:
                callers[target], next_links[target] = node, first_links[target]
                node = target
            elif next_links[target] != done:
                return ~target
    return count


@kernel
def push_scores(
    sources: Indices, targets: Indices, scores: Doubles, softness: float, totals: Doubles
) -> None:
    """Link by link, raise totals[target] by totals[source] + score.

    At `softness` 0 the better of the two stands, otherwise softness * log(sum(exp(x / softness))).
    """
    for link in range(len(sources)):
        new, old = totals[sources[link]] + scores[link], totals[targets[link]]
        best = max(new, old)
        if softness > 0 and best > -math.inf:
            best += softness * math.log1p(math.exp(-abs(new - old) / softness))
        totals[targets[link]] = best


@kernel
def cut_waves(needs: Indices, waves: Indices) -> None:
    """Cut a row of nodes into the fewest runs such that node needs[n] is in a run before n's."""
    wave = first = 0
    for node in range(len(needs)):
        if needs[node] >= first:
            wave, first = wave + 1, node
        waves[node] = wave


@kernel
def first_crossings(ranked: Indices, parents: Indices, links: Indices, crossings: Indices) -> None:
    """For each link, find where the first of the `ranked` paths that holds it crosses it.

    Paths form a tree. `parents` is overwritten, and `crossings` starts as -1 throughout.
    """
    for rank in range(len(ranked)):
        path = ranked[rank]
        while parents[path] >= 0:
            if crossings[links[path]] < 0:
                crossings[links[path]] = path
            parent = parents[path]
            parents[path] = -1
            path = parent


@kernel
def split_by_context(
    keys: Indices,
    values: Floats,
    table: Ids,
    first_links: Indices,
    targets: Indices,
    words: Ids,
    histories: Ids,
    copies: Indices,
    copy_keys: Indices,
    copy_table: Ids,
    new_links: Indices,
    log_probs: Doubles,
) -> int:
    """Copy each node once for each n-gram context that reaches it. Return the new links' number.

    Nodes are in topological order, and keys, values and table are those of `kernels.ngram`.
    Copies count from 1, the copy of node 0. The result is FULL if the new links do not fit.

    histories   (links + 2, S)    work: the n-gram state of each copy
    copies      (nodes + links + 2,)  work, 0 throughout: each node's last copy, then each copy's
                                  predecessor among those of its node
    copy_keys   (links + 2,)      work: node << 32 | longest context, indexed by `copy_table`
    new_links   (3, links)        written: the source copy, the target copy and the old link
    log_probs   (links,)          written
    """
    node_count, width = len(first_links) - 1, histories.shape[1]
    earlier = copies[node_count:]
    histories[1, 0] = START
    copies[0], copy_count, count = 1, 2, 0
    for node in range(node_count):
        copy = copies[node]
        while copy:
            for link in range(first_links[node], first_links[node + 1]):
                if count == len(log_probs):
                    return FULL
                if words[link] == SILENT:
                    log_probs[count] = 0
                    for k in range(width):
                        histories[copy_count, k] = histories[copy, k]
                else:
                    log_probs[count] = extend_context(
                        keys, values, table, histories[copy], words[link], histories[copy_count]
                    )
                longest = width - 1
                while histories[copy_count, longest] == ABSENT:
                    longest -= 1
                target = targets[link]
                key = target << 32 | histories[copy_count, longest]
                slot = find_slot(copy_keys, copy_table, key)
                if copy_table[slot] == ABSENT:
                    copy_table[slot], copy_keys[copy_count] = copy_count, key
                    earlier[copy_count], copies[target] = copies[target], copy_count
                    copy_count += 1
                new_links[0, count], new_links[1, count] = copy, copy_table[slot]
                new_links[2, count] = link
                count += 1
            copy = earlier[copy]
    return count
