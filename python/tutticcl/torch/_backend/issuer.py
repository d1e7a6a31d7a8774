"""Decides on which thread, and when, a group's call is issued."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._comm.call_group import recording
from ..._comm.communicator import Communicator
from ..._comm.requests import Request
from ..._core import is_interrupting_a_wait
from ..._errors import Error
from .buffer_pool import BufferPool
from .callback_order import RUNNING_INLINE, TURNS, has_turn, is_in_callback, note_call, queue_behind_callbacks
from .checks import Checks, compare_shapes
from .context import GroupContext
from .cuda import CudaIssuer
from .flight_recorder import GroupRecord, LoggedCall
from .native_calls import native_calls_for
from .profiling import profiled, timed
from .sparse import sparse_all_reduce
from .timeouts import CallTimeout, as_timedelta, seconds_in
from .work import FINISHED, Outcome, Requests, Work

Job = Callable[..., Any]
"""A method of `Calls`, or a function like one that may return a list of requests. Its input comes first."""

STEPWISE: set[Job] = {sparse_all_reduce, compare_shapes}
"""These need the result of one call for the next, and so are always given blocking calls."""


class _Call(NamedTuple):
    job: Job
    arguments: tuple[Any, ...]
    outputs: list[torch.Tensor]
    timeout: timedelta | None
    """None unless it has one of its own."""
    is_async: bool

    @property
    def inputs(self) -> Any:
        return self.arguments[0] if self.arguments else None

    @property
    def seconds(self) -> float | None:
        return None if self.timeout is None else seconds_in(self.timeout)


class Issuer(GroupContext):
    """A call is issued by its caller, unless it has to wait behind a callback or needs a thread."""

    def __init__(
        self, comm: Communicator, timeout: float, world_ranks: Sequence[int], *, follows_variable: bool
    ) -> None:
        super().__init__(comm, timeout, world_ranks)
        self.follows_variable = follows_variable
        """Whether the timeout comes from TUTTI_TIMEOUT."""
        self.is_behind_dispatcher = False
        self._record = GroupRecord(world_ranks or range(comm.size), timeout)
        self.log = self._record.open_log()
        self._earlier_messages: set[Request] = set()
        self._cuda = CudaIssuer(self)
        self._checks = Checks.from_settings()
        self._is_timing = False
        self._extensions: list[float] = []
        """Seconds to add to the timeout of the next collective."""
        self.buffers = BufferPool()
        # Once the group has a CUDA stream a barrier must wait for it, which the native code does not know.
        obstacles = comm._gpus.all, self._extensions
        self.native = None if self._checks else native_calls_for(self, self.log, *obstacles)

    def set_name(self, name: str, description: str) -> None:
        super().set_name(name, description)
        self._record.name, self._record.description = name, description

    def collective(self, opts: Any, outputs: list[torch.Tensor], job: Job, *arguments: Any) -> dist.Work:
        # Older versions of torch do not say whether a call is asynchronous, and wait at once.
        call = _Call(job, arguments, outputs, self._timeout_in(opts), getattr(opts, "asyncOp", True))
        if RUNNING_INLINE:
            note_call(self.worker)
        if TURNS:
            queue_behind_callbacks(self.worker, self.comm, call.seconds or self.timeout)
        if self._checks:
            self._check(self._checks, call)
        # A rank without outputs has its input first, and a barrier has neither.
        sample = outputs[0] if outputs else call.inputs
        start = self._start
        if not isinstance(sample, torch.Tensor):
            self._await_gpu(call)
        elif sample.is_cuda and job not in STEPWISE:
            start = self._start_on_gpu
        work = self._observed(job, (call.inputs, outputs), lambda: start(call))
        self.log.count_call()
        if work is FINISHED and self.is_behind_dispatcher:
            # torch may register the call for `wait_tensor`, and only a work with outputs can undo that.
            work = Work(self, outputs, ())
        if work is not FINISHED:
            work._name, work._number, work._own_timeout = job.__name__, self.log.calls, call.timeout
        return work

    def message(self, tensor: torch.Tensor, job: Job, peer: int | None, tag: int) -> dist.Work:
        def start() -> Outcome:
            try:
                if tensor.is_cuda:
                    return self._cuda.message(tensor, job, peer, tag)
                return Work(self, [tensor], [job(self.comm.nonblocking, tensor, peer, tag)], is_message=True)
            except Error as error:
                raise self.explain(error) from None

        note_call(None)
        try:
            if self._checks and job.__name__ == "send":
                self._checks.refuse_nan(job.__name__, self.comm.rank, tensor)
            work = self._observed(job, (tensor, None), start)
        except BaseException:
            # torch does not end a batch that has raised.
            self._cuda.drop_batch()
            raise
        work._name, work._number = job.__name__, self.log.calls
        return work

    def begin_coalescing(self) -> None:
        """Only messages on a GPU could block each other. All else starts at once, and shares only its end."""
        self._cuda.begin_batch()
        self._earlier_messages = set(self.comm._messages.pending)

    def end_coalescing(self, device: object) -> dist.Work:
        earlier, self._earlier_messages = self._earlier_messages, set()
        messages = [request for request in list(self.comm._messages.pending) if request not in earlier]
        if self._cuda.has_batch() or getattr(device, "type", None) == "cuda":
            try:
                return self._cuda.end_batch([*self.comm._collectives.pending, *messages])
            except Error as error:
                raise self.explain(error) from None
        self._cuda.drop_batch()

        def unfinished() -> Requests:
            requests = [*self.comm._collectives.pending, *messages]
            self.comm.check()
            return requests

        return Work(self, [], self.worker.promise(unfinished) if self._is_held_up() else unfinished())

    def set_timeout(self, seconds: float) -> None:
        self.comm.set_timeout(seconds)
        self.timeout = self._record.timeout = seconds

    def extend_next_timeout(self, seconds: float) -> None:
        self._extensions.append(seconds)

    def enable_timing(self) -> None:
        self._is_timing, self.native = True, None

    def discard(self) -> None:
        """For a group that has been replaced, and whose failure is therefore no news."""
        self.comm.abort()
        with contextlib.suppress(Error):
            self.close()

    def close(self) -> None:
        try:
            if not is_interrupting_a_wait() and not is_in_callback():
                queue_behind_callbacks(self.worker, self.comm, self.timeout)
                self.worker.stop(None)
            self.comm.close()
        except Error as error:
            failure = self.explain(error)
        except BaseException:
            self.comm._abort_unasked()
            raise
        else:
            return
        finally:
            self.comm.abort()
            self._stop_threads()
            self.buffers = BufferPool()
            self._record.is_closed = True
        # The error would leave torch half way through destroying its groups, so that is finished first.
        if request := private.locals_of("destroy_process_group"):
            with contextlib.suppress(Error):
                dist.destroy_process_group(request.get("group"))
        raise failure

    def _timeout_in(self, opts: Any) -> timedelta | None:
        timeout: timedelta | None = None if opts.timeout.days < 0 else opts.timeout
        if self._extensions:
            seconds = self.timeout if timeout is None else seconds_in(timeout)
            timeout = as_timedelta(seconds + sum(self._extensions))
            self._extensions.clear()
        return timeout

    def _observed(self, job: Job, tensors: tuple[Any, Any], start: Callable[[], Outcome]) -> Outcome:
        if self._is_timing:
            start = functools.partial(timed, start)
        return profiled(job.__name__, *tensors, start) if private.is_profiling() else start()

    def _check(self, checks: Checks, call: _Call) -> None:
        checks.refuse_nan(call.job.__name__, self.comm.rank, call.inputs)
        if checks.compares_shapes:
            self._await_gpu(call)
            arguments = call.job.__name__, call.inputs, call.outputs
            self._start(_Call(compare_shapes, arguments, [], call.timeout, is_async=False))

    def _is_held_up(self) -> bool:
        return bool(self.worker.unfinished) and not has_turn(self.worker)

    def _start(self, call: _Call) -> Outcome:
        job, arguments, outputs = call.job, call.arguments, call.outputs
        # Another thread would have another CUDA stream.
        is_async = call.is_async and not (outputs and outputs[0].is_cuda)
        needs_thread = call.timeout is not None or job in STEPWISE
        try:
            if self._is_held_up() or (is_async and needs_thread and not has_turn(self.worker)):
                work = Work(self, outputs, self.worker.promise(self._prepare(call)))
                if not is_async:
                    work.wait()
                return work
            with self._logged(call) as requests:
                if is_async and not needs_thread:
                    started = job(self.comm.nonblocking, *arguments)
                    requests += started if isinstance(started, list) else [started]
                else:
                    with self._limit(call):
                        job(self.comm, *arguments)
            return Work(self, outputs, requests) if call.is_async else FINISHED
        except Error as error:
            raise self.explain(error) from None

    def _logged(self, call: _Call) -> contextlib.AbstractContextManager[list[Request]]:
        if call.job is compare_shapes:
            return contextlib.nullcontext([])
        return LoggedCall(self.log, call.job.__name__, call.inputs, call.outputs)

    def _prepare(self, call: _Call) -> Callable[[], Requests]:
        """Checks a call and takes hold of its memory now, for the worker to issue it later."""
        with recording() as parts:
            if call.job not in STEPWISE:
                call.job(self.comm, *call.arguments)
        limit = self._limit(call)

        def issue() -> Requests:
            try:
                with self._logged(call) as requests, limit:
                    if call.job in STEPWISE:
                        call.job(self.comm, *call.arguments)
                    requests += [part.start() for part in parts]
                    if call.timeout is not None:
                        self.comm._collectives.drain()
            except Error as error:
                self.comm._failures.note_unseen(error)
                raise
            finally:
                for part in parts:
                    part.release()
            return requests

        return issue

    def _limit(self, call: _Call) -> contextlib.AbstractContextManager[None]:
        if call.seconds is None:
            return contextlib.nullcontext()
        is_behind = self._is_held_up() or bool(self.comm._collectives.pending)
        return CallTimeout(self.comm, call.seconds, lambda: self.timeout, is_behind=is_behind)

    def _start_on_gpu(self, call: _Call) -> Outcome:
        if self._is_held_up():
            self.worker.promise(lambda: None).result()
        try:
            with self._logged(call) as requests:
                work = self._cuda.collective(call.outputs, call.job, call.arguments, is_async=call.is_async)
                requests += work.requests()
        except Error as error:
            raise self.explain(error) from None
        return work

    def _await_gpu(self, call: _Call) -> None:
        """As with NCCL, a barrier comes after the group's earlier work on the GPU."""
        if self.comm._gpus.all:
            with self._limit(call):
                self.comm._gpus.drain()
