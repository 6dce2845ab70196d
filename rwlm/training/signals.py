"""Putting off a request to stop until the work so far is safe."""

import signal
import threading
from types import FrameType
from typing import Any, NoReturn

from rwlm.errors import RwlmError


class Signals:
    """Within the `with` block, `caught` is the signal that has come, or 0."""

    def __init__(self) -> None:
        self.caught = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            hangs_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN  # as it is under nohup
            for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * hangs_up:
                self._handlers[number] = signal.signal(number, self._catch)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _catch(self, number: int, frame: FrameType | None) -> None:
        if self.caught == number == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self.caught = number


def obey(number: int) -> NoReturn:
    """Let a signal that was put off have its usual effect."""
    signal.raise_signal(number)
    raise RwlmError(f"training was stopped by {signal.Signals(number).name}")
