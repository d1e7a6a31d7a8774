"""Named groups of the job's ranks, in the shape of HCCL's Python interface.

No call needs `tutticcl.init()` first. Creating a group is local, and a group numbers its members in the
order of their world ranks. Bad arguments raise `ValueError`.
"""

import functools
import numbers
import os
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from . import _core
from ._communicator import Communicator
from ._errors import InvalidArgumentError
from ._world import existing_world, init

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
"""The name of the group of all ranks."""
_LONGEST_NAME = 127

_members: dict[str, Sequence[int]] = {}
_communicators: dict[str, Communicator] = {}


def create_group(group: str, rank_num: int, rank_ids: Sequence[int]) -> None:
    """Names a group of `rank_num` world ranks. Its members call this, and nobody else."""
    _check_name(group)
    if not isinstance(rank_ids, list | tuple | range):
        raise InvalidArgumentError(f"rank_ids must be a list, not {type(rank_ids).__name__}")
    if _number(rank_num, "rank_num") != len(rank_ids) or not rank_ids:
        raise InvalidArgumentError(
            f"rank_num is {rank_num} and {len(rank_ids)} ranks are listed; they must be equal, from 1"
        )
    members = sorted(_rank_in(WORLD, rank) for rank in rank_ids)
    if group == WORLD or group in _members:
        raise InvalidArgumentError(f"a group named {group!r} exists; choose another name")
    if len(set(members)) != len(members):
        raise InvalidArgumentError("a rank is listed twice; list each member once")
    if get_rank_id() not in members:
        raise InvalidArgumentError(
            f"rank {get_rank_id()} is not in the list; only the members make this call"
        )
    _members[group] = members


def destroy_group(group: str) -> None:
    """Forgets a group, and closes its communicator if it has one."""
    _members_of(group)
    if group == WORLD:
        raise InvalidArgumentError("the world group cannot be destroyed")
    del _members[group]
    if group in _communicators:
        _communicators.pop(group).close()


def get_rank_size(group: str = WORLD) -> int:
    """The number of ranks in the group."""
    return len(_members_of(group))


def get_rank_id(group: str = WORLD) -> int:
    """This rank's number in the group."""
    return _members_of(group).index(_job().rank)


def get_local_rank_size(group: str = WORLD) -> int:
    """The number of the group's ranks on this host."""
    return _local_place(group)[1]


def get_local_rank_id(group: str = WORLD) -> int:
    """This rank's number among the group's ranks on this host."""
    return _local_place(group)[0]


def get_world_rank_from_group_rank(group: str, rank: int) -> int:
    """The world rank of the group's member `rank`."""
    return _members_of(group)[_rank_in(group, rank)]


def get_group_rank_from_world_rank(rank: int, group: str) -> int:
    """The number in the group of the world rank `rank`."""
    members = _members_of(group)
    if _rank_in(WORLD, rank) not in members:
        raise InvalidArgumentError(f"world rank {rank} is no member of {group!r}")
    return members.index(rank)


def communicator(group: str = WORLD) -> Communicator:
    """The group's communicator. The first call waits for the other members to make it too.

    If the job has not been joined yet, it first waits for all ranks to join.
    """
    members = _members_of(group)
    if group == WORLD:
        return existing_world() or init()
    if group not in _communicators or _communicators[group].closed:
        _communicators[group] = communicator().subset(members, tag=~(zlib.crc32(group.encode()) >> 1))
    return _communicators[group]


class _Job(NamedTuple):
    """What the launcher does not say is -1."""

    rank: int
    local_rank: int
    local_ranks: int
    hosts: list[int]


@functools.cache
def _job() -> _Job:
    return _Job(*_core.job_from_env())


def _check_name(group: str) -> None:
    if not isinstance(group, str):
        raise InvalidArgumentError(f"a group's name must be a str, not {type(group).__name__}")
    if not 1 <= len(group.encode()) <= _LONGEST_NAME or "\0" in group:
        raise InvalidArgumentError(f"a group's name must have 1 to {_LONGEST_NAME} bytes, none of them zero")


def _members_of(group: str) -> Sequence[int]:
    _check_name(group)
    if group == WORLD:
        return range(len(_job().hosts))
    if group not in _members:
        raise InvalidArgumentError(f"this rank is in no group named {group!r}; make it with create_group")
    return _members[group]


def _number(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InvalidArgumentError(f"{name} must be an int, not {type(value).__name__}")
    return int(value)


def _rank_in(group: str, rank: object) -> int:
    number = _number(rank, "a rank")
    if not 0 <= number < get_rank_size(group):
        raise InvalidArgumentError(
            f"{group!r} has no rank {number}; it must be 0 to {get_rank_size(group) - 1}"
        )
    return number


def _local_place(group: str) -> tuple[int, int]:
    members, job = _members_of(group), _job()
    if len(members) == len(job.hosts) and min(job.local_rank, job.local_ranks) >= 0:
        return job.local_rank, job.local_ranks
    # Where the launcher does not say who shares a host, the ranks have to meet.
    hosts = job.hosts if job.hosts[0] >= 0 else communicator().hosts
    neighbours = [rank for rank in members if hosts[rank] == hosts[job.rank]]
    return neighbours.index(job.rank), len(neighbours)


def _forget_parent() -> None:
    _job.cache_clear()
    _members.clear()
    _communicators.clear()


os.register_at_fork(after_in_child=_forget_parent)
