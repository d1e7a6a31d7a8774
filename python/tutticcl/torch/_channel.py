"""Decides on which thread, and when, a group's call is issued."""

from __future__ import annotations

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import BarrierOptions
from torch.autograd import profiler

from .._communicator import Communicator
from .._core import AllReduceShortcut, is_interrupting_a_wait
from .._errors import Error
from .._frameworks import framework_for
from .._group import RECORDINGS
from .._requests import GRACE_SECONDS, Request
from .._tensors import Torch, taking_cuda_tensors
from ._clerk import Clerk
from ._cuda import StreamCalls, StreamWork, use_through_host
from ._options import OPERATORS
from ._sparse import sparse_all_reduce
from ._work import FINISHED, Requests, Work

Job = Callable[..., Any]
"""A method of `Calls`, or a function like one that may return a list of requests."""

STEPWISE = {sparse_all_reduce}
"""These need the result of one call for the next, and so are always given blocking calls."""

_LISTED_RANKS = 16
_Started = TypeVar("_Started", bound=dist.Work)


class Channel:
    """The clerk runs callbacks, and collectives that wait behind them. The notifier completes futures."""

    def __init__(self, comm: Communicator, timeout: float, world_ranks: Sequence[int]) -> None:
        self.comm = comm
        self.clerk, self.notifier = Clerk(), Clerk()
        self.timeout = timeout
        self.collectives_called = 0
        self._world_ranks = world_ranks if list(world_ranks) != list(range(len(world_ranks))) else ()
        self._earlier_messages: set[Request] = set()
        self._watchers: list[Clerk] = []
        self._gpu: StreamCalls | None = None
        self.shortcut = _shortcut(comm, self.clerk)
        weakref.finalize(self, _release_threads, comm, (self.clerk, self.notifier), self._watchers)

    def collective(self, opts: Any, outputs: list[torch.Tensor], job: Job, *arguments: Any) -> dist.Work:
        self.collectives_called += 1
        # A rank without outputs has its input first, and a barrier has neither.
        sample = outputs[0] if outputs else arguments[0] if arguments else None
        if sample is None:
            self._await_gpu()
        elif sample.is_cuda and job not in STEPWISE:
            return _profiled(
                job, outputs, lambda: self._start_on_gpu(sample.device, opts, outputs, job, arguments)
            )
        # Older versions of torch do not say, and wait at once.
        nonblocking = getattr(opts, "asyncOp", True)
        if nonblocking or opts.timeout.days >= 0 or self.clerk.unfinished or profiler._is_profiler_enabled:
            return _profiled(job, outputs, lambda: self._start(opts, outputs, job, arguments))
        try:
            job(self.comm, *arguments)
        except Error as error:
            raise self.explain(error) from None
        return FINISHED

    def message(self, tensor: torch.Tensor, job: Job, peer: int | None, tag: int) -> Work:
        def start() -> Work:
            try:
                with taking_cuda_tensors(use_through_host) if tensor.is_cuda else contextlib.nullcontext():
                    request = job(self.comm.nonblocking, tensor, peer, tag)
                return Work(self, [tensor], [request], is_message=True)
            except Error as error:
                raise self.explain(error) from None

        return _profiled(job, [tensor], start)

    def watch_message(self, job: Callable[[], None]) -> None:
        """Messages end in any order, so each future has a thread to itself while it is pending."""
        watcher = next((watcher for watcher in self._watchers if not watcher.unfinished), None)
        if watcher is None:
            self._watchers.append(watcher := Clerk())
        watcher.submit(job)

    def begin_coalescing(self) -> None:
        """Calls cannot block each other anyway, so they start at once, and only their end is shared."""
        self._earlier_messages = set(self.comm._messages.pending)

    def end_coalescing(self) -> Work:
        if self._gpu is not None:
            self._gpu.rejoin()
        earlier, self._earlier_messages = self._earlier_messages, set()
        messages = [request for request in list(self.comm._messages.pending) if request not in earlier]

        def unfinished(calls: object) -> list[Request]:
            self.comm.check()
            return [*self.comm._collectives.pending, *messages]

        return self._start(BarrierOptions(), [], unfinished, ())

    def set_timeout(self, timeout: timedelta) -> None:
        self.comm.set_timeout(seconds_in(timeout))
        self.timeout = seconds_in(timeout)

    def explain(self, error: Error) -> Error:
        """The library counts ranks within the group, but users know them by their number in the world."""
        if not self._world_ranks or "in the world" in str(error):
            return error
        listed = ", ".join(map(str, self._world_ranks[:_LISTED_RANKS])) + ", ..." * (
            self.comm.size > _LISTED_RANKS
        )
        return type(error)(f"{error} (this group's ranks, from 0, are {listed} in the world)")

    def close(self) -> None:
        try:
            if not is_interrupting_a_wait():
                self.clerk.dismiss(None)
                if self._gpu is not None:
                    self._gpu.lane.wind_up(None)
            self.comm.close()
        except Error as error:
            # Raising would leave torch half way through destroying its groups.
            warnings.warn(
                f"a destroyed group had failed: {self.explain(error)}", RuntimeWarning, stacklevel=4
            )
        finally:
            self.comm.abort()
            _release_threads(self.comm, (self.clerk, self.notifier), self._watchers)

    def _start(self, opts: Any, outputs: list[torch.Tensor], job: Job, arguments: tuple[Any, ...]) -> Work:
        nonblocking, timeout = getattr(opts, "asyncOp", True), opts.timeout
        # Another thread would have another CUDA stream.
        nonblocking = nonblocking and not (outputs and outputs[0].is_cuda)
        needs_thread = timeout.days >= 0 or job in STEPWISE

        def issue() -> Requests:
            if nonblocking and not needs_thread:
                requests = job(self.comm.nonblocking, *arguments)
                return requests if isinstance(requests, list) else [requests]
            with self._limited_to(timeout) if timeout.days >= 0 else contextlib.nullcontext():
                job(self.comm, *arguments)
            return ()

        if (self.clerk.unfinished or (nonblocking and needs_thread)) and not self.clerk.is_this_thread():
            work = Work(self, outputs, self.clerk.promise(issue))
            if not nonblocking:
                work.wait()
            return work
        try:
            return Work(self, outputs, issue())
        except Error as error:
            raise self.explain(error) from None

    def _start_on_gpu(
        self,
        device: torch.device,
        opts: Any,
        outputs: list[torch.Tensor],
        job: Job,
        arguments: tuple[Any, ...],
    ) -> StreamWork:
        if self.clerk.unfinished and not self.clerk.is_this_thread():
            self.clerk.promise(lambda: None).result()
        self._gpu = self._gpu or StreamCalls(self.comm, device)
        try:
            with self._limited_to(opts.timeout) if opts.timeout.days >= 0 else contextlib.nullcontext():
                work = StreamWork(self._gpu, outputs, self._gpu.run(job, arguments), self.explain)
        except Error as error:
            raise self.explain(error) from None
        if not getattr(opts, "asyncOp", True):
            work.wait()
        return work

    def _await_gpu(self) -> None:
        """As with NCCL, a barrier comes after the group's earlier work on the GPU."""
        if self._gpu is not None:
            self._gpu.lane.drain()

    @contextlib.contextmanager
    def _limited_to(self, timeout: timedelta) -> Iterator[None]:
        self.comm._collectives.drain()
        self.comm.set_timeout(seconds_in(timeout))
        try:
            yield
        finally:
            if not self.comm.closed:
                self.comm.set_timeout(self.timeout)


def _shortcut(comm: Communicator, clerk: Clerk) -> Callable[[object, object], bool]:
    reader = cast(Torch, framework_for(torch.Tensor)).reader
    if reader is None:
        return lambda tensors, opts: False
    obstacles = clerk.unfinished, comm._collectives.pending, RECORDINGS
    return AllReduceShortcut(comm._handle, reader, torch.Tensor, OPERATORS, obstacles).attempt


def _profiled(job: Job, tensors: list[torch.Tensor], start: Callable[[], _Started]) -> _Started:
    """A range that another thread ended later could outlive the profiler, which crashes torch."""
    if not profiler._is_profiler_enabled:
        return start()
    shapes = ", ".join(f"{tensor.dtype}{list(tensor.shape)}" for tensor in tensors)
    with profiler.record_function(f"tutti:{job.__name__}", shapes):
        return start()


def seconds_in(timeout: timedelta) -> float:
    """To torch a timeout of zero means at once, and the library needs more."""
    return max(timeout.total_seconds(), 0.001)


def _release_threads(comm: Communicator, clerks: Sequence[Clerk], watchers: Sequence[Clerk]) -> None:
    """A thread that is inside torch when the interpreter ends would crash the process."""
    for thread in (*clerks, *watchers):
        if not thread.dismiss(GRACE_SECONDS):
            comm.abort()
            thread.dismiss(GRACE_SECONDS)
