"""Nonblocking calls, whose arrays are kept alive until they end."""

import atexit
import contextlib
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from .. import _core
from .._arrays.lookup import hold
from .._arrays.staging import arrays_of, fill_of, footprint_of, output_apart
from .._errors import Error, InvalidArgumentError, MismatchError, TimeoutError
from .failures import Failures, fail_process, report_unseen
from .worker import Worker

GRACE_SECONDS = 2.0
"""How long unfinished calls may hold up the end of a process."""

Holds = list[Callable[[], object]]
"""Each of these, called once, lets the memory of an array go."""


class NativeRequest(Protocol):
    """The library's, or what stands for one."""

    def test(self) -> bool: ...
    def wait_for(self, seconds: float, /) -> bool: ...


def hold_arrays(arguments: tuple[object, ...]) -> Holds:
    holds = []
    previous = None
    for buffer in arguments[:2]:
        if type(buffer) is _core.Buffer and buffer is not previous:
            previous = buffer
            holds += [end for array in arrays_of(buffer) if (end := hold(array))]
    return holds


def release(holds: Holds) -> None:
    while holds:
        holds.pop()()


class Request:
    """A request stands for an asynchronous call.

    The output holds the result once `wait` has returned or `done` has returned `True`. Leave the call's
    arrays alone until then. The call keeps running and keeps its arrays alive even if you drop the request.
    """

    __slots__ = (
        "__weakref__",
        "_arguments",
        "_error",
        "_holds",
        "_is_overdue",
        "_lock",
        "_native",
        "_on_failure",
        "_queue",
        "_result",
        "_target",
    )

    def __init__(
        self,
        queue: "CallQueue",
        native: NativeRequest,
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
        holds: Holds,
    ) -> None:
        self._queue = queue
        self._native = native
        self._arguments = arguments
        self._target = target
        self._result = result
        self._holds = holds
        self._error: Error | None = None
        self._on_failure: Callable[[], object] | None = None
        self._is_overdue = False
        self._lock = threading.Lock()

    def wait(self, timeout: float | None = None) -> Any:
        """Waits for the call, and returns the result or raises the error that the blocking call would.

        If `timeout` seconds pass first, it raises `TimeoutError`. The call keeps running after that error and
        after Ctrl-C. You may wait for a request more than once.
        """
        if timeout is not None and not timeout >= 0:
            raise InvalidArgumentError(f"the timeout is {timeout}; it must be seconds from 0, or None")
        try:
            has_ended = self._settle(math.inf if timeout is None else timeout)
            reason = "" if has_ended else self._describe_wait()
        except Error as error:
            self._queue.failures.note_seen(error)
            raise
        if not has_ended and not self.done():
            self._is_overdue = True
            raise TimeoutError(f"the call did not end within {timeout:.6g} s; {reason}")
        return self._result.sender if type(self._result) is _core.Receipt else self._result

    def done(self) -> bool:
        """Returns whether the call has ended, without waiting. It raises the error of a failed call."""
        try:
            return self._settle(None)
        except Error as error:
            self._queue.failures.note_seen(error)
            raise

    def _has_ended(self, seconds: float | None = None) -> bool:
        """For those who cannot tell the caller of a failure."""
        try:
            return self._settle(seconds)
        except Error:
            return self not in self._queue.pending

    def _settle(self, seconds: float | None) -> bool:
        try:
            if not (self._native.test() if seconds is None else self._native.wait_for(seconds)):
                return False
        except Error:
            # The wait may have been refused, or a signal handler have raised this, with the call under way.
            try:
                self._native.test()
            except Error as error:
                self._note_failure(error)
                self._finish(has_result=False)
            raise
        self._finish(has_result=True)
        return True

    def _note_failure(self, error: Error) -> None:
        """A receive that was posted in case a message came has lost nothing when its peer leaves.

        The caller of an overdue call knows already that its peers have not come.
        """
        self._error = type(error)(str(error))
        if self._on_failure is not None:
            self._on_failure()
        may_lack_peer = type(self._result) is _core.Receipt or self._is_overdue
        if self in self._queue.pending and (isinstance(error, MismatchError) or not may_lack_peer):
            self._queue.failures.note_unseen(error)

    def _finish(self, *, has_result: bool) -> None:
        queue = self._queue
        if self not in queue.pending:
            return
        if len(queue.pending) > 1 and (queue.ordered or self in queue.unwritten):
            queue.settle_before(self)
        with self._lock:
            if has_result and self._target is not None and self._target.write_back is not None:
                self._target.write_back()
            self._target, self._arguments = None, ()
            release(self._holds)
        queue.forget(self)

    def _describe_wait(self) -> str:
        handle = self._queue.handle
        if self._queue.ordered:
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


class CallQueue:
    """A communicator's unfinished collectives, which keep their order, or its messages, which need not.

    A Python thread of its own copies the arrays that are staged. Where a collective may depend on such a
    copy, the stream pauses until it has been made.
    """

    def __init__(
        self,
        handle: _core.Handle,
        failures: Failures,
        *,
        ordered: bool,
        make_stream: Callable[[], _core.Stream] | None = None,
    ) -> None:
        self.handle = handle
        self.failures = failures
        self.ordered = ordered
        self.pending: dict[Request, None] = {}
        self.unwritten: dict[Request, None] = {}
        """The pending calls whose output is a copy to write back."""
        self._stream: _core.Stream | None = None
        self._make_stream = make_stream or (lambda: _core.Stream(ordered))
        self._sweep_at = 1
        self._worker: Worker | None = None
        self._watched: list[tuple[Request, Callable[[], object] | None]] = []
        self._has_new_work = threading.Event()

    def start(
        self,
        call: Callable[..., Any],
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
        holds: Holds | None = None,
    ) -> Request:
        """`holds` are those of a call that was made earlier, since when its arrays may have been replaced."""
        holds = hold_arrays(arguments) if holds is None else holds
        is_staged = target is not None and target.write_back is not None
        try:
            stream = self._stream_for(arguments)
        except BaseException:
            release(holds)
            raise
        try:
            request = Request(self, call(self.handle, stream, *arguments), arguments, target, result, holds)
            if is_staged:
                self.unwritten[request] = None
            _unfinished[request] = self.pending[request] = None
        except (Error, TypeError):
            release(holds)
            raise
        except BaseException:
            # Ctrl-C may have come after the call began, and nobody can tell when that one ends.
            _abandoned.append((arguments, holds))
            self.handle.abort()
            raise
        if is_staged and self.ordered:
            self._submit(lambda: request._has_ended(math.inf))
        elif is_staged:
            self.watch(request)
        return request

    def adopt(self, native: _core.Request, arguments: tuple[object, ...], result: object) -> Request:
        """For a call that native code has put on this queue's stream. It stages nothing."""
        request = Request(self, native, arguments, None, result, hold_arrays(arguments))
        _unfinished[request] = self.pending[request] = None
        return request

    def after_earlier_writes(self, target: _core.Buffer) -> _core.Buffer:
        """A message must not land where an earlier one is yet to be written back, so it is staged too."""
        if target.write_back is None:
            place = footprint_of(target)
            for request in list(self.unwritten):
                earlier = request._target and footprint_of(request._target)
                if earlier is not None and np.may_share_memory(earlier, place):
                    return output_apart(target)
        return target

    def watch(self, request: Request, on_end: Callable[[], object] | None = None) -> None:
        """Sees to the end of a message. It polls, since a wait would start the message's timeout."""
        self._watched.append((request, on_end))
        self._has_new_work.set()
        # One that has not begun will see this message too.
        if self._worker is None or len(self._worker.unfinished) < 2:
            self._submit(self._poll)

    def settle_before(self, request: Request | None) -> None:
        """Earlier calls that have ended write their outputs back, and let their arrays go, first."""
        for earlier in list(self.pending if self.ordered else self.unwritten):
            if earlier is request:
                break
            earlier._has_ended()

    def forget(self, request: Request) -> None:
        self.pending.pop(request, None)
        self.unwritten.pop(request, None)
        _unfinished.pop(request, None)

    def sweep(self) -> None:
        """Lets go of the calls that have ended with nobody asking, if they have doubled since it last did."""
        if len(self.pending) < self._sweep_at:
            return
        for request in list(self.pending):
            request._has_ended()
        self._sweep_at = max(1, 2 * len(self.pending))

    def drain(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        for request in list(self.pending):
            request._has_ended(max(0.0, deadline - time.monotonic()))

    def finish(self, seconds: float) -> None:
        """Aborts the communicator if calls are still under way after that time."""
        try:
            self.drain(seconds)
        finally:
            if self.pending:
                self._abort()
        self.drain()
        if not self.pending:
            self._stream = None
            worker, self._worker = self._worker, None
            if worker is not None:
                self._has_new_work.set()
                worker.stop(GRACE_SECONDS)

    def give_up(self) -> None:
        """At the end of the process, a collective that is still waiting for peers is a failure."""
        waiting = [request for request in list(self.pending) if not request._has_ended()]
        if self.ordered and waiting and not waiting[0]._is_overdue:
            with contextlib.suppress(Error):
                fail_process(
                    f"the process ended before one of its collectives; {waiting[0]._describe_wait()}"
                )
        self._abort()

    def _abort(self) -> None:
        try:
            self.handle.check()
        except Error as error:
            # After the abort, the library's last checks would keep quiet about it.
            if isinstance(error, MismatchError):
                self.failures.note_unseen(error)
        self.handle.abort()

    def _stream_for(self, arguments: tuple[object, ...]) -> _core.Stream:
        """A call that is put on it next finds its input, and all that earlier calls write, in place."""
        if self.pending:
            self.sweep()
        stream = self._stream = self._stream or self._make_stream()
        fill = fill_of(arguments)
        if self.ordered and (self.unwritten or (fill and self.pending)):
            self._pause_for_copies(stream, arguments)
        elif fill:
            fill()
        return stream

    def _pause_for_copies(self, stream: _core.Stream, arguments: tuple[object, ...]) -> None:
        earlier, fill = list(self.pending)[-1:], fill_of(arguments)
        pause = stream.pause()
        # The call may be refused, and then holds nothing itself.
        holds = hold_arrays(arguments) if fill else []

        def copy_and_resume() -> None:
            try:
                for request in earlier:
                    request._has_ended(math.inf)
                if fill:
                    fill()
            except Exception as error:
                self._fail(error)
            finally:
                release(holds)
                pause.end()

        self._submit(copy_and_resume)

    def _poll(self) -> None:
        since = time.monotonic()
        while self._watched:
            for entry in list(self._watched):
                request, on_end = entry
                if request._has_ended():
                    self._watched.remove(entry)
                    if on_end is not None:
                        on_end()
            if self._watched and self._has_new_work.wait(min(5e-5 + (time.monotonic() - since) / 8, 0.01)):
                self._has_new_work.clear()
                since = time.monotonic()

    def _submit(self, job: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                job()
            except Exception as error:
                self._fail(error)

        if self._worker is None:
            self._worker = Worker()
            weakref.finalize(self, self._worker.stop, 0).atexit = False
            _queues_with_threads.add(self)
        self._worker.submit(guarded)

    def _fail(self, error: Exception) -> None:
        """Later calls would otherwise use what the copy should have replaced."""
        self.failures.note_unseen(Error(f"an array could not be copied: {error!r}"))
        self.handle.abort()


@contextlib.contextmanager
def aborting_if_interrupted(queues: Iterable[CallQueue]) -> Iterator[None]:
    """Ctrl-C in a blocking call aborts its communicator, also where it waits for requests."""
    try:
        yield
    except Error:
        raise
    except BaseException:
        for queue in queues:
            queue.failures.note_seen()
            queue.handle.abort()
        raise


_unfinished: dict[Request, None] = {}
_queues_with_threads: weakref.WeakSet[CallQueue] = weakref.WeakSet()
_abandoned: list[object] = []


def _leave_calls_to_parent() -> None:
    """Their streams and locks may belong to threads that the child lacks, so it never frees or uses them."""
    for request in list(_unfinished):
        _abandoned.append((request, request._queue._stream))
        request._queue.forget(request)
        release(request._holds)
    _queues_with_threads.clear()


os.register_at_fork(after_in_child=_leave_calls_to_parent)


@atexit.register
def end_unfinished_calls() -> None:
    """The interpreter is about to free their arrays, and to end their threads."""
    deadline = time.monotonic() + GRACE_SECONDS
    queues = {request._queue for request in list(_unfinished)} | set(_queues_with_threads)
    for queue in sorted(queues, key=lambda queue: not queue.ordered):
        queue.drain(max(0.0, deadline - time.monotonic()))
        if queue.pending:
            queue.give_up()
        queue.finish(0)
    report_unseen()
