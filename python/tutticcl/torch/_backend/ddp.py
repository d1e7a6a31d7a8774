"""What DDP's reducer, which is written in C++, needs of a backend in Python.

It waits for its futures at the end of a backward pass, and is deaf to Ctrl-C there. So Python waits for them
just before it does. The futures of others may be meant to outlast the pass.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from ..._arrays import torch_private as private
from .callbacks import is_of_a_group


def await_if_reducer_asks(future: Any) -> None:
    """For an unfinished future that `get_future` is making in a backward pass."""
    frame = private.outermost_frame_in_backward()
    if frame.f_code.co_name == "get_future" and frame.f_globals.get("__package__") == __package__:
        _await_before_reducer(future)


@functools.cache
def wrap_communication_hooks() -> None:
    private.wrap_registering_of_hooks(_awaiting_results, _replacing_fp16_hook)


def _await_before_reducer(future: Any) -> None:
    def wait() -> None:
        # DDP raises the error.
        with contextlib.suppress(RuntimeError):
            future.wait()

    # The first pass of a static graph reduces at its very end, and waits at once.
    wait() if private.is_in_final_callbacks() else private.at_end_of_backward(wait)


def _awaiting_results(register: Callable[..., None]) -> Callable[..., None]:
    def register_hook(reducer: object, state: object, comm_hook: Callable[[Any, Any], Any]) -> None:
        def hook(state: Any, bucket: Any) -> Any:
            future = comm_hook(state, bucket)
            if is_of_a_group(future) and not future.done() and private.is_in_backward():
                _await_before_reducer(future)
            return future

        register(reducer, state, hook)

    return register_hook


def _replacing_fp16_hook(register: Callable[..., None]) -> Callable[..., None]:
    """The one in C++ cannot read the value of a future that Python has made."""

    @functools.wraps(register)
    def register_builtin_hook(model: Any, comm_hook_type: Any) -> None:
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

        group = model.process_group
        if comm_hook_type == private.c10d.BuiltinCommHookType.FP16_COMPRESS and any(
            backend.name() == "tutti" for backend in private.backends_of(group)
        ):
            model.register_comm_hook(group, fp16_compress_hook)
        else:
            register(model, comm_hook_type)

    return register_builtin_hook
