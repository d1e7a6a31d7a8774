"""Calls on CUDA tensors. As with NCCL they run on a stream of the group's, and waiting orders the streams."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch

from ... import _core
from ..._arrays.staging import Staging, fill_of
from ..._arrays.tensors import taking_cuda_tensors
from ..._comm.calls import Calls
from ..._comm.communicator import Communicator
from ..._comm.requests import CallQueue, Request
from ..._errors import Error, InvalidArgumentError, UnsupportedError
from .work import Outcome, failed_future


def refuse_capture() -> None:
    if torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("a CUDA graph could not replay this call; make it outside the capture")


def _is_on_gpu(buffer: _core.Buffer) -> bool:
    """Its owner is a tensor, or the buffers of several."""
    owner: Any = buffer.owner.copy if isinstance(buffer.owner, Staging) else buffer.owner
    return bool(owner.is_cuda) if isinstance(owner, torch.Tensor) else all(map(_is_on_gpu, owner))


class StreamCalls(Calls[Request]):
    """A communicator's collectives on one GPU. Each returns once its work is queued."""

    def __init__(self, comm: Communicator, device: torch.device) -> None:
        self.rank, self.size, self._handle = comm.rank, comm.size, comm._handle
        self.device = device
        self.stream = torch.cuda.Stream(device)
        native = functools.partial(_core.Stream.cuda, device.index, self.stream.cuda_stream)
        self._collectives = self._messages = self.queue = CallQueue(
            comm._handle, comm._failures, ordered=True, make_stream=native
        )

    def run(self, job: Callable[..., Any], arguments: Sequence[Any]) -> list[Request]:
        refuse_capture()
        self.stream.wait_stream(torch.cuda.current_stream(self.device))
        with torch.cuda.stream(self.stream), taking_cuda_tensors(self._use_in_place):
            requests = job(self, *arguments)
        return requests if isinstance(requests, list) else [requests]

    def rejoin(self) -> None:
        """Later work on the current stream waits for all calls so far."""
        torch.cuda.current_stream(self.device).wait_stream(self.stream)

    def _use_in_place(self, tensor: torch.Tensor) -> bool:
        if tensor.device != self.device:
            raise InvalidArgumentError(
                f"the group's collectives run on {self.device}, but a tensor is on {tensor.device}; "
                "make a group for each device"
            )
        tensor.record_stream(self.stream)
        return True

    def _issue(
        self,
        queue: CallQueue,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: _core.Buffer | None,
        result: object,
    ) -> Request:
        if not all(_is_on_gpu(buffer) for buffer in arguments[:2] if isinstance(buffer, _core.Buffer)):
            raise InvalidArgumentError(f"the call has tensors on the CPU and on {self.device}; move them")
        if fill := fill_of(arguments):
            fill()
        # The allocator knows of the stream, so the request need not keep the tensors.
        request = queue.start(lambda handle, stream: call(handle, stream, *arguments), (), None, None)
        if target is not None and target.write_back is not None:
            target.write_back()
        return request


def use_through_host(tensor: torch.Tensor) -> bool:
    """For messages, which end in any order and so cannot share a stream. Another thread may write it back."""
    refuse_capture()
    torch.cuda.current_stream(tensor.device).synchronize()
    return False


class StreamWork(Outcome):
    def __init__(
        self,
        calls: StreamCalls,
        outputs: list[torch.Tensor],
        requests: Sequence[Request],
        explain: Callable[[Error], Error],
    ) -> None:
        super().__init__()
        self._calls, self._outputs, self._requests, self._explain = calls, outputs, requests, explain
        self._end = calls.stream.record_event()
        self._future: torch.futures.Future[list[torch.Tensor]] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Only with a timeout does the host wait too. It raises a failure that is known by now."""
        torch.cuda.current_stream(self._calls.device).wait_event(self._end)
        seconds = timeout.total_seconds() if timeout else 0
        try:
            for request in self._requests:
                request.wait(seconds) if seconds > 0 else request.done()
        except Error as error:
            raise self._explain(error) from None
        return True

    def is_completed(self) -> bool:
        try:
            return all(request.done() for request in self._requests) and self._end.query()
        except Error:
            return True

    def exception(self) -> Exception | None:
        try:
            for request in self._requests:
                request.done()
        except Error as error:
            return self._explain(error)
        return None

    def _make_future(self) -> Any:
        """It is complete at once, and makes the streams of those who use it wait."""
        if (error := self.exception()) is not None:
            return failed_future(error)
        if self._future is None:
            self._future = torch.futures.Future(devices=[self._calls.device])
            with torch.cuda.stream(self._calls.stream):
                self._future.set_result(self._outputs)
        return self._future
