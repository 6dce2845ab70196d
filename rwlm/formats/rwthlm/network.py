"""rwthlm's network file: a short header and raw numbers, with nothing that says what they are."""

import math
import shutil
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rwlm.arrays import Floats, starts_of
from rwlm.errors import FormatError
from rwlm.files import PathLike, replacing
from rwlm.formats.rwthlm.names import ACTIVATIONS, Field, spelled
from rwlm.formats.rwthlm.vocabulary import Words
from rwlm.nn.network import Architecture, Network

_HEADERS = {4: struct.Struct("<iff"), 8: struct.Struct("<idd")}
_LSTM_BLOCKS = (2, 0, 1, 3)  # the file has g, i, f, o; rwlm's cell has i, f, g, o


class Header(NamedTuple):
    """`real` is the number of bytes in each of the file's real numbers."""

    epochs: int
    learning_rate: float
    best_perplexity: float
    real: int = 8

    def packed(self) -> bytes:
        best = min(self.best_perplexity, float(np.finfo(f"f{self.real}").max))
        return _HEADERS[self.real].pack(self.epochs, self.learning_rate, best)


class Run(NamedTuple):
    """A stretch of the file: `rows` of the parameter `name`, or of its velocity."""

    name: str
    rows: slice
    columns: int
    is_velocity: bool = False

    @property
    def size(self) -> int:
        return (self.rows.stop - self.rows.start) * self.columns

    def within(self, array: Floats) -> Floats:
        """A view in the file's order, which is by column except for word vectors."""
        part = array.reshape(-1, self.columns)[self.rows]
        return part if self.name == "embedding" else part.T


def _whole(name: str, rows: int, columns: int = 1) -> Run:
    return Run(name, slice(0, rows), columns)


def _with_velocities(*runs: Run) -> list[Run]:
    return [*runs, *(run._replace(is_velocity=True) for run in runs)]


@dataclass(frozen=True)
class Layout:
    """All that a reader must be told, and how it maps to one of rwlm's networks."""

    fields: list[Field]
    words: Words
    bias: bool = True

    @property
    def has_classes(self) -> bool:
        return len(self.words.class_sizes) < len(self.words.words)

    def prefix(self, index: int) -> str:
        """Of the parameters of field `index`. A word history is a layer of its own in rwlm."""
        return f"layer{index + 1 + (index > 0 and self.fields[0].history > 1)}."

    def network(self) -> Network:
        """With all weights zero."""
        layers = []
        for index, field in enumerate(self.fields):
            width = field.width // field.history
            kind = "rnn" if field.is_recurrent else "dense"
            if field.type == "m":
                layer = f"peephole-lstm:{width}"
            else:
                layer = f"{kind}:{width}:activation={ACTIVATIONS[field.type]}"
            if index == 0:
                layer = f"embed:{width},{layer}:input-weights=false"
            layers.append(layer if self.bias else f"{layer}:bias=false")
            if field.history > 1:
                layers.append(f"history:{field.history}")
        output, sizes = ("classes", self.words.class_sizes) if self.has_classes else ("full", ())
        words = len(self.words.words)
        return Network(Architecture(",".join(layers), words, output, False, sizes, self.bias))

    def runs(self) -> Iterator[Run]:
        first = self.fields[0]
        yield _whole("embedding", len(self.words.words), first.width // first.history)
        for index, field in enumerate(self.fields):
            prefix, width, below = self.prefix(index), field.width, self.fields[index - 1].width
            if field.type == "m":
                yield from self._lstm_runs(prefix, width, below)
                continue
            if index:
                yield from _with_velocities(_whole(f"{prefix}affine.input", width, below))
            if self.bias and index:
                yield from _with_velocities(_whole(f"{prefix}affine.bias", width))
            elif self.bias:
                yield _whole(f"{prefix}offset", width // field.history)
            if field.is_recurrent:
                yield from _with_velocities(_whole(f"{prefix}affine.recurrent", width, width))
        sizes = self.words.class_sizes
        top = "output.class_" if self.has_classes else "output."
        shared = [slice(a, b) for a, b in pairwise(starts_of([*sizes]).tolist()) if b - a > 1]
        for name, columns in [("weight", self.fields[-1].width), ("bias", 1)][: 1 + self.bias]:
            yield from _with_velocities(_whole(top + name, len(sizes), columns))
            yield from (Run(f"output.{name}", rows, columns) for rows in shared)

    def _lstm_runs(self, prefix: str, width: int, below: int) -> Iterator[Run]:
        def gates(name: str, columns: int) -> list[Run]:
            blocks = (slice(block * width, (block + 1) * width) for block in _LSTM_BLOCKS)
            return _with_velocities(*(Run(f"{prefix}gates.{name}", b, columns) for b in blocks))

        yield from gates("input", below)
        yield from gates("recurrent", width)
        yield from _with_velocities(*(_whole(f"{prefix}peephole_{gate}", width) for gate in "ifo"))
        if self.bias:
            yield from gates("bias", 1)

    def sizes(self) -> dict[int, int]:
        """The two sizes that the file may have, each with the bytes of a real that it implies."""
        count = sum(run.size for run in self.runs())
        return {_HEADERS[real].size + real * count: real for real in (8, 4)}


class Contents(NamedTuple):
    header: Header
    network: Network
    velocities: dict[str, Floats]  # by parameter, for those whose velocity is not zero


def read_network(path: PathLike, layout: Layout, with_velocities: bool = False) -> Contents:
    size = Path(path).stat().st_size
    if (real := layout.sizes().get(size)) is None:
        raise _wrong_size(path, layout, size)
    network, velocities = layout.network(), dict[str, Floats]()
    with open(path, "rb") as file, np.errstate(over="ignore", invalid="ignore"):
        header = Header._make((*_HEADERS[real].unpack(file.read(_HEADERS[real].size)), real))
        if header.epochs < 0 or not 0 <= header.learning_rate < math.inf:
            raise FormatError(f"{path}: does not begin with an epoch count and a learning rate")
        for run in layout.runs():
            if run.is_velocity and not with_velocities:
                file.seek(run.size * real, 1)
                continue
            numbers = np.fromfile(file, f"<f{real}", run.size).astype(np.float32, copy=False)
            if not np.isfinite(numbers).all():
                raise FormatError(
                    f"{path}: {run.name} holds numbers that are not finite",
                    hint=f"Its training diverged, or it is damaged. Try {path}.bk.",
                )
            array = network.parameters[run.name].value
            if run.is_velocity:
                if not numbers.any():
                    continue
                array = velocities.setdefault(run.name, np.zeros_like(array))
            target = run.within(array)
            target[...] = numbers.reshape(target.shape)
    return Contents(header, network, velocities)


def _wrong_size(path: PathLike, layout: Layout, size: int) -> FormatError:
    words, (double, single) = layout.words, layout.sizes()
    if size in replace(layout, bias=not layout.bias).sizes():
        cause = "It has no biases: pass --no-bias."
        cause = cause if layout.bias else "It has biases: leave out --no-bias."
    else:
        cause = "Either it was trained with another vocabulary, --map-sb or name, or it is "
        cause += "cut short." if size < double else "not an rwthlm network."
    return FormatError(
        f"{path}: has {size:,} bytes, but {spelled(layout.fields)} with {len(words.words):,} words "
        f"in {len(words.class_sizes):,} classes takes {double:,} ({single:,} with 4-byte reals)",
        hint=cause,
    )


def write_network(
    path: PathLike,
    layout: Layout,
    header: Header,
    network: Network,
    velocities: Mapping[str, Floats],
) -> None:
    """`network` has the shapes of `layout.network()`. Velocities that are not given are zero."""
    with replacing(path) as temporary, open(temporary, "wb") as file:
        file.write(header.packed())
        for run in layout.runs():
            array = network.parameters[run.name].value
            if run.is_velocity and run.name not in velocities:
                file.write(bytes(run.size * header.real))
            else:
                part = run.within(velocities[run.name] if run.is_velocity else array)
                file.write(np.ascontiguousarray(part, f"<f{header.real}").data)


def rewrite_header(path: PathLike, header: Header) -> None:
    """The weights keep their bytes, and so any precision beyond float32."""
    with replacing(path) as temporary:
        shutil.copyfile(path, temporary)
        with open(temporary, "r+b") as file:
            file.write(header.packed())
