"""A language model from converted recurrent layers, and the arrays that are left around them."""

import re
from collections.abc import Mapping

import numpy as np

from rwlm.arrays import Floats
from rwlm.errors import FormatError
from rwlm.formats.exchange import Source
from rwlm.formats.frameworks.tensors import Converted, Tensors
from rwlm.formats.frameworks.vocabulary import read_vocabulary
from rwlm.formats.model_file import StoredModel
from rwlm.nn.architecture import parse_cell
from rwlm.nn.network import Architecture, Network

_EMBEDDING = re.compile("emb|enc|lookup", re.IGNORECASE)


def assemble(
    source: Source, tensors: Tensors, layers: list[Converted], words_in_columns: bool = False
) -> StoredModel:
    """`words_in_columns`: the output's matrix is (H, V) wherever its shape allows that."""
    vocabulary = read_vocabulary(source)
    words, size = len(vocabulary), layers[0].input_width
    embedding, output, bias = _word_arrays(source, tensors, words)
    weights = {"embedding": tensors.take(embedding, words, size)}
    top = layers[-1].weights.get("projection.recurrent")
    width = layers[-1].width if top is None else len(top)
    if output and words_in_columns and tensors.shape(output) == (width, words):
        weights["output.weight"] = tensors.take(output, width, words).T
    elif output:
        weights["output.weight"] = tensors.take(output, words, width)
    elif width != size:
        raise tensors.error(f"has no output matrix of shape {(words, width)}")
    if bias:
        weights["output.bias"] = tensors.take(bias, words)
    tensors.refuse_the_rest()
    if output and np.array_equal(weights["output.weight"], weights["embedding"]):
        del weights["output.weight"]

    entries = [f"embed:{size}"]
    for number, layer in enumerate(layers, 1):
        parse_cell(layer.kind, layer.width, layer.settings)  # a setting's text is the user's
        entries.append(":".join([layer.kind, str(layer.width), *layer.settings]))
        weights |= {f"layer{number}.{name}": value for name, value in layer.weights.items()}
    tie = "output.weight" not in weights
    network = Network(Architecture(",".join(entries), words, tie=tie, output_bias=bool(bias)))
    check_fit(tensors, weights, {each.name: each.value for each in network.parameters})
    for parameter in network.parameters:
        parameter.value[...] = weights[parameter.name]
    return StoredModel(network, vocabulary, source.context)


def check_fit(tensors: Tensors, found: Mapping[str, Floats], needed: Mapping[str, Floats]) -> None:
    for name, value in needed.items():
        if name not in found:
            raise tensors.error(f"has nothing for {name}")
        if found[name].shape != value.shape:
            raise tensors.error(
                f"its layers do not form one stack: {name} is {found[name].shape}, "
                f"and the layer below needs {value.shape}"
            )


def _word_arrays(source: Source, tensors: Tensors, words: int) -> tuple[str, str, str]:
    """The names of the word vectors, the output's matrix and its bias. The last two may be ''."""
    by_word = {name: array.ndim for name, array in tensors.left.items() if words in array.shape}
    matrices, biases = ([name for name in by_word if by_word[name] == n] for n in (2, 1))
    if not matrices:
        shapes = ", ".join(
            f"{name} is {array.shape}" for name, array in [*tensors.left.items()][:4]
        )
        raise FormatError(
            f"{source.vocab}: has {words:,} words, and no matrix of {source.path} has a row for "
            f"each ({shapes or 'it has only recurrent layers'})",
            hint="List every word of the model, padding and special tokens included.",
        )
    if len(matrices) > 2 or len(biases) > 1:
        raise tensors.error(f"has more than word vectors and one softmax: {tensors.listing()}")
    bias = biases[0] if biases else ""
    if len(matrices) == 1:
        return matrices[0], "", bias

    # The output's matrix is named like its bias; failing that, word vectors have usual names.
    shared = max(_common_start(*matrices).rfind(mark) for mark in "./") + 1
    signs = [
        (-len(_common_start(name, bias)), bool(_EMBEDDING.search(name, shared)))
        for name in matrices
    ]
    if signs[0] == signs[1]:
        raise tensors.error(
            f"either {matrices[0]} or {matrices[1]} could be the word vectors",
            hint="Put `embedding` into the name of the one that is.",
        )
    embedding, output = matrices if signs[0] > signs[1] else matrices[::-1]
    return embedding, output, bias


def _common_start(first: str, second: str) -> str:
    while not second.startswith(first):
        first = first[:-1]
    return first
