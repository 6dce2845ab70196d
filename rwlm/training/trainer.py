"""A model in training: all that one update needs and changes."""

import math

import numpy as np

from rwlm.arrays import Indices
from rwlm.formats.model_file import StoredModel
from rwlm.lm.neural import NeuralModel
from rwlm.lm.scoring import perplexity, score_tokens
from rwlm.nn.outputs.sampled import SampledOutput
from rwlm.nn.precision import fastest
from rwlm.training.batches import Batches
from rwlm.training.corpus import Corpus
from rwlm.training.exchange import add_up_gradients
from rwlm.training.gradients import Noise, add_gradients
from rwlm.training.optimisers import OPTIMISERS, gradient_norm
from rwlm.training.ranks import Ranks
from rwlm.training.recipe import Recipe
from rwlm.vocabulary import NO_WORD

_VALIDATION_STREAM_TOKENS = 8000


class Trainer:
    """What changes is the weights, `optimiser.state`, and the `states` carried between batches."""

    def __init__(
        self, model: StoredModel, recipe: Recipe, corpus: Corpus, ranks: Ranks | None = None
    ) -> None:
        self.model, self.recipe, network = model, recipe, model.network
        self.ranks = ranks or Ranks()
        own_rows = self.ranks.share(recipe.batch_size)
        shape = recipe.batch_size, recipe.sequence_length
        unknown_id = model.vocabulary.unknown_id if recipe.teach_unknown else NO_WORD
        self.batches = Batches(corpus, recipe.context, *shape, recipe.seed, unknown_id, own_rows)
        self.optimiser = OPTIMISERS[recipe.optimizer](
            network.parameters,
            recipe.momentum,
            recipe.weight_decay,
            recipe.word_rate_factor,
            recipe.word_l2,
        )
        rows = own_rows.stop - own_rows.start
        self.states = np.zeros((2 * rows, network.state_width), np.float32)
        self.carried = self.states[:rows]  # the rest stay zero
        self.precision = fastest(network, recipe.precision)
        self.noise = Noise(
            recipe.input_dropout, recipe.dropout, recipe.weight_drop, recipe.activation_penalty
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
        loss = -float(log_probs.sum()) * scale
        if self.ranks.count > 1:
            loss = add_up_gradients(network, self.ranks, loss)
        norm = gradient_norm(network.parameters)
        if not math.isfinite(loss + norm):
            network.parameters.forget_gradients()
            return math.nan
        self.optimiser.step(rate, recipe.clip / norm if 0 < recipe.clip < norm else 1.0)
        return loss

    def validate(self, dev: Corpus) -> float:
        """Perplexity. A long stream is scored as several side by side, which is far faster."""
        starts = dev.starts
        if self.model.context == "stream":
            cuts = np.linspace(0, len(dev), max(1, len(dev) // _VALIDATION_STREAM_TOKENS) + 1)
            starts = np.unique(starts[starts.searchsorted(cuts)])
        own = self.ranks.share(len(starts) - 1)
        log_prob = self._score(dev, starts[own.start : own.stop + 1])
        return perplexity(sum(self.ranks.gather(log_prob)), len(dev))

    def rehearse_validation(self, dev: Corpus, length: int) -> float:
        """Score 32 runs of this length, to be timed. Returns their share of a validation's work."""
        starts = np.unique(np.minimum(np.arange(33) * length, len(dev)))
        self._score(dev, starts)
        return min(1.0, int(starts[-1]) * self.ranks.count / len(dev))

    def _score(self, dev: Corpus, starts: Indices) -> float:
        model = self.model
        scorer = NeuralModel(model.network, model.vocabulary, model.context, self.precision)
        tokens = dev.tokens[starts[0] : starts[-1]]
        return float(score_tokens(scorer, tokens, starts - starts[0]).sum(dtype=np.float64))
