"""Record what the real frameworks compute: python tests/recorded/record.py FRAMEWORK

Each framework needs an environment of its own, without rwlm:

    pytorch     pip install torch numpy
    chainer     pip install numpy==1.23.5 "setuptools<66" wheel
                pip install --no-build-isolation chainer==7.8.1
    tensorflow  pip install tensorflow-cpu tf_keras

FRAMEWORK.npz holds arrays named CASE|ROLE|NAME. A cell's case has weights under the framework's
names (`w`), `in`puts, `out`puts, a `seed` gradient for each output, and gradients `dw` and `din`.
A language model's has its weights, and the log probabilities after each of WORDS.
"""

import importlib
import sys
from pathlib import Path

import numpy as np

B, T, D, H, V = 3, 4, 2, 3, 7
LENGTHS = [4, 2, 1]
WORDS = np.array([0, 3, 6, 2, 2, 5, 1, 4])
rng = np.random.RandomState(0)


def normal(*shape):
    return rng.normal(0, 0.7, shape).astype(np.float32)


if __name__ == "__main__":
    framework = sys.argv[1]
    version, cases = importlib.import_module(f"from_{framework}").record()
    arrays = {
        f"{case}|{role}|{name}": np.asarray(array, np.float32)
        for case, roles in cases.items()
        for role, named in roles.items()
        for name, array in named.items()
    }
    np.savez_compressed(Path(__file__).with_name(f"{framework}.npz"), version=version, **arrays)
