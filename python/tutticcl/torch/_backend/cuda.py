"""Issues a group's calls on CUDA tensors, each on its caller's thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ... import _core
from ..._comm.calls import Calls
from ..._comm.communicator import Communicator, refuse_open_group
from ..._comm.device_calls import DeviceCall, end_group
from ..._comm.requests import CallQueue, Request
from ..._errors import Error, InvalidArgumentError
from .context import GroupContext
from .cuda_failures import FailureHandling
from .stream_work import StreamWork
from .work import Requests


class CudaIssuer:
    def __init__(self, context: GroupContext) -> None:
        self._comm, self._ranks = context.comm, context.ranks
        self._handling = FailureHandling.from_settings()
        self._batch: _Batch | None = None

    def collective(
        self,
        outputs: list[torch.Tensor],
        job: Callable[..., Any],
        arguments: Sequence[Any],
        *,
        is_async: bool,
    ) -> StreamWork:
        self._hold_on_failure()
        started = job(self._comm.nonblocking, *arguments)
        requests = started if isinstance(started, list) else [started]
        if self._batch is not None:
            self._batch.collectives += requests
        work = self._work(outputs, lambda: requests)
        work.prepare_future() if is_async else work.wait()
        return work

    def message(
        self, tensor: torch.Tensor, job: Callable[..., Any], peer: int | None, tag: int
    ) -> StreamWork:
        self._hold_on_failure()
        if (batch := self._batch) is not None and not batch.has_started:
            return self._work([tensor], batch.add(job(_Unstarted(self._comm), tensor, peer, tag), tensor))
        requests = [job(self._comm.nonblocking, tensor, peer, tag)]
        work = self._work([tensor], lambda: requests)
        work.prepare_future()
        return work

    def begin_batch(self) -> None:
        self.drop_batch()
        self._batch = _Batch()

    def has_batch(self) -> bool:
        return self._batch is not None and bool(self._batch.collectives or self._batch.tensors)

    def end_batch(self, on_host: Requests) -> StreamWork:
        batch, self._batch = self._batch or _Batch(), None
        requests = [*batch.collectives, *batch.start(), *on_host]
        work = self._work(batch.tensors, lambda: requests)
        work.prepare_future()
        return work

    def drop_batch(self) -> None:
        batch, self._batch = self._batch, None
        if batch is not None and not batch.has_started:
            batch.error = InvalidArgumentError(
                "the message was not made, since its batch has raised an error"
            )

    def _hold_on_failure(self) -> None:
        if not self._comm._gpus.is_holding:
            self._comm._gpus.hold_on_failure(
                ends_process=self._handling.ends_process, rank=self._ranks.own_name, note=self._ranks.note
            )

    def _work(self, outputs: list[torch.Tensor], get_requests: Callable[[], Requests]) -> StreamWork:
        return StreamWork(outputs, get_requests, self._ranks.explain, wait_blocks=self._handling.wait_blocks)


class _Batch:
    """Its messages start as one group, so that they cannot block each other on the GPU."""

    def __init__(self) -> None:
        self.collectives: list[Request] = []
        self.tensors: list[torch.Tensor] = []
        self.error: Error | None = None
        self.has_started = False
        self._calls: list[DeviceCall] = []
        self._requests: list[Request] = []

    def add(self, call: DeviceCall, tensor: torch.Tensor) -> Callable[[], Requests]:
        """Whoever asks for this message before the end of the batch starts all so far."""
        index = len(self._calls)
        self._calls.append(call)
        self.tensors.append(tensor)
        return lambda: [self.start()[index]]

    def start(self) -> list[Request]:
        calls, self._calls, self.has_started = self._calls, [], True
        if calls and self.error is None:
            try:
                self._requests = _start_together(calls)
            except Error as error:
                calls[0].queues.failures.note_seen(error)
                self.error = error
        if self.error is not None:
            raise self.error
        return self._requests


def _start_together(calls: Sequence[DeviceCall]) -> list[Request]:
    refuse_open_group()
    channels = frozenset(call.channel for call in calls)
    _core.group_begin()
    try:
        try:
            for call in calls:
                call.record(channels)
        except BaseException:
            _core.group_cancel()
            raise
        return end_group(calls)
    finally:
        for call in calls:
            call.release()


class _Unstarted(Calls[DeviceCall]):
    def __init__(self, comm: Communicator) -> None:
        self.rank, self.size, self._messages, self._gpus = comm.rank, comm.size, comm._messages, comm._gpus

    def _issue(
        self,
        queue: CallQueue,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
    ) -> DeviceCall:
        return DeviceCall(self._gpus, call, arguments, target, result)
