"""Tutti: fast collective communication for NumPy arrays and torch tensors.

    import numpy as np, tutticcl

    comm = tutticcl.init()
    total = comm.all_reduce(np.ones(3))

Start the ranks with `tutti run -n 4 -- python program.py`, torchrun, mpirun or `tutticcl.spawn`. PyTorch
programs need no import: they call `torch.distributed.init_process_group("tutti")`.
"""

import sys

import tutticcl_entry.backend

from . import _core, groups, moe
from ._arrays.memory import zeros
from ._comm.call_group import Group
from ._comm.communicator import Communicator, Nonblocking, Window
from ._comm.options import Options
from ._comm.requests import Request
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

# For programs that have turned off torch's automatic loading.
if "torch" in sys.modules:
    tutticcl_entry.backend.autoload()
