"""`--init-from`: a trained model with room for the words of a new text."""

from dataclasses import replace

import numpy as np

from rwlm.arrays import Doubles
from rwlm.config import Config
from rwlm.errors import UsageError
from rwlm.formats.model_file import StoredModel
from rwlm.nn.network import Architecture, Network
from rwlm.text import SENTENCE_END
from rwlm.training.corpus import Corpus
from rwlm.training.words import choose_vocabulary
from rwlm.vocabulary import Vocabulary

_SPREAD = 0.01  # of new word vectors around the mean of the old


def inherited_config(config: Config, old: StoredModel) -> Config:
    """`config` with the model's own shape filled in."""
    architecture = old.network.architecture
    by_class = architecture.output == "classes"
    conflicts = {
        "--layers": config.layers not in (None, architecture.layers),
        "--tie": config.tie not in (None, old.network.tied),
        "--output": config.output is not None and (config.output == "classes") != by_class,
        "word classes": config.classes or config.num_classes,
    }
    if found := [name for name, conflict in conflicts.items() if conflict]:
        raise UsageError(f"--init-from keeps that model's shape: drop {' and '.join(found)}")
    return replace(
        config,
        layers=architecture.layers,
        tie=old.network.tied,
        output="classes" if by_class else config.output,
        context=config.context or old.context,
        unknown=old.vocabulary.unknown,
    )


def widened_vocabulary(config: Config, corpus: Corpus, old: StoredModel) -> Vocabulary:
    """The old words keep their ids. The vocabulary options choose among the new ones."""
    known = old.vocabulary
    if old.tokeniser.subwords is not None:
        return known
    wanted = choose_vocabulary(config, corpus).words
    new = [word for word in wanted if word not in known and word != SENTENCE_END]
    return Vocabulary(known.words + new, known.end, known.unknown)


def widened_architecture(old: Architecture, words: int, output: str) -> Architecture:
    """In a class output, the new words form one new class."""
    new_class = (words - old.words,) if old.class_sizes and words > old.words else ()
    return replace(old, words=words, output=output, class_sizes=old.class_sizes + new_class)


def inherit_weights(network: Network, old: Network, corpus: Corpus, seed: int) -> None:
    """A new word starts as an average one, about as likely as it is in `corpus`."""
    rng = np.random.default_rng(seed)
    shares: Doubles = (corpus.counts[old.architecture.words :] + 0.5) / len(corpus)
    for parameter in network.parameters:
        before = old.parameters[parameter.name].value
        parameter.value[: len(before)] = before
        new = parameter.value[len(before) :]
        if not len(new):
            continue
        if new.ndim == 2:
            new[:] = before.mean(axis=0) + _SPREAD * rng.standard_normal(new.shape, np.float32)
        else:
            share = shares.sum() if parameter.name == "output.class_bias" else shares
            new[:] = np.logaddexp.reduce(before) + np.log(share)
    network.parameters.changed()
