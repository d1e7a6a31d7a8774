"""Gives the collectives that a future's callbacks make, as PowerSGD's do, one order on all ranks.

torch runs a callback when its future completes, or at once if it has: a matter of timing. Here a callback
takes its turn at the point where it is attached, and later collectives wait behind it. That needs to see
`then`, and a future that can fail safely is of torch's own class. So that class's methods are wrapped, once
the first future has been asked for. They treat all other futures as before.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._arrays import torch_private as private
from ..._comm.worker import Worker
from .callback_order import Turn, is_in_callback


class _Origin(NamedTuple):
    works: Sequence[Any]
    worker: Worker | None
    """That of the group, if the future depends only on its earlier collectives."""


_origins: weakref.WeakKeyDictionary[Any, _Origin] = weakref.WeakKeyDictionary()
_plain_wait = private.Future.wait


def note_origin(future: Any, works: Sequence[Any], worker: Worker | None) -> None:
    _wrap_methods()
    _origins[future] = _Origin(works, worker)


@functools.cache
def _wrap_methods() -> None:
    wrappers: dict[str, Callable[[Any], Any]] = {
        "then": _in_turn,
        "add_done_callback": _in_turn,
        "wait": _waiting_for_calls,
        "value": _noting_errors,
    }
    for name, wrap in wrappers.items():
        setattr(private.Future, name, wrap(getattr(private.Future, name)))
    private.wrap_collect_all(_keeping_origins)


def _in_turn(attach: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(attach)
    def attach_in_turn(future: Any, callback: Callable[[Any], Any]) -> Any:
        origin = _origins.get(future)
        if origin is None:
            return attach(future, callback)
        gate = private.Future([])
        context = origin.works[0].context

        def call(_: object) -> Any:
            # Without a future for the callback's errors, torch only logs them.
            with context.comm._failures.unheard() if result is None else contextlib.nullcontext():
                return callback(future)

        result = attach(gate, call)
        if result is not None:
            _origins[result] = origin
        # A callback's own callbacks are part of its turn.
        turn = None if is_in_callback() else Turn(callback, origin.worker, context.timeout)

        def run() -> None:
            with contextlib.nullcontext() if turn is None else turn.taken():
                # The callback finds the error when it asks for the value.
                with contextlib.suppress(Exception):
                    _finish_calls(future)
                    _plain_wait(future)
                with contextlib.suppress(Exception):
                    gate.set_result(None)

        if origin.worker is not None:
            run() if turn is None else origin.worker.submit(run)
        elif turn is None and future.done():
            run()
        else:
            attach(future, lambda _: context.run_apart(run))
        return result

    return attach_in_turn


def _finish_calls(future: Any) -> None:
    """The timeout of a message runs only while a thread waits for it."""
    if not future.done() and (origin := _origins.get(future)) is not None:
        for work in origin.works:
            work.finish()


def _waiting_for_calls(wait: Callable[[Any], Any]) -> Callable[[Any], Any]:
    read = _noting_errors(wait)

    @functools.wraps(wait)
    def wait_for_calls(future: Any) -> Any:
        _finish_calls(future)
        return read(future)

    return wait_for_calls


def _noting_errors(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A group raises at its end those errors that nobody has read."""

    @functools.wraps(read)
    def read_and_note(future: Any) -> Any:
        try:
            return read(future)
        except RuntimeError:
            for work in _origins[future].works if future in _origins else ():
                work.exception()
            raise

    return read_and_note


def _keeping_origins(collect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(collect)
    def collect_with_origins(futures: Sequence[Any]) -> Any:
        collected = collect(futures)
        if origins := [origin for future in futures if (origin := _origins.get(future)) is not None]:
            workers = {origin.worker for origin in origins}
            worker = workers.pop() if len(workers) == 1 and len(origins) == len(futures) else None
            _origins[collected] = _Origin([work for origin in origins for work in origin.works], worker)
        return collected

    return collect_with_origins
