"""Word sequences as prefix trees, so that what they share is computed once."""

from typing import NamedTuple

import numpy as np

from rwlm.arrays import Ids, Indices
from rwlm.kernels.trie import drop_leaves, merge_prefixes
from rwlm.nn.steps import strand_count


class Forest(NamedTuple):
    """Words growing from R root states. Row r < R is a root; row R + n is the state after node n.

    words    (N,)      the word of each node
    parents  (N,)      the row that it follows
    levels   (T + 1,)  nodes levels[t] to levels[t + 1] follow roots or nodes of the level before
    """

    words: Ids
    parents: Ids
    levels: Indices


def grow_forest(
    tokens: Ids, starts: Indices, roots: Ids, root_count: int
) -> tuple[Forest, Ids, Ids]:
    """Merge the sequences `tokens[starts[b] : starts[b + 1]]`, which grow from rows `roots[b]`.

    Also returns the node of each token, and the row after the last word of each sequence.
    """
    shortness, count = starts[:-1] - starts[1:], len(starts) - 1
    strands = np.array([0, count])
    if (wanted := strand_count(count)) > 1:
        cuts = starts[:-1].searchsorted(np.arange(wanted) * (len(tokens) / wanted))
        strands = np.unique([*cuts, count])
        shortness += (len(tokens) + 1) * strands.searchsorted(np.arange(count), "right")
    longest_first = shortness.argsort(kind="stable")
    words, parents, nodes = np.empty((3, len(tokens)), np.int32)
    levels = np.empty(len(tokens) + 1, np.int64)
    table = np.full(2 << len(tokens).bit_length(), -1, np.int32)
    tips = roots.astype(np.int32)
    depths = merge_prefixes(
        tokens,
        starts,
        strands,
        longest_first,
        tips,
        root_count,
        table,
        words,
        parents,
        levels,
        nodes,
    )
    size = levels[depths]
    return Forest(words[:size], parents[:size], levels[: depths + 1]), nodes, tips


def without_leaves(forest: Forest, root_count: int, keep: Ids) -> tuple[Forest, Ids]:
    """Only the nodes with a child or in the rows `keep`, and the new row of each such row."""
    words, parents = np.empty((2, len(forest.words)), np.int32)
    levels = np.empty_like(forest.levels)
    renumbered = np.zeros(root_count + len(words), np.int32)
    count = drop_leaves(*forest, keep, renumbered, words, parents, levels)
    return Forest(words[:count], parents[:count], levels), renumbered
