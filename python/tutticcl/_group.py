"""Calls that run together."""

import threading
from types import TracebackType

from . import _core

Recorded = tuple[tuple[object, ...], _core.Buffer | None]

RECORDINGS: dict[int, list[Recorded]] = {}
"""By thread: the arguments and the output of each call in its open groups."""


class Group:
    """Records this thread's blocking calls, and runs them together when the `with` block ends.

    None of them can block another, even on different communicators or different ranks of one. Their
    outputs hold results only after the block. If the block raises, nothing runs. Groups may nest.
    """

    def __enter__(self) -> None:
        self._is_outermost = threading.get_ident() not in RECORDINGS
        _core.group_begin()
        self._earlier = len(RECORDINGS.setdefault(threading.get_ident(), []))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        recorded = RECORDINGS[threading.get_ident()]
        if self._is_outermost:
            del RECORDINGS[threading.get_ident()]
        if error is not None or _core.is_interrupting_a_wait():
            _core.group_cancel()
            del recorded[self._earlier :]
        if error is not None:
            return
        _core.group_end()
        for _, target in recorded if self._is_outermost else ():
            if target is not None and target.write_back is not None:
                target.write_back()
