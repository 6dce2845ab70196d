"""The settings that the user left open, chosen to suit the text."""

from dataclasses import dataclass, fields
from typing import Any

from rwlm.config import Config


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
    clip: float
    warmup: int
    decay_from: float
    dropout: float
    dropout_mask: str
    input_dropout: float
    weight_drop: float
    word_dropout: float
    batch_size: int
    sequence_length: int
    epochs: int | None  # None: as many as fit into `max_minutes`
    max_minutes: float | None
    seed: int
    precision: str
    teach_unknown: bool  # let words seen once stand in for unknown ones, if the text has none

    def rate(self, step: int, progress: float) -> float:
        """The learning rate at a step (from 0), when a share `progress` of the run is done."""
        rising = min(1.0, (step + 1) / max(self.warmup, 1))
        falling = 1.0 if progress <= self.decay_from else (1 - progress) / (1 - self.decay_from)
        return self.learning_rate * rising * falling


def choose_recipe(config: Config, tokens: int, words: int) -> Recipe:
    given = {field.name: getattr(config, field.name, None) for field in fields(Recipe)}
    adam = config.optimizer == "adamw"
    chosen: dict[str, Any] = {
        "layers": "embed:256,lstm:256",
        "output": "classes"
        if config.classes or config.num_classes
        else "sampled"
        if words > 4000
        else "full",
        "samples": 512,
        "tie": None,
        "context": "sentence",
        "learning_rate": 0.01 if adam else 10.0,
        "word_rate_factor": 3.0 if adam else 1.0,
        "momentum": 0.9 if adam else 0.0,
        "weight_decay": 0.1 if adam else 0.0,
        "dropout": 0.1,
        "weight_drop": 0.0,
        "word_dropout": 0.0,
        "batch_size": 32,
        "epochs": None if config.max_minutes else 4,
        "max_minutes": None,
        "teach_unknown": not (config.init_from or config.vocab or config.subwords),
    }
    chosen |= {name: value for name, value in given.items() if value is not None}
    chosen.setdefault("input_dropout", chosen["dropout"])
    return Recipe(**chosen)
