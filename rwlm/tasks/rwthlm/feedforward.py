"""--feedforward: each token is predicted from a window of words, with every state zero."""

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels.packing import Kind
from rwlm.nn import products
from rwlm.nn.cells import History
from rwlm.nn.layer import Run
from rwlm.nn.network import Network
from rwlm.nn.precision import Precision
from rwlm.nn.steps import at_once
from rwlm.tasks.rwthlm.sequences import Sequences


def windows_of(network: Network, sequences: Sequences) -> Ids:
    """(N, 1 + n): each predicted token, then the n before it, back to its sequence's context."""
    cells = (layer.cell for layer in network.layers)
    history = next((cell.width for cell in cells if isinstance(cell, History)), 1)
    positions = sequences.positions()[:, None] - np.arange(1 + history)
    contexts = (sequences.firsts - 1).repeat(sequences.lengths)
    return sequences.tokens[np.maximum(positions, contexts[:, None])]


def _forward(network: Network, windows: Ids, kind: Kind) -> tuple[Floats, list[Run]]:
    x, runs = products.gather(network.embedding.value, windows[:, 1:].flatten()), []
    for layer in network.layers:
        if isinstance(layer.cell, History):
            x = x.reshape(len(windows), -1)
        else:
            zeros = np.zeros((len(x), layer.state_width), np.float32)
            runs.append(layer.run(x, at_once(len(x)), zeros, kind))
            x = runs[-1].outputs
    return x, runs


def score_windows(network: Network, windows: Ids, precision: Precision) -> Floats:
    x, _ = _forward(network, windows, precision.layers)
    rows = products.in_turn(len(x))
    return network.output.log_probs(x, rows, windows[:, 0].copy(), precision.output)


def learn_windows(network: Network, windows: Ids, precision: Precision, seed: int) -> Floats:
    """Add the gradients of the summed loss, and return each token's log probability."""
    x, runs = _forward(network, windows, precision.layers)
    log_probs, dx = network.output.learn(x, windows[:, 0].copy(), precision.output, 1.0, seed)
    for run in reversed(runs):
        dx = run.backward(dx.reshape(run.outputs.shape)).x
    products.add_to_rows(network.embedding, windows[:, 1:].flatten(), dx)
    return log_probs
