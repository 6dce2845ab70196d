"""A model as one self-contained file. docs/formats.md describes it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rwlm.errors import FormatError, UsageError
from rwlm.files import PathLike
from rwlm.formats.container import Tensors, is_container, read_container, write_container
from rwlm.lm.base import LanguageModel
from rwlm.lm.calibration import calibrated
from rwlm.lm.tokenised import Tokenised
from rwlm.lm.tokeniser import Tokeniser
from rwlm.nn.network import Architecture, Network
from rwlm.vocabulary import Vocabulary

VERSION = 1


@dataclass
class StoredModel:
    """`notes` is what JSON can hold: how the model was made, for people and never for scoring."""

    network: Network
    vocabulary: Vocabulary
    context: str = "sentence"
    notes: dict[str, Any] = field(default_factory=dict)
    tokeniser: Tokeniser = field(default_factory=Tokeniser)

    def language_model(self, precision: str = "fast") -> LanguageModel:
        model = calibrated(self.network, self.vocabulary, self.context, precision)
        return Tokenised(model, self.tokeniser) if self.tokeniser else model


def is_model_file(path: PathLike) -> bool:
    return Path(path).is_file() and is_container(path)


def write_model(path: PathLike, model: StoredModel) -> None:
    write_container(path, "model", VERSION, *model_to_tensors(model))


def read_model(path: PathLike) -> StoredModel:
    return model_from_tensors(path, *read_container(path, "model", VERSION, copies=2))


def model_to_tensors(model: StoredModel) -> tuple[dict[str, Any], Tensors]:
    network, vocabulary = model.network, model.vocabulary
    architecture = network.architecture
    header = {
        "layers": architecture.layers,
        "output": architecture.output,
        "tie": network.tied,
        "output_bias": architecture.output_bias,
        "end": vocabulary.end,
        "unknown": vocabulary.unknown,
        "context": model.context,
        "normalise": model.tokeniser.rule,
        "notes": model.notes,
    }
    tensors: dict[str, Any] = {parameter.name: parameter.value for parameter in network.parameters}
    tensors["vocabulary"] = np.frombuffer("\n".join(vocabulary.words).encode(), np.uint8)
    if architecture.class_sizes:
        tensors["class_sizes"] = np.array(architecture.class_sizes, np.int64)
    if model.tokeniser.subwords is not None:
        tensors["subwords"] = np.frombuffer(model.tokeniser.subwords, np.uint8)
    return header, tensors


def model_from_tensors(
    path: PathLike, header: dict[str, Any], tensors: dict[str, Any]
) -> StoredModel:
    """Takes the model's tensors out of `tensors`. Checks all that kernels will rely on."""
    try:
        words = tensors.pop("vocabulary").tobytes().decode().split("\n")
        vocabulary = Vocabulary(words, header["end"], header["unknown"])
        sizes = tuple(map(int, tensors.pop("class_sizes", ())))
        if header["output"] == "classes" and (sum(sizes) != len(words) or min(sizes) < 1):
            raise ValueError("its classes do not cover its words")
        network = Network(
            Architecture(
                header["layers"],
                len(words),
                header["output"],
                header["tie"],
                sizes,
                header["output_bias"],
            )
        )
        for parameter in network.parameters:
            tensor = tensors.pop(parameter.name)
            extremes = tensor.min(), tensor.max()
            if tensor.shape != parameter.shape or not np.isfinite(extremes).all():
                raise ValueError(f"{parameter.name} is not {parameter.shape} finite numbers")
            parameter.value[...] = tensor
        subwords = tensors.pop("subwords").tobytes() if "subwords" in tensors else None
        tokeniser = Tokeniser(header.get("normalise", "none"), subwords, vocabulary.unknown)
        return StoredModel(network, vocabulary, header["context"], header["notes"], tokeniser)
    except UsageError as error:
        raise FormatError(
            f"{path}: {error}",
            hint="A cell of your own must be defined before its model is loaded.",
        ) from error
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise FormatError(f"{path}: the model is inconsistent: {error}") from error
