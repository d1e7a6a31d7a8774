"""A forked worker of `multiprocessing` ends with `os._exit`, which runs no exit handlers.

Its last sends would be lost and its failures unreported, so its communicators are ended before that.
"""

import functools
import multiprocessing
import multiprocessing.util
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from .._core import has_failed_process
from .._errors import Error
from .failures import fail_process
from .requests import end_unfinished_calls

# After those of `multiprocessing` itself, which flush its queues.
_PRIORITY = -1000

_before_calls: weakref.WeakKeyDictionary[Any, Callable[[], object]] = weakref.WeakKeyDictionary()
_communicators: weakref.WeakSet[Any] = weakref.WeakSet()


def close_with_process(comm: Any) -> None:
    if multiprocessing.parent_process() and multiprocessing.get_start_method(allow_none=True) != "spawn":
        _register(os.getpid())
        _communicators.add(comm)


def finish_with_process(owner: object, finish: Callable[[], object]) -> None:
    """For one whose threads have calls left to make."""
    _before_calls[owner] = finish


@functools.cache
def _register(pid: int) -> None:
    multiprocessing.util.Finalize(None, _end_after_threads, exitpriority=_PRIORITY)


def _end_after_threads() -> None:
    """The worker waits for its other threads only after this."""
    others = [
        each for each in threading.enumerate() if not each.daemon and each is not threading.current_thread()
    ]
    if others:
        threading.Thread(target=_end, args=(others,)).start()
    else:
        _end([])


def _end(threads: list[threading.Thread]) -> None:
    for thread in threads:
        thread.join()
    for finish in list(_before_calls.values()):
        finish()
    end_unfinished_calls()
    for comm in list(_communicators):
        try:
            comm.close()
        except Error as error:
            fail_process(error)
    if has_failed_process():
        sys.stdout.flush()
        os._exit(1)


os.register_at_fork(after_in_child=_before_calls.clear)
os.register_at_fork(after_in_child=_communicators.clear)
