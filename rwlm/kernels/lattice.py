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
    scores: Doubles,
    scale: float,
    beam: float,
    states: Ids,
    totals: Doubles,
    chains: Indices,
    copy_table: Ids,
    new_links: Indices,
    log_probs: Doubles,
) -> int:
    """Copy each node once for each n-gram context that reaches it. Return the new links' number.

    Nodes are in topological order; keys, values and table are those of `kernels.ngram`. A link
    adds scores[link] + scale * its log probability. Copies count from 1, which is node 0's.
    The result is FULL if links or copies do not fit.

    states      (copies, S)  work, 0 throughout: the n-gram state of each copy
    totals      (copies,)    work, 0 throughout: the best score of a path to each copy
    chains      (4, copies)  0 throughout. Work: each node's last copy; the copy before each
                copy; its key in `copy_table`. Written: the copy that stands in for it, which is
                its node's best if it lies more than `beam` below that, and otherwise itself
    new_links   (3, links)   written: the source copy, the target copy and the old link
    log_probs   (links,)     written
    """
    lasts, earlier, copy_keys, stand_ins = chains[0], chains[1], chains[2], chains[3]
    width, states[1, 0], lasts[0], fresh, count = states.shape[1], START, 1, 2, 0
    for node in range(len(first_links) - 1):
        best = copy = lasts[node]
        while copy:
            best = copy if totals[copy] > totals[best] else best
            copy = earlier[copy]
        copy = lasts[node]
        while copy:
            stand_ins[copy] = best if totals[copy] < totals[best] - beam else copy
            last_link = first_links[node + 1] if stand_ins[copy] == copy else 0
            word, log_prob, context = SILENT - 1, 0.0, 0  # states[0] is the state after `word`
            for link in range(first_links[node], last_link):
                if count == len(log_probs) or fresh == len(totals):
                    return FULL
                if words[link] != word:
                    word, log_prob = words[link], 0.0
                    if word != SILENT:
                        log_prob = extend_context(
                            keys, values, table, states[copy], word, states[0]
                        )
                    for k in range(width):
                        states[0, k] = states[copy if word == SILENT else 0, k]
                        context = states[0, k] if states[0, k] != ABSENT else context
                target, total = targets[link], totals[copy] + scores[link] + scale * log_prob
                key = target << 32 | context
                slot = find_slot(copy_keys, copy_table, key)
                if copy_table[slot] == ABSENT:
                    copy_table[slot], copy_keys[fresh], totals[fresh] = fresh, key, total
                    earlier[fresh], lasts[target] = lasts[target], fresh
                    for k in range(width):
                        states[fresh, k] = states[0, k]
                    fresh += 1
                arrival = copy_table[slot]
                totals[arrival] = max(totals[arrival], total)
                new_links[0, count], new_links[1, count], new_links[2, count] = copy, arrival, link
                log_probs[count] = log_prob
                count += 1
            copy = earlier[copy]
    return count
