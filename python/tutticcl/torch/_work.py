"""What a call returns to torch."""

from __future__ import annotations

import concurrent.futures
import contextlib
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch.autograd import profiler

from .._errors import Error, TimeoutError, UnsupportedError
from .._requests import Request
from ._callbacks import order_callbacks_of

if TYPE_CHECKING:
    from ._channel import Channel

Requests = Sequence[Request]


class Outcome(dist.Work):
    """What follows from a subclass's `wait` and `exception`."""

    _outputs: list[torch.Tensor]

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def synchronize(self) -> None:
        self.wait()


class Work(Outcome):
    """`requests` is a future while the call waits for the group's clerk to issue it."""

    def __init__(
        self,
        channel: Channel,
        outputs: list[torch.Tensor],
        requests: Requests | concurrent.futures.Future[Requests],
        *,
        is_message: bool = False,
    ) -> None:
        super().__init__()
        self._channel = channel
        self._outputs = outputs
        self._requests = requests
        self._is_message = is_message
        self._future: torch.Future[list[torch.Tensor]] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        if not profiler._is_profiler_enabled or self.is_completed():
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
            raise self._channel.explain(error) from None
        return True

    def is_completed(self) -> bool:
        try:
            return self._is_issued() and all(request.done() for request in self._issued(None))
        except Exception:
            return True

    def exception(self) -> Exception | None:
        try:
            if self.is_completed():
                self.wait()
        except Exception as error:
            return error
        return None

    def source_rank(self) -> int:
        self.wait()
        sender = self._issued(None)[0].wait() if self._is_message else None
        if sender is None:
            raise UnsupportedError("only a receive has a source rank")
        return int(sender)

    _source_rank = source_rank

    def get_future(self) -> Any:
        if self._future is not None:
            return self._future
        # A future that is given an exception crashes DDP, but one that fails in a callback does not.
        gate: torch.futures.Future[Any] = torch.futures.Future()
        outcome: list[Exception] = []
        outputs = self._outputs

        def deliver(_: object) -> list[torch.Tensor]:
            if outcome:
                raise outcome.pop()
            return outputs

        def complete() -> None:
            try:
                self._wait(None)
            except Exception as error:
                outcome.append(error)
            # Callbacks keep their errors in their own futures.
            with contextlib.suppress(Exception):
                gate.set_result(None)

        self._future = gate.then(deliver)
        channel = self._channel
        if self.is_completed():
            complete()
        elif self._is_message:
            channel.watch_message(complete)
        elif isinstance(self._requests, concurrent.futures.Future):
            # The notifier takes calls in the order in which they are issued.
            self._requests.add_done_callback(lambda _: channel.notifier.submit(complete))
        else:
            channel.notifier.submit(complete)
        if not self._is_message:
            order_callbacks_of(self._future, channel.clerk)
        return self._future

    def _is_issued(self) -> bool:
        return not isinstance(self._requests, concurrent.futures.Future) or self._requests.done()

    def _issued(self, deadline: float | None) -> Requests:
        if not isinstance(self._requests, concurrent.futures.Future):
            return self._requests
        if not self._requests.done() and self._channel.clerk.is_this_thread():
            raise UnsupportedError(
                "a future's callback cannot wait for a collective that was called after it"
            )
        if not concurrent.futures.wait([self._requests], _time_until(deadline)).done:
            raise TimeoutError(
                f"the call did not end in time; {self._channel.comm.blame() or 'it has not begun'}"
            )
        return self._requests.result()


class Finished(dist.Work):
    """All blocking calls return the same one, since making a Work takes longer than a short collective."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def result(self) -> list[torch.Tensor]:
        return []

    def get_future(self) -> Any:
        future: torch.futures.Future[Any] = torch.futures.Future()
        future.set_result(self.result())
        return future


FINISHED = Finished()


def _time_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())
