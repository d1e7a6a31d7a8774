"""Calls that run together."""

import collections
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Any

from .. import _core
from .._arrays.staging import fill_of
from .._errors import Error, UnsupportedError
from .device_calls import DeviceCall, end_group
from .requests import CallQueue, Request, aborting_if_interrupted, hold_arrays, release


class RecordedCall:
    """A call that has been checked and is yet to start. It holds its arrays until `start` or `release`."""

    def __init__(
        self,
        queue: CallQueue,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
    ) -> None:
        self.queue, self.call, self.target, self._arguments, self._result = (
            queue,
            call,
            target,
            arguments,
            result,
        )
        self.fill = fill_of(arguments)
        self.write_back = None if target is None else target.write_back
        self._holds = hold_arrays(arguments)

    def start(self) -> Request:
        holds, self._holds = self._holds, []
        return self.queue.start(self.call, self._arguments, self.target, self._result, holds)

    def release(self) -> None:
        release(self._holds)


RECORDINGS: dict[int, list[Any]] = {}
"""By thread: the calls of its open groups, and whatever else the library is to fill in."""


class Group:
    """A `with` block on a group records this thread's blocking calls, and runs them together at its end.

    The calls cannot block each other, even if they belong to different communicators or to different ranks of
    one communicator. Their outputs hold the results only after the block, and `recv` returns `None`.

    If the block raises an exception, none of its calls runs. Groups may be nested, and the calls then run at
    the end of the outermost block. The calls of `Communicator.nonblocking` are rejected inside a group.
    """

    def __enter__(self) -> None:
        self._is_outermost = threading.get_ident() not in RECORDINGS
        _core.group_begin()
        self._earlier = len(RECORDINGS.setdefault(threading.get_ident(), []))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None and not self._is_outermost and not _core.is_interrupting_a_wait():
            return _core.group_end()
        entries = self._take_entries()
        calls = [entry for entry in entries if isinstance(entry, RecordedCall)]
        on_gpus = [entry for entry in entries if isinstance(entry, DeviceCall)]
        all_calls = [entry for entry in entries if isinstance(entry, RecordedCall | DeviceCall)]
        try:
            if error is not None:
                _core.group_cancel()
            elif _core.is_interrupting_a_wait():
                _core.group_cancel()
                raise UnsupportedError("a signal handler cannot communicate while it interrupts a wait")
            elif _need_copies_between(calls):
                _core.group_cancel()
                _run_on_streams(all_calls, len(entries))
            else:
                _run_in_library(calls, on_gpus)
        except Error as failure:
            for call in all_calls:
                call.queue.failures.note_seen(failure)
            raise
        finally:
            for call in all_calls:
                call.release()

    def _take_entries(self) -> list[Any]:
        recorded = RECORDINGS[threading.get_ident()]
        if self._is_outermost:
            del RECORDINGS[threading.get_ident()]
        entries = recorded[self._earlier :]
        del recorded[self._earlier :]
        return entries


@contextmanager
def recording() -> Iterator[list[RecordedCall]]:
    """Checks the block's blocking calls and runs none. The list then has them, to start and to release."""
    group = Group()
    calls: list[RecordedCall] = []
    group.__enter__()
    try:
        yield calls
    except BaseException as error:
        group.__exit__(type(error), error, None)
        raise
    _core.group_cancel()
    calls += group._take_entries()


def _need_copies_between(calls: list[RecordedCall]) -> bool:
    """Whether a call may depend on another through an array that is copied."""
    counts = collections.Counter(call.queue for call in calls)
    return any(
        call.queue.unwritten
        or (
            (call.write_back or (call.fill and call.queue.ordered))
            and counts[call.queue] + len(call.queue.pending) > 1
        )
        for call in calls
    )


def _run_in_library(calls: list[RecordedCall], on_gpus: list[DeviceCall]) -> None:
    try:
        for call in calls:
            if call.fill:
                call.fill()
    except BaseException:
        _core.group_cancel()
        raise
    if on_gpus:
        requests = end_group(on_gpus)
        with aborting_if_interrupted(call.queue for call in on_gpus):
            _wait_for_all(requests, [])
    else:
        _core.group_end()
    for call in calls:
        if call.queue.ordered:
            call.queue.sweep()
        if call.write_back:
            call.write_back()


def _run_on_streams(calls: Sequence[RecordedCall | DeviceCall], entries: int) -> None:
    """Nonblocking calls cannot block each other either, and keep their order through copies."""
    registering = _core.Handle.register_window, _core.Handle.deregister_window
    if len(calls) < entries or any(call.call in registering for call in calls):
        raise UnsupportedError(
            "a Group cannot both register memory and order calls on strided arrays; use two groups"
        )
    errors: list[Error] = []
    requests: list[Request] = []
    with aborting_if_interrupted(call.queue for call in calls):
        for call in calls:
            try:
                requests.append(call.start())
            except Error as error:
                errors.append(error)
        _wait_for_all(requests, errors)


def _wait_for_all(requests: list[Request], errors: list[Error]) -> None:
    """Raises the first of the given errors and its own."""
    for request in requests:
        try:
            request.wait()
        except Error as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _forget_other_threads() -> None:
    """A new thread of the child may get the number of one that it has lost."""
    for thread in set(RECORDINGS) - {threading.get_ident()}:
        del RECORDINGS[thread]


os.register_at_fork(after_in_child=_forget_other_threads)
