"""Offers DeepEP's events. The work that an event stands for has always finished."""

from __future__ import annotations

from collections.abc import Callable

__all__ = ["EventHandle", "EventOverlap", "check_nvlink_connections"]


class EventHandle:
    """Stands for an event that has already been reached."""

    def current_stream_wait(self) -> None:
        """Returns at once."""


class EventOverlap:
    """Holds an event in `event`, which is `None` after a call without `async_finish`.

    A `with` block on this object calls `current_stream_wait` when it ends.
    """

    def __init__(self, event: EventHandle | None = None, extra_tensors: object = None) -> None:
        self.event, self.extra_tensors = event, extra_tensors
        self.hook_after_wait: Callable[[], object] | None = None
        self._block_releases = False

    def current_stream_wait(self, release_handle: bool = False) -> None:
        """Runs the registered hook, if there is one. With `release_handle`, it also drops the event."""
        hook, self.hook_after_wait = self.hook_after_wait, None
        if hook is not None:
            hook()
        if release_handle:
            self.event = None

    def register_hook_after_wait(self, hook_after_wait: Callable[[], object]) -> None:
        """Registers a function for the next `current_stream_wait` to call. Only one may be registered."""
        if self.hook_after_wait is not None:
            raise ValueError("the event has a hook already; wait for it first")
        self.hook_after_wait = hook_after_wait

    def __call__(self, release_handle: bool = False) -> EventOverlap:
        """Sets `release_handle` for the wait that ends the next `with` block."""
        self._block_releases = release_handle
        return self

    def __enter__(self) -> EventOverlap:
        return self

    def __exit__(self, *details: object) -> None:
        releases, self._block_releases = self._block_releases, False
        self.current_stream_wait(releases)


def check_nvlink_connections(group: object) -> None:
    """Does nothing, because any two ranks can reach each other."""
