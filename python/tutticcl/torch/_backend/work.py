"""What a call returns to torch."""

from __future__ import annotations

import concurrent.futures
import contextlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.autograd import profiler

from ..._arrays import torch_private as private
from ..._comm.requests import CallQueue, Request
from ..._core import Receipt
from ..._core import Request as NativeRequest
from ..._errors import Error, TimeoutError, UnsupportedError
from .callback_order import has_turn
from .callbacks import note_origin
from .context import GroupContext
from .ddp import await_if_reducer_asks
from .timeouts import as_timedelta

Requests = Sequence[Request]

_PATIENCE_SECONDS = 2e-4
"""Completing a future on another thread takes about this long, so a short call is first given as much."""

_OP_TYPES = {
    "all_reduce": "ALLREDUCE",
    "sparse_all_reduce": "_ALLREDUCE_SPARSE",
    "all_gather": "ALLGATHER",
    "all_to_all": "ALLTOALL",
    **{
        name: name.upper()
        for name in ("broadcast", "reduce", "gather", "scatter", "reduce_scatter", "barrier", "send", "recv")
    },
}
_construct_work = dist.Work.__init__


class Outcome(dist.Work):
    """What follows from a subclass's `wait`, `exception` and `_make_future`."""

    _outputs: list[torch.Tensor]
    context: GroupContext | None = None
    was_awaited = False
    """Whether the program has called `wait`."""
    _name = ""
    """Of its call."""
    _number = 0
    """That of the group's collectives, up to its call."""
    _own_timeout: timedelta | None = None
    _durations: list[float] | None = None
    """If the group times its calls, this gets the seconds."""

    def when_ended(self, action: Callable[[], object]) -> None:
        """`action` must neither raise nor wait. A call on a GPU counts as ended once it is enqueued."""
        action()

    def _make_future(self) -> Any:
        raise NotImplementedError

    def get_future(self) -> Any:
        return private.Future([]) if private.reveal_if_sought(self) else self._make_future()

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()

    def _sender(self) -> int | None:
        return None

    def source_rank(self) -> int:
        self.wait()
        if (sender := self._sender()) is None:
            raise UnsupportedError("only a receive has a source rank")
        return sender

    _source_rank = source_rank

    def _get_op_type(self) -> int:
        return int(getattr(private.c10d.OpType, _OP_TYPES.get(self._name, "UNKNOWN")))

    def _get_sequence_number(self) -> int:
        return self._number

    def _get_duration(self) -> float:
        """In milliseconds."""
        if self._durations is None:
            raise UnsupportedError(
                "the call was not timed; only those on the CPU are, after _enable_collectives_timing"
            )
        self.wait()
        return 1000 * self._durations[0]

    @property
    def timeout(self) -> timedelta:
        if self._own_timeout is not None:
            return self._own_timeout
        return dist.default_pg_timeout if self.context is None else as_timedelta(self.context.timeout)


class Work(Outcome):
    """`requests` is a future while the call waits for the group's worker to issue it."""

    context: GroupContext
    _promise: _Promise | None = None
    _is_future_read = False
    """DDP reads its futures in C++, where nothing shows that it has seen their errors."""
    _registered: Sequence[tuple[int, torch.Tensor]] = ()
    _may_end_soon = False

    def __init__(
        self,
        context: GroupContext,
        outputs: list[torch.Tensor],
        requests: Requests | concurrent.futures.Future[Requests],
        *,
        is_message: bool = False,
    ) -> None:
        super().__init__()
        self.context = context
        self._outputs = outputs
        self._requests = requests
        self._is_message = is_message
        if private.wait_tensor_covers_eager_calls():
            self._register()

    def __del__(self) -> None:
        # Nobody is left to see a message end, and to let its tensor go.
        if self._is_message and (request := self._issued(None)[0]) in request._queue.pending:
            request._queue.watch(request)

    def wait(self, timeout: timedelta | None = None) -> bool:
        self.was_awaited = True
        if not private.is_profiling() or self.is_completed():
            return self._wait(timeout)
        with profiler.record_function("tutti:wait"):
            return self._wait(timeout)

    def _wait(self, timeout: timedelta | None) -> bool:
        seconds = (timeout.total_seconds() if timeout else 0) or None
        deadline = None if seconds is None or seconds < 0 else time.monotonic() + seconds
        try:
            for request in self._issued(deadline):
                request.wait(_time_until(deadline))
        except Error as error:
            raise self.context.explain(error) from None
        finally:
            if self._promise is not None or self._registered:
                self._conclude()
        return True

    def finish(self) -> None:
        """Waits, and leaves the call's error to its future."""
        for request in self._await_issue(None):
            request._has_ended(math.inf)
        self._conclude()

    def is_completed(self) -> bool:
        if not self._has_ended():
            return False
        self._keep_promise()
        return True

    def exception(self) -> Exception | None:
        error = self._failure() if self.is_completed() else None
        if isinstance(error, Error):
            self.context.comm._failures.note_seen(error)
        return error

    def requests(self) -> Requests:
        """Of a call that has been issued."""
        return self._await_issue(None)

    def _sender(self) -> int | None:
        return self._issued(None)[0].wait() if self._is_message else None

    def when_ended(self, action: Callable[[], object]) -> None:
        self._promised().when_kept(action)

    def _make_future(self) -> Any:
        if self._promise is None and self._may_end_soon:
            self._issued(None)[0]._has_ended(_PATIENCE_SECONDS)
        is_in_backward = private.is_in_backward()
        self._is_future_read |= is_in_backward
        future = self._promised().future()
        note_origin(future, [self], None if self._is_message else self.context.worker)
        if not self.is_completed() and is_in_backward:
            await_if_reducer_asks(future)
        return future

    def _promised(self) -> _Promise:
        """From now on a thread sees to the call's end."""
        if self._promise is not None:
            return self._promise
        self._promise = _Promise(self._outputs)
        if self.is_completed():
            return self._promise
        notifier = self.context.notifier
        if self._is_message:
            request = self._issued(None)[0]
            request._queue.watch(request, self._keep_promise)
        elif isinstance(self._requests, concurrent.futures.Future):
            # The notifier takes calls in the order in which they are issued.
            self._requests.add_done_callback(lambda _: notifier.submit(self.finish))
        else:
            notifier.submit(self.finish)
        return self._promise

    def _has_ended(self) -> bool:
        is_issued = not isinstance(self._requests, concurrent.futures.Future) or self._requests.done()
        return is_issued and all(request._has_ended() for request in self._await_issue(None))

    def _conclude(self) -> None:
        if self.is_completed() and self._registered:
            self._unregister()

    def _keep_promise(self) -> None:
        if self._promise is not None:
            error = self._failure()
            if self._is_future_read and isinstance(error, Error):
                self.context.comm._failures.note_seen(error)
            self._promise.keep(error)

    def _failure(self) -> Exception | None:
        """Of a call that has ended."""
        errors: list[Any] = [request._error for request in self._await_issue(None)]
        if isinstance(self._requests, concurrent.futures.Future):
            errors.append(self._requests.exception())
        error: Exception | None = next((error for error in errors if error is not None), None)
        return self.context.explain(error) if isinstance(error, Error) else error

    def _register(self) -> None:
        """Lets `wait_tensor` find the call."""
        dense = [tensor for tensor in self._outputs if tensor.layout is torch.strided]
        self._registered = [(private.storage_key(tensor), tensor) for tensor in dense]
        for key, tensor in self._registered:
            private.register_work(tensor, self)
            _registered.setdefault(key, []).append(self)

    def _unregister(self) -> None:
        """Only `wait_tensor` does that, and it waits for all calls on a storage. So the last one calls it."""
        registered, self._registered = self._registered, ()
        for key, tensor in registered:
            if key in _registered and all(work._has_ended() for work in _registered[key]):
                for work in _registered.pop(key):
                    work._registered = [entry for entry in work._registered if entry[0] != key]
                # Each call's error is for its own work to raise.
                with contextlib.suppress(Error):
                    private.wait_tensor(tensor)

    def _issued(self, deadline: float | None) -> Requests:
        requests = self._await_issue(deadline)
        if isinstance(self._requests, concurrent.futures.Future) and (error := self._requests.exception()):
            if isinstance(error, Error):
                self.context.comm._failures.note_seen(error)
            raise error
        return requests

    def _await_issue(self, deadline: float | None) -> Requests:
        """There are none if it has failed."""
        if not isinstance(self._requests, concurrent.futures.Future):
            return self._requests
        if not self._requests.done() and has_turn(self.context.worker):
            raise UnsupportedError(
                "a future's callback cannot wait for a collective that was called after it"
            )
        if (
            not self._requests.done()
            and not concurrent.futures.wait([self._requests], _time_until(deadline)).done
        ):
            raise TimeoutError(
                f"the call did not end in time; {self.context.comm.blame() or 'it has not begun'}"
            )
        return () if self._requests.exception() else self._requests.result()


_registered: dict[int, list[Work]] = {}
"""By storage: the calls that `wait_tensor` knows of."""


class _Promise:
    """A future that is given an exception crashes DDP, but one that fails in a callback does not."""

    def __init__(self, outputs: list[torch.Tensor]) -> None:
        self._outputs = outputs
        self._gate = private.Future([])
        self._errors: list[Exception] = []
        self._lock = threading.RLock()

    def future(self) -> Any:
        outputs, errors = self._outputs, self._errors

        def deliver(_: object) -> list[torch.Tensor]:
            if errors:
                raise errors[0]
            return outputs

        return self._gate.then(deliver)

    def when_kept(self, action: Callable[[], object]) -> None:
        self._gate.add_done_callback(lambda _: action())

    def keep(self, error: Exception | None) -> None:
        with self._lock:
            if self._gate.done():
                return
            if error is not None:
                self._errors.append(error)
            # Callbacks keep their errors in their own futures.
            with contextlib.suppress(Exception):
                self._gate.set_result(None)


def failed_future(error: Exception) -> Any:
    promise = _Promise([])
    promise.keep(error)
    return promise.future()


def adopt(
    context: GroupContext,
    queue: CallQueue,
    native: NativeRequest,
    arguments: tuple[object, ...],
    receipt: Receipt | None,
    outputs: list[torch.Tensor],
    is_short: bool,
    name: str,
    number: int,
) -> Work:
    """For a call that native code has started, and that is still under way."""
    work = Work(context, outputs, [queue.adopt(native, arguments, receipt)], is_message=not queue.ordered)
    work._may_end_soon, work._name, work._number = is_short and queue.ordered, name, number
    return work


class Finished(Outcome):
    """A call that had succeeded by the time that it returned."""

    # A dictionary for them would be a tenth of a short call.
    __slots__ = "_name", "_number", "_outputs", "_receipt", "context", "was_awaited"

    def __init__(
        self,
        context: GroupContext | None,
        outputs: list[torch.Tensor],
        receipt: Receipt | None = None,
        name: str = "",
        number: int = 0,
    ) -> None:
        _construct_work(self)
        self.context, self._outputs, self._receipt = context, outputs, receipt
        self._name, self._number, self.was_awaited = name, number, False

    def wait(self, timeout: timedelta | None = None) -> bool:
        self.was_awaited = True
        return True

    def is_completed(self) -> bool:
        return True

    def exception(self) -> Exception | None:
        return None

    def finish(self) -> None:
        """As a `Work`'s."""

    def result(self) -> list[torch.Tensor]:
        return list(self._outputs)

    def _sender(self) -> int | None:
        return None if self._receipt is None else self._receipt.sender

    def get_future(self) -> Any:
        future = private.Future(())
        future.set_result(self._outputs[:])
        if not private.reveal_if_sought(self) and (context := self.context) is not None:
            note_origin(future, (self,), None if self._name in ("send", "recv") else context.worker)
        return future


FINISHED = Finished(None, [])
"""All blocking calls return this one, since making a Work takes longer than a short collective."""


def _time_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())
