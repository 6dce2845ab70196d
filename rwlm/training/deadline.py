"""Fitting a schedule into --max-minutes."""

import logging

_EXIT_SECONDS = 0.5  # for Python to start and to stop, which no clock inside it sees
_SAFETY = 2
_DISK_BYTES_A_SECOND = 100e6  # assumed until a model has been saved


class Deadline:
    """The schedule is stretched over the time that start-up and the last validation leave.

    Times are seconds of the run. `share` is how far the schedule has come, from 0 to 1.
    """

    def __init__(
        self, limit: float, now: float, share: float, validation: float, model_bytes: int
    ) -> None:
        self._end = limit
        self.expect(validation + model_bytes / _DISK_BYTES_A_SECOND)
        planned = limit * (1 - share)
        if self._left(now) < planned / 10:
            self._end += planned / 2 - self._left(now)
            logging.getLogger("rwlm").warning(
                "Warning: start-up and validation leave --max-minutes no time to train, "
                f"so the run will take {self._end - limit:.0f} s longer."
            )

    def expect(self, closing: float) -> None:
        """How long it takes to validate and save."""
        self._closing = _SAFETY * closing

    def _left(self, now: float) -> float:
        return self._end - _EXIT_SECONDS - self._closing - now

    def allows_pause(self, now: float) -> bool:
        """Whether there is time to validate and write a checkpoint, and then to train on."""
        return self._left(now) > 3 * self._closing

    def advance(self, share: float, now: float, took: float) -> float:
        """After an update that `took` some time. It was the last if another would not fit."""
        left = self._left(now)
        return 1.0 if left <= took else share + (1 - share) * took / (left + took)
