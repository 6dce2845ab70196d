"""Adding up the gradients of all ranks. Of word tables, only the touched rows travel."""

import numpy as np

from rwlm.arrays import Ids
from rwlm.nn import products
from rwlm.nn.network import Network
from rwlm.nn.parameters import Parameter
from rwlm.training.ranks import Ranks


def add_up_gradients(network: Network, ranks: Ranks, loss: float) -> float:
    """Returns the sum of the ranks' losses.

    Every rank ends with the same rows touched in the same order, so that their updates round alike
    and their weights stay equal to the bit.
    """
    parameters, output = network.parameters, network.output
    tables = [parameter for parameter in parameters if parameter.is_table]
    whole = [len(table.touched) == table.height and not table.is_compact for table in tables]
    own = [None if w else table.touched.tobytes() for table, w in zip(tables, whole, strict=True)]
    losses, touched = zip(*ranks.gather((loss, own)), strict=True)
    sparse: dict[Parameter, Ids] = {}
    for table, lists in zip(tables, zip(*touched, strict=True), strict=True):
        if None not in lists:
            words = np.sort(np.frombuffer(b"".join(lists), np.int32))
            sparse[table] = words[np.diff(words, prepend=-1) > 0]

    runs: list[slice] = []  # of neighbouring parameters, each sent as one message
    joins = False
    for parameter in parameters:
        if parameter in sparse:
            _add_up_rows(parameter, sparse[parameter], ranks)
        elif parameter is output.bias and output.weight in sparse:
            words, grad = sparse[output.weight], parameter.touch()
            entries = grad[words]
            ranks.add_up(entries)
            grad[words] = entries
        else:
            parameter.touch()
            parameter.claim()
            runs.append(slice((runs.pop() if joins else parameter.span).start, parameter.span.stop))
            joins = True
            continue
        joins = False
    for run in runs:
        ranks.add_up(parameters.grads[run])
    return sum(losses)


def _add_up_rows(table: Parameter, words: Ids, ranks: Ranks) -> None:
    """`words` are sorted, and include the rows that this rank has touched."""
    own = np.full(len(words), -1, np.int32)
    own[words.searchsorted(table.touched)] = table.places
    sums = products.gather(table.grad, own)
    ranks.add_up(sums)
    table.forget_gradient()
    products.add_to_rows(table, words, sums)
