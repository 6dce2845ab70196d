"""A language model's network: word vectors, a stack of layers and an output."""

from dataclasses import dataclass

import numpy as np

from rwlm.errors import UsageError
from rwlm.nn.architecture import parse_layers
from rwlm.nn.layer import Layer
from rwlm.nn.outputs.base import Output
from rwlm.nn.outputs.classes import ClassOutput
from rwlm.nn.outputs.full import FullOutput
from rwlm.nn.outputs.sampled import SampledOutput
from rwlm.nn.parameters import Parameters, constant, uniform

WORD_VECTORS = uniform(0.05 * 3**0.5)  # a standard deviation of 0.05


@dataclass(frozen=True)
class Architecture:
    """All that decides the shapes of a network. `tie` of None ties where the widths allow it."""

    layers: str
    words: int
    output: str = "full"
    tie: bool | None = False
    class_sizes: tuple[int, ...] = ()
    output_bias: bool = True


class Network:
    """Its parameters start at zero, and are named `embedding`, `layerI.*` (from 1) and `output.*`.

    A state is one row of `state_width` numbers, of which layer i owns `state_columns[i]`.
    """

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.parameters = parameters = Parameters()
        width, cells = parse_layers(architecture.layers)
        shape = architecture.words, width
        self.embedding = parameters.add("embedding", shape, WORD_VECTORS, is_table=True)
        self.layers: list[Layer] = []
        self.state_columns: list[slice] = []
        self.state_width = 0
        for number, cell in enumerate(cells, 1):
            layer = Layer(cell, width, parameters, f"layer{number}.")
            self.layers.append(layer)
            self.state_columns.append(slice(self.state_width, self.state_width + layer.state_width))
            self.state_width += layer.state_width
            width = layer.output_width
        self.output_width = width
        # How many layers at the bottom see nothing but the current word
        self.stateless_layers = sum(columns.stop == 0 for columns in self.state_columns)
        self.output = self._output()
        self.tied = self.output.weight is self.embedding
        self.embedding.is_compact = True
        self.output.weight.is_compact = architecture.output == "sampled"
        parameters.allocate()

    def _output(self) -> Output:
        architecture, add, width = self.architecture, self.parameters.add, self.output_width
        fits = width == self.embedding.shape[1]
        if architecture.tie and not fits:
            raise UsageError(
                f"word vectors of width {self.embedding.shape[1]} cannot be tied to a top layer "
                f"of width {width}",
                hint="Make the two widths equal, or pass --no-tie.",
            )
        weight = self.embedding
        if architecture.tie is False or not fits:
            weight = add("output.weight", (architecture.words, width), WORD_VECTORS, is_table=True)
        biased = architecture.output_bias
        bias = add("output.bias", (architecture.words,), constant(0)) if biased else None
        if architecture.output != "classes":
            return {"full": FullOutput, "sampled": SampledOutput}[architecture.output](weight, bias)
        sizes = np.array(architecture.class_sizes)
        classes = FullOutput(
            add("output.class_weight", (len(sizes), width), WORD_VECTORS),
            add("output.class_bias", (len(sizes),), constant(0)) if biased else None,
        )
        return ClassOutput(weight, bias, classes, sizes)
