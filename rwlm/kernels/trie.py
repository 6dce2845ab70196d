"""Merging word sequences into a prefix tree."""

from rwlm.arrays import Ids, Indices
from rwlm.kernels.jit import kernel


@kernel
def merge_prefixes(
    tokens: Ids,
    starts: Indices,
    longest_first: Indices,
    tips: Ids,
    root_count: int,
    table: Ids,
    words: Ids,
    parents: Ids,
    levels: Indices,
    nodes: Ids,
) -> int:
    """Fill `words`, `parents` and `levels` as `Forest` describes; return the number of nodes.

    tokens, nodes  (N,)  the sequences end to end, and (written) the node of each token
    tips           (B,)  in: the root of each sequence; out: the row after its last word
    table                -1 throughout; a power of two above N in length
    """
    count = 0
    for depth in range(len(levels) - 1):
        levels[depth] = count
        for rank in range(len(longest_first)):
            sequence = longest_first[rank]
            position = starts[sequence] + depth
            if position >= starts[sequence + 1]:
                break
            word, parent = tokens[position], tips[sequence]
            slot = ((parent * 0x9E3779B1 + word * 0x85EBCA6B) >> 8) & (len(table) - 1)
            node = table[slot]
            while node >= 0 and (words[node] != word or parents[node] != parent):
                slot = (slot + 1) & (len(table) - 1)
                node = table[slot]
            if node < 0:
                table[slot] = node = count
                words[node], parents[node] = word, parent
                count += 1
            nodes[position] = node
            tips[sequence] = root_count + node
    levels[len(levels) - 1] = count
    return count
