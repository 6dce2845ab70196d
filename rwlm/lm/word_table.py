"""What the bottom of a network computes from a word alone, remembered for the words met so far."""

import threading

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels.packing import Kind
from rwlm.nn import products
from rwlm.nn.network import Network
from rwlm.nn.steps import Steps

_BYTES = 2**26


class WordTable:
    """Covers the embedding, the layers without a state, and the input products of layer `depth`."""

    def __init__(self, network: Network, kind: Kind) -> None:
        self._network, self._kind = network, kind
        self.depth = network.stateless_layers
        self._row_of = np.full(network.architecture.words + 1, -1, np.int32)  # the last: NO_WORD
        self._tables: dict[int, Floats] = {}
        self._count = self._capacity = 0
        self._lock = threading.Lock()

    def look_up(self, words: Ids) -> dict[int, Floats]:
        """What `Layer.project` would give for these words; with no such layer, {0: the output}."""
        with self._lock:
            rows = self._row_of[words]
            if rows.min() < 0:
                self._add(np.unique(words[rows < 0]), words)
                rows = self._row_of[words]
            return {key: products.gather(table, rows) for key, table in self._tables.items()}

    def _add(self, new: Ids, wanted: Ids) -> None:
        if self._count + len(new) > self._capacity:  # start again, from the words wanted now
            new, self._count = np.unique(wanted), 0
            self._row_of.fill(-1)
        computed = self._compute(new)
        if len(new) > self._capacity:
            row_bytes = sum(array[0].nbytes for array in computed.values())
            self._capacity = max(min(_BYTES // row_bytes, len(self._row_of)), len(new))
            self._tables = {
                key: np.empty((self._capacity, array.shape[1]), np.float32)
                for key, array in computed.items()
            }
        rows = products.in_turn(len(new)) + self._count
        for key, array in computed.items():
            self._tables[key][self._count : self._count + len(new)] = array
        self._row_of[new] = rows
        self._count += len(new)

    def _compute(self, words: Ids) -> dict[int, Floats]:
        layers = self._network.layers
        x = products.gather(self._network.embedding.value, words)
        steps = Steps(np.zeros(len(words), np.int32), np.array([0, len(words)]))
        for layer in layers[: self.depth]:
            x = layer.run(x, steps, np.empty((1, 0), np.float32), self._kind).outputs
        return layers[self.depth].project(x, self._kind) if self.depth < len(layers) else {0: x}
