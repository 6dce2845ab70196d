"""A language model as an ONNX graph with explicit state.

inputs   words (T, B) int64, state (B, S)
outputs  log_probs (T, B, V) of the word after each, next_state (B, S)
"""

from itertools import count
from typing import Any

import numpy as np

from rwlm.errors import RwlmError, import_extra
from rwlm.formats.exchange import Destination
from rwlm.formats.frameworks.translation import Translator, state_sizes, writing_with_words
from rwlm.formats.model_file import StoredModel
from rwlm.nn.layer import Layer
from rwlm.nn.network import Network
from rwlm.nn.parameters import Parameter

_OPSET, _IR_VERSION = 17, 8
_LARGEST = 2**31 - 2**24  # bytes of weights that leave room in a protobuf message
_OPERATORS = {"maximum": "Max", "minimum": "Min", "log_softmax": "LogSoftmax"}


def export_model(model: StoredModel, destination: Destination) -> None:
    onnx, network = import_extra("onnx", "onnx", "Export to ONNX"), model.network
    if 4 * (network.parameters.size + network.tied * network.embedding.value.size) > _LARGEST:
        raise RwlmError("an ONNX file holds at most 2 GB of weights", "Export it to PyTorch.")
    proto = onnx.helper.make_model(
        _Graph(onnx).of(network),
        producer_name="rwlm",
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
    )
    facts = {
        "layers": network.architecture.layers,
        "context": model.context,
        "end_id": str(model.vocabulary.end_id),
        "unknown_id": str(model.vocabulary.unknown_id),
    }
    onnx.helper.set_model_props(proto, facts)
    with writing_with_words(model, destination, {}) as temporary:
        temporary.write_bytes(proto.SerializeToString())


class _Graph(Translator):
    def __init__(self, onnx: Any) -> None:
        self._onnx, self._numbers = onnx, count()
        self._nodes: list[Any] = []
        self._stored: dict[str, Any] = {}

    def of(self, network: Network) -> Any:
        x = self._node("Gather", self.parameter(network.embedding), "words")
        sizes = [size for layer in network.layers for size in state_sizes(layer)]
        parts, finals = iter(self.split("state", sizes) if sizes else []), []
        for layer in network.layers:
            inputs, states = self.project(layer, x), [next(parts) for _ in layer.plan.states]
            *states, x = (
                self._scan(layer, inputs, states) if states else self.step(layer, inputs, [])
            )
            finals += states
        results = {
            "log_probs": self.log_probs(network, x),
            "next_state": self.join(finals) if finals else "state",
        }
        helper, state = self._onnx.helper, ["B", network.state_width]
        self._nodes += [helper.make_node("Identity", [v], [name]) for name, v in results.items()]
        words = helper.make_tensor_value_info("words", self._onnx.TensorProto.INT64, ["T", "B"])
        log_probs = self._floats("log_probs", ["T", "B", network.architecture.words])
        return helper.make_graph(
            self._nodes,
            "rwlm",
            [words, self._floats("state", state)],
            [log_probs, self._floats("next_state", state)],
            list(self._stored.values()),
        )

    def _scan(self, layer: Layer, inputs: dict[int, str], states: list[str]) -> list[str]:
        outer, self._nodes = self._nodes, []
        before, slices = self._names(len(states)), self._names(len(inputs))
        after = self.step(layer, dict(zip(inputs, slices, strict=True)), before)
        after = [self._node("Identity", name) for name in after]  # each output must be distinct
        ends = ([self._floats(name) for name in names] for names in (before + slices, after))
        body = self._onnx.helper.make_graph(self._nodes, self._names(1)[0], *ends)
        self._nodes = outer
        arguments = [*states, *inputs.values()]
        return self._emit("Scan", arguments, len(after), body=body, num_scan_inputs=len(inputs))

    def _floats(self, name: str, shape: list[Any] | None = None) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._onnx.TensorProto.FLOAT, shape)

    def _names(self, number: int) -> list[str]:
        return [f"v{next(self._numbers)}" for _ in range(number)]

    def _emit(self, operator: str, inputs: list[str], outputs: int, **fields: Any) -> list[str]:
        names = self._names(outputs)
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, names, **fields))
        return names

    def _node(self, operator: str, *inputs: str, **fields: Any) -> str:
        return self._emit(operator, list(inputs), 1, **fields)[0]

    def _store(self, name: str, array: Any) -> str:
        if name not in self._stored:
            self._stored[name] = self._onnx.numpy_helper.from_array(array, name)
        return name

    def _integers(self, numbers: list[int]) -> str:
        return self._store(self._names(1)[0], np.array(numbers, np.int64))

    def constant(self, number: float) -> str:
        return self._store(f"constant {number}", np.array(number, np.float32))

    def parameter(self, parameter: Parameter) -> str:
        return self._store(parameter.name, parameter.value)

    def apply(self, operation: str, *operands: str) -> str:
        if operation == "above":
            greater = self._node("Greater", *operands)
            return self._node("Cast", greater, to=self._onnx.TensorProto.FLOAT)
        return self._node(_OPERATORS.get(operation, operation.title()), *operands)

    def product(self, x: str, weight: Parameter) -> str:
        return self._node("MatMul", x, self._store(f"{weight.name}.T", weight.value.T))

    def split(self, x: str, sizes: list[int]) -> list[str]:
        if len(sizes) == 1:
            return [x]
        return self._emit("Split", [x, self._integers(sizes)], len(sizes), axis=-1)

    def join(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else self._node("Concat", *parts, axis=-1)

    def broadcast(self, value: str, x: str, units: int) -> str:
        shape = self._node(
            "Concat", self._node("Shape", x, end=-1), self._integers([units]), axis=0
        )
        return self._node("Expand", value, shape)
