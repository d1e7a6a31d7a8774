"""This module gives names to groups of the job's ranks, as HCCL's Python interface does.

You need not call `tutticcl.init()` first. A group numbers its members in the order of their world ranks.
Every invalid argument raises `ValueError`.
"""

import functools
import numbers
import os
import zlib
from collections.abc import Sequence

from . import _core
from ._comm.communicator import Communicator
from ._comm.world import existing_world, init
from ._errors import InvalidArgumentError, UnknownGroupError

__all__ = [
    "WORLD",
    "communicator",
    "create_group",
    "destroy_group",
    "get_group_rank_from_world_rank",
    "get_local_rank_id",
    "get_local_rank_size",
    "get_rank_id",
    "get_rank_size",
    "get_world_rank_from_group_rank",
]

WORLD = "hccl_world_group"
"""This is the name of the group of all ranks."""
_LONGEST_NAME = 127

# The library keeps the groups. A group's attachment is its Communicator.
_table = functools.cache(_core.GroupTable)
os.register_at_fork(after_in_child=_table.cache_clear)


def create_group(group: str, rank_num: int, rank_ids: Sequence[int]) -> None:
    """Creates a group named `group` from the `rank_num` world ranks in `rank_ids`.

    Only the members call it, and the call waits for no peer. The name must have 1 to 127 bytes.
    """
    _check_name(group)
    if not isinstance(rank_ids, list | tuple | range):
        raise InvalidArgumentError(f"rank_ids must be a list, not {type(rank_ids).__name__}")
    if _number(rank_num, "rank_num") != len(rank_ids) or not rank_ids:
        raise InvalidArgumentError(
            f"rank_num is {rank_num} and {len(rank_ids)} ranks are listed; they must be equal, from 1"
        )
    size = get_rank_size()
    members = sorted(_rank_in(WORLD, size, rank) for rank in rank_ids)
    if group == WORLD:
        raise InvalidArgumentError(f"a group named {group!r} exists; choose another name")
    _table().declare(group, members)


def destroy_group(group: str) -> None:
    """Removes the group, and closes its communicator if it has one. The world cannot be destroyed."""
    _describe(group)
    if group == WORLD:
        raise InvalidArgumentError("the world group cannot be destroyed")
    comm = _table().attachment(group)
    _table().remove(group)
    if comm is not None:
        comm.close()


def get_rank_size(group: str = WORLD) -> int:
    """Returns the number of ranks in the group, without waiting for any peer."""
    return len(_describe(group).members)


def get_rank_id(group: str = WORLD) -> int:
    """Returns this rank's number in the group, without waiting for any peer."""
    return _describe(group).rank


def get_local_rank_size(group: str = WORLD) -> int:
    """Returns how many of the group's ranks are on this host.

    If the launcher does not say which ranks share a host, the call first waits for all ranks to join the job.
    That is the case for a subgroup of a job on several hosts that has no rank table.
    """
    return _describe_with_hosts(group).local_ranks


def get_local_rank_id(group: str = WORLD) -> int:
    """Returns this rank's number among the group's ranks on this host.

    Like `get_local_rank_size`, it may first wait for all ranks to join the job.
    """
    return _describe_with_hosts(group).local_rank


def get_world_rank_from_group_rank(group: str, rank: int) -> int:
    """Returns the world rank of the member that has the number `rank` in the group."""
    members = _describe(group).members
    return members[_rank_in(group, len(members), rank)]


def get_group_rank_from_world_rank(rank: int, group: str) -> int:
    """Returns the number that the world rank `rank` has in the group."""
    members = _describe(group).members
    if _rank_in(WORLD, get_rank_size(), rank) not in members:
        raise InvalidArgumentError(f"world rank {rank} is no member of {group!r}")
    return members.index(rank)


def communicator(group: str = WORLD) -> Communicator:
    """Returns the group's communicator, and creates it on first use.

    The first call waits for the other members to call it too. The communicator is derived from the world's
    communicator, so every rank of the job must call `tutticcl.init()` or this function.
    """
    members = _describe(group).members
    if group == WORLD:
        return existing_world() or init()
    comm: Communicator | None = _table().attachment(group)
    if comm is None or comm.closed:
        comm = communicator().subset(members, tag=~(zlib.crc32(group.encode()) >> 1))
        _table().attach(group, comm)
    return comm


def _check_name(group: str) -> None:
    if not isinstance(group, str):
        raise InvalidArgumentError(f"a group's name must be a str, not {type(group).__name__}")
    if not 1 <= len(group.encode()) <= _LONGEST_NAME or "\0" in group:
        raise InvalidArgumentError(f"a group's name must have 1 to {_LONGEST_NAME} bytes, none of them zero")


def _describe(group: str, hosts: Sequence[int] = ()) -> _core.GroupInfo:
    _check_name(group)
    try:
        return _table().describe(None if group == WORLD else group, hosts)
    except UnknownGroupError:
        raise InvalidArgumentError(
            f"this rank is in no group named {group!r}; make it with create_group"
        ) from None


def _describe_with_hosts(group: str) -> _core.GroupInfo:
    """Where the launcher does not say who shares a host, the ranks have to meet."""
    info = _describe(group)
    return info if info.local_rank >= 0 else _describe(group, communicator().hosts)


def _number(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidArgumentError(f"{name} must be an int, not {type(value).__name__}")
    return int(value)


def _rank_in(group: str, size: int, rank: object) -> int:
    number = _number(rank, "a rank")
    if not 0 <= number < size:
        raise InvalidArgumentError(f"{group!r} has no rank {number}; it must be 0 to {size - 1}")
    return number
