"""Writing a network's traced equations out in another framework's operations."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rwlm.files import replacing
from rwlm.formats.exchange import Destination
from rwlm.formats.model_file import StoredModel
from rwlm.kernels.equations import Place
from rwlm.nn.expression import Value, in_order
from rwlm.nn.layer import Layer
from rwlm.nn.network import Network
from rwlm.nn.outputs.classes import ClassOutput
from rwlm.nn.parameters import Parameter


class Translator(ABC):
    """Each method emits code and returns the name of its result, whose last axis is the units."""

    @abstractmethod
    def constant(self, number: float) -> str: ...

    @abstractmethod
    def parameter(self, parameter: Parameter) -> str: ...

    @abstractmethod
    def apply(self, operation: str, *operands: str) -> str:
        """One of `kernels.equations.OPERATIONS`, or log_softmax."""

    @abstractmethod
    def product(self, x: str, weight: Parameter) -> str:
        """x @ weight.T"""

    @abstractmethod
    def split(self, x: str, sizes: list[int]) -> list[str]: ...

    @abstractmethod
    def join(self, parts: list[str]) -> str: ...

    @abstractmethod
    def broadcast(self, value: str, x: str, units: int) -> str:
        """`value` with a row for each row of x, and this many units."""

    def affine(self, x: str, weight: Parameter, bias: Parameter | None) -> str:
        z = self.product(x, weight)
        return z if bias is None else self.apply("add", z, self.parameter(bias))

    def project(self, layer: Layer, x: str) -> dict[int, str]:
        """As `Layer.project`: what depends on the input alone, by buffer, for all steps at once."""
        named = layer.parameters
        return {0: x} | {
            buffer: self.affine(x, named[f"{name}.input"], named.get(f"{name}.bias"))
            for name, buffer, takes_input, *_ in layer.plan.linears
            if takes_input
        }

    def step(self, layer: Layer, inputs: dict[int, str], states: list[str]) -> list[str]:
        """One step from its slice of `project`'s results: the new states, and then the output."""
        plan, named = layer.plan, layer.parameters
        blocks = {0: [inputs[0]]} | {k: [s] for k, s in zip(plan.states, states, strict=True)}
        for index, buffer in enumerate(plan.buffers):
            if buffer.role == "vector":
                blocks[index] = [self.parameter(named[buffer.name])]
        names: dict[Value, str] = {}

        def evaluate(result: Value, units: int) -> str:
            order = in_order([result])
            for value in (value for value in order if value not in names):
                if isinstance(value.source, Place):
                    names[value] = blocks[value.source.buffer][value.source.block]
                elif isinstance(value.source, str):
                    names[value] = self.apply(value.source, *(names[v] for v in value.operands))
                else:
                    names[value] = self.constant(value.source)
            places = [value.source for value in order if isinstance(value.source, Place)]
            if any(place.row != "shared" and not place.scalar for place in places):
                return names[result]
            return self.broadcast(names[result], inputs[0], units)

        for name, index, takes_input, source, source_buffer, _ in plan.linears:
            z, buffer = inputs.get(index, ""), plan.buffers[index]
            if source:
                h = evaluate(source, plan.buffers[source_buffer].units)
                bias = None if takes_input else named.get(f"{name}.bias")
                recurrent = self.affine(h, named[f"{name}.recurrent"], bias)
                z = self.apply("add", z, recurrent) if takes_input else recurrent
            blocks[index] = self.split(z, [buffer.units] * buffer.blocks)
        updated = [plan.buffers[index] for index in plan.states]
        results = [evaluate(plan.updates[buffer.name], buffer.units) for buffer in updated]
        units = plan.buffers[plan.output].units
        return [*results, self.join([evaluate(part, units) for part in plan.outputs])]

    def log_probs(self, network: Network, x: str) -> str:
        output = network.output
        logits = self.affine(x, output.weight, output.bias)
        if not isinstance(output, ClassOutput):
            return self.apply("log_softmax", logits)
        class_logits = self.affine(x, output.classes.weight, output.classes.bias)
        classes = self.split(self.apply("log_softmax", class_logits), [1] * len(output.sizes))
        pairs = zip(self.split(logits, output.sizes.tolist()), classes, strict=True)
        return self.join([self.apply("add", self.apply("log_softmax", w), c) for w, c in pairs])


def state_sizes(layer: Layer) -> list[int]:
    return [columns.stop - columns.start for columns in layer.state_columns.values()]


@contextmanager
def writing_with_words(
    model: StoredModel, destination: Destination, others: dict[Path, bytes]
) -> Iterator[Path]:
    """A temporary path for the main file. With it appear `others`, and the model's words."""
    files = {
        destination.claim(".vocab"): "".join(f"{w}\n" for w in model.vocabulary.words).encode()
    }
    if model.tokeniser.subwords is not None:
        files[destination.claim(".spm")] = model.tokeniser.subwords
    files |= {destination.claim_path(path): content for path, content in others.items()}
    with ExitStack() as stack:
        for path, content in files.items():
            stack.enter_context(replacing(path)).write_bytes(content)
        yield stack.enter_context(replacing(destination.claim()))
    log = logging.getLogger("rwlm")
    log.info(f"Wrote {', '.join(map(str, [destination.path, *files]))}")
    if model.tokeniser:
        log.warning(
            f"It takes tokens: normalise the text as --normalise {model.tokeniser.rule} does"
            + (", and split it with the .spm file." if model.tokeniser.subwords else ".")
        )
