"""`rwlm import --from rwthlm` and `rwlm export --to rwthlm`."""

import logging
import math
import shlex
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import numpy as np

from rwlm.errors import FormatError, RwlmError, UsageError
from rwlm.formats.exchange import Destination, Source
from rwlm.formats.model_file import StoredModel
from rwlm.formats.rwthlm.names import ACTIVATIONS, Field, parse_name, spelled
from rwlm.formats.rwthlm.network import Header, Layout, read_network, write_network
from rwlm.formats.rwthlm.vocabulary import (
    BOUNDARY,
    WORD,
    Words,
    in_internal_order,
    read_vocabulary,
    write_vocabulary,
)
from rwlm.nn.cells import LSTM, RNN, Dense, History, PeepholeLSTM
from rwlm.nn.layer import Layer
from rwlm.nn.network import Network
from rwlm.text import UNKNOWN

# For a model that rwthlm has never trained: any development perplexity will be an improvement.
_FRESH = Header(epochs=0, learning_rate=0.001, best_perplexity=math.inf)
_log = logging.getLogger("rwlm")


def import_model(source: Source) -> StoredModel:
    if source.settings:
        raise UsageError(f"--set {min(source.settings)} does not apply to {source.path}")
    fields, size = parse_name(source.path), Path(source.path).stat().st_size
    boundary = source.end or BOUNDARY
    readings = read_vocabulary(source.vocab, boundary, source.encoding)
    layouts = [Layout(fields, words, bias) for words in readings for bias in (True, False)]
    layout = next((layout for layout in layouts if size in layout.sizes()), layouts[0])
    try:
        header, network, _ = read_network(source.path, layout)
    except FormatError as error:
        raise FormatError(str(error).replace("--map-sb", "--end")) from error
    if layout.words.doubt:
        _log.warning(f"{layout.words.doubt} It fits this network, so it is read as rwthlm read it.")
    vocabulary = layout.words.vocabulary(boundary, source.unknown or UNKNOWN)
    if source.unknown and source.unknown not in vocabulary:
        raise FormatError(f"{source.vocab}: does not list the unknown token {source.unknown!r}")
    if any(field.is_recurrent for field in fields):
        _log.info("If this network was trained with --feedforward, only `rwlm rwthlm` can run it.")
    return StoredModel(network, vocabulary, source.context, {"rwthlm": header._asdict()})


def export_model(model: StoredModel, destination: Destination) -> None:
    path, vocabulary_path = destination.claim(), destination.claim(".vocab")
    if model.tokeniser:
        _log.warning("rwthlm does not normalise or split words: give it text in the model's tokens")
    native, vocabulary = model.network, model.vocabulary
    fields, layers = _fields(native)
    with suppress(UsageError):  # a name without layers can still be given them
        if (named := parse_name(path)) != fields:
            raise RwlmError(
                f"{path}: rwthlm would read this name as {spelled(named)}",
                hint=f"The model is {spelled(fields)}: name the file lm-{spelled(fields)}.",
            )

    names = list(vocabulary.words)
    for word in filterfalse(WORD.fullmatch, names):
        raise RwlmError(
            f"rwthlm would split the word {word!r}",
            hint="Remove form feeds and vertical tabs from the text, and train again.",
        )
    if "rwthlm" not in model.notes and BOUNDARY not in vocabulary:
        names[vocabulary.end_id] = BOUNDARY
    sizes = native.architecture.class_sizes or (1,) * len(names)
    class_of = np.arange(len(sizes)).repeat(sizes)
    words = Words(*in_internal_order(dict(zip(names, class_of.tolist(), strict=True))))
    ids = {word: index for index, word in enumerate(names)}
    order = np.array([ids[word] for word in words.words])
    has_bias = any(p.name.endswith(("bias", "offset")) for p in native.parameters)
    has_bias |= any(getattr(layer.cell, "forget_bias", 0) for layer in native.layers)
    layout = Layout(fields, words, has_bias)

    network = layout.network()
    network.embedding.value[:] = native.embedding.value[order]
    for index, layer in layers.items():
        for name, parameter in layer.parameters.items():
            network.parameters[layout.prefix(index) + name].value[:] = parameter.value
        if isinstance(layer.cell, LSTM) and layer.cell.forget_bias:
            gates = network.parameters[f"{layout.prefix(index)}gates.bias"].value.reshape(4, -1)
            gates[1] += layer.cell.forget_bias
    class_order = np.array(list(dict.fromkeys(class_of[order].tolist())))
    for part, within in [("weight", native.output.weight), ("bias", native.output.bias)]:
        if within is not None:
            network.parameters[f"output.{part}"].value[:] = within.value[order]
            if native.architecture.class_sizes:
                top = f"output.class_{part}" if layout.has_classes else f"output.{part}"
                classes = native.parameters[f"output.class_{part}"].value
                network.parameters[top].value[:] = classes[class_order]

    header = Header(**model.notes["rwthlm"]) if "rwthlm" in model.notes else _FRESH
    write_network(path, layout, header, network, {})
    write_vocabulary(vocabulary_path, words)
    options = ["--vocab", str(vocabulary_path), "--word-wrapping", "verbatim"]
    options += ["--no-bias"] * (not has_bias)
    if names[vocabulary.end_id] != BOUNDARY:
        options += ["--map-sb", vocabulary.end]
    if vocabulary.unknown in vocabulary:
        options += ["--unk"] + ["--map-unk", vocabulary.unknown] * (vocabulary.unknown != UNKNOWN)
    needs = f"-{spelled(fields)} to end its name, and: {shlex.join(options)}"
    _log.info(f"Wrote {path}. rwthlm needs {needs}")


def _fields(network: Network) -> tuple[list[Field], dict[int, Layer]]:
    """The fields, and the layer that holds each one's weights. A bare embedding has none."""
    fields, layers = [Field("i", network.embedding.shape[1])], {}
    for number, layer in enumerate(network.layers, 1):
        cell, kind = layer.cell, _type(layer)
        on_word_vectors = fields == [Field("i", layer.input_width)]
        if isinstance(cell, History) and on_word_vectors and cell.width < 10:
            fields[0] = Field("i", layer.output_width, cell.width)
        elif kind and getattr(cell, "input_weights", True):
            layers[len(fields)] = layer
            fields.append(Field(kind, cell.width))
        elif kind and number == 1:
            fields[0], layers[0] = Field(kind, cell.width), layer
        else:
            raise RwlmError(
                f"rwthlm has nothing like {network.architecture.layers.split(',')[number]}",
                hint="It has LSTMs without projection or clipping, tanh and sigmoid RNNs, dense "
                "layers, and a history of up to 9 word vectors.",
            )
    return fields, layers


def _type(layer: Layer) -> str | None:
    cell = layer.cell
    if isinstance(cell, LSTM) and type(cell) in (LSTM, PeepholeLSTM):
        return None if cell.projection or cell.cell_clip else "m"
    if isinstance(cell, Dense) and type(cell) in (Dense, RNN):
        letters = "rR" if isinstance(cell, RNN) else "ilL"
        return next((kind for kind in letters if ACTIVATIONS[kind] == cell.activation), None)
    return None
