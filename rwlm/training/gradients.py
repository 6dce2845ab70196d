"""One batch forward and backward through a network, with its regularisers."""

from typing import NamedTuple

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels import rows
from rwlm.kernels.team import leader
from rwlm.nn import products
from rwlm.nn.network import Network
from rwlm.nn.precision import Precision
from rwlm.nn.steps import at_once
from rwlm.training.batches import Batch

_MOST_DISTINCT = 0.6  # share of the tokens, up to which it pays to work on distinct words
_MASKS = 2**20  # seeds lie this far apart, so that the masks of different uses do not repeat


class Noise(NamedTuple):
    """Rates of dropout, and the weight of a penalty."""

    inputs: float = 0.0
    outputs: float = 0.0
    weights: float = 0.0
    activation_penalty: float = 0.0


def add_gradients(
    network: Network,
    batch: Batch,
    states: Floats,
    precision: Precision,
    scale: float,
    noise: Noise = Noise(),  # noqa: B008  (a tuple)
    seed: int = 0,
    outputs: Floats | None = None,
) -> Floats:
    """Add the gradients of -scale * sum(log P(targets)), and return each target's log probability.

    `states` (R, state_width) are the initial ones; the first B are advanced in place.
    `outputs` (N, H), if given, receives the top layer's.
    """
    seeds = iter(range(seed, seed + 2**40, _MASKS + 1))
    dropped = [
        (weight, next(seeds))
        for layer in network.layers
        for name, weight in layer.parameters.items()
        if noise.weights and name.endswith(".recurrent")
    ]
    for weight, weight_seed in dropped:
        weight.replace_in_products(
            products.drop_out(weight.value, weight.all_rows, weight_seed, noise.weights)
        )

    words, places, depth = _distinct_inputs(network, batch.inputs, noise)
    x = products.gather(network.embedding.value, words)
    rates = [noise.inputs] + [noise.outputs] * len(network.layers)
    masks = [(batch.masks, next(seeds), rate) for rate in rates]
    x, runs = products.drop_out(x, *masks[0]), []
    for index, layer in enumerate(network.layers):
        columns = network.state_columns[index]
        steps = batch.steps if index >= depth else at_once(len(x))
        if index == depth:
            runs.append(layer.run_on_rows(x, places, steps, states[:, columns], precision.layers))
        else:
            runs.append(layer.run(x, steps, states[:, columns], precision.layers))
        layer.forget_packing()
        states[: len(batch.finals), columns] = runs[-1].states(batch.finals)
        x = products.drop_out(runs[-1].outputs, *masks[index + 1])

    if outputs is not None:
        outputs[:] = x
    log_probs, dx = network.output.learn(x, batch.targets, precision.output, scale, next(seeds))
    del x  # so that the backward pass can work in the same memory

    dx = products.drop_out(dx, *masks.pop())
    if noise.activation_penalty and runs:
        before = batch.steps.parents - np.int32(len(states))
        _penalise_activations(runs[-1].outputs, before, scale * noise.activation_penalty, dx)
    while runs:
        dx = runs.pop().backward(dx, None, precision.weight_gradients).x
        network.layers[len(runs)].forget_packing()
        dx = products.drop_out(dx, *masks.pop())
    products.add_to_rows(network.embedding, words, dx)
    for weight, weight_seed in dropped:
        rows.drop_out(
            leader(), weight.grad, weight.all_rows, weight_seed, noise.weights, weight.grad
        )
        weight.replace_in_products(None)
    return log_probs


def _penalise_activations(y: Floats, before: Ids, weight: float, dy: Floats) -> None:
    """Add to dy the gradient of weight / H * (sum(y^2) + sum((y - y[before])^2) / 2).

    `before` is negative for the tokens that begin a row, which have no second term.
    """
    later = np.flatnonzero(before >= 0).astype(np.int32)
    ends, others = np.r_[later, before[later]], np.r_[before[later], later]
    factor = np.float32(weight / y.shape[1])
    own = (2 + np.bincount(ends, minlength=len(y))).astype(np.float32) * factor
    products.scatter_add(dy, products.in_turn(len(y)), y, own)
    rows.add_rows(leader(), y, others, np.full(len(ends), -factor), dy, ends)


def _distinct_inputs(network: Network, inputs: Ids, noise: Noise) -> tuple[Ids, Ids, int]:
    """The distinct words, each token's place among them, and the first layer with a state.

    Without dropout, all up to that layer's input products depends on the word alone. Where that
    does not hold or does not pay, the words are the tokens and the layer is -1.
    """
    depth = network.stateless_layers
    dropout = noise.inputs or (noise.outputs and depth)
    if depth < len(network.layers) and not dropout and not network.layers[depth].plan.reads_input:
        words, places = np.unique(inputs, return_inverse=True)
        if len(words) <= _MOST_DISTINCT * len(inputs):
            return words, places.astype(np.int32), depth
    return inputs, inputs, -1
