"""Merging word sequences into a prefix tree."""

from rwlm.arrays import Ids, Indices
from rwlm.kernels.jit import kernel


@kernel
def merge_prefixes(
    tokens: Ids,
    starts: Indices,
    strands: Indices,
    longest_first: Indices,
    tips: Ids,
    root_count: int,
    table: Ids,
    words: Ids,
    parents: Ids,
    levels: Indices,
    nodes: Ids,
) -> int:
    """Fill `words`, `parents` and `levels` as `Forest` describes; return the number of levels.

    tokens, nodes  (N,)  the sequences end to end, and (written) the node of each token
    strands              where each strand starts in `longest_first`, which is sorted within each
    tips           (B,)  in: the root of each sequence; out: the row after its last word
    table                -1 throughout; a power of two above N in length
    """
    count = depths = 0
    for strand in range(len(strands) - 1):
        first, longest = count, longest_first[strands[strand]]
        for depth in range(starts[longest + 1] - starts[longest]):
            levels[depths] = count
            depths += 1
            for rank in range(strands[strand], strands[strand + 1]):
                sequence = longest_first[rank]
                position = starts[sequence] + depth
                if position >= starts[sequence + 1]:
                    break
                word, parent = tokens[position], tips[sequence]
                slot = ((parent * 0x9E3779B1 + word * 0x85EBCA6B) >> 8) & (len(table) - 1)
                node = table[slot]
                while node >= first and (words[node] != word or parents[node] != parent):
                    slot = (slot + 1) & (len(table) - 1)
                    node = table[slot]
                if node < first:
                    table[slot] = node = count
                    words[node], parents[node] = word, parent
                    count += 1
                nodes[position] = node
                tips[sequence] = root_count + node
    levels[depths] = count
    return depths


@kernel
def drop_leaves(
    words: Ids,
    parents: Ids,
    levels: Indices,
    keep: Ids,
    renumbered: Ids,
    inner_words: Ids,
    inner_parents: Ids,
    inner_levels: Indices,
) -> int:
    """Copy the nodes whose state is needed, by a child or by `keep`; return their number.

    renumbered  (R + N,)  zeros in; out: the new row of each row that is needed
    """
    root_count = len(renumbered) - len(words)
    for node in range(len(parents)):
        renumbered[parents[node]] = 1
    for index in range(len(keep)):
        renumbered[keep[index]] = 1
    for root in range(root_count):
        renumbered[root] = root
    count = 0
    for depth in range(len(levels) - 1):
        inner_levels[depth] = count
        for node in range(levels[depth], levels[depth + 1]):
            if renumbered[root_count + node]:
                renumbered[root_count + node] = root_count + count
                inner_words[count], inner_parents[count] = words[node], renumbered[parents[node]]
                count += 1
    inner_levels[len(levels) - 1] = count
    return count
