"""Offers each call of a group to the native code first, which takes those on plain tensors."""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._arrays.lookup import framework_for
from ..._arrays.tensors import Torch
from ..._comm.call_group import RECORDINGS
from ..._core import GroupLog, TorchCalls
from ..._errors import Error
from . import work
from .callback_order import RUNNING_INLINE, TURNS
from .context import GroupContext
from .options import OPERATORS

_OPTION_CLASSES: set[type] = {
    getattr(private.c10d, f"{name}Options")
    for name in (
        *("Allgather", "AllToAll", "Allreduce", "AllreduceCoalesced", "Barrier"),
        *("Broadcast", "Gather", "Reduce", "ReduceScatter", "Scatter"),
    )
}

# A coalesced call of one tensor is a plain one.
_METHODS: dict[tuple[str, Callable[..., Any]], tuple[str, ...]] = {
    ("all_reduce", TorchCalls.all_reduce): ("allreduce", "allreduce_coalesced"),
    ("reduce", TorchCalls.reduce): ("reduce",),
    ("broadcast", TorchCalls.broadcast): ("broadcast",),
    ("all_gather", TorchCalls.all_gather): (
        *("all_gather_single", "all_gather_single_coalesced"),
        *("_allgather_base", "allgather_into_tensor_coalesced"),
    ),
    ("all_gather", TorchCalls.all_gather_into_list): ("allgather",),
    ("reduce_scatter", TorchCalls.reduce_scatter): (
        *("reduce_scatter_single", "reduce_scatter_single_coalesced"),
        *("_reduce_scatter_base", "reduce_scatter_tensor_coalesced"),
    ),
    ("reduce_scatter", TorchCalls.reduce_scatter_from_list): ("reduce_scatter",),
    ("gather", TorchCalls.gather): ("gather",),
    ("scatter", TorchCalls.scatter): ("scatter",),
    ("all_to_all", TorchCalls.all_to_all): ("all_to_all_single", "alltoall_base"),
    ("all_to_all", TorchCalls.all_to_all_of_lists): ("alltoall",),
    ("barrier", TorchCalls.barrier): ("barrier",),
    ("send", TorchCalls.send): ("send",),
    ("recv", TorchCalls.recv): ("recv",),
}


def native_calls_for(context: GroupContext, log: GroupLog, *obstacles: Any) -> TorchCalls | None:
    """None with a torch that lacks DLPack's C functions. It takes no call while an obstacle is in use."""
    reader = cast(Torch, framework_for(torch.Tensor)).reader
    if reader is None:
        return None
    comm = context.comm
    for_all = (*obstacles, RECORDINGS, TURNS, RUNNING_INLINE, comm._messages.unwritten)
    collectives = comm._collectives, (*for_all, comm._collectives.unwritten, context.worker.unfinished)
    messages = comm._messages, for_all
    return TorchCalls(
        comm._handle,
        reader,
        torch.Tensor,
        _OPTION_CLASSES,
        OPERATORS,
        collectives,
        messages,
        log,
        private,
        work,
    )


def try_native_calls_first(kind: type) -> None:
    """For a class whose `_issuer` has `native`."""
    for (call, attempt), names in _METHODS.items():
        for name in names:
            setattr(kind, name, _trying_first(call, attempt, getattr(kind, name)))


def _trying_first(
    call: str, attempt: Callable[..., Any], general: Callable[..., dist.Work]
) -> Callable[..., dist.Work]:
    @functools.wraps(general)
    def method(group: Any, *arguments: Any, **named: Any) -> dist.Work:
        issuer = group._issuer
        try:
            taken: dist.Work | None = issuer.native and attempt(issuer.native, issuer, call, arguments, named)
        except Error as error:
            issuer.comm._failures.note_seen(error)
            raise issuer.explain(error) from None
        return general(group, *arguments, **named) if taken is None else taken

    return method
