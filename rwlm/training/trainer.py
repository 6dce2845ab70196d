"""A model in training: all that one update needs and changes."""

import math

import numpy as np

from rwlm.formats.model_file import StoredModel
from rwlm.lm.neural import NeuralModel
from rwlm.lm.scoring import perplexity, score_tokens
from rwlm.nn.outputs.sampled import SampledOutput
from rwlm.nn.precision import fastest
from rwlm.training.batches import Batches
from rwlm.training.corpus import Corpus
from rwlm.training.gradients import Noise, add_gradients
from rwlm.training.optimisers import OPTIMISERS, gradient_norm
from rwlm.training.recipe import Recipe

_VALIDATION_STREAM_TOKENS = 8000


class Trainer:
    """What changes is the weights, `optimiser.state`, and the `states` carried between batches."""

    def __init__(self, model: StoredModel, recipe: Recipe, corpus: Corpus) -> None:
        self.model, self.recipe, network = model, recipe, model.network
        shape = recipe.batch_size, recipe.sequence_length
        self.batches = Batches(
            corpus, recipe.context, *shape, recipe.seed, model.vocabulary.unknown_id
        )
        optimiser = OPTIMISERS[recipe.optimizer]
        self.optimiser = optimiser(network.parameters, recipe.momentum, recipe.weight_decay)
        self.states = np.zeros((2 * recipe.batch_size, network.state_width), np.float32)
        self.precision = fastest(network, recipe.precision)
        self.noise = Noise(
            recipe.input_dropout, recipe.dropout, recipe.weight_drop, recipe.word_dropout
        )
        if isinstance(network.output, SampledOutput):
            network.output.choose_negatives(corpus.counts, recipe.samples)

    def update(self, step: int, rate: float) -> float:
        """Learn from batch number `step`, and return its mean loss.

        If that or the gradient is not finite, the weights stay as they were and NaN is returned.
        """
        network, recipe = self.model.network, self.recipe
        seed = int(np.random.SeedSequence([recipe.seed, step]).generate_state(1)[0])
        batch, scale = self.batches[step], 1 / self.batches.tokens
        log_probs = add_gradients(
            network, batch, self.states, self.precision, scale, self.noise, seed
        )
        loss, norm = -float(log_probs.mean()), gradient_norm(network.parameters)
        if not math.isfinite(loss + norm):
            network.parameters.forget_gradients()
            return math.nan
        self.optimiser.step(rate, recipe.clip / norm if 0 < recipe.clip < norm else 1.0)
        return loss

    def validate(self, dev: Corpus) -> float:
        """Perplexity. A long stream is scored as several side by side, which is far faster."""
        model, starts = self.model, dev.starts
        if model.context == "stream":
            cuts = np.linspace(0, len(dev), max(1, len(dev) // _VALIDATION_STREAM_TOKENS) + 1)
            starts = np.unique(starts[starts.searchsorted(cuts)])
        scorer = NeuralModel(model.network, model.vocabulary, model.context, self.precision)
        log_prob = score_tokens(scorer, dev.tokens, starts).sum(dtype=np.float64)
        return perplexity(float(log_prob), len(dev))
