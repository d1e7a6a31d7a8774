"""Joining the job that a launcher has started."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from .. import _core
from .communicator import Communicator
from .options import Options, native_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

_world: list[Communicator] = []
os.register_at_fork(after_in_child=_world.clear)


def init(**options: Unpack[Options]) -> Communicator:
    """Joins the job of a launcher such as `tutti run`, torchrun, mpirun or srun.

    The call waits for all ranks, and returns a new communicator each time. Without a launcher, the
    communicator has one rank. `Options` lists the keyword arguments.
    """
    comm = Communicator(_core.from_env(native_options(options)))
    if existing_world() is None:
        _world[:] = [comm]
    return comm


def existing_world() -> Communicator | None:
    """The first result of `init`, until it is closed."""
    return _world[0] if _world and not _world[0].closed else None


def create_id() -> bytes:
    """Returns a new id for `Communicator.from_id` or `Communicator.grow`.

    The id holds a secret, so send it only to the ranks. The process that created it must stay alive until
    they have joined.
    """
    return _core.create_id()
