"""Recurrent language models on CPUs. Names load on first use, so that importing is instant."""

from importlib import import_module
from typing import Any

__all__ = ["Model", "RwlmError", "import_cell", "load", "nn", "set_threads", "train"]


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("rwlm.nn")
    if name in __all__:
        return getattr(import_module("rwlm.api"), name)
    raise AttributeError(f"module 'rwlm' has no attribute {name!r}")
