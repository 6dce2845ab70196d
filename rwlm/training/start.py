"""The model that training starts from."""

import numpy as np

from rwlm.config import Config
from rwlm.formats.model_file import StoredModel
from rwlm.lm.tokeniser import Tokeniser
from rwlm.nn.network import Architecture, Network
from rwlm.nn.parameters import uniform
from rwlm.training import adapting
from rwlm.training.corpus import Corpus
from rwlm.training.footprint import check_memory
from rwlm.training.recipe import Recipe, choose_recipe
from rwlm.training.words import choose_classes, choose_vocabulary
from rwlm.vocabulary import Vocabulary


def starting_model(
    config: Config, corpus: Corpus, tokeniser: Tokeniser, old: StoredModel | None = None
) -> tuple[StoredModel, Recipe]:
    """`old` is the model of --init-from. Also changes `corpus` to the model's word ids."""
    if old:
        config = adapting.inherited_config(config, old)
        vocabulary = adapting.widened_vocabulary(config, corpus, old)
    elif tokeniser.subwords is None:
        vocabulary = choose_vocabulary(config, corpus)
    else:
        counts = dict.fromkeys(tokeniser.pieces(), 0) | corpus.word_counts()
        vocabulary = Vocabulary.from_counts(counts, min_count=0, unknown=config.unknown)
    corpus.recode(vocabulary)
    recipe = choose_recipe(config, len(corpus), len(vocabulary))

    words = len(vocabulary)
    if old:
        architecture = adapting.widened_architecture(old.network.architecture, words, recipe.output)
    else:
        sizes: tuple[int, ...] = ()
        if recipe.output == "classes":
            vocabulary, sizes = choose_classes(config, corpus, vocabulary)
            corpus.recode(vocabulary)
        architecture = Architecture(recipe.layers, words, recipe.output, recipe.tie, sizes)
    network = Network(architecture)
    check_memory(network, recipe, corpus)
    if old:
        adapting.inherit_weights(network, old.network, corpus, recipe.seed)
    elif config.init_range:
        rng, draw = np.random.default_rng(recipe.seed), uniform(config.init_range)
        for parameter in network.parameters:
            draw(rng, parameter.value)
    else:
        network.parameters.initialise(np.random.default_rng(recipe.seed))
        network.output.start_from_unigram(corpus.counts)
    return StoredModel(network, vocabulary, recipe.context, tokeniser=tokeniser), recipe
