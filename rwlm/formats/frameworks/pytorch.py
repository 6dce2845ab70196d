"""Reading a PyTorch state dict, whose gates are in rwlm's order."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from rwlm.arrays import Floats
from rwlm.errors import import_extra
from rwlm.files import PathLike
from rwlm.formats.exchange import Source
from rwlm.formats.frameworks.assembly import assemble
from rwlm.formats.frameworks.tensors import Converted, Tensors, affine, reading
from rwlm.formats.model_file import StoredModel

_HINT = (
    "Loading a whole pickled model would run its code. "
    'Save its weights alone: torch.save(model.state_dict(), "model.pt")'
)


def import_model(source: Source) -> StoredModel:
    tensors = Tensors(source.path, read_arrays(source.path), source.settings)
    return assemble(source, tensors, read_layers(tensors))


def read_arrays(path: PathLike) -> dict[str, Any]:
    if Path(path).suffix == ".safetensors":
        with reading(path, "a safetensors file", "Save it in float32, float16 or float64."):
            return load_file(path)
    with reading(path, "a PyTorch state dict", _HINT), open(path, "rb") as stream:
        torch = import_extra("torch", "torch", "Reading a PyTorch file")
        stored = torch.load(stream, map_location="cpu", weights_only=True)
        for key in "state_dict", "model_state_dict", "model":  # as checkpoints wrap it
            if isinstance(stored.get(key), Mapping):
                stored = stored[key]
        return {
            str(name): (value.float() if value.is_floating_point() else value).detach().numpy()
            for name, value in stored.items()
            if torch.is_tensor(value)
        }


def read_layers(tensors: Tensors) -> list[Converted]:
    if any(name.endswith("_reverse") for name in tensors.left):
        raise tensors.error("has a bidirectional layer, which sees later words")
    return tensors.layers({r"(.*)weight_ih(_l[0-9]+|)": _layer})


def _layer(tensors: Tensors, match: re.Match[str]) -> Converted:
    """One layer of nn.LSTM, nn.GRU or nn.RNN, or one of their Cell classes."""
    prefix, suffix = match.groups()
    w_ih, w_hh, w_hr, b_ih, b_hh = (
        prefix + part + suffix
        for part in ("weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh")
    )
    (height, size), state = tensors.shape(w_ih), tensors.shape(w_hh)[1]
    w, u = tensors.take(w_ih, height, size), tensors.take(w_hh, height, state)
    biases = tensors.bias(b_ih, height), tensors.bias(b_hh, height)
    if w_hr not in tensors.left:
        if height not in (state, 3 * state, 4 * state):
            raise tensors.error(f"{w_hh} is not of an RNN, a GRU or an LSTM: it is {u.shape}")
        return fused_layer(tensors, w, u, *biases)
    weights = affine("gates", w, u, biases[0] + biases[1])
    weights["projection.recurrent"] = tensors.take(w_hr, state, height // 4)
    return Converted("lstm", height // 4, [f"projection={state}"], size, weights)


def fused_layer(tensors: Tensors, w: Floats, u: Floats, bw: Floats, bu: Floats) -> Converted:
    """From cuDNN's layout: a bias on each product, and blocks i, f, g, o or r, u, n."""
    size, width = w.shape[1], u.shape[1]
    if len(u) == 4 * width:
        return Converted("lstm", width, [], size, affine("gates", w, u, bw + bu))
    if len(u) == 3 * width:
        names = "from_input.input", "from_input.bias", "from_state.recurrent", "from_state.bias"
        return Converted("gru", width, [], size, dict(zip(names, (w, bw, u, bu), strict=True)))
    settings = [f"activation={tensors.setting('activation', 'tanh', 'tanh', 'relu')}"]
    return Converted("rnn", width, settings, size, affine("affine", w, u, bw + bu))
