"""Reading the variables of TensorFlow 1's `rnn_cell` classes."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from rwlm.arrays import Floats
from rwlm.errors import FormatError, UsageError, import_extra
from rwlm.files import PathLike
from rwlm.formats.exchange import Source
from rwlm.formats.frameworks.assembly import assemble
from rwlm.formats.frameworks.tensors import (
    Converted,
    Tensors,
    affine,
    read_npz,
    reading,
    reordered,
)
from rwlm.formats.model_file import StoredModel
from rwlm.text import number_or_nan

_HINT = "Name a checkpoint of tf.train.Saver, its folder, or an npz file of the variables by name."
_SLOT = re.compile(r"(.*)/(Adam|Adagrad|Adadelta|Momentum|RMSProp|Ftrl)(_[0-9])?")


def import_model(source: Source) -> StoredModel:
    tensors = Tensors(source.path, read_arrays(source.path), source.settings)
    return assemble(source, tensors, read_layers(tensors), words_in_columns=True)


def read_arrays(path: PathLike) -> dict[str, Any]:
    """Without the optimiser's variables."""
    arrays = read_npz(path, _HINT) if Path(path).suffix == ".npz" else _read_checkpoint(path)
    arrays = {name.removesuffix(":0"): array for name, array in arrays.items()}
    return {name: array for name, array in arrays.items() if not _SLOT.fullmatch(name)}


def _read_checkpoint(path: PathLike) -> dict[str, Any]:
    # As an absolute path, it cannot be taken for the address of one of TensorFlow's remote stores.
    prefix = re.sub(r"\.(index|meta|data-[0-9]+-of-[0-9]+)$", "", os.path.abspath(path))
    if not (os.path.exists(prefix) or os.path.exists(f"{prefix}.index")):
        raise FormatError(f"{path}: there is no such checkpoint", _HINT)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    tensorflow = import_extra("tensorflow", "tensorflow", "Reading a checkpoint")
    with reading(path, "a TensorFlow checkpoint", _HINT):
        reader = tensorflow.train.load_checkpoint(prefix)
        names = reader.get_variable_to_shape_map()
        return {name: reader.get_tensor(name) for name in names if not _SLOT.fullmatch(name)}


def read_layers(tensors: Tensors) -> list[Converted]:
    kernel = "(kernel|weights)"  # `weights` and `biases` before TensorFlow 1.2
    return tensors.layers(
        {
            f"(.*lstm_cell[_0-9]*/){kernel}": _lstm,
            f"(.*/|)gates/{kernel}": _gru,
            f"(.*basic_rnn_cell[_0-9]*/){kernel}": _rnn,
        }
    )


def _linear(
    tensors: Tensors, scope: str, kernel: str, height: int, state: int
) -> tuple[Floats, Floats, Floats]:
    """W, U and b, from a kernel (D + state, height) whose input rows come first."""
    size = max(tensors.shape(scope + kernel)[0] - state, 1)
    matrix = tensors.take(scope + kernel, size + state, height).T
    bias = tensors.take(scope + ("bias" if kernel == "kernel" else "biases"), height)
    return matrix[:, :size], matrix[:, size:], bias


def _number(tensors: Tensors, name: str, default: str) -> float:
    text = tensors.setting(name, default)
    if math.isfinite(number := number_or_nan(text)):
        return number
    raise UsageError(f"{name} must be a number, not {text!r}")


def _lstm(tensors: Tensors, match: re.Match[str]) -> Converted:
    scope, kernel = match.groups()
    state = width = tensors.shape(match[0])[1] // 4
    kind, clips, settings, weights = "lstm", ["cell-clip"], [], {}
    if (projection := f"{scope}projection/{kernel}") in tensors.left:
        state = tensors.shape(projection)[1]
        weights["projection.recurrent"] = tensors.take(projection, width, state).T
        settings.append(f"projection={state}")
        clips.append("projection-clip")
    if f"{scope}w_i_diag" in tensors.left:
        kind = "peephole-lstm"
        weights |= {f"peephole_{g}": tensors.take(f"{scope}w_{g}_diag", width) for g in "ifo"}
    settings += [f"{name}={value}" for name in clips if (value := tensors.setting(name))]
    w, u, b = (
        reordered(a, "igfo", "ifgo") for a in _linear(tensors, scope, kernel, 4 * width, state)
    )
    b[width : 2 * width] += np.float32(_number(tensors, "forget-bias", "1"))
    return Converted(kind, width, settings, w.shape[1], weights | affine("gates", w, u, b))


def _gru(tensors: Tensors, match: re.Match[str]) -> Converted:
    """GRUCell, and DIEN's cells, which have the same variables."""
    scope, kernel = match.groups()
    width = tensors.shape(match[0])[1] // 2
    weights: dict[str, Floats] = {}
    for name, blocks in ("gates", 2), ("candidate", 1):
        weights |= affine(name, *_linear(tensors, f"{scope}{name}/", kernel, blocks * width, width))
    kind = tensors.setting("kind", "gru-before", "gru-before", "augru", "augru-code", "agru")
    return Converted(kind, width, [], weights["gates.input"].shape[1], weights)


def _rnn(tensors: Tensors, match: re.Match[str]) -> Converted:
    width = tensors.shape(match[0])[1]
    w, u, b = _linear(tensors, match[1], match[2], width, width)
    settings = [f"activation={tensors.setting('activation', 'tanh')}"]
    return Converted("rnn", width, settings, w.shape[1], affine("affine", w, u, b))
