"""rwthlm's search for a first learning rate, by short trials from the initial weights."""

import logging
import math
from collections.abc import Callable
from itertools import chain, count, islice, pairwise

from rwlm.errors import RwlmError
from rwlm.lm.scoring import perplexity
from rwlm.tasks.rwthlm.learner import Learner
from rwlm.tasks.rwthlm.sequences import Sequences

_BATCHES, _FALLS = 30, 25
_FIRST_RATE, _MOST_TRIALS = 0.1, 20


def search_rate(learner: Learner, text: Sequences) -> float:
    """Leaves the learner as it was. A text of under 30 batches is gone through repeatedly."""
    parameters = learner.network.parameters
    initial = parameters.values.copy()
    epochs = chain.from_iterable(learner.batches(text, epoch) for epoch in count())
    batches = list(islice(epochs, _BATCHES))

    def trial(rate: float) -> list[float]:
        loss, tokens, curve = 0.0, 0, list[float]()
        for batch in batches:
            loss, tokens = loss + learner.learn(batch, rate), tokens + int(batch.lengths.sum())
            curve.append(perplexity(-loss, tokens))
            if not _is_steady(curve):
                break
        parameters.values[:] = initial
        parameters.changed()
        for velocity in learner.velocities.values():
            velocity.fill(0)
        print(f"learning rate {rate:g}: training perplexity {curve[-1]:.6g}", flush=True)
        return curve

    return choose_rate(trial)


def choose_rate(trial: Callable[[float], list[float]]) -> float:
    """`trial` gives a rate's cumulative perplexity after each batch."""
    rate, curves = _FIRST_RATE, {_FIRST_RATE: trial(_FIRST_RATE)}
    if _passes(curves[rate]):
        while rate < _FIRST_RATE * 2**_MOST_TRIALS and _passes(trial(2 * rate)):
            rate *= 2
        return rate
    while len(curves) < _MOST_TRIALS:
        rate /= 2
        curves[rate] = trial(rate)
        if _passes(curves[rate]):
            return rate
    ends = {rate: curve[-1] for rate, curve in curves.items() if _is_steady(curve)}
    if not ends:
        raise RwlmError("training diverges at every learning rate tried", "Pass --learning-rate.")
    logging.getLogger("rwlm").warning("No rate passed the trial; taking the one that did best.")
    return min(ends, key=ends.__getitem__)


def _is_steady(curve: list[float]) -> bool:
    return all(map(math.isfinite, curve)) and all(b <= 2 * a for a, b in pairwise(curve))


def _passes(curve: list[float]) -> bool:
    return _is_steady(curve) and 1 + sum(b < a for a, b in pairwise(curve)) >= _FALLS
