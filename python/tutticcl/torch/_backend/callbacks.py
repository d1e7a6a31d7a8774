"""Gives the collectives that a future's callbacks make, as PowerSGD's do, one order on all ranks.

torch runs a callback when its future completes, or at once if it has: a matter of timing. Here a callback
takes its turn at the point where it is attached, and later collectives wait behind it. That needs to see
`then`, and a future that can fail safely is of torch's own class. So that class's methods are wrapped, once
the first future has been asked for. They treat all other futures as before.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any, NamedTuple
from weakref import ref

from ..._arrays import torch_private as private
from ..._comm.worker import Worker
from .callback_order import RUNNING_INLINE, Turn, code_to_run_inline, is_in_callback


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
        if (
            future.done()
            and (code := code_to_run_inline(callback, origin.worker))
            and private.is_state_plain()
        ):
            RUNNING_INLINE[get_ident()] = code, origin.worker
            try:
                return _attach_inline(attach, future, callback, origin, keeps_errors)
            finally:
                del RUNNING_INLINE[get_ident()]
        gate = private.Future([])
        context = origin.works[0].context

        def call(_: object) -> Any:
            with contextlib.nullcontext() if keeps_errors else context.comm._failures.unheard():
                return callback(future)

        result = attach(gate, call)
        if result is not None:
            _origins[ref(result, _forget)] = origin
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


def _attach_inline(
    attach: Callable[[Any, Any], Any],
    future: Any,
    callback: Callable[[Any], Any],
    origin: _Origin,
    keeps_errors: bool,
) -> Any:
    """Handing a callback to a thread takes ten times as long as a short collective."""
    interruptions: list[BaseException] = []

    def call(_: object) -> Any:
        was_grad_enabled = private.swap_grad_mode(True)
        try:
            if keeps_errors:
                return callback(future)
            with origin.works[0].context.comm._failures.unheard():
                return callback(future)
        except (KeyboardInterrupt, SystemExit) as interruption:
            interruptions.append(interruption)
            raise
        finally:
            private.swap_grad_mode(was_grad_enabled)

    result = attach(future, call)
    if interruptions:
        raise interruptions.pop()
    if result is not None:
        _origins[ref(result, _forget)] = origin
    return result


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
