"""Nonblocking calls, whose arrays are kept alive until they end."""

import atexit
import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _core
from ._errors import Error, InvalidArgumentError, TimeoutError

GRACE_SECONDS = 2.0
"""How long unfinished calls may hold up the end of a process."""


class Request:
    """A nonblocking call. It goes on with nobody waiting, even if this object is dropped.

    Leave the call's arrays alone until `wait` has returned or `done` has answered True.
    """

    __slots__ = ("_arguments", "_lane", "_lock", "_native", "_result", "_target")

    def __init__(
        self,
        lane: "Lane",
        native: _core.Request,
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
    ) -> None:
        self._lane = lane
        self._native = native
        self._arguments = arguments
        self._target = target
        self._result = result
        self._lock = threading.Lock()

    def wait(self, timeout: float | None = None) -> Any:
        """Returns what the blocking call would, or raises its error. It may be called again.

        After `timeout` seconds it raises `TimeoutError`. Then, and after Ctrl-C, the call goes on.
        """
        if timeout is not None and not timeout >= 0:
            raise InvalidArgumentError(f"the timeout is {timeout}; it must be seconds from 0, or None")
        if not self._settle(self._native.wait_for, math.inf if timeout is None else timeout):
            reason = self._describe_wait()
            if not self.done():
                raise TimeoutError(f"the call did not end within {timeout:.6g} s; {reason}")
        return self._result.sender if type(self._result) is _core.Receipt else self._result

    def done(self) -> bool:
        """Says whether the call has ended, and raises its error if it has failed."""
        return self._settle(self._native.test)

    def _settle(self, ask: Callable[..., bool], *arguments: float) -> bool:
        try:
            if not ask(*arguments):
                return False
        except Error:
            # The wait may have been refused, or a signal handler have raised this, with the call under way.
            try:
                self._native.test()
            except Error:
                self._target = None
                self._lane.forget(self)
            raise
        with self._lock:
            if self._target is not None and self._target.write_back is not None:
                self._target.write_back()
            self._target, self._arguments = None, ()
        self._lane.forget(self)
        return True

    def _describe_wait(self) -> str:
        handle = self._lane.handle
        if self._lane.ordered:
            return "" if handle.is_closed() else handle.blame() or "it has not begun"
        # Another thread may just have seen it end.
        arguments = self._arguments or (None, -1, 0)
        if isinstance(arguments[0], int):
            return f"its signal to or from rank {arguments[0]} is not complete"
        if isinstance(arguments[2], _core.Receipt):
            return f"its access to the window of rank {arguments[1]} is not complete"
        _, peer, tag, *receipt = arguments
        name = "any rank" if peer == -1 else f"rank {peer}"
        return f"its {'recv from' if receipt else 'send to'} {name} with tag {tag} is not complete"


class Lane:
    """A communicator's unfinished collectives, which keep their order, or its messages, which need not."""

    def __init__(
        self, handle: _core.Handle, *, ordered: bool, make_stream: Callable[[], _core.Stream] | None = None
    ) -> None:
        self.handle = handle
        self.ordered = ordered
        self.pending: dict[Request, None] = {}
        self._stream: _core.Stream | None = None
        self._make_stream = make_stream or (lambda: _core.Stream(ordered))
        self._sweep_at = 1

    def start(
        self,
        call: Callable[..., Any],
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
    ) -> Request:
        if len(self.pending) >= self._sweep_at:
            self.sweep()
        if self._stream is None:
            self._stream = self._make_stream()
        try:
            request = Request(self, call(self.handle, self._stream, *arguments), arguments, target, result)
            self.pending[request] = _unfinished[request] = None
        except (Error, TypeError):
            raise
        except BaseException:
            # Ctrl-C may have come after the call began, and nobody can tell when that one ends.
            _abandoned.append(arguments)
            self.handle.abort()
            raise
        return request

    def forget(self, request: Request) -> None:
        self.pending.pop(request, None)
        _unfinished.pop(request, None)

    def sweep(self) -> None:
        """Lets go of the calls that have ended with nobody asking. A failure stays with the communicator."""
        for request in list(self.pending):
            with contextlib.suppress(Error):
                request.done()
        self._sweep_at = max(1, 2 * len(self.pending))

    def drain(self, seconds: float | None = None) -> None:
        deadline = None if seconds is None else time.monotonic() + seconds
        for request in list(self.pending):
            with contextlib.suppress(Error):
                request.wait(None if deadline is None else max(0.0, deadline - time.monotonic()))

    def wind_up(self, seconds: float | None) -> None:
        """Aborts the communicator if calls are still under way after that time."""
        try:
            self.drain(seconds)
        finally:
            if self.pending:
                self.handle.abort()
        self.drain()
        if not self.pending:
            self._stream = None


_unfinished: dict[Request, None] = {}
_abandoned: list[object] = []
os.register_at_fork(after_in_child=_unfinished.clear)


@atexit.register
def _end_unfinished_calls() -> None:
    """The interpreter is about to free their arrays."""
    deadline = time.monotonic() + GRACE_SECONDS
    for lane in {request._lane for request in list(_unfinished)}:
        lane.wind_up(max(0.0, deadline - time.monotonic()))
