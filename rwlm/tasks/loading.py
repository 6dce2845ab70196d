"""Opening whatever a command is given as its MODEL."""

from dataclasses import dataclass

from rwlm.errors import FormatError
from rwlm.files import PathLike
from rwlm.formats.arpa import NotArpaError, read_arpa
from rwlm.formats.model_file import is_model_file, read_model
from rwlm.lm.base import LanguageModel
from rwlm.lm.mixture import mix_models
from rwlm.text import NotTextError


def open_model(path: PathLike, precision: str = "fast", encoding: str = "utf-8") -> LanguageModel:
    """An rwlm model or an ARPA file, told apart by content. `encoding` is the ARPA file's."""
    if is_model_file(path):
        return read_model(path).language_model(precision)
    try:
        return read_arpa(path, encoding)
    except NotArpaError as error:
        raise FormatError(
            f"{path}: is neither an rwlm model nor an ARPA file",
            hint="Check the order of the arguments: the model comes first.",
        ) from error
    except NotTextError as error:
        raise FormatError(
            f"{path}: is neither an rwlm model nor an ARPA file in {encoding}",
            hint="Other programs' models need `rwlm import`, and other encodings --encoding. "
            "An rwlm model cannot be compressed or come from a pipe.",
        ) from error


@dataclass(frozen=True)
class ModelChoice:
    """A model, or a linear ensemble of several, perhaps mixed with an n-gram model."""

    paths: tuple[PathLike, ...]
    weights: tuple[float, ...] | None = None  # equal if None
    precision: str = "fast"
    arpa: PathLike | None = None
    neural_weight: float = 0.5
    mix: str = "linear"

    def open(self, encoding: str = "utf-8") -> LanguageModel:
        members = [open_model(path, self.precision, encoding) for path in self.paths]
        model = mix_models(members, self.weights or [1.0] * len(members))
        if self.arpa is None:
            return model
        weights = self.neural_weight, 1 - self.neural_weight
        return mix_models([model, read_arpa(self.arpa, encoding)], weights, self.mix)
