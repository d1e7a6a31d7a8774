"""Failures that no caller has been told of, which `close` or the end of the process reports."""

import contextlib
import os
import sys
from collections.abc import Iterator

from .. import _core
from .._errors import AbortedError, Error, InvalidArgumentError, UnsupportedError


class Failures:
    """Those of one communicator. It fails once and for all, so telling of one error tells of all."""

    def __init__(self) -> None:
        self._is_told = False

    def note_unseen(self, error: Error) -> None:
        if not self._is_told and not isinstance(error, AbortedError):
            _unseen.setdefault(self, type(error)(str(error)))

    def note_seen(self, error: Error | None = None) -> None:
        """A refusal says nothing of the communicator."""
        if not isinstance(error, InvalidArgumentError | UnsupportedError):
            self._is_told = True
            _unseen.pop(self, None)

    @contextlib.contextmanager
    def unheard(self) -> Iterator[None]:
        """For code whose exceptions reach no caller."""
        was_told = self._is_told
        try:
            yield
        except Error as error:
            if not was_told:
                self._is_told = False
                self.note_unseen(error)
            raise

    def raise_unseen(self) -> None:
        if (error := _unseen.pop(self, None)) is not None:
            raise error


def fail_process(reason: object) -> None:
    """For a failure that there is no caller left to raise to."""
    print(f"tutti: {reason}", file=sys.stderr, flush=True)
    _core.fail_at_exit()


def report_unseen() -> None:
    while _unseen:
        fail_process(f"a call that nobody waited for has failed: {_unseen.popitem()[1]}")


_unseen: dict[Failures, Error] = {}
os.register_at_fork(after_in_child=_unseen.clear)
