"""--self-test: the gradient of the first batch, against central differences."""

import math

import numpy as np

from rwlm.errors import RwlmError
from rwlm.tasks.rwthlm.learner import Learner
from rwlm.tasks.rwthlm.sequences import Sequences

_STEP = 0.01  # along a unit vector; float32 cannot resolve the effect of a much smaller one


def check_gradients(learner: Learner, text: Sequences) -> None:
    parameters, batch = learner.network.parameters, next(learner.batches(text, 0))
    rng, failed = np.random.default_rng(0), []

    def gradients_and_loss() -> float:
        parameters.changed()
        parameters.forget_gradients()
        return learner.add_gradients(batch)

    gradients_and_loss()
    for parameter, gradient in [(p, p.touch().astype(np.float64)) for p in parameters]:
        # Along the gradient for a strong signal, and at random to see what the gradient lacks
        size, direction = np.linalg.norm(gradient), rng.normal(size=gradient.shape)
        direction = direction / np.linalg.norm(direction) / 2 + gradient / (size or 1)
        value, losses = parameter.value.copy(), []
        for step in _STEP, -_STEP:
            parameter.value[...] = value + step * direction
            losses.append(gradients_and_loss())
        parameter.value[...] = value
        derived, measured = np.vdot(gradient, direction), (losses[0] - losses[1]) / (2 * _STEP)
        print(f"{parameter.name}: derivative {derived:.5f}, central difference {measured:.5f}")
        if not abs(derived - measured) <= 0.02 * size + 2e-4 * math.sqrt(batch.lengths.sum()):
            failed.append(parameter.name)
    if failed:
        raise RwlmError(f"the self-test failed for {', '.join(failed)}")
    print("The self-test passed.")
