"""When a call on a CUDA stream has ended, and when its arrays may go."""

import contextlib
import math
import os
import time
from collections.abc import Callable

from .. import _core
from .._arrays.cuda_driver import CudaStream, Event
from .._errors import Error
from .requests import NativeRequest

_LONGEST_SLEEP_SECONDS = 1e-3


class Completion:
    """Stands for the library's request, and also covers the copies that follow the call on its stream."""

    def __init__(self, native: NativeRequest, end: Event, kept: list[object]) -> None:
        self.end = end
        self._native, self._kept = native, kept

    def test(self) -> bool:
        return self._ask(lambda: self._native.test() and self.end.is_reached())

    def wait_for(self, seconds: float, /) -> bool:
        deadline = time.monotonic() + seconds
        return self._ask(lambda: self._native.wait_for(seconds) and _poll(self.end.is_reached, deadline))

    def _ask(self, has_ended: Callable[[], bool]) -> bool:
        try:
            if not has_ended():
                return False
        except Error:
            _keep_until(self.end, self._kept)
            self._kept = []
            raise
        self._kept = []
        return True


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
    """A failure is reported at once, when the stream may be yet to write the call's arrays."""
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
