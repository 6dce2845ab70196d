"""The settings of a training run: one list for the command line, TOML files and Python."""

import difflib
import math
import os
from dataclasses import Field, dataclass, field, fields
from typing import Any

from rwlm.errors import UsageError
from rwlm.files import PathLike
from rwlm.text import SENTENCE_END, SENTENCE_START, UNKNOWN, read_toml


def _option(kind: Any, text: str, default: Any = None, **limits: float) -> Any:
    """`kind` is a type, a tuple of choices, or for a string its name in the help.

    `limits` are `least`, `most`, `above` and `below`. A default of None is chosen to suit the text.
    """
    return field(default=default, metadata={"kind": kind, "help": text, **limits})


@dataclass(frozen=True)
class Config:
    train: tuple[str, ...] = _option("TEXT", "Training text, a sentence a line. Repeatable.", ())
    dev: str = _option("TEXT", "Held-out text. The model that scores best on it is kept.", "")
    encoding: str = _option("NAME", "Encoding of the text that is read.", "utf-8")

    vocab: str | None = _option("FILE", "The words to know, one a line.")
    max_words: int | None = _option(int, "Keep only this many of the most frequent words.", least=3)
    min_count: int = _option(int, "Keep only words seen this often.", 1, least=1)
    unknown: str = _option("WORD", "The token that stands for unknown words.", UNKNOWN)
    normalise: str | None = _option(
        ("none", "lower", "plain"), "Applied to all text. 'plain' drops case and punctuation."
    )
    subwords: str | None = _option(
        "N|FILE", "Learn N subwords, or use this SentencePiece model. No word is then unknown."
    )
    classes: str | None = _option("FILE", "Word classes, for the class output.")
    class_format: str | None = _option(
        ("word-class", "brown", "srilm"), "The format of --classes, if it could be read two ways."
    )
    num_classes: int | None = _option(int, "Learn this many word classes.", least=1)

    layers: str | None = _option("LIST", "Bottom to top, such as embed:200,lstm:200,lstm:200.")
    output: str | None = _option(
        ("full", "classes", "sampled"), "A sampled model is evaluated with its full softmax."
    )
    samples: int | None = _option(int, "Words in each sample of --output sampled.", least=1)
    tie: bool | None = _option(
        bool, "Share input and output word vectors. By default, if they fit."
    )
    context: str | None = _option(
        ("sentence", "stream"), "Reset the state at each sentence (the default), or carry it on."
    )

    optimizer: str = _option(("adamw", "sgd"), "The update rule.", "adamw")
    learning_rate: float | None = _option(
        float, "Peak rate, for the mean loss of a token.", above=0
    )
    word_rate_factor: float | None = _option(
        float, "How many times higher the rate of word vectors is.", above=0
    )
    momentum: float | None = _option(float, "For AdamW this is beta1.", least=0, below=1)
    weight_decay: float | None = _option(float, "Decoupled, and scaled by the rate.", least=0)
    word_l2: float | None = _option(
        float, "L2 penalty on word vectors, which take it in place of weight decay.", least=0
    )
    clip: float = _option(float, "Largest norm of the gradient; 0 for no limit.", 1.0, least=0)
    warmup: int = _option(int, "Steps over which the rate rises from zero.", 50, least=0)
    decay_from: float = _option(
        float, "Share of the run after which the rate falls linearly to 0.", 0.3, least=0, most=1
    )
    dropout: float | None = _option(float, "On each layer's input and output.", least=0, below=1)
    input_dropout: float | None = _option(float, "On word vectors, if different.", least=0, below=1)
    weight_drop: float | None = _option(float, "Dropout on recurrent weights.", least=0, below=1)
    activation_penalty: float | None = _option(
        float,
        "On the top layer's mean square output, and half of it on that of its changes.",
        least=0,
    )

    batch_size: int | None = _option(int, "Rows of text trained on side by side.", least=1)
    sequence_length: int = _option(int, "Words of each row in one update.", 32, least=1)
    epochs: int | None = _option(int, "Passes over the text.", least=1)
    max_minutes: float | None = _option(float, "Fit the whole schedule into this time.", above=0)
    validate_every: int | None = _option(
        int, "Tokens between validations within an epoch; by default ten million.", least=1
    )
    checkpoint_minutes: float = _option(float, "Most time between checkpoints.", 10.0, above=0)
    seed: int = _option(int, "With the thread count, it decides the model.", 1, least=0)
    precision: str = _option(("fast", "float32"), "'fast' multiplies integers.", "fast")
    threads: int | None = _option(int, "By default the usable cores, up to 16.", least=1)

    init_range: float | None = _option(
        float, "Draw every weight and bias uniformly within plus or minus this.", above=0
    )
    init_from: str | None = _option(
        "MODEL", "Adapt this model, and add the text's new words to it."
    )
    resume: bool = _option(bool, "Continue from MODEL's checkpoint.", False)
    overwrite: bool = _option(bool, "Replace an existing MODEL.", False)

    def __post_init__(self) -> None:
        if self.unknown.split() != [self.unknown] or self.unknown in (SENTENCE_START, SENTENCE_END):
            raise UsageError(
                f"unknown must be one word, other than <s> and </s>, not {self.unknown!r}"
            )


def make_config(path: PathLike | None = None, **options: Any) -> Config:
    """The settings in the TOML file at `path`, if any, under the options that are not None."""
    settings = {}
    if path is not None:
        settings = _checked(read_toml(path, UsageError, 'output = "full"'), f"{path}: ")
    given = _checked(options, "")
    # The options win also over what the file implies about the output.
    if given.keys() & {"classes", "num_classes"} or given.get("output", "classes") != "classes":
        settings = {
            k: v for k, v in settings.items() if k not in ("output", "classes", "num_classes")
        }
    config = Config(**settings | given)
    if not config.train or not config.dev:
        raise UsageError("training needs --train TEXT and --dev TEXT")
    if config.resume and config.overwrite:
        raise UsageError("--resume and --overwrite contradict each other; pass one")
    if config.init_range and config.init_from:
        raise UsageError("--init-range and --init-from contradict each other; pass one")
    if config.classes and config.num_classes:
        raise UsageError("--classes and --num-classes contradict each other; pass one")
    if (config.classes or config.num_classes) and config.output not in (None, "classes"):
        raise UsageError(f"--output {config.output} has no use for word classes")
    if config.subwords and (config.vocab or config.max_words or config.min_count > 1):
        raise UsageError("--subwords sets the vocabulary: drop --vocab, --max-words, --min-count")
    if config.init_from and (config.normalise or config.subwords):
        raise UsageError("--init-from keeps that model's tokens: drop --normalise and --subwords")
    return config


def _checked(settings: dict[str, Any], where: str) -> dict[str, Any]:
    known = {option.name: option for option in fields(Config)}
    checked = {}
    for key, value in settings.items():
        name = key.replace("-", "_")
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            hint = (
                f"Did you mean {close[0].replace('_', '-')}?" if close else "See rwlm train --help."
            )
            raise UsageError(f"{where}there is no setting {key!r}", hint)
        if name == "train" and value is not None:
            texts = value if isinstance(value, list | tuple) else [value]
            if texts:
                checked[name] = tuple(_value(known[name], text, where) for text in texts)
        elif value is not None:
            checked[name] = _value(known[name], value, where)
    return checked


def _value(option: Field[Any], value: Any, where: str) -> Any:
    kind, limits = option.metadata["kind"], option.metadata
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = str(value) if option.name == "subwords" and type(value) is int else value
    if isinstance(kind, tuple):
        valid, expected = value in kind, " or ".join(kind)
    elif kind is int or kind is float:
        bounds = {"least": "at least", "most": "at most", "above": "above", "below": "below"}
        expected = "a whole number, " if kind is int else "a number, "
        expected += " and ".join(
            f"{text} {limits[key]}" for key, text in bounds.items() if key in limits
        )
        valid = (
            isinstance(value, kind | int)
            and not isinstance(value, bool)
            and abs(value) < (2**63 if kind is int else 1e300)
            and limits.get("least", -math.inf) <= value <= limits.get("most", math.inf)
            and limits.get("above", -math.inf) < value < limits.get("below", math.inf)
        )
        value = kind(value) if valid else value
    else:
        valid = isinstance(value, bool if kind is bool else str)
        expected = "true or false" if kind is bool else "a string"
    if not valid:
        raise UsageError(
            f"{where}{option.name.replace('_', '-')} must be {expected}, not {value!r}"
        )
    return value
