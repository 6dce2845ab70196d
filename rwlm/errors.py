"""Errors that the user can cure. The command line prints them without a traceback."""

from importlib import import_module
from types import ModuleType


class RwlmError(Exception):
    """A failed run: `message` says where and what, `hint` what to do."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.message, self.hint = message, hint


class FormatError(RwlmError):
    """A file does not hold what it should. The message starts with `path:` or `path:line:`."""


class UsageError(RwlmError, ValueError):
    """Options or arguments are wrong, whatever the files hold."""

    exit_status = 2


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra of rwlm brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise RwlmError(
            f"{purpose} needs {module}, which cannot be imported ({error})",
            hint=f'In a checkout of rwlm, run: pip install ".[{extra}]"',
        ) from error
