"""A Python thread, for work that needs the GIL but no caller."""

import os
import queue
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


class Worker:
    """Runs jobs in order. Its thread starts with the first job, and never holds up the interpreter's exit."""

    def __init__(self) -> None:
        self.unfinished: deque[Callable[[], object]] = deque()
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="tutti-worker", daemon=True)
        self._starting = threading.RLock()
        self.is_stopped = False
        _workers.add(self)

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, job: Callable[[], object]) -> None:
        """`job` must not raise. After `stop` it runs at once."""
        with self._starting:
            if not self.is_stopped:
                if self._thread.ident is None:
                    self._thread.start()
                self.unfinished.append(job)
                self._jobs.put(job)
                return
        job()

    def promise(self, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()

        def keep() -> None:
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

        self.submit(keep)
        return future

    def stop(self, seconds: float | None) -> bool:
        """Says whether the jobs were finished in that time."""
        with self._starting:
            self.is_stopped = True
            self._jobs.put(None)
        if self._thread.is_alive() and not self.is_this_thread():
            self._thread.join(seconds)
            return not self._thread.is_alive()
        return True

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            job()
            # A job holds tensors.
            del job
            self.unfinished.popleft()


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()


def _stop_in_child() -> None:
    """Their threads are gone, and nothing may wait for them."""
    for worker in _workers:
        worker._starting = threading.RLock()
        worker.is_stopped = True
        worker.unfinished.clear()


os.register_at_fork(after_in_child=_stop_in_child)
