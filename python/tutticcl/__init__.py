"""Tutti provides collective communication for NumPy arrays and torch tensors.

Each rank calls `tutticcl.init()` to get a `Communicator`, and then calls methods such as `all_reduce`. Start
the ranks with `tutti run -n 4 -- python program.py`, torchrun, mpirun or `tutticcl.spawn`.

PyTorch programs need not import this package. They call `torch.distributed.init_process_group("tutti")`.
"""

import sys
import typing

import tutticcl_entry

from . import _core, groups, moe
from ._arrays.memory import zeros
from ._comm.call_group import Group
from ._comm.communicator import Communicator, Nonblocking
from ._comm.options import Options
from ._comm.requests import Request
from ._comm.window import Window
from ._comm.world import create_id, init
from ._elements import Operator, PremulSum
from ._errors import (
    AbortedError,
    Error,
    InvalidArgumentError,
    MismatchError,
    PeerLostError,
    TimeoutError,
    UnsupportedError,
)
from ._spawn import spawn

__all__ = [
    "AbortedError",
    "Communicator",
    "Error",
    "Group",
    "InvalidArgumentError",
    "MismatchError",
    "Nonblocking",
    "Operator",
    "Options",
    "PeerLostError",
    "PremulSum",
    "Request",
    "TimeoutError",
    "UnsupportedError",
    "Window",
    "create_id",
    "groups",
    "init",
    "moe",
    "spawn",
    "zeros",
]
__version__ = _core.version()


def _create_torch_group(*arguments: typing.Any) -> typing.Any:
    from .torch._backend.creation import create

    return create(*arguments)


# For programs that have turned off torch's automatic loading.
if "torch" in sys.modules:
    tutticcl_entry.try_to_register(_create_torch_group)
