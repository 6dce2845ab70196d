"""A language model as a PyTorch state dict, and the source of the module that it fits.

Layers that PyTorch has become its own modules, under the names of its word_language_model example.
The others become loops that are written out from their equations.
"""

import re
from itertools import count
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from rwlm.arrays import Floats
from rwlm.errors import import_extra
from rwlm.formats.exchange import Destination
from rwlm.formats.frameworks.translation import Translator, state_sizes, writing_with_words
from rwlm.formats.model_file import StoredModel
from rwlm.nn.cells import GRU, LSTM, RNN
from rwlm.nn.layer import Layer
from rwlm.nn.network import Network
from rwlm.nn.parameters import Parameter

_TEMPLATE = '''"""A language model exported by rwlm. It needs only PyTorch.

    model = Model()
    model.load_state_dict(weights)
    log_probs, state = model(words, state)

words      (T, B) ids. A text begins with END, the sentence end.
log_probs  (T, B, V), natural, of the word after each
state      (B, STATE_SIZE); None for zeros
"""

import torch
from torch import nn
from torch.nn import functional as F

END, UNKNOWN, STATE_SIZE = {end}, {unknown}, {state_size}


def run(rnn, x, state):
    """A module of PyTorch's, with its states side by side: layer by layer, c before h."""
    parts = state.unflatten(1, (rnn.num_layers, -1)).transpose(0, 1)
    if not isinstance(rnn, nn.LSTM):
        x, parts = rnn(x, parts.contiguous())
        return x, parts.transpose(0, 1).flatten(1)
    c, h = parts[..., : rnn.hidden_size], parts[..., rnn.hidden_size :]
    x, (h, c) = rnn(x, (h.contiguous(), c.contiguous()))
    return x, torch.cat([c, h], -1).transpose(0, 1).flatten(1)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
{members}

    def forward(self, words, state=None):
        x = self.encoder(words)
        if state is None:
            state = x.new_zeros(words.shape[1], STATE_SIZE)
{forward}
'''
_EXPRESSIONS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "above": "({} > {}).to(x.dtype)",
    "log_softmax": "{}.log_softmax(-1)",
}


def export_model(model: StoredModel, destination: Destination) -> None:
    path = Path(destination.path)
    plain = path.suffix == ".safetensors"
    torch = None if plain else import_extra("torch", "torch", "Writing other than .safetensors")
    module = _Module(model.network)
    source = _TEMPLATE.format(
        end=model.vocabulary.end_id,
        unknown=model.vocabulary.unknown_id,
        state_size=model.network.state_width,
        members="\n".join(f"        {line}" for line in module.members),
        forward="\n".join(f"        {line}" for line in module.lines),
    )
    beside = {path.with_name(re.sub(r"\W", "_", path.name) + ".py"): source.encode()}
    with writing_with_words(model, destination, beside) as temporary:
        if torch is None:
            temporary.write_bytes(save(module.weights, {"format": "pt"}))
        else:
            with temporary.open("wb") as stream:
                torch.save({k: torch.from_numpy(w) for k, w in module.weights.items()}, stream)


def _built_in(layer: Layer) -> tuple[str, str, dict[str, Floats]] | None:
    """If PyTorch has this layer: its class, its further arguments and its weights."""
    cell, own = layer.cell, {name: p.value for name, p in layer.parameters.items()}
    weights = {}
    if type(cell) is GRU:
        kind, arguments, inputs, states = "GRU", "", "from_input", "from_state"
    elif type(cell) is RNN and cell.input_weights and cell.activation in ("tanh", "relu"):
        kind, inputs, states = "RNN", "affine", "affine"
        arguments = f', nonlinearity="{cell.activation}"'
    elif type(cell) is LSTM and not (
        cell.peepholes or cell.cell_clip or cell.projection_clip or cell.projection >= cell.width
    ):
        kind, arguments, inputs, states = "LSTM", "", "gates", "gates"
        if cell.projection:
            arguments = f", proj_size={cell.projection}"
            weights["weight_hr"] = own["projection.recurrent"]
    else:
        return None
    weights |= {"weight_ih": own[f"{inputs}.input"], "weight_hh": own[f"{states}.recurrent"]}
    for name, linear in ("bias_ih", inputs), ("bias_hh", states):  # a shared bias goes in the first
        weights[name] = own.pop(f"{linear}.bias", np.zeros_like(weights["weight_ih"][:, 0])).copy()
    if type(cell) is LSTM:
        weights["bias_ih"][cell.width : 2 * cell.width] += cell.forget_bias
    return kind, arguments, weights


class _Module(Translator):
    """`members` and `lines` are the bodies of __init__ and forward."""

    def __init__(self, network: Network) -> None:
        self._numbers, self._indent = count(1), ""
        self.lines: list[str] = []
        output, (words, size) = network.output, network.embedding.shape
        self.members = [
            f"self.encoder = nn.Embedding({words}, {size})",
            f"self.decoder = nn.Linear({network.output_width}, {words})",
            *["self.decoder.weight = self.encoder.weight"] * network.tied,
        ]
        self.weights = {
            "encoder.weight": network.embedding.value,
            "decoder.weight": output.weight.value,
            "decoder.bias": output.bias.value if output.bias else np.zeros(words, np.float32),
        }
        self._names = {output.weight: "decoder.weight", output.bias: "decoder.bias"}

        layers, finals = network.layers, []
        if len({layer.cell for layer in layers}) == 1 and _built_in(layers[0]):
            finals.append(self._stack("rnn", layers, "state"))
        else:
            for number, layer in enumerate(layers, 1):
                own = network.state_columns[number - 1]
                state = f"state[:, {own.start}:{own.stop}]"
                if _built_in(layer):
                    finals.append(self._stack(f"rnn{number}", [layer], state))
                else:
                    finals += self._loop(layer, state)
        self._write(f"return {self.log_probs(network, 'x')}, {self.join(finals or ['state'])}")

    def _stack(self, name: str, layers: list[Layer], state: str) -> str:
        for index, (kind, arguments, weights) in enumerate(filter(None, map(_built_in, layers))):
            sizes = f"{layers[0].input_width}, {layers[0].cell.width}, {len(layers)}"
            member = f"self.{name} = nn.{kind}({sizes}{arguments})"
            self.weights |= {f"{name}.{part}_l{index}": value for part, value in weights.items()}
        self.members.append(member)
        self._write(f"x, {name}_state = run(self.{name}, x, {state})")
        return f"{name}_state"

    def _loop(self, layer: Layer, state: str) -> list[str]:
        inputs = self.project(layer, "x")
        if not layer.state_width:
            self._write(f"x = {self.step(layer, inputs, [])[0]}")
            return []
        states = self.split(self._let(state), state_sizes(layer))
        slices = {buffer: f"{name}_t" for buffer, name in inputs.items()}
        self._write("outputs = []")
        self._write(f"for ({', '.join(slices.values())},) in zip({', '.join(inputs.values())}):")
        self._indent = "    "
        *updated, output = self.step(layer, slices, states)
        self._write(f"outputs.append({output})")
        self._write(f"{', '.join(states)} = {', '.join(updated)}")
        self._indent = ""
        self._write("x = torch.stack(outputs)")
        return states

    def _write(self, line: str) -> None:
        self.lines.append(self._indent + line)

    def _let(self, expression: str, results: int = 1) -> str:
        names = ", ".join(f"v{next(self._numbers)}" for _ in range(results))
        self._write(f"{names} = {expression}")
        return names

    def constant(self, number: float) -> str:
        literal = repr(number) if np.isfinite(number) else f'float("{number}")'
        return f"x.new_tensor({literal})"

    def parameter(self, parameter: Parameter) -> str:
        if parameter not in self._names:
            self._names[parameter] = name = re.sub(r"\W", "_", parameter.name)
            self.members.append(f"self.{name} = nn.Parameter(torch.zeros({parameter.shape}))")
            self.weights[name] = parameter.value
        return f"self.{self._names[parameter]}"

    def apply(self, operation: str, *operands: str) -> str:
        if operation in _EXPRESSIONS:
            return self._let(_EXPRESSIONS[operation].format(*operands))
        return self._let(f"torch.{operation}({', '.join(operands)})")

    def product(self, x: str, weight: Parameter) -> str:
        return self._let(f"F.linear({x}, {self.parameter(weight)})")

    def split(self, x: str, sizes: list[int]) -> list[str]:
        if len(sizes) == 1:
            return [x]
        return self._let(f"{x}.split({sizes}, -1)", len(sizes)).split(", ")

    def join(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else self._let(f"torch.cat([{', '.join(parts)}], -1)")

    def broadcast(self, value: str, x: str, units: int) -> str:
        return self._let(f"{value}.expand(*{x}.shape[:-1], {units})")
