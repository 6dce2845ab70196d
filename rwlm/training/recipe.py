"""The settings that the user left open, chosen to suit the text."""

import math
from dataclasses import dataclass, fields
from typing import Any

from rwlm.config import Config
from rwlm.nn.architecture import parse_layers

_MOST_TABLE_FLOATS = 2**26


@dataclass(frozen=True)
class Recipe:
    """Everything, besides the text and the words, that decides which model a run ends with."""

    layers: str
    output: str
    samples: int
    tie: bool | None
    context: str
    optimizer: str
    learning_rate: float
    word_rate_factor: float
    momentum: float
    weight_decay: float
    word_l2: float
    clip: float
    warmup: int
    decay_from: float
    dropout: float
    input_dropout: float
    weight_drop: float
    activation_penalty: float
    batch_size: int
    sequence_length: int
    epochs: int
    max_minutes: float | None  # if that ends the run sooner
    seed: int
    precision: str
    teach_unknown: bool  # let words seen once stand in for unknown ones, if the text has none

    def rate(self, step: int, progress: float) -> float:
        """The learning rate at a step (from 0), when a share `progress` of the run is done."""
        rising = min(1.0, (step + 1) / max(self.warmup, 1))
        falling = 1.0 if progress <= self.decay_from else (1 - progress) / (1 - self.decay_from)
        return self.learning_rate * rising * falling


def choose_recipe(config: Config, tokens: int, words: int) -> Recipe:
    """The rules are power laws through the Penn Treebank's recipes; docs/training.md has examples.

    They must not look at the machine, so that a run can be resumed on another.
    """
    millions, minutes = tokens / 1e6, config.max_minutes
    width = _within(384 * min(millions**0.15, millions**0.3), 128, 1024)
    epochs = int(_within(8 * millions**-0.5, 1, 4 if config.init_from else 20))
    if minutes:  # the size that learns most in that time; a small text may be finished sooner
        width, epochs = _within(370 * minutes**0.23, 64, 1.7 * width), 5 * epochs
    layers = config.layers or _layers(round(width / 64) * 64, words)
    embedding_width, cells = parse_layers(layers)
    width = max([embedding_width, *(cell.width for cell in cells)])
    passes: float = config.epochs or epochs
    if minutes:
        seconds_a_token = 3e-6 + 6e-11 * width**2 * len(cells)  # on two recent cores
        passes = min(passes, 60 * minutes / seconds_a_token / tokens)

    batch_size = config.batch_size or 2 ** round(math.log2(_within(32 * millions**0.35, 4, 256)))
    steps_an_epoch = math.ceil(tokens / (batch_size * config.sequence_length))
    adam = config.optimizer == "adamw"
    rate = min(2 / width, 0.01) if adam else 5 * (1 - (config.momentum or 0))
    rate = config.learning_rate or (rate / 4 if config.init_from else rate)
    # Weights fade over about 1.4 epochs, unless what they held at the start is to be kept.
    fading = _within(1 / (1.4 * steps_an_epoch * rate), 0.01, 1.0)
    if adam:  # a prior on the vectors, so it counts for less the more text there is
        word_l2 = 0.0 if config.init_from else float(f"{2.5 / tokens:.2g}")
    else:  # under SGD the two are the same thing
        word_l2 = config.weight_decay or 0.0
    # The more often the text is seen, the more noise it takes to keep it from being memorised.
    repetition = math.log2(max(passes, 1)) - 0.3 * math.log10(millions)
    repetition *= min(1, width / 128)  # a narrower model has little room to memorise
    by_class = config.classes or config.num_classes
    chosen: dict[str, Any] = {
        "layers": layers,
        "output": "classes" if by_class else "sampled" if words > 3000 else "full",
        "samples": 1024 if words < 50_000 else 2048,
        "tie": None,
        "context": "sentence",
        "learning_rate": rate,
        "word_rate_factor": 2.0 if adam else 1.0,
        "momentum": 0.9 if adam else 0.0,
        "weight_decay": round(fading, 3) if adam and not config.init_from else 0.0,
        "word_l2": word_l2,
        "dropout": round(_within(0.1 * repetition, 0, 0.55), 2),
        "weight_drop": round(_within(0.15 * (repetition - 2), 0, 0.5), 2),
        "activation_penalty": 0.0,
        "batch_size": batch_size,
        "epochs": epochs,
        "max_minutes": None,
        "teach_unknown": not (config.init_from or config.vocab or config.subwords),
    }
    if config.dropout is not None:  # whoever names a rate expects no other noise
        chosen["weight_drop"] = 0.0
    given = {field.name: getattr(config, field.name, None) for field in fields(Recipe)}
    chosen |= {name: value for name, value in given.items() if value is not None}
    chosen.setdefault("input_dropout", chosen["dropout"])
    return Recipe(**chosen)


def _layers(width: int, words: int) -> str:
    """One wide LSTM learns faster than two narrow ones. A huge vocabulary gets shorter vectors."""
    vectors = max(128, _MOST_TABLE_FLOATS // words // 64 * 64)
    if vectors >= width:
        return f"embed:{width},lstm:{width}"
    return f"embed:{vectors},lstm:{width},dense:{vectors}:activation=identity"


def _within(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)
