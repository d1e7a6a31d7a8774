"""Gives the collectives that a future's callbacks make, as PowerSGD's do, one order on all ranks.

torch runs a callback when its future completes, or at once if it has: a matter of timing. Here a callback
takes its turn at the point where it is attached, and later collectives wait behind it. That needs to see
`then`, and a future that can fail safely is of torch's own class. So that class's methods are wrapped, once
the first future has been asked for. They treat all other futures as before.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import ref

from ..._arrays import torch_private as private
from ..._comm.worker import Worker
from .callback_order import TURNS, Turn, is_in_callback


class _Origin(NamedTuple):
    works: Sequence[Any]
    worker: Worker | None
    """That of the group, if the future depends only on its earlier collectives."""


_origins: dict[ref[Any], _Origin] = {}
"""By future. A WeakKeyDictionary would run more Python code for each than a short collective takes."""
_forget = _origins.pop
_plain_wait = private.Future.wait


def note_origin(future: Any, works: Sequence[Any], worker: Worker | None) -> None:
    _wrap_methods()
    _origins[ref(future, _forget)] = _Origin(works, worker)


@functools.cache
def _wrap_methods() -> None:
    wrappers: dict[str, Callable[[Any], Any]] = {
        "then": functools.partial(_in_turn, keeps_errors=True),
        "add_done_callback": functools.partial(_in_turn, keeps_errors=False),
        "wait": functools.partial(_noting_errors, waits=True),
        "value": functools.partial(_noting_errors, waits=False),
    }
    for name, wrap in wrappers.items():
        setattr(private.Future, name, wrap(getattr(private.Future, name)))
    private.wrap_collect_all(_keeping_origins)


def _in_turn(attach: Callable[[Any, Any], Any], *, keeps_errors: bool) -> Callable[[Any, Any], Any]:
    """Without a future that keeps a callback's errors, torch only logs them."""

    @functools.wraps(attach)
    def attach_in_turn(future: Any, callback: Callable[[Any], Any]) -> Any:
        origin = _origins.get(ref(future))
        if origin is None:
            return attach(future, callback)
        # With no callback to wait for, this very place is its turn.
        runs_here = not TURNS and future.done() and not (origin.worker and origin.worker.unfinished)
        gate = future if runs_here else private.Future([])
        context = origin.works[0].context

        def call(_: object) -> Any:
            with contextlib.nullcontext() if keeps_errors else context.comm._failures.unheard():
                return callback(future)

        result = attach(gate, callback if runs_here and keeps_errors else call)
        if result is not None:
            _origins[ref(result, _forget)] = origin
        if runs_here:
            return result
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
    if not future.done() and (origin := _origins.get(ref(future))) is not None:
        for work in origin.works:
            work.finish()


def _noting_errors(read: Callable[[Any], Any], *, waits: bool) -> Callable[[Any], Any]:
    """A group raises at its end those errors that nobody has read."""

    @functools.wraps(read)
    def read_and_note(future: Any) -> Any:
        if waits and not future.done():
            _finish_calls(future)
        try:
            return read(future)
        except RuntimeError:
            origin = _origins.get(ref(future))
            for work in origin.works if origin else ():
                work.exception()
            raise

    return read_and_note


def _keeping_origins(collect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(collect)
    def collect_with_origins(futures: Sequence[Any]) -> Any:
        collected = collect(futures)
        if origins := [origin for future in futures if (origin := _origins.get(ref(future))) is not None]:
            workers = {origin.worker for origin in origins}
            worker = workers.pop() if len(workers) == 1 and len(origins) == len(futures) else None
            note_origin(collected, [work for origin in origins for work in origin.works], worker)
        return collected

    return collect_with_origins
