"""The memory that training will take, estimated before any of it is taken."""

import logging

from rwlm.memory import require_memory, show_bytes
from rwlm.nn.network import Network
from rwlm.training.corpus import Corpus
from rwlm.training.ranks import world
from rwlm.training.recipe import Recipe

_WORKING_BYTES = 150e6  # compiled kernels, and the bounded blocks of validation
_SENTENCE_BYTES = 40  # for shuffling


def check_memory(network: Network, recipe: Recipe, corpus: Corpus) -> None:
    """To be called while the network's weights are still unwritten, and so take no memory."""
    ranks = world()
    size = training_bytes(network, recipe, corpus, ranks.count)
    where = f" as {ranks.neighbours} ranks on this machine" * (ranks.neighbours > 1)
    require_memory(
        size * ranks.neighbours,
        f"training {network.parameters.size:,} parameters{where}",
        hint="Choose narrower --layers, fewer words (--max-words) or a smaller --batch-size.",
        reserved=2 * network.parameters.values.nbytes,
    )
    logging.getLogger("rwlm").info(f"Training will take about {show_bytes(size)} of memory")


def training_bytes(network: Network, recipe: Recipe, corpus: Corpus, ranks: int = 1) -> float:
    """For one process. The corpus's ids are in a mapped file, and need no memory of their own."""
    tokens = max(min(recipe.batch_size * recipe.sequence_length, len(corpus)), recipe.batch_size)
    floats: float = network.parameters.size  # a model or a checkpoint that is read back
    moments = (recipe.optimizer == "adamw") + (recipe.momentum > 0)
    for parameter in network.parameters:
        rows = 2 * tokens + recipe.samples if parameter.is_compact else parameter.height
        floats += parameter.value.size * (1 + min(1, rows / parameter.height))  # with its gradient
        if not parameter.is_table:  # also the forms packed for each direction
            floats += parameter.value.size * (moments + 2 + (recipe.weight_drop > 0))
    words, width = network.output.weight.shape
    floats += words * width * (1 if recipe.precision == "float32" else 0.5)  # packed, to validate

    tokens = -(-tokens // ranks)
    widths = [sum(buffer.width for buffer in layer.plan.buffers) for layer in network.layers]
    floats += tokens * (sum(widths) + 2 * max(widths, default=0) + 6 * width)
    if recipe.output == "full":
        floats += min(tokens * words, max(2**25, 64 * words))
    elif recipe.output == "sampled":
        floats += tokens * min(recipe.samples, words)
    else:
        floats += tokens * max(network.architecture.class_sizes)
    shuffled = len(corpus.starts) * (recipe.context == "sentence")
    return 4 * floats + _SENTENCE_BYTES * shuffled + _WORKING_BYTES
