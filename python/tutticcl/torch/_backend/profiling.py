"""Measures calls from their start to their end, for torch's profiler and for `Work._get_duration`."""

import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from ..._arrays import torch_private as private
from ..._comm.worker import Worker
from .options import listed
from .stream_work import StreamWork
from .work import FINISHED, Outcome

_open_ranges: set[Callable[[], object]] = set()
"""What ends each."""
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def profiled(name: str, inputs: Any, outputs: Any, start: Callable[[], Outcome]) -> Outcome:
    """The range shows the inputs, or the outputs on a rank that has none."""
    tensors = [each for each in listed(inputs) or listed(outputs) if isinstance(each, torch.Tensor)]
    worker = _worker()
    _open_ranges.add(end := private.begin_range(private.name_given_to_calls() or f"tutti:{name}", tensors))
    try:
        work = start()
    except BaseException:
        _end(end)
        raise
    if isinstance(work, StreamWork) or work.is_completed():
        _end(end)
    else:
        # Had its own thread ended it, the profiler would take what that did meanwhile for parts of the call.
        work.when_ended(lambda: worker.submit(lambda: _end(end)))
    return work


def timed(start: Callable[[], Outcome]) -> Outcome:
    began, durations = time.perf_counter(), list[float]()
    work = start()
    if work is not FINISHED and not isinstance(work, StreamWork):
        work._durations = durations
        work.when_ended(lambda: durations.append(time.perf_counter() - began))
    return work


@functools.cache
def _worker() -> Worker:
    # A range that outlives the profiler crashes torch.
    private.before_profiler_stops(_end_all)
    return Worker()


def _end(end: Callable[[], object]) -> None:
    with _lock:
        if end in _open_ranges:
            _open_ranges.remove(end)
            end()


def _end_all() -> None:
    def end_each() -> None:
        for end in list(_open_ranges):
            _end(end)

    _worker().promise(end_each).result()
