"""What a call on CUDA tensors returns to torch. As with NCCL, waiting for it orders streams."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch

from ..._comm.device_queues import DeviceQueue
from ..._comm.device_requests import end_of
from ..._comm.requests import Request
from ..._core import Receipt
from ..._errors import Error
from .work import FINISHED, Outcome, Requests, failed_future


class StreamWork(Outcome):
    """`get_requests` gives the same each time. A batch's may lie on several streams, or on the host."""

    def __init__(
        self,
        outputs: list[torch.Tensor],
        get_requests: Callable[[], Requests],
        explain: Callable[[Error], Error],
        *,
        wait_blocks: bool,
    ) -> None:
        super().__init__()
        self._outputs, self._get_requests, self._explain = outputs, get_requests, explain
        self._wait_blocks = wait_blocks
        self._future: Any = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Only with a timeout does the host wait too. It raises a failure that is known by now."""
        seconds = timeout.total_seconds() if timeout else 0
        try:
            for queue, request in self._last_by_stream().items():
                current = torch.cuda.current_stream(queue.cuda_stream.gpu.ordinal)
                end_of(request).put_before(current.cuda_stream)
                queue.note_awaited(request, current.cuda_stream)
            for request in self._get_requests():
                if seconds > 0 or self._wait_blocks or not isinstance(request._queue, DeviceQueue):
                    request.wait(seconds if seconds > 0 else None)
                else:
                    request.done()
        except Error as error:
            raise self._explain(error) from None
        return True

    def block_current_stream(self) -> None:
        self.wait()

    def requests(self) -> Requests:
        return self._get_requests()

    def is_completed(self) -> bool:
        try:
            return all(request.done() for request in self._get_requests())
        except Error:
            return True

    def exception(self) -> Exception | None:
        try:
            for request in self._get_requests():
                request.done()
        except Error as error:
            return self._explain(error)
        return None

    def prepare_future(self) -> None:
        """A future marks the present end of a stream, so a later one would also wait for later calls."""
        last = self._last_by_stream()
        if self._future is not None or not last:
            return
        # One stream of each device stands for all. That of the collectives must not wait for messages.
        queues = sorted(last, key=lambda queue: not queue.ordered)
        streams = {torch.device("cuda", each.cuda_stream.gpu.ordinal): each.cuda_stream for each in queues}
        for stream, (queue, request) in itertools.product(streams.values(), last.items()):
            if queue.cuda_stream is not stream and queue.cuda_stream.gpu is stream.gpu:
                end_of(request).put_before(stream.handle)
        self._future = torch.futures.Future(devices=list(streams))
        with contextlib.ExitStack() as stack:
            for device, stream in streams.items():
                stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream.handle, device)))
            self._future.set_result(self._outputs)

    def _make_future(self) -> Any:
        """It is complete at once, and makes the streams of those who use it wait."""
        if (error := self.exception()) is None:
            for request in self._get_requests():
                if isinstance(request._queue, DeviceQueue):
                    request._queue.note_awaited(request)
                else:
                    request._has_ended(math.inf)
            error = self.exception()
        if error is not None:
            return failed_future(error)
        self.prepare_future()
        return FINISHED.get_future() if self._future is None else self._future

    def _sender(self) -> int | None:
        """The host learns it only once the message has come."""
        try:
            receives = (request for request in self._get_requests() if type(request._result) is Receipt)
            return next((request.wait() for request in receives), None)
        except Error as error:
            raise self._explain(error) from None

    def _last_by_stream(self) -> dict[DeviceQueue, Request]:
        return {each._queue: each for each in self._get_requests() if isinstance(each._queue, DeviceQueue)}
