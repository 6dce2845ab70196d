"""Reading what Chainer's `serializers.save_npz` wrote."""

import re
from typing import Any

import numpy as np

from rwlm.arrays import Floats
from rwlm.files import PathLike
from rwlm.formats.exchange import Source
from rwlm.formats.frameworks.assembly import assemble
from rwlm.formats.frameworks.pytorch import fused_layer
from rwlm.formats.frameworks.tensors import Converted, Tensors, affine, read_npz, reordered
from rwlm.formats.model_file import StoredModel


def import_model(source: Source) -> StoredModel:
    tensors = Tensors(source.path, read_arrays(source.path), source.settings)
    return assemble(source, tensors, read_layers(tensors))


def read_arrays(path: PathLike) -> dict[str, Any]:
    """Those of a link, or of the model in a trainer's snapshot."""
    hint = 'Save it with: chainer.serializers.save_npz("model.npz", model)'
    return read_npz(path, hint, scope="updater/model:main/")


def read_layers(tensors: Tensors) -> list[Converted]:
    if any("peep_i/" in name for name in tensors.left):
        raise tensors.error(
            "has a StatefulPeepholeLSTM, whose peepholes are matrices; rwlm's are vectors"
        )
    return tensors.layers({"(.*/|)upward/W": _lstm, "(.*/|)W_r/W": _gru, "(.*/|)w0": _n_step})


def _lstm(tensors: Tensors, match: re.Match[str]) -> Converted:
    link = match[1]
    size, width = tensors.shape(match[0])[1], tensors.shape(f"{link}lateral/W")[1]

    def gates(name: str, *columns: int) -> Floats:
        """Gate k of unit j is row 4j + k."""
        array = tensors.take(link + name, 4 * width, *columns)
        return reordered(np.concatenate([array[k::4] for k in range(4)]), "gifo", "ifgo")

    weights = affine("gates", gates("upward/W", size), gates("lateral/W", width), gates("upward/b"))
    return Converted("lstm", width, [], size, weights)


def _gru(tensors: Tensors, match: re.Match[str]) -> Converted:
    link, (width, size) = match[1], tensors.shape(match[0])

    def blocks(side: str, part: str, *columns: int) -> Floats:
        """Chainer's z weights the candidate, and rwlm's u the old state: u = 1 - z."""
        r, z, n = (
            tensors.take(f"{link}{side}{gate}/{part}", width, *columns) for gate in ("_r", "_z", "")
        )
        return np.concatenate([r, -z, n])

    w, u = blocks("W", "W", size), blocks("U", "W", width)
    bias, late = blocks("W", "b"), blocks("U", "b")
    weights = {}
    if tensors.setting("link", "stateful", "stateful", "stateless") == "stateful":
        weights = dict(zip(("late_r", "late_u", "late_n"), np.split(late, 3), strict=True))
    else:
        bias += late
    kind = "chainer-gru" if weights else "gru-before"
    for name, rows in ("gates", slice(2 * width)), ("candidate", slice(2 * width, None)):
        weights |= affine(name, w[rows], u[rows], bias[rows])
    return Converted(kind, width, [], size, weights)


def _n_step(tensors: Tensors, match: re.Match[str]) -> Converted:
    """One layer of NStepLSTM, NStepGRU or NStepRNN: a matrix for each gate and side."""
    link, (width, size) = match[1], tensors.shape(match[0])
    gates = 4 if f"{link}w6" in tensors.left else 3 if f"{link}w2" in tensors.left else 1

    def joined(part: str, first: int, *columns: int) -> Floats:
        names = (f"{link}{part}{first + gate}" for gate in range(gates))
        return np.concatenate([tensors.take(name, width, *columns) for name in names])

    w, u = joined("w", 0, size), joined("w", gates, width)
    return fused_layer(tensors, w, u, joined("b", 0), joined("b", gates))
