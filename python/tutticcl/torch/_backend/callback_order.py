"""The place of a future's callback among the collectives of the thread that attached it.

A callback may call any group, so each group that the thread calls meanwhile holds its calls back until the
callback has run. But the callback's future may itself depend on those calls. So a group that the future does
not come from waits only for a while, unless such a callback is known to need it.
"""

import contextlib
import enum
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from types import CodeType

from ..._comm.communicator import Communicator
from ..._comm.worker import Worker
from ..._errors import UnsupportedError

_PATIENCE_SECONDS = 2.0
_PATIENCE_SHARE = 0.25
"""Of the timeout, which is already running for the peers that have entered the held call."""


class _Use(enum.IntEnum):
    NO_GROUP = 0
    MESSAGES = 1
    OWN_GROUP = 2
    OTHER_GROUPS = 3


_uses: dict[CodeType, _Use] = {}
"""For the code of callbacks that have run: the most that it has called."""
_last_overtaken: weakref.WeakKeyDictionary[Worker, float] = weakref.WeakKeyDictionary()
"""For each worker: when its patience last ran out."""


def _code_of(callback: Callable[..., object]) -> CodeType | None:
    return getattr(getattr(callback, "func", callback), "__code__", None)


class Turn:
    def __init__(self, callback: Callable[..., object], own_worker: Worker | None, timeout: float) -> None:
        """`own_worker` will run the callback, and so holds its later calls back anyway."""
        self.thread = threading.get_ident()
        self._code = _code_of(callback)
        self._own_worker = own_worker
        self._use = _Use.NO_GROUP
        self._has_ended = threading.Event()
        self._holds: dict[Worker, threading.Event] = {}
        """For each worker: set once it has issued the calls before this turn."""
        self._entered: set[Worker] = set()
        self._overtaken_on: set[Worker] = set()
        with _lock:
            if own_worker is not None:
                _hold_for_earlier(own_worker, self.thread, None, timeout)
            TURNS.append(self)

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        _running.turn = self
        try:
            yield
        finally:
            _running.turn = None
            if self._code is not None:
                _uses[self._code] = max(self._use, _uses.get(self._code, self._use))
            with _lock:
                TURNS.remove(self)
            self._has_ended.set()

    def hold(self, worker: Worker, timeout: float) -> None:
        if worker is self._own_worker or worker in self._holds or worker.is_stopped:
            return
        self._holds[worker] = reached = threading.Event()
        use = None if self._code is None else _uses.get(self._code)
        if use in (_Use.NO_GROUP, _Use.MESSAGES) and _running.turn is not self:
            self._overtaken_on.add(worker)
            return reached.set()

        patience, held_at = min(_PATIENCE_SECONDS, timeout * _PATIENCE_SHARE), time.monotonic()

        def wait_for_callback() -> None:
            reached.set()
            # A call that is behind several callbacks spends its patience once.
            seconds = 0 if _last_overtaken.get(worker, held_at) > held_at else patience
            while not self._has_ended.wait(seconds):
                with _lock:
                    if worker not in self._entered and (use is not _Use.OTHER_GROUPS or worker.is_stopped):
                        if seconds:
                            _last_overtaken[worker] = time.monotonic()
                        return self._overtaken_on.add(worker)
                seconds = patience
            return None

        return worker.submit(wait_for_callback)

    def enter(self, worker: Worker, comm: Communicator) -> None:
        self._use = max(self._use, _Use.OWN_GROUP if worker is self._own_worker else _Use.OTHER_GROUPS)
        if worker not in self._holds:
            return
        self._holds[worker].wait()
        with _lock:
            self._entered.add(worker)
            if worker not in self._overtaken_on:
                return
        # On another rank the callback may have come first, so the calls no longer match.
        comm._abort_unasked()
        raise UnsupportedError(
            "a future's callback called a group that had gone on with later collectives, since the future "
            "was late and came from a message or another group; wait for the future before those collectives"
        )


class _Running(threading.local):
    turn: Turn | None = None


TURNS: list[Turn] = []
"""Those of callbacks that have not ended, in the order in which they were attached."""
RUNNING_INLINE: dict[int, tuple[CodeType, Worker | None]] = {}
"""By thread: the code of a callback that runs where it is being attached, and its future's worker."""
_running = _Running()
_lock = threading.RLock()


def is_in_callback() -> bool:
    return _running.turn is not None


def code_to_run_inline(callback: Callable[..., object]) -> CodeType | None:
    """None unless no other callback is pending, and it has run before without communicating."""
    if TURNS or RUNNING_INLINE:
        return None
    code = _code_of(callback)
    return code if code is not None and _uses.get(code) is _Use.NO_GROUP else None


def note_call(worker: Worker | None) -> None:
    """Learns what a callback calls: the collectives of the group with that worker, or else a message."""
    if inline := RUNNING_INLINE.get(threading.get_ident()):
        code, own_worker = inline
        use = (
            _Use.MESSAGES if worker is None else _Use.OWN_GROUP if worker is own_worker else _Use.OTHER_GROUPS
        )
        _uses[code] = max(use, _uses[code])
    elif worker is None and (turn := _running.turn) is not None:
        turn._use = max(turn._use, _Use.MESSAGES)


def has_turn(worker: Worker) -> bool:
    """Whether the worker's queued calls wait for this thread."""
    turn = _running.turn
    return worker.is_this_thread() or (turn is not None and worker in turn._entered)


def queue_behind_callbacks(worker: Worker, comm: Communicator, timeout: float) -> None:
    """Before each collective. In a callback, it waits until the calls before that one have been issued."""
    turn = _running.turn
    if not worker.is_this_thread():
        with _lock:
            _hold_for_earlier(worker, threading.get_ident() if turn is None else turn.thread, turn, timeout)
    if turn is not None:
        turn.enter(worker, comm)


def _hold_for_earlier(worker: Worker, thread: int, last: Turn | None, timeout: float) -> None:
    for turn in TURNS:
        if turn.thread == thread:
            turn.hold(worker, timeout)
        if turn is last:
            break


def _forget_parent() -> None:
    global _lock
    _lock = threading.RLock()
    TURNS.clear()
    RUNNING_INLINE.clear()


os.register_at_fork(after_in_child=_forget_parent)
