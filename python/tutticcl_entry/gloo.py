"""TUTTI_REPLACE_GLOO=1: groups that ask for "gloo" get Tutti."""

import os
import sys
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist

# torch makes a group's Gloo backend in one of these.
_CREATORS = ("_new_process_group_helper", "_create_gloo_process_group")
# This one hands its own to C++, which needs the real class.
_DEBUG_WRAPPER = "_create_process_group_wrapper"
_announced = False


class _StandIn(type):
    """torch offers no way to replace a built-in backend, so this takes the place of Gloo's class."""

    real: type
    creation: Callable[[], Any]

    def __new__(mcs, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        if not bases:
            return super().__new__(mcs, name, bases, members)
        _warn(f"{name} is a subclass of ProcessGroupGloo, and so stays on Gloo")
        bases = tuple(base.real if isinstance(base, _StandIn) else base for base in bases)
        return type(name, bases, members)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_code.co_name
        group = None if caller == _DEBUG_WRAPPER else _create(cls.creation(), caller, *args, **kwargs)
        return cls.real(*args, **kwargs) if group is None else group

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, kind: type) -> bool:
        is_ours = kind is cls or kind.__module__ == "tutticcl.torch._backend.process_group"
        return is_ours or issubclass(kind, cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)


def replace_gloo(creation: Callable[[], Any], c10d: Any) -> None:
    """`c10d` is torch's extension module."""
    real = getattr(c10d, "ProcessGroupGloo", None)
    if real is None:
        raise RuntimeError('this torch was built without Gloo; ask for "tutti" by name')
    if not isinstance(real, _StandIn):
        # A subclass may call its base's constructor by name.
        members = {"real": real, "creation": creation, "__init__": real.__init__}
        stand_in = _StandIn("ProcessGroupGloo", (), members)
        for module in (c10d, dist, dist.distributed_c10d):
            vars(module)["ProcessGroupGloo"] = stand_in


def _create(
    creation: Any,
    caller: str,
    /,
    store: Any,
    rank: int,
    size: int,
    timeout: Any = None,
    enable_reconfigure: bool = False,
    options: Any = None,
) -> Any:
    """Takes the arguments of either of Gloo's constructors."""
    if caller in _CREATORS:
        group = creation.create(store, rank, size, timeout, None)
    else:
        options = options if isinstance(timeout, timedelta | None) else timeout
        if options is not None:
            timeout = options._timeout
            enable_reconfigure = getattr(options, "enable_reconfigure", False)
            _warn("Gloo's devices and threads do not apply; choose an interface with TUTTI_SOCKET_IFNAME")
        group = creation.create_alone(store, rank, size, timeout, connects=not enable_reconfigure)
    if group is None:
        _warn("a ProcessGroupGloo that is built by hand stays on Gloo before torch 2.14")
    else:
        _announce(rank)
    return group


def _warn(text: str) -> None:
    warnings.warn(f"TUTTI_REPLACE_GLOO is set, but {text}", stacklevel=1)


def _announce(rank: int) -> None:
    """The first rank of a later group would only repeat it."""
    global _announced
    if rank == 0 and not _announced and os.environ.get("TUTTI_LOG") != "off":
        print('tutti[0]: TUTTI_REPLACE_GLOO is set, so "gloo" groups run on Tutti', file=sys.stderr)
    _announced = True
