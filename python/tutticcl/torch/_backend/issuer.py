"""Decides on which thread, and when, a group's call is issued."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.autograd import profiler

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
from .native_calls import native_calls_for
from .sparse import sparse_all_reduce
from .timeouts import CallTimeout, seconds_in
from .work import FINISHED, Requests, Work

Job = Callable[..., Any]
"""A method of `Calls`, or a function like one that may return a list of requests. Its input comes first."""

STEPWISE: set[Job] = {sparse_all_reduce, compare_shapes}
"""These need the result of one call for the next, and so are always given blocking calls."""

_Started = TypeVar("_Started", bound=dist.Work)


class Issuer(GroupContext):
    """A call is issued by its caller, unless it has to wait behind a callback or needs a thread."""

    def __init__(
        self, comm: Communicator, timeout: float, world_ranks: Sequence[int], *, follows_variable: bool
    ) -> None:
        super().__init__(comm, timeout, world_ranks)
        self.follows_variable = follows_variable
        """Whether the timeout comes from TUTTI_TIMEOUT."""
        self.is_in_mixed_group = False
        self._collectives_called = 0
        self._earlier_messages: set[Request] = set()
        self._cuda = CudaIssuer(self)
        self._checks = Checks.from_settings()
        self.buffers = BufferPool()
        # Once the group has a CUDA stream a barrier must wait for it, which the native code does not know.
        self.native = None if self._checks else native_calls_for(self, comm._gpus.all)

    @property
    def collectives_called(self) -> int:
        return self._collectives_called + (0 if self.native is None else self.native.collectives_called)

    def collective(self, opts: Any, outputs: list[torch.Tensor], job: Job, *arguments: Any) -> dist.Work:
        self._collectives_called += 1
        if RUNNING_INLINE:
            note_call(self.worker)
        if TURNS:
            timeout = self.timeout if opts.timeout.days < 0 else seconds_in(opts.timeout)
            queue_behind_callbacks(self.worker, self.comm, timeout)
        if self._checks:
            self._check(self._checks, opts, outputs, job, arguments)
        # A rank without outputs has its input first, and a barrier has neither.
        sample = outputs[0] if outputs else arguments[0] if arguments else None
        if not isinstance(sample, torch.Tensor):
            self._await_gpu(opts.timeout)
        elif sample.is_cuda and job not in STEPWISE:
            return _profiled(job, outputs, lambda: self._start_on_gpu(opts, outputs, job, arguments))
        # Older versions of torch do not say, and wait at once.
        nonblocking = getattr(opts, "asyncOp", True)
        if nonblocking or opts.timeout.days >= 0 or self.worker.unfinished or private.is_profiling():
            return _profiled(
                job, outputs, lambda: self._start(nonblocking, opts.timeout, outputs, job, arguments)
            )
        try:
            job(self.comm, *arguments)
        except Error as error:
            raise self.explain(error) from None
        if self.is_in_mixed_group and private.wait_tensor_covers_eager_calls():
            # torch registers the call for `wait_tensor`, and only a work with outputs can undo that.
            return Work(self, outputs, ())
        return FINISHED

    def message(self, tensor: torch.Tensor, job: Job, peer: int | None, tag: int) -> dist.Work:
        def start() -> dist.Work:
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
            return _profiled(job, [tensor], start)
        except BaseException:
            # torch does not end a batch that has raised.
            self._cuda.drop_batch()
            raise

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

    def set_timeout(self, timeout: timedelta) -> None:
        self.comm.set_timeout(seconds_in(timeout))
        self.timeout = seconds_in(timeout)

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
        # The error would leave torch half way through destroying its groups, so that is finished first.
        if request := private.locals_of("destroy_process_group"):
            with contextlib.suppress(Error):
                dist.destroy_process_group(request.get("group"))
        raise failure

    def _check(
        self, checks: Checks, opts: Any, outputs: list[torch.Tensor], job: Job, arguments: tuple[Any, ...]
    ) -> None:
        inputs = arguments[0] if arguments else None
        checks.refuse_nan(job.__name__, self.comm.rank, inputs)
        if checks.compares_shapes:
            self._await_gpu(opts.timeout)
            self._start(False, opts.timeout, [], compare_shapes, (job.__name__, inputs, outputs))

    def _is_held_up(self) -> bool:
        return bool(self.worker.unfinished) and not has_turn(self.worker)

    def _start(
        self,
        nonblocking: bool,
        timeout: timedelta,
        outputs: list[torch.Tensor],
        job: Job,
        arguments: tuple[Any, ...],
    ) -> Work:
        # Another thread would have another CUDA stream.
        nonblocking = nonblocking and not (outputs and outputs[0].is_cuda)
        has_timeout = timeout.days >= 0
        needs_thread = has_timeout or job in STEPWISE
        try:
            if self._is_held_up() or (nonblocking and needs_thread and not has_turn(self.worker)):
                work = Work(self, outputs, self.worker.promise(self._prepare(timeout, job, arguments)))
                if not nonblocking:
                    work.wait()
                return work
            if nonblocking and not needs_thread:
                requests = job(self.comm.nonblocking, *arguments)
                return Work(self, outputs, requests if isinstance(requests, list) else [requests])
            with self._limit(timeout):
                job(self.comm, *arguments)
            return Work(self, outputs, ())
        except Error as error:
            raise self.explain(error) from None

    def _prepare(self, timeout: timedelta, job: Job, arguments: tuple[Any, ...]) -> Callable[[], Requests]:
        """Checks a call and takes hold of its memory now, for the worker to issue it later."""
        with recording() as calls:
            if job not in STEPWISE:
                job(self.comm, *arguments)
        limit = self._limit(timeout)

        def issue() -> Requests:
            try:
                with limit:
                    if job in STEPWISE:
                        job(self.comm, *arguments)
                    requests = [call.start() for call in calls]
                    if timeout.days >= 0:
                        self.comm._collectives.drain()
                    return requests
            except Error as error:
                self.comm._failures.note_unseen(error)
                raise
            finally:
                for call in calls:
                    call.release()

        return issue

    def _limit(self, timeout: timedelta) -> contextlib.AbstractContextManager[None]:
        if timeout.days < 0:
            return contextlib.nullcontext()
        is_behind = self._is_held_up() or bool(self.comm._collectives.pending)
        return CallTimeout(self.comm, seconds_in(timeout), lambda: self.timeout, is_behind=is_behind)

    def _start_on_gpu(
        self, opts: Any, outputs: list[torch.Tensor], job: Job, arguments: tuple[Any, ...]
    ) -> dist.Work:
        if self._is_held_up():
            self.worker.promise(lambda: None).result()
        try:
            return self._cuda.collective(outputs, job, arguments, is_async=getattr(opts, "asyncOp", True))
        except Error as error:
            raise self.explain(error) from None

    def _await_gpu(self, timeout: timedelta) -> None:
        """As with NCCL, a barrier comes after the group's earlier work on the GPU."""
        if self.comm._gpus.all:
            with self._limit(timeout):
                self.comm._gpus.drain()


def _profiled(job: Job, tensors: list[torch.Tensor], start: Callable[[], _Started]) -> _Started:
    """A range that another thread ended later could outlive the profiler, which crashes torch."""
    if not private.is_profiling():
        return start()
    shapes = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors)
    with profiler.record_function(f"tutti:{job.__name__}", shapes):
        return start()
