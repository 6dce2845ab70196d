"""rwthlm's update: plain gradient descent on the summed loss, with momentum for some weights."""

from collections.abc import Collection, Iterator

import numpy as np

from rwlm.arrays import Floats, starts_of
from rwlm.formats.rwthlm.network import Layout
from rwlm.nn.network import Network
from rwlm.nn.parameters import Parameter, Parameters
from rwlm.nn.precision import fastest
from rwlm.nn.steps import lay_out, strand_count
from rwlm.tasks.rwthlm.feedforward import learn_windows, windows_of
from rwlm.tasks.rwthlm.sequences import Sequences
from rwlm.tasks.rwthlm.settings import Settings
from rwlm.training.batches import Batch
from rwlm.training.gradients import add_gradients
from rwlm.training.optimisers import SGD


class _PartialMomentum(SGD):
    def __init__(self, parameters: Parameters, momentum: float, moving: Collection[str]) -> None:
        self.moving = moving
        super().__init__(parameters, momentum, weight_decay=0.0)

    def has_momentum(self, parameter: Parameter) -> bool:
        return parameter.name in self.moving


def fresh_network(layout: Layout, seed: int) -> Network:
    network, rng = layout.network(), np.random.default_rng(seed)
    for run in layout.runs():
        if not run.is_velocity:
            part = run.within(network.parameters[run.name].value)
            part[...] = rng.standard_normal(part.shape, np.float32) * np.float32(0.1)
    return network


class Learner:
    """`velocities` are by parameter, and change in place."""

    def __init__(
        self, layout: Layout, network: Network, velocities: dict[str, Floats], settings: Settings
    ) -> None:
        self.network, self.settings = network, settings
        self.precision = fastest(network, settings.precision)
        momentum = settings.momentum or 0.0
        # Without momentum, only a stored velocity has a step left to make.
        moving = {run.name for run in layout.runs() if run.is_velocity} if momentum else velocities
        self._optimiser = _PartialMomentum(network.parameters, momentum, moving)
        self.velocities = {name: self._optimiser.state[f"{name}.velocity"] for name in moving}
        for name, velocity in velocities.items():
            self.velocities[name][...] = velocity

    def batches(self, text: Sequences, epoch: int) -> Iterator[Sequences]:
        if not self.settings.no_shuffling:
            rng = np.random.default_rng([self.settings.random_seed, epoch])
            text = text.chosen(rng.permutation(len(text.firsts)))
        return text.batches(self.settings.batch_size)

    def add_gradients(self, batch: Sequences) -> float:
        """Returns the summed loss."""
        network, seed = self.network, int(batch.firsts[0])  # it varies the rounding of integers
        if self.settings.feedforward:
            return _loss(learn_windows(network, windows_of(network, batch), self.precision, seed))
        steps, rows, times, finals = lay_out(batch.lengths, strand_count(len(batch.lengths)))
        positions = batch.firsts[rows] + times
        tokens = Batch(
            batch.tokens[positions - 1], batch.tokens[positions], steps, rows, finals[:0]
        )
        states = np.zeros((len(finals), network.state_width), np.float32)
        return _loss(add_gradients(network, tokens, states, self.precision, 1.0, seed=seed))

    @np.errstate(all="ignore")  # the caller sees from the loss that training has diverged
    def learn(self, batch: Sequences, rate: float) -> float:
        """Update once, or with --feedforward once for each time step. Returns the summed loss."""
        if not self.settings.feedforward:
            loss = self.add_gradients(batch)
            self._optimiser.step(rate)
            return loss
        steps, rows, times, _ = lay_out(batch.lengths)
        windows = windows_of(self.network, batch)[starts_of(batch.lengths)[rows] + times]
        loss = 0.0
        for seed, step in enumerate(np.split(windows, steps.levels[1:-1]), int(batch.firsts[0])):
            loss += _loss(learn_windows(self.network, step, self.precision, seed))
            self._optimiser.step(rate)
        return loss


def _loss(log_probs: Floats) -> float:
    return -float(log_probs.sum(dtype=np.float64))
