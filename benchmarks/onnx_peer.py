"""ONNX Runtime scoring with int8 weights: python -m benchmarks.onnx_peer MODEL TEXT THREADS

It runs the weights of an rwlm LSTM model in its own fused layers, on batches sorted by length, with
no padding in the output layer. `error` is its worst word's distance from float32.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from benchmarks.harness import report
from benchmarks.torch_peer import padded_batches
from rwlm.formats.model_file import read_model
from rwlm.lm.scoring import encode_sentences, score_tokens
from rwlm.nn.network import Network
from rwlm.text import read_sentences


def build(network: Network) -> Any:
    def node(operation: str, inputs: str, output: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(operation, inputs.split(), [output], **attributes))

    def iofc(name: str) -> Any:  # ONNX's order of gates
        return np.concatenate(
            [np.split(network.parameters[name].value, 4)[k] for k in (0, 3, 1, 2)]
        )

    nodes: list[Any] = []
    constants = {name: network.parameters[name].value for name in ("embedding", "output.bias")}
    constants |= {"output": network.parameters["output.weight"].value.T, "one": np.array([1])}
    node("Gather", "embedding inputs", "x0")
    for k, layer in enumerate(network.layers, 1):
        bias = iofc(f"layer{k}.gates.bias")
        constants[f"w{k}"] = iofc(f"layer{k}.gates.input")[None]
        constants[f"u{k}"] = iofc(f"layer{k}.gates.recurrent")[None]
        constants[f"b{k}"] = np.concatenate([bias, 0 * bias])[None]
        node("LSTM", f"x{k - 1} w{k} u{k} b{k} lengths", f"y{k}", hidden_size=layer.output_width)
        node("Squeeze", f"y{k} one", f"x{k}")
    node("GatherND", f"x{len(network.layers)} real", "hidden")
    node("MatMul", "hidden output", "products")
    node("Add", "products output.bias", "logits")
    node("LogSoftmax", "logits", "distributions")
    node("GatherElements", "distributions targets", "log_probs", axis=1)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, [None, None])
        for name in ("inputs", "real", "targets")
    ] + [helper.make_tensor_value_info("lengths", TensorProto.INT32, [None])]
    outputs = [helper.make_tensor_value_info("log_probs", TensorProto.FLOAT, [None, 1])]
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "peer", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main(model_path: str, text: str, threads: str) -> None:
    stored, quantised = read_model(model_path), Path(model_path).with_suffix(".int8.onnx")
    if not quantised.exists():
        onnx.save(build(stored.network), quantised)
        quantize_dynamic(quantised, quantised, per_channel=True, weight_type=QuantType.QInt8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    session, end = onnxruntime.InferenceSession(quantised, options), stored.vocabulary.end_id
    sentences = sorted(read_sentences(text), key=len, reverse=True)
    ids = [[*stored.vocabulary.encode(words).tolist(), end] for words in sentences]

    def score() -> Any:
        results = []
        for batch in map(np.array, padded_batches(ids)):
            real = batch >= 0
            inputs = np.column_stack([np.full(len(batch), end), batch[:, :-1].clip(0)]).T
            feed = {
                "inputs": inputs,
                "real": np.argwhere(real)[:, ::-1],
                "targets": batch[real, None],
            }
            results += session.run(None, feed | {"lengths": real.sum(axis=1, dtype=np.int32)})
        return np.concatenate(results).ravel()

    exact, fast = (
        score_tokens(model, *encode_sentences(model, sentences))
        for model in map(stored.language_model, ("float32", "fast"))
    )
    errors = {"error": abs(score() - exact).max(), "rwlm_error": abs(fast - exact).max()}
    report(lambda: len(score()), **{name: float(error) for name, error in errors.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
