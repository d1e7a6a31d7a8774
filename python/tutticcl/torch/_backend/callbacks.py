"""Gives the collectives that a future's callbacks make, as PowerSGD's do, one order on all ranks.

torch runs a callback when its future completes, or at once if it has: a matter of timing. Here a callback
takes its turn at the point where it is attached, and later collectives wait behind it. That needs to see
`then`, and a future that can fail safely is of torch's own class. So that class's methods are wrapped, once
the first future has been asked for. They treat all other futures as before.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any
from weakref import ref

import torch

from ..._arrays import torch_private as private
from ..._comm.worker import Worker
from .callback_order import RUNNING_INLINE, Turn, code_to_run_inline, is_in_callback

_Origin = tuple[Sequence[Any], Worker | None]
"""A future's works, and the worker of their group if it depends only on that group's earlier collectives."""
_origins: dict[ref[Any], _Origin] = {}
"""By future. A WeakKeyDictionary would run more Python code for each than a short collective takes."""
_forget = _origins.pop
_plain_wait = private.Future.wait
_plain_add_callback = private.Future.add_done_callback


def note_origin(future: Any, works: Sequence[Any], worker: Worker | None) -> None:
    _wrap_methods()
    _origins[ref(future, _forget)] = works, worker


def is_of_a_group(future: object) -> bool:
    return isinstance(future, private.Future) and ref(future) in _origins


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
        works, worker = origin
        call = callback if keeps_errors else works[0].context.comm._failures.unheard()(callback)
        is_next = (worker is None or not worker.unfinished) and future.done()
        if is_next and works[0].was_awaited and all(work.was_awaited for work in works):
            # On Gloo this one is sure to run here, and torchft relies on that.
            result = _attach_inline(attach, future, call)
        elif is_next and (code := code_to_run_inline(callback)) and private.is_state_plain():
            thread = get_ident()
            RUNNING_INLINE[thread] = code, worker
            try:
                result = _attach_inline(attach, future, call)
            finally:
                del RUNNING_INLINE[thread]
        else:
            result = _attach_for_later(attach, future, callback, call, origin)
        if result is not None:
            _origins[ref(result, _forget)] = origin
        return result

    return attach_in_turn


def _attach_for_later(
    attach: Callable[[Any, Any], Any],
    future: Any,
    callback: Callable[[Any], Any],
    call: Callable[[Any], Any],
    origin: _Origin,
) -> Any:
    works, worker = origin
    gate, context = private.Future([]), works[0].context
    result = attach(gate, lambda _: call(future))
    # A callback's own callbacks are part of its turn.
    turn = None if is_in_callback() else Turn(callback, worker, context.timeout)

    def run() -> None:
        with contextlib.nullcontext() if turn is None else turn.taken():
            # The callback finds the error when it asks for the value.
            with contextlib.suppress(Exception):
                _finish_calls(future)
                _plain_wait(future)
            with contextlib.suppress(Exception):
                gate.set_result(None)

    if worker is not None:
        run() if turn is None else worker.submit(run)
    elif turn is None and future.done():
        run()
    else:
        attach(future, lambda _: context.run_apart(run))
    return result


def _attach_inline(attach: Callable[[Any, Any], Any], future: Any, call: Callable[[Any], Any]) -> Any:
    """Handing a callback to a thread takes ten times as long as a short collective."""
    interruptions: list[BaseException] = []

    def call_as_on_a_new_thread(_: object) -> Any:
        had_gradients = torch.is_grad_enabled()
        if not had_gradients:
            private.set_grad_enabled(True)
        try:
            return call(future)
        except (KeyboardInterrupt, SystemExit) as interruption:
            interruptions.append(interruption)
            raise
        finally:
            if torch.is_grad_enabled() is not had_gradients:
                private.set_grad_enabled(had_gradients)

    result = attach(future, call_as_on_a_new_thread)
    if interruptions:
        raise interruptions.pop()
    return result


def _works_of(future: Any) -> Sequence[Any]:
    works, _ = _origins.get(ref(future), ((), None))
    return works


def _finish_calls(future: Any) -> None:
    """The timeout of a message runs only while a thread waits for it."""
    if not future.done():
        for work in _works_of(future):
            work.finish()


def _await_callbacks(future: Any) -> None:
    """torch's own wait is deaf to Ctrl-C."""
    if not future.done() and is_of_a_group(future):
        is_done = threading.Event()
        _plain_add_callback(future, lambda _: is_done.set())
        is_done.wait()


def _noting_errors(read: Callable[[Any], Any], *, waits: bool) -> Callable[[Any], Any]:
    """A group raises at its end those errors that nobody has read."""

    @functools.wraps(read)
    def read_and_note(future: Any) -> Any:
        if waits and not future.done():
            _finish_calls(future)
            _await_callbacks(future)
        try:
            return read(future)
        except RuntimeError:
            for work in _works_of(future):
                work.exception()
            raise

    return read_and_note


def _keeping_origins(collect: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(collect)
    def collect_with_origins(futures: Sequence[Any]) -> Any:
        collected = collect(futures)
        if origins := [origin for future in futures if (origin := _origins.get(ref(future))) is not None]:
            workers = {worker for _, worker in origins}
            worker = workers.pop() if len(workers) == 1 and len(origins) == len(futures) else None
            note_origin(collected, [work for works, _ in origins for work in works], worker)
        return collected

    return collect_with_origins
