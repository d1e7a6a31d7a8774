"""Calls on arrays that lie on a GPU. They run on the communicator's streams, behind the arrays' own work."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._arrays.device_buffers import DeviceBuffer, hand_over, parts_of, producers_of, refuse_capture
from .._arrays.staging import Staging, footprint_of
from .._core import Buffer, Handle
from .._errors import Error, InvalidArgumentError, OverlapError, UnsupportedError
from .device_queues import DeviceQueue, DeviceQueues
from .device_requests import Completion, GroupEnd, drop_unused_arrays, keep_after_failure
from .requests import NativeRequest, Request, aborting_if_interrupted


class DeviceCall:
    """It is started by itself, or recorded in the library's open group and then ended by `end_group`."""

    queue: DeviceQueue
    """Set once it has been started or recorded."""

    def __init__(
        self,
        queues: DeviceQueues,
        call: Callable[..., Any],
        arguments: tuple[Any, ...],
        target: Buffer | None,
        result: object,
    ) -> None:
        self.queues, self.target, self.parts = queues, target, parts_of(arguments[:2])
        self.call, self._arguments, self._result = call, arguments, result
        self._source: DeviceBuffer = arguments[0]
        self.channel = (call, *arguments[1:3]) if call in (Handle.send, Handle.recv) else None
        """Messages of one channel are matched in the order of their calls. A collective has none."""
        self._kept: list[object] = []
        refuse_capture(self.parts)

    def start(self) -> Request:
        try:
            self._reserve(self.channel, producers_of(self.parts))
            self._prepare()
            with _delaying_errors([self]):
                return self._make_request(self._submit)
        finally:
            self.release()

    def run(self) -> Any:
        request = self.start()
        with aborting_if_interrupted([self.queue]):
            return request.wait()

    def record(self, group: Hashable) -> None:
        """The messages of one `group` share a stream. Call `release` in the end."""
        self._reserve(self.channel and group, ())
        _core.group_use_stream(self.queue.native)
        try:
            self._submit(None)
        except BaseException:
            self.release()
            raise
        finally:
            _core.group_use_stream(None)

    def release(self) -> None:
        if hasattr(self, "queue"):
            self.queue.reservations.discard(self)
        if self._kept:
            keep_after_failure(self.queue.cuda_stream, self._kept)
            self._kept = []

    def _reserve(self, channel: Hashable, after: Collection[int]) -> None:
        self.release()
        drop_unused_arrays()
        self.queue = self.queues.reserve(self, self._source.device, channel, after)

    def _prepare(self) -> None:
        self._kept = hand_over(self.parts, self.queue.cuda_stream)
        if self._source.fill is not None:
            self._source.fill()

    def _submit(self, stream: _core.Stream | None) -> Any:
        try:
            return self.call(self.queues.handle, stream, *self._arguments)
        except OverlapError as error:
            raise InvalidArgumentError(f"{error}; on a GPU, pass a copy of the input") from None
        except Error as error:
            self.queues.failures.note_seen(error)
            raise

    def _make_request(self, submit: Callable[[_core.Stream], NativeRequest]) -> Request:
        def submit_and_write_back(handle: Handle, stream: _core.Stream, *described: object) -> Completion:
            native = submit(stream)
            if self.target is not None and self.target.write_back is not None:
                self.target.write_back()
            completion = Completion(native, self.queue.cuda_stream.end(), self._kept, self.queues.error_delay)
            self._kept = []
            return completion

        # A request describes a message by its arguments. The completion keeps the arrays that need it.
        described = () if self.channel is None else (None, *self._arguments[1:])
        return self.queue.start(submit_and_write_back, described, None, self._result)


def end_group(calls: Sequence[DeviceCall]) -> list[Request]:
    """Ends the library's open group, in which the calls are recorded. It returns once they are queued."""
    try:
        _refuse_dependent_copies(calls)
        for call in calls:
            call._prepare()
    except BaseException:
        _core.group_cancel()
        raise
    with _delaying_errors(calls):
        _core.group_end()
    ends = {queue: GroupEnd(queue.native) for queue in dict.fromkeys(call.queue for call in calls)}

    def request_of(call: DeviceCall) -> Request:
        return call._make_request(lambda _: ends[call.queue])

    return [request_of(call) for call in calls]


@contextlib.contextmanager
def _delaying_errors(calls: Sequence[DeviceCall]) -> Iterator[None]:
    """A call that fails as it starts may have put part of its work on its stream."""
    try:
        yield
    except Error as error:
        for call in calls:
            with contextlib.suppress(Error):
                call.queues.error_delay.raise_after(call.queue.cuda_stream.end(), error)
        raise


def _refuse_dependent_copies(calls: Sequence[DeviceCall]) -> None:
    """A group's copies come before or after all its calls, so a collective would miss what another writes."""
    collectives = [call for call in calls if call.channel is None]
    if not any(isinstance(part.owner, Staging) for call in collectives for part in call.parts):
        return
    for earlier, later in itertools.combinations(collectives, 2):
        for written, used in itertools.product(parts_of([earlier.target]), later.parts):
            if earlier.queue is later.queue and _overlap_through_copy(written, used):
                raise UnsupportedError(
                    "two collectives of a Group use the same memory on the GPU, and one has a strided view "
                    "of it; make them in two groups"
                )


def _overlap_through_copy(one: Buffer, other: Buffer) -> bool:
    if not isinstance(one.owner, Staging) and not isinstance(other.owner, Staging):
        return False
    first, second = footprint_of(one), footprint_of(other)
    return first is not None and second is not None and np.shares_memory(first, second)
