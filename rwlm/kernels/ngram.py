"""A back-off model as a trie in one hash table.

Every n-gram is a node. The first nodes are the unigrams, so a word and its node share a number.

keys    (nodes,)    context node << 32 | last word
values  (nodes, 2)  log probability and back-off weight. A context that the model does not list
                    itself has -inf and 0
table               nodes above the unigrams, by key; 0 where free; a power of two in length
states  (B, S)      column k is the node of the last k + 1 words, or ABSENT
"""

import math

from rwlm.arrays import Floats, Ids, Indices
from rwlm.kernels.jit import kernel, subkernel

ABSENT = 0
START = 1  # the node of <s>
FIRST_WORD = 3  # node less word id. So node 2 stands for NO_WORD


@subkernel
def find_slot(keys: Indices, table: Ids, key: int) -> int:
    """Where `key` is, or else where it would go."""
    mask = len(table) - 1
    slot = ((key * 0x2545F4914F6CDD1D) >> 31) & mask
    while table[slot] != ABSENT and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def index_nodes(keys: Indices, table: Ids, first: int, last: int) -> None:
    for node in range(first, last):
        table[find_slot(keys, table, keys[node])] = node


@kernel
def add_ngrams(
    keys: Indices, values: Floats, table: Ids, count: int, words: Ids, entries: Floats
) -> int:
    """Add `words` (N, order) with `entries` (N, 2) to `count` nodes; return the new count.

    Of two entries for one n-gram, the likelier stands.
    """
    for n in range(len(words)):
        node = words[n, 0]
        for k in range(1, words.shape[1]):
            key = node << 32 | words[n, k]
            slot = find_slot(keys, table, key)
            node = table[slot]
            if node == ABSENT:
                table[slot] = node = count
                keys[node], values[node, 0], values[node, 1] = key, -math.inf, 0
                count += 1
        if entries[n, 0] > values[node, 0]:
            values[node, 0], values[node, 1] = entries[n, 0], entries[n, 1]
    return count


@subkernel
def extend_context(
    keys: Indices, values: Floats, table: Ids, state: Ids, word: int, advanced: Ids
) -> float:
    """Write the state after `word`, and return its log probability."""
    advanced[0] = unigram = word + FIRST_WORD
    score = values[unigram, 0]
    for k in range(len(state)):  # shortest context first, so that the longest listed prevails
        node = table[find_slot(keys, table, state[k] << 32 | unigram)] if state[k] else ABSENT
        score = values[node, 0] if values[node, 0] > -math.inf else score + values[state[k], 1]
        if k + 1 < len(state):
            advanced[k + 1] = node
    return score


@kernel
def extend_contexts(
    keys: Indices,
    values: Floats,
    table: Ids,
    end: int,
    states: Ids,
    words: Ids,
    rows: Ids,
    scores: Floats,
    advanced: Ids,
) -> None:
    """Words are taken in turn, so `advanced` may be rows of `states` that later words follow."""
    for n in range(len(words)):
        scores[n] = extend_context(keys, values, table, states[rows[n]], words[n], advanced[n])
        if words[n] == end:
            for k in range(states.shape[1]):
                advanced[n, k] = ABSENT if k else START
