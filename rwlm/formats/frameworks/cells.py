"""Another framework's recurrent layers as an RNNCell, without a language model around them."""

from collections.abc import Mapping
from typing import Any

from rwlm.errors import UsageError
from rwlm.files import PathLike
from rwlm.formats.frameworks import chainer, pytorch, tensorflow
from rwlm.formats.frameworks.assembly import check_fit
from rwlm.formats.frameworks.tensors import Tensors
from rwlm.nn.architecture import parse_cell
from rwlm.nn.rnn_cell import RNNCell

_READERS = {"pytorch": pytorch, "chainer": chainer, "tensorflow": tensorflow}


def import_cell(
    source: PathLike | Mapping[str, Any],
    program: str,
    scope: str = "",
    precision: str = "float32",
    **settings: Any,
) -> RNNCell:
    """The layers whose names begin with `scope`, in a file or a dict of arrays. Several: a stack.

    `settings` are those of `rwlm import --set`, such as forget_bias=0 or kind="augru-code".
    """
    if program not in _READERS:
        raise UsageError(f"program must be one of {', '.join(_READERS)}, not {program!r}")
    reader = _READERS[program]
    path: PathLike
    if isinstance(source, Mapping):
        path, arrays = "the arrays", source
    else:
        path, arrays = source, reader.read_arrays(source)
    tensors = Tensors(
        path,
        {name: array for name, array in arrays.items() if name.startswith(scope)},
        {name.replace("_", "-"): str(value) for name, value in settings.items()},
    )
    layers = reader.read_layers(tensors)
    tensors.refuse_the_rest(hint="Choose the recurrent layers by the start of their names: scope=")
    cells = [parse_cell(layer.kind, layer.width, layer.settings) for layer in layers]
    stacked = len(cells) > 1
    cell = RNNCell(cells if stacked else cells[0], layers[0].input_width, precision=precision)
    weights = {
        f"layer{number}." * stacked + name: value
        for number, layer in enumerate(layers, 1)
        for name, value in layer.weights.items()
    }
    check_fit(tensors, weights, cell.weights)
    cell.set_weights(weights)
    return cell
