"""The CUDA streams of a communicator: which of them a call gets, and how they end."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Collection, Hashable

from .. import _core
from .._arrays.cuda_driver import CudaStream, gpu_at
from .._errors import InvalidArgumentError
from .device_requests import ErrorDelay, end_of
from .failures import Failures
from .forked_processes import finish_with_process
from .requests import GRACE_SECONDS, CallQueue, Request

_SPARE_QUEUES = 4
# CUDA blocks the caller once a stream has a few hundred pieces of work.
_MOST_SHARING_CALLS = 32


class DeviceQueue(CallQueue):
    """The unfinished calls of one CUDA stream."""

    def __init__(self, handle: _core.Handle, failures: Failures, device: int, *, ordered: bool) -> None:
        self.cuda_stream = CudaStream(gpu_at(device))
        self._native = native = [self.cuda_stream.for_library()]
        super().__init__(handle, failures, ordered=ordered, make_stream=lambda: native[0])
        self.channel: Hashable = None
        """What its latest messages have in common."""
        self.reservations: set[object] = set()
        """The calls that have chosen it and are not pending yet."""
        self.awaited: set[Request] = set()
        """The program counts these as made, since streams of its own wait for them."""
        self.followers: set[int] = set()
        """The program's streams that wait for all its calls."""
        self.earlier_channels: dict[Request, Hashable] = {}
        """The last unfinished message of each channel that it had before."""

    @property
    def native(self) -> _core.Stream:
        return self._native[0]

    def note_awaited(self, request: Request, stream: int | None = None) -> None:
        if request in self.pending:
            self.awaited.add(request)
        if stream is not None and not self.reservations and list(self.pending)[-1:] == [request]:
            self.followers.add(stream)

    def has_room_behind(self, streams: Collection[int]) -> bool:
        """A message loses nothing behind calls that it has to wait for anyway."""
        return len(self.pending) < _MOST_SHARING_CALLS and not self.followers.isdisjoint(streams)

    def change_channel(self, channel: Hashable) -> None:
        for request in list(self.pending)[-1:]:
            self.earlier_channels.setdefault(request, self.channel)
        self.channel = channel

    def retire(self) -> None:
        """Ends the library's stream and its thread, although old requests may keep this object."""
        self._native.clear()
        self._stream = None

    def has_awaited_calls(self) -> bool:
        return not all(request._has_ended() for request in list(self.awaited))

    def drain_awaited(self) -> None:
        for request in list(self.awaited):
            request._has_ended(math.inf)

    def forget(self, request: Request) -> None:
        super().forget(request)
        self.awaited.discard(request)
        self.earlier_channels.pop(request, None)

    def is_idle(self) -> bool:
        return not self.reservations and all(request._has_ended() for request in list(self.pending))


class DeviceQueues:
    """Collectives share one stream. Messages do only if they have to follow each other anyway."""

    def __init__(self, handle: _core.Handle, failures: Failures) -> None:
        self.handle, self.failures = handle, failures
        self.all: list[DeviceQueue] = []
        self.is_holding = False
        self.error_delay = ErrorDelay()
        self._collectives: DeviceQueue | None = None
        self._lock = threading.RLock()

    def reserve(self, call: object, device: int, channel: Hashable, after: Collection[int]) -> DeviceQueue:
        """The channel of a collective is None. The call will wait for the streams in `after`."""
        with self._lock:
            if channel is None:
                queue = self._for_collectives(device)
            else:
                queue = self._for_messages(device, channel, after)
            queue.reservations.add(call)
            queue.followers.clear()
            self._retire_idle()
            return queue

    def hold_on_failure(self, *, ends_process: bool, rank: str, note: str) -> None:
        """For a caller whose own streams wait for calls, with nobody asking whether those have succeeded."""
        with self._lock:
            if self.is_holding:
                return
            self.handle.start_watchdog(ends_process, rank, note)
            self.is_holding = True
            # A held stream never passes the failed call.
            self.error_delay.is_wanted = False
            for queue in self.all:
                self.handle.hold_on_failure(queue.native)
            _holding.add(self)
            finish_with_process(self, _end_holding)

    def drain(self) -> None:
        """Waits for the collectives, and for the messages that a stream of the program waits for."""
        for queue in list(self.all):
            queue.drain() if queue.ordered else queue.drain_awaited()
        with self._lock:
            self._retire_idle()

    def stop_holding(self) -> None:
        """Before the program's own abort or destroy, which releases the streams."""
        self.handle.stop_watchdog(False)
        _holding.discard(self)

    def finish(self) -> None:
        """Aborts the communicator if messages that nothing waits for are still unmatched soon after."""
        try:
            self.drain()
            deadline = time.monotonic() + GRACE_SECONDS
            for queue in self.all:
                queue.drain(max(0.0, deadline - time.monotonic()))
        finally:
            # After a wait that was cut short, only the watchdog keeps the abort from releasing streams.
            if self.is_holding and any(queue.has_awaited_calls() for queue in self.all):
                self.handle.abort()
            self.stop_holding()
            for queue in self.all:
                queue.finish(0)

    def forget_streams(self) -> None:
        """Only after the communicator's end, since that of the last stream may wait for the whole GPU."""
        self.all.clear()
        self._collectives = None

    def _for_collectives(self, device: int) -> DeviceQueue:
        queue = self._collectives = self._collectives or self._add(device, ordered=True)
        if queue.cuda_stream.gpu.ordinal != device:
            raise InvalidArgumentError(
                f"the collectives run on cuda:{queue.cuda_stream.gpu.ordinal}, but an array is on "
                f"cuda:{device}; make a communicator or a group for each device"
            )
        return queue

    def _for_messages(self, device: int, channel: Hashable, after: Collection[int]) -> DeviceQueue:
        queues = [each for each in self.all if not each.ordered and each.cuda_stream.gpu.ordinal == device]
        if queue := next((each for each in queues if each.channel == channel), None):
            return queue
        usable = (each for each in queues if each.has_room_behind(after) or each.is_idle())
        queue = next(usable, None) or self._add(device, ordered=False)
        for other in queues:
            for request, earlier in list(other.earlier_channels.items()):
                if earlier == channel and other is not queue:
                    end_of(request).put_before(queue.cuda_stream.handle)
        queue.change_channel(channel)
        return queue

    def _retire_idle(self) -> None:
        if len(self.all) <= _SPARE_QUEUES:
            return
        idle = [queue for queue in self.all if not queue.ordered and queue.is_idle()]
        for queue in idle[_SPARE_QUEUES:]:
            if self.handle.stop_watching(queue.native):
                self.all.remove(queue)
                queue.retire()

    def _add(self, device: int, *, ordered: bool) -> DeviceQueue:
        if self.handle.is_closed():
            raise InvalidArgumentError("the communicator is closed")
        queue = DeviceQueue(self.handle, self.failures, device, ordered=ordered)
        self.handle.hold_on_failure(queue.native)
        self.all.append(queue)
        return queue


_holding: set[DeviceQueues] = set()
"""They stay alive here, since the finalizer of a dropped communicator would release their streams."""
os.register_at_fork(after_in_child=_holding.clear)


@atexit.register
def _end_holding() -> None:
    """Runs before the other calls are ended. After a failure the process ends here, with its streams held."""
    for file in (sys.stdout, sys.stderr) if _holding else ():
        with contextlib.suppress(AttributeError, OSError, ValueError):
            file.flush()
    for queues in list(_holding):
        try:
            for queue in list(queues.all):
                if _ends_by_exception() and queue.has_awaited_calls():
                    # The watchdog gives the calls their grace, and then ends the process.
                    queues.handle.abort()
                queue.drain_awaited()
        except BaseException:
            queues.handle.abort()
            raise
        queues.handle.stop_watchdog(True)
        # A later exit handler may make calls.
        queues.is_holding = False
        _holding.discard(queues)


def _ends_by_exception() -> bool:
    """An interactive interpreter also remembers the exceptions that it has survived."""
    return hasattr(sys, "last_value") and not hasattr(sys, "ps1")
