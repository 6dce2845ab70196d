"""What a run is to do: its texts, its starting model and its recipe."""

import copy
import zlib
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rwlm.config import Config
from rwlm.errors import FormatError
from rwlm.files import writing
from rwlm.formats.model_file import StoredModel, model_from_tensors, model_to_tensors, read_model
from rwlm.text import read_sentences
from rwlm.training.corpus import Corpus
from rwlm.training.ranks import Ranks
from rwlm.training.recipe import Recipe
from rwlm.training.start import starting_model
from rwlm.training.tokenising import choose_tokeniser, in_tokens

# Files count by their content, so that they may move. The rest may change between a run's parts.
_FILES = "train", "dev", "vocab", "classes", "subwords", "init_from"
_INCIDENTAL = "encoding", "threads", "checkpoint_minutes", "resume", "overwrite"


class Job(NamedTuple):
    """`settings` is all that must be the same for one process to continue another's work."""

    model: StoredModel
    recipe: Recipe
    corpus: Corpus
    dev: Corpus
    settings: dict[str, Any]


def input_files(config: Config) -> list[str]:
    return [*config.train, *filter(None, (getattr(config, name) for name in _FILES[1:]))]


def prepare_job(config: Config, folder: Path) -> Job:
    """`folder` has room for the encoded texts."""
    dev = read_texts((config.dev,), config, folder)  # first, since it is short
    corpus = read_texts(config.train, config, folder)
    checksums = {"training text": corpus.checksum, "dev text": dev.checksum}
    old = read_model(config.init_from) if config.init_from else None
    tokeniser = old.tokeniser if old else choose_tokeniser(config, corpus)
    corpus, dev = (in_tokens(text, tokeniser, folder) for text in (corpus, dev))
    model, recipe = starting_model(config, corpus, tokeniser, old)
    dev.recode(model.vocabulary)
    words = "\n".join(model.vocabulary.words) + str(model.network.architecture.class_sizes)
    checksums["vocabulary"] = zlib.crc32(words.encode())
    values = model.network.parameters.values
    checksums["starting model"] = zlib.crc32(values.data) if config.init_from else 0
    settings = {k: v for k, v in asdict(config).items() if k not in _FILES + _INCIDENTAL}
    return Job(model, recipe, corpus, dev, settings | asdict(recipe) | {"checksums": checksums})


def read_texts(texts: tuple[str, ...], config: Config, folder: Path | None = None) -> Corpus:
    sentences = chain.from_iterable(read_sentences(text, config.encoding) for text in texts)
    corpus = Corpus(sentences, folder)
    if not len(corpus):
        raise FormatError(f"{', '.join(texts)}: has no sentences", "Give it a sentence a line.")
    return corpus


def shared_job(job: Job | None, ranks: Ranks, ids: Path) -> Job:
    """Give every rank the first one's job. All map the text's ids from the new file `ids`."""

    def pack() -> tuple[Any, ...]:
        assert job is not None
        with writing(ids), ids.open("wb") as file:
            file.write(job.corpus.tokens.data)
        corpus = copy.copy(job.corpus)
        del corpus.tokens
        header, tensors = model_to_tensors(job.model)
        return ids, header, dict(tensors), job.recipe, corpus, job.dev, job.settings

    ids, header, tensors, recipe, corpus, dev, settings = ranks.on_first(pack)
    corpus.tokens = np.asarray(np.memmap(ids, np.int32, "r"))
    model = job.model if job else model_from_tensors(ids, header, tensors)
    return Job(model, recipe, corpus, dev, settings)


def differences(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Between two jobs' settings. One that an earlier rwlm did not have is no difference."""
    found = []
    for name, value in now.items():
        if (old := before.get(name, value)) == value:
            continue
        if name == "checksums":
            found += [f"the {what} differs" for what in value if old.get(what) != value[what]]
        else:
            old, value = ("not set" if v is None else v for v in (old, value))
            found.append(f"--{name.replace('_', '-')} was {old} and is now {value}")
    return found
