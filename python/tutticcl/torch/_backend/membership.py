"""Who is in a group, and the ways in which that changes."""

from __future__ import annotations

import dataclasses
import secrets
import weakref
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from typing import Any, NoReturn, cast

import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._arrays.torch_private import Store
from ..._comm.communicator import Communicator
from ..._comm.options import Options
from ..._comm.requests import GRACE_SECONDS
from ..._errors import InvalidArgumentError
from .issuer import Issuer
from .reconfiguration import Handle, Reconfiguration, name_from
from .rendezvous import join
from .timeouts import as_timedelta, seconds_in, seconds_in_variable


@dataclasses.dataclass
class Settings:
    """What a group hands down to those that are made from it."""

    timeout: float
    follows_variable: bool
    """Whether the timeout comes from TUTTI_TIMEOUT."""
    options: Options

    @staticmethod
    def given(timeout: timedelta | None, options: Options | None) -> Settings:
        options = options or {}
        given = options.get("timeout") or (None if timeout is None else seconds_in(timeout))
        variable = None if given else seconds_in_variable("TUTTI_TIMEOUT")
        return Settings(
            given or variable or seconds_in(dist.default_pg_timeout), variable is not None, options
        )

    def with_timeout(self, timeout: timedelta | None) -> Settings:
        if timeout is None:
            return dataclasses.replace(self)
        return Settings(seconds_in(timeout), False, self.options)


class _NoIssuer:
    """Stands in while a group has no communicator."""

    native = None

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getattr__(self, name: str) -> NoReturn:
        raise InvalidArgumentError(self._reason)


class Membership:
    """Shared by a group and its backends. It lasts when `reconfigure` gives them another communicator."""

    def __init__(
        self, store: Store, rank: int, size: int, settings: Settings, world_ranks: Sequence[int] = ()
    ) -> None:
        """`world_ranks` is empty for the world, and for a group that knows of none."""
        self.store, self.rank, self.size = store, rank, size
        self.settings, self.world_ranks = settings, list(world_ranks)
        self.name = self.description = ""
        self.issuer: Issuer | None = None
        self.backend_options = private.backend_options(as_timedelta(settings.timeout))
        self.backend_options.global_ranks_in_group = self.world_ranks
        self._absence = (
            "the group has no members yet, since enable_reconfigure is set; call reconfigure first"
        )
        self._parts: weakref.WeakSet[Membership] = weakref.WeakSet()
        self.is_reconfigurable = False
        """Whether it was made with `enable_reconfigure`."""
        self._holders: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_behind_dispatcher = self._is_timing = False
        self._origin = ""
        self._member = secrets.token_hex(8)
        self._used_uuids: set[int] = set()

    def serve(self, holder: Any) -> None:
        """Keeps its `_issuer` up to date. A short call has no time to come here for it."""
        self._holders.add(holder)
        holder._issuer = self.issuer or cast(Issuer, _NoIssuer(self._absence))

    def connect(self) -> Membership:
        """Through the store."""
        self._adopt(*join(self.store, self.rank, self.size, self.settings.timeout, self._options()))
        return self

    def connect_within(self, parent: Membership, ranks: Sequence[int]) -> Membership:
        """Without the store, and so that the death of a rank ends the wait at once."""
        comm = parent._communicator().subset(ranks, **self._options())
        self._adopt(comm, name_from(parent._origin, "split", list(ranks)))
        parent._parts.add(self)
        return self

    def issuers_of_parts(self) -> Iterator[Issuer]:
        """Those of the open groups that have been split from this one, or from such a group."""
        for part in list(self._parts):
            if part.issuer is not None and not part.issuer.comm.closed:
                yield part.issuer
            yield from part.issuers_of_parts()

    def rename(self, name: str | None = None, description: str | None = None) -> None:
        self.name = self.backend_options.group_name = self.name if name is None else name
        self.description = self.description if description is None else description
        if self.issuer is not None:
            self.issuer.set_name(self.name, self.description)

    def set_timeout(self, timeout: timedelta) -> None:
        self.settings.timeout = seconds_in(timeout)
        private.set_timeout_in(self.backend_options, timeout)
        if self.issuer is not None:
            self.issuer.set_timeout(self.settings.timeout)

    def enable_timing(self) -> None:
        self._is_timing = True
        if self.issuer is not None:
            self.issuer.enable_timing()

    def put_behind_dispatcher(self) -> None:
        private.prepare_dispatcher()
        self._is_behind_dispatcher = True
        if self.issuer is not None:
            self.issuer.is_behind_dispatcher = True

    def split(self, store: Store, ranks: Sequence[int], timeout: timedelta | None) -> Membership:
        """Only the listed ranks communicate. On the others the result refuses all calls."""
        ranks = list(ranks)
        if not ranks or len(set(ranks)) != len(ranks) or not all(0 <= rank < self.size for rank in ranks):
            raise InvalidArgumentError(f"the ranks are {ranks}; list some of 0 to {self.size - 1}, each once")
        if self.rank not in ranks:
            outsider = Membership(store, -1, len(ranks), self.settings)
            outsider._absence = (
                f"rank {self.rank} is not among the ranks {ranks} of this split; do not use it"
            )
            return outsider
        return self._part(store, ranks, timeout, is_world=False).connect_within(self, ranks)

    def shrink(self, excluded: Collection[int], timeout: timedelta | None, *, aborts: bool) -> Membership:
        """Survivors of the world are numbered anew. The others keep their numbers in the world."""
        parent, ranks = self._communicator(), sorted(set(range(self.size)).difference(excluded))
        if self.rank not in ranks:
            raise InvalidArgumentError(
                f"rank {self.rank} is itself excluded; only the others shrink the group"
            )
        if aborts:
            parent.abort()
        part = self._part(self.store, ranks, timeout, is_world=not self.world_ranks)
        part._adopt(parent.shrink(excluded, **part._options()), name_from(self._origin, "shrink", ranks))
        return part

    def merge(self, store: Store, rank: int, size: int, timeout: timedelta | None) -> Membership:
        """With the groups of other jobs, whose numbers in their worlds mean nothing here."""
        return Membership(store, rank, size, self.settings.with_timeout(timeout)).connect()

    def handle(self) -> Handle:
        return Handle(self._origin, self.rank, self._world_rank(self.rank), self._member)

    def plan_reconfiguration(self, uuid: int, handles: Collection[str]) -> Reconfiguration:
        if uuid in self._used_uuids:
            raise InvalidArgumentError(f"the group has been reconfigured with the uuid {uuid}; use a new one")
        return Reconfiguration(uuid, handles, self.handle())

    def reconfigure(self, plan: Reconfiguration, timeout: timedelta | None) -> None:
        """If it fails, so do the group's calls, until it has been repeated with new handles."""
        old, own = self.issuer, self.handle()
        options: Options = {**self._options(), "timeout": self.settings.with_timeout(timeout).timeout}
        self._used_uuids.add(plan.uuid)
        try:
            survivors = plan.shrink(old.comm if old else None, options)
            # Some of the others may get further, so from here on the old communicator is no common ground.
            self._origin = ""
            comm = plan.complete(survivors, self.store, options)
        except BaseException:
            if old is not None:
                old.comm.abort()
            raise
        comm.set_timeout(self.settings.timeout)
        if old is not None:
            if survivors is not None and survivors.size == old.comm.size:
                old.comm._collectives.drain(GRACE_SECONDS)
            old.discard()
        self.rank, self.size = plan.members.index(own), len(plan.members)
        if self.world_ranks:
            self.world_ranks = [handle.world_rank for handle in plan.members]
            self.backend_options.global_ranks_in_group = self.world_ranks
        self._adopt(comm, plan.name)

    def _communicator(self) -> Communicator:
        if self.issuer is None:
            raise InvalidArgumentError(self._absence)
        return self.issuer.comm

    def _world_rank(self, rank: int) -> int:
        return self.world_ranks[rank] if self.world_ranks else rank

    def _part(
        self, store: Store, ranks: list[int], timeout: timedelta | None, *, is_world: bool
    ) -> Membership:
        world_ranks = () if is_world else [self._world_rank(rank) for rank in ranks]
        settings = self.settings.with_timeout(timeout)
        return Membership(store, ranks.index(self.rank), len(ranks), settings, world_ranks)

    def _options(self) -> Options:
        # A chain of waits may end in another group, whose numbers mean nothing to the reader.
        nickname: Options = (
            {"nickname": f"world rank {self._world_rank(self.rank)}"} if self.world_ranks else {}
        )
        return {**nickname, **self.settings.options, "timeout": self.settings.timeout}

    def _adopt(self, comm: Communicator, origin: str) -> None:
        settings = self.settings
        self.issuer = Issuer(
            comm, settings.timeout, self.world_ranks, follows_variable=settings.follows_variable
        )
        self.issuer.is_behind_dispatcher = self._is_behind_dispatcher
        if self._is_timing:
            self.issuer.enable_timing()
        self._origin = origin
        self.rename()
        for holder in list(self._holders):
            self.serve(holder)
