"""A network as a LanguageModel."""

from functools import cached_property

import numpy as np

from rwlm.arrays import Floats, Ids
from rwlm.kernels import pool
from rwlm.kernels.packing import Kind
from rwlm.lm.base import LanguageModel, States, checked_ids, checked_states
from rwlm.lm.forest import Forest, without_leaves
from rwlm.lm.word_table import WordTable
from rwlm.nn.layer import Run
from rwlm.nn.network import Network
from rwlm.nn.precision import Precision
from rwlm.nn.products import gather
from rwlm.nn.steps import Steps
from rwlm.vocabulary import NO_WORD, Vocabulary

NO_WORD_LOG_PROB = -20.0  # for unknown words, in a model that has no token for them


class NeuralModel(LanguageModel):
    """A state is the network's state, then the top layer's output. The weights must not change."""

    def __init__(
        self, network: Network, vocabulary: Vocabulary, context: str, precision: Precision
    ) -> None:
        self.network, self.vocabulary, self.context = network, vocabulary, context
        self.precision = precision
        self._table = WordTable(network, precision.layers)
        self._width = network.state_width + network.output_width

    @cached_property
    def _start(self) -> States:
        blank = np.zeros((1, self._width), np.float32)
        return self.advance(blank, np.array([self.vocabulary.end_id], np.int32))

    def start(self) -> States:
        return self._start.copy()

    def advance(self, states: States, words: Ids) -> States:
        words, rows = self._checked(states, words)
        step = Forest(words, rows, np.array([0, len(rows)]))
        return self.grow(states, step, rows + len(states))[1]

    def log_probs(self, states: States, words: Ids, rows: Ids | None = None) -> Floats:
        words, rows = self._checked(states, words, rows)
        used, places = np.unique(rows, return_inverse=True)
        outputs = np.ascontiguousarray(states[used, self.network.state_width :])
        return self.log_probs_after(outputs, places.astype(np.int32), words)

    def distribution(self, states: States) -> Floats:
        states = checked_states(states, self._width)
        outputs = np.ascontiguousarray(states[:, self.network.state_width :])
        kind = Kind.INT16 if self.precision.output is Kind.INT8 else self.precision.output
        return self.network.output.distribution(outputs, kind)

    def _checked(self, states: States, words: Ids, rows: Ids | None = None) -> tuple[Ids, Ids]:
        return checked_ids(checked_states(states, self._width), words, rows, len(self.vocabulary))

    def score_forest(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        inner, renumbered = without_leaves(forest, len(roots), keep)
        outputs, states = self.grow(roots, inner, renumbered[keep])
        return self.log_probs_after(outputs, renumbered[forest.parents], forest.words), states

    def grow(self, roots: States, forest: Forest, keep: Ids) -> tuple[Floats, States]:
        """The top layer's output in every row of the forest, and the states in the rows `keep`."""
        network, kind = self.network, self.precision.layers
        outputs = pool.empty((len(roots) + len(forest.words), network.output_width))
        outputs[: len(roots)] = roots[:, network.state_width :]
        if not len(forest.words):
            return outputs, roots[keep]
        states = np.empty((len(keep), roots.shape[1]), np.float32)
        steps, inputs = Steps(forest.parents, forest.levels), self._table.look_up(forest.words)
        x = inputs.get(0)
        for index in range(self._table.depth, len(network.layers)):
            layer, columns = network.layers[index], network.state_columns[index]
            if x is not None and index > self._table.depth:
                inputs = layer.project(x, kind)
            run = Run(layer, inputs, steps, roots[:, columns], kind)
            x = run.outputs
            if len(keep):
                states[:, columns] = run.states(keep)
            del run  # so that the next layer works in the same memory
            inputs.clear()
        outputs[len(roots) :] = x
        if len(keep):
            states[:, network.state_width :] = gather(outputs, keep)
        return outputs, states

    def log_probs_after(self, outputs: Floats, rows: Ids, words: Ids) -> Floats:
        """log P(words[n]) where the top layer gave outputs[rows[n]]."""
        if not len(words):
            return np.empty(0, np.float32)
        known = np.maximum(words, 0, dtype=np.int32)
        log_probs = self.network.output.log_probs(outputs, rows, known, self.precision.output)
        if self.vocabulary.unknown_id == NO_WORD:
            log_probs[words == NO_WORD] = NO_WORD_LOG_PROB
        return np.minimum(log_probs, 0, out=log_probs)
