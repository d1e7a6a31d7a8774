"""When a call on a CUDA stream has ended, and when its arrays may go."""

import contextlib
import math
import os
import time
from collections.abc import Callable
from typing import cast

from .. import _core
from .._arrays.cuda_driver import CudaStream, Event
from .._errors import Error, InvalidArgumentError, UnsupportedError
from .requests import NativeRequest, Request

_LONGEST_SLEEP_SECONDS = 1e-3
ERROR_DELAY_SECONDS = 10.0


class ErrorDelay:
    """Holds a communicator's error back while a failed call may still write its arrays.

    It has a limit, since the work before the call may in turn wait for the program.
    """

    def __init__(self) -> None:
        self.is_wanted = True
        self._limit: float | None = None

    def raise_after(self, end: Event, error: Error, deadline: float = math.inf) -> None:
        """Returns only if the deadline comes first."""
        if not self.is_wanted or isinstance(error, InvalidArgumentError | UnsupportedError):
            raise error
        limit = self._limit = self._limit or time.monotonic() + ERROR_DELAY_SECONDS
        if _poll(lambda: _is_over(end), min(deadline, limit)):
            raise error
        if time.monotonic() >= limit:
            raise type(error)(f"{error}; the GPU has not passed the call, and may still write its arrays")


def _is_over(end: Event) -> bool:
    try:
        return end.is_reached()
    except Error:
        # A GPU that refuses the question runs nothing any more.
        return True


class Completion:
    """Stands for the library's request, and also covers the copies that follow the call on its stream."""

    def __init__(self, native: NativeRequest, end: Event, kept: list[object], delay: ErrorDelay) -> None:
        self.end = end
        self._native, self._kept, self._delay = native, kept, delay

    def test(self) -> bool:
        return self._ask(self._native.test, 0)

    def wait_for(self, seconds: float, /) -> bool:
        return self._ask(lambda: self._native.wait_for(seconds), time.monotonic() + seconds)

    def _ask(self, has_succeeded: Callable[[], bool], deadline: float) -> bool:
        try:
            if not (has_succeeded() and _poll(self.end.is_reached, deadline)):
                return False
        except Error as error:
            _keep_until(self.end, self._kept)
            self._kept = []
            self._delay.raise_after(self.end, error, deadline)
            return False
        self._kept = []
        return True


def end_of(request: Request) -> Event:
    return cast(Completion, request._native).end


class GroupEnd:
    """Stands for a request of the calls that a group has put on a stream, since the library gives none."""

    def __init__(self, stream: _core.Stream) -> None:
        self._mark = stream.mark()

    def test(self) -> bool:
        return self._mark.test()

    def wait_for(self, seconds: float, /) -> bool:
        if seconds == math.inf:
            self._mark.wait()
        return _poll(self._mark.test, time.monotonic() + seconds)


_still_in_use: dict[Event, list[object]] = {}
os.register_at_fork(after_in_child=_still_in_use.clear)


def keep_after_failure(stream: CudaStream, kept: list[object]) -> None:
    # A GPU that refuses the event runs nothing any more.
    with contextlib.suppress(Error):
        _keep_until(stream.end(), kept)


def _keep_until(end: Event, kept: list[object]) -> None:
    """A failure may be reported when the stream is yet to write the call's arrays."""
    if kept:
        _still_in_use.setdefault(end, []).extend(kept)


def drop_unused_arrays() -> None:
    for end in list(_still_in_use):
        with contextlib.suppress(Error):
            if end.is_reached():
                _still_in_use.pop(end, None)


def await_event(event: Event) -> None:
    _poll(event.is_reached, math.inf)


def _poll(condition: Callable[[], bool], deadline: float) -> bool:
    """A wait inside CUDA would not end with Ctrl-C."""
    since = time.monotonic()
    while not condition():
        if (now := time.monotonic()) >= deadline:
            return False
        time.sleep(min((now - since) / 8, _LONGEST_SLEEP_SECONDS))
    return True
