"""How rescoring weighs its scores, for lists and lattices alike.

In natural logs, higher being better:

    total = acoustic + lm_scale * mix(neural, old LM) + word_penalty * words
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from rwlm.arrays import Doubles, Flags
from rwlm.errors import FormatError, UsageError
from rwlm.files import PathLike
from rwlm.lm.base import LanguageModel
from rwlm.text import read_toml

MIXES = ("log-linear", "linear")
# Option names, which are also the keys of a weights file, and the fields that they set.
_FIELDS = {
    "lm-scale": "lm_scale",
    "word-penalty": "word_penalty",
    "lambda": "neural_weight",
    "mix": "mix",
    "unknown-penalty": "unknown_penalty",
}

# The fields of `Weights` that the user set. The defaults of the others depend on the input.
Chosen: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Weights:
    """The defaults suit a decoder that keeps unscaled acoustic scores apart from its LM's."""

    lm_scale: float = 10.0
    word_penalty: float = 0.0
    neural_weight: float = 0.75
    mix: str = "log-linear"
    # The unknown token stands for every missing word at once, and is often more probable than
    # most real words. One word gets a ten-millionth of that, as in Kaldi's recipes.
    unknown_penalty: float = round(math.log(1e-7), 3)

    def __post_init__(self) -> None:
        for name, field in _FIELDS.items():
            value = getattr(self, field)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if field != "mix" and not (is_number and abs(value) < 1e30):
                raise UsageError(f"{name} must be a finite number below 1e30, not {value!r:.40}")
        if self.mix not in MIXES:
            raise UsageError(f"mix must be {' or '.join(MIXES)}, not {self.mix!r}")
        if not 0 <= self.neural_weight <= 1:
            raise UsageError(f"lambda must lie between 0 and 1, not {self.neural_weight}")
        if self.lm_scale < 0:
            raise UsageError(f"lm-scale must not be negative, but is {self.lm_scale}")
        if self.unknown_penalty > 0:
            raise UsageError(
                f"unknown-penalty must not be positive, but is {self.unknown_penalty}",
                hint="It is added to the log probability of each unknown word.",
            )

    def mixed(self, neural: Doubles, old: Doubles) -> Doubles:
        """Mix log probabilities. A linear mix needs those of single words, not of sentences."""
        share = self.neural_weight
        if self.mix == "linear" and 0 < share < 1:
            return np.logaddexp(neural + math.log(share), old + math.log1p(-share))
        return share * neural + (1 - share) * old

    def by_option(self) -> dict[str, Any]:
        return {name: getattr(self, field) for name, field in _FIELDS.items()}

    def as_toml(self) -> str:
        return "".join(
            f'{name} = "{value}"\n' if isinstance(value, str) else f"{name} = {float(value)}\n"
            for name, value in self.by_option().items()
        )

    def __str__(self) -> str:
        return " ".join(f"--{name} {value}" for name, value in self.by_option().items())


def settle_weights(chosen: Chosen, *, has_old_lm: bool, end_to_end: bool = False) -> Weights:
    """Fill in what the user left open.

    `end_to_end` marks a decoder's single score that is already a log posterior of the text, as
    from Whisper or a translation model. An LM is then only a small correction.
    """
    weights = replace(Weights(neural_weight=0.75 if has_old_lm else 1.0), **chosen)
    if end_to_end and "lm_scale" not in chosen:
        # Each word costs log probability, so without a bonus the shortest hypothesis would gain.
        bonus = {"lm_scale": 0.3, "word_penalty": 1.0 * weights.neural_weight}
        return replace(weights, **{**bonus, **chosen})
    return weights


def unknown_words(model: LanguageModel, words: Sequence[str]) -> Flags:
    """Which words have `unknown_penalty` added to the log probability that `model` gives them.

    These are the words that it lacks, and the unknown token itself if the decoder wrote that.
    """
    unknown = {word for word in set(words) if not model.knows(word)} | {model.vocabulary.unknown}
    return np.fromiter(map(unknown.__contains__, words), np.bool_, len(words))


def choose_weights(path: PathLike | None, **options: Any) -> Chosen:
    """What the weights file sets, overridden by the options that are not None."""
    given = {field: value for field, value in options.items() if value is not None}
    Weights(**given)
    return given if path is None else {**read_weights(path), **given}


def read_weights(path: PathLike) -> Chosen:
    table = read_toml(path, FormatError, "lm-scale = 9.5")
    chosen = {}
    for key, value in table.items():
        if (field := _FIELDS.get(key.replace("_", "-"))) is None:
            raise FormatError(
                f"{path}: {key!r} is not a weight", hint=f"The keys are: {', '.join(_FIELDS)}."
            )
        chosen[field] = value
    if not chosen:
        raise FormatError(f"{path}: sets no weight", hint="Write the file with `rwlm tune`.")
    try:
        Weights(**chosen)
    except UsageError as error:
        raise FormatError(f"{path}: {error}") from error
    return chosen
