"""Where a group's timeout comes from, and the timeouts of single calls."""

import contextlib
import os
import threading
from collections.abc import Callable
from datetime import timedelta

from ..._comm.communicator import Communicator
from ..._errors import Error, InvalidArgumentError

_CENTURY_SECONDS = 100 * 365 * 24 * 3600


def seconds_in(timeout: timedelta) -> float:
    """To torch a timeout of zero means at once, and the library needs more."""
    return max(timeout.total_seconds(), 0.001)


def as_timedelta(seconds: float) -> timedelta:
    """torch cannot say "never", and counts nanoseconds in 63 bits."""
    return timedelta(seconds=min(seconds, _CENTURY_SECONDS))


def seconds_in_variable(name: str) -> float | None:
    if not (text := os.environ.get(name)):
        return None
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InvalidArgumentError(f"{name} is {text!r}; it must be seconds above 0, or inf")


class CallTimeout:
    """Made when a call is, and entered when its turn comes.

    If earlier calls hold it up for all its time, they get its timeout, and so name the late ranks.
    """

    def __init__(
        self, comm: Communicator, seconds: float, usual: Callable[[], float], *, is_behind: bool
    ) -> None:
        self._comm, self._seconds, self._usual = comm, seconds, usual
        self._lock = threading.Lock()
        self._has_begun = False
        self._timer = threading.Timer(seconds, self._hurry_earlier_calls) if is_behind else None
        if self._timer is not None:
            self._timer.daemon = True
            self._timer.start()

    def __enter__(self) -> None:
        try:
            self._comm._collectives.drain()
        finally:
            with self._lock:
                self._has_begun = True
            if self._timer is not None:
                self._timer.cancel()
        self._set(self._seconds)

    def __exit__(self, *details: object) -> None:
        self._set(self._usual())

    def _hurry_earlier_calls(self) -> None:
        with self._lock:
            if not self._has_begun:
                self._set(self._seconds)

    def _set(self, seconds: float) -> None:
        # Another thread may have closed it.
        with contextlib.suppress(Error):
            self._comm.set_timeout(seconds)
