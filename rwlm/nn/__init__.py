"""Networks: parameters, cells, the time loop and the output layers.

The names below are for using the cells without a language model. They load on first use.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "cell": "Cell Step",
    "cells": "AGRU AUGRU AUGRUCode ChainerGRU Dense GRU GRUBefore History LSTM Mogrifier "
    "PeepholeLSTM RNN",
    "dynamic": "Gradients Result dynamic_rnn",
    "expression": "Value above clip exp maximum minimum sigmoid tanh",
    "rnn_cell": "RNNCell",
    "stateful": "Stateful",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rwlm.nn' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"rwlm.nn.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
