"""Dispatches and combines between their halves."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from .._errors import InvalidArgumentError

Result = TypeVar("Result")


class Pending(Generic[Result]):
    """Stands for a dispatch or a combine that has been sent but not yet received.

    Two dispatches and two combines may be pending at a time. Receive each kind in the order in which you sent
    it. If you drop this object, the exchange receives the call when a later call needs its place.
    """

    def __init__(self, queue: PendingQueue, finish: Callable[[], Result]) -> None:
        self._queue = queue
        self._finish: Callable[[], Result] | None = finish
        queue.add(self, finish)

    def receive(self) -> Result:
        """Waits for the peers, and returns the batch of a dispatch or the result of a combine."""
        if self._finish is not None:
            self._queue.remove(self)
            self._result = self._finish()
            self._finish = None
        return self._result


class PendingQueue:
    """Those of one kind, oldest first. It keeps the arrays of dropped ones, which the library still uses."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._queue: deque[tuple[weakref.ref[Pending[Any]], Callable[[], object]]] = deque()

    def add(self, pending: Pending[Any], finish: Callable[[], object]) -> None:
        self._queue.append((weakref.ref(pending), finish))

    def remove(self, pending: Pending[Any]) -> None:
        self.finish_dropped()
        if self._queue and self._queue[0][0]() is pending:
            self._queue.popleft()
        elif any(later() is pending for later, _ in self._queue):
            raise InvalidArgumentError(f"another {self._kind} was sent earlier; receive that first")

    def finish_dropped(self) -> None:
        while self._queue and self._queue[0][0]() is None:
            # Nobody is left to hear that its tokens were refused.
            with suppress(InvalidArgumentError):
                self._queue.popleft()[1]()
