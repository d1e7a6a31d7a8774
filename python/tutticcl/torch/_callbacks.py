"""Gives the collectives that a future's callbacks make, as PowerSGD's do, one order on all ranks.

torch runs a callback when its future completes, or at once if it has: a matter of timing. Here a callback
takes its turn at the point where it is attached, and later collectives wait behind it. That needs to see
`then`, and a future that can fail safely is of torch's own class. So that class's methods are wrapped, once
the first future has been asked for. They treat all other futures as before.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ._clerk import Clerk

_clerks: weakref.WeakKeyDictionary[Any, Clerk] = weakref.WeakKeyDictionary()


def order_callbacks_of(future: Any, clerk: Clerk) -> None:
    _wrap_methods()
    _clerks[future] = clerk


@functools.cache
def _wrap_methods() -> None:
    for name in ("then", "add_done_callback"):
        setattr(torch._C.Future, name, _in_turn(getattr(torch._C.Future, name)))


def _in_turn(attach: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(attach)
    def attach_in_turn(future: Any, callback: Callable[[Any], Any]) -> Any:
        clerk = _clerks.get(future)
        if clerk is None:
            return attach(future, callback)
        gate: torch.futures.Future[None] = torch.futures.Future()
        result = attach(gate, lambda _: callback(future))
        if result is not None:
            _clerks[result] = clerk

        def take_turn() -> None:
            # The callback finds the error when it asks for the value.
            with contextlib.suppress(Exception):
                future.wait()
            with contextlib.suppress(Exception):
                gate.set_result(None)

        if clerk.is_this_thread():
            take_turn()
        else:
            clerk.submit(take_turn)
        return result

    return attach_in_turn
