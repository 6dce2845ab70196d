"""The model that training starts from."""

import numpy as np

from rwlm.config import Config
from rwlm.formats.model_file import StoredModel
from rwlm.lm.tokeniser import Tokeniser
from rwlm.nn.network import Architecture, Network
from rwlm.training.corpus import Corpus
from rwlm.training.footprint import check_memory
from rwlm.training.recipe import Recipe, choose_recipe
from rwlm.training.words import choose_classes, choose_vocabulary
from rwlm.vocabulary import Vocabulary


def starting_model(
    config: Config, corpus: Corpus, tokeniser: Tokeniser
) -> tuple[StoredModel, Recipe]:
    """Also changes `corpus` to the model's word ids."""
    if tokeniser.subwords is None:
        vocabulary = choose_vocabulary(config, corpus)
    else:
        counts = dict.fromkeys(tokeniser.pieces(), 0) | corpus.word_counts()
        vocabulary = Vocabulary.from_counts(counts, min_count=0, unknown=config.unknown)
    corpus.recode(vocabulary)
    recipe = choose_recipe(config, len(corpus), len(vocabulary))
    sizes: tuple[int, ...] = ()
    if recipe.output == "classes":
        vocabulary, sizes = choose_classes(config, corpus, vocabulary)
        corpus.recode(vocabulary)
    network = Network(
        Architecture(recipe.layers, len(vocabulary), recipe.output, recipe.tie, sizes)
    )
    check_memory(network, recipe, corpus)
    network.parameters.initialise(np.random.default_rng(recipe.seed))
    network.output.start_from_unigram(corpus.counts)
    return StoredModel(network, vocabulary, recipe.context, tokeniser=tokeniser), recipe
