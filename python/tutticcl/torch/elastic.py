"""This module provides a default process group that can lose and gain ranks while the job runs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist

from .._arrays import torch_private as private
from .._arrays.torch_private import Store, c10d
from .._comm.communicator import Communicator
from .._errors import AbortedError, InvalidArgumentError, PeerLostError, TimeoutError, UnsupportedError
from ._backend.issuer import Issuer
from ._backend.process_group import ProcessGroup
from ._backend.reconfiguration import Handle
from ._backend.rendezvous import polling

__all__ = ["ElasticWorld"]


class ElasticWorld:
    """An elastic world takes the place of `init_process_group`, and lets the set of ranks change.

    The constructor returns once this process is a rank of the default process group. The first `size`
    processes form the world. Later processes wait until the ranks call `admit`. It needs torch 2.14.

    All processes pass the same `store`, which must serve no other elastic world. The store decides who the
    members are, so there is never more than one world. Its server must outlive all ranks, so no rank may host
    it.

    `timeout` is the process group's timeout, and also limits the wait for admission. `patience` limits how
    long a change of members waits for a silent process, such as a newcomer that dies while joining.

    Each change renumbers the ranks, destroys all other process groups, and discards code that `torch.compile`
    has generated. The program must then agree on its state, and create its DDP wrapper and its subgroups
    again.
    """

    def __init__(
        self,
        store: Store,
        size: int,
        timeout: timedelta = dist.default_pg_timeout,
        patience: timedelta = timedelta(seconds=10),
    ) -> None:
        if not hasattr(c10d, "ReconfigureOptions"):
            raise UnsupportedError(f"an elastic world needs torch 2.14, not {torch.__version__}")
        if size < 1:
            raise InvalidArgumentError(f"the size is {size}; the world must begin with at least one rank")
        self._store: Any = c10d.PrefixStore("tutti/elastic", store)
        self._first_size, self._timeout, self._patience = size, timeout, patience
        dist.init_process_group(
            "tutti", store=self._store, rank=0, world_size=1, timeout=timeout, enable_reconfigure=True
        )
        self._group = cast(ProcessGroup, dist.group.WORLD)
        self._round = 0
        """The first whose members this process does not know."""
        self._members: list[str] = []
        """Those of the group's communicator, by rank."""
        self._is_founder = False
        try:
            self._change_members()
        except BaseException:
            dist.destroy_process_group()
            raise

    def admit(self) -> bool:
        """Takes in any processes that are waiting to join, and returns whether there were any.

        All ranks must call it, between training steps.
        """
        is_asked = self._group.rank() == 0 and self._store.check([f"volunteers/{self._round}"])
        dist.broadcast(answer := torch.tensor([is_asked], device="cpu"), 0)
        if answer:
            self._change_members(list(self._group._membership.issuers_of_parts()))
        return bool(answer)

    def recover(self, error: Exception) -> None:
        """Continues with the remaining ranks after a call has raised `error`.

        It raises `error` again unless a rank has died, left or timed out. A straggler that the others have
        excluded waits here until they admit it again.
        """
        parts = list(self._group._membership.issuers_of_parts())
        comms = [self._group.communicator, *(part.comm for part in parts)]
        if not any(map(_has_lost_a_rank, comms)):
            raise error
        # No peer must go on waiting for this rank.
        for comm in comms:
            comm.abort()
        private.abort_and_forget_subgroups()
        self._change_members(parts)

    # The members change in rounds. Processes volunteer for the next one, and the first list that is stored
    # for it holds. So there is one world, however much the survivors differ about who has failed.

    def _change_members(self, parts: Sequence[Issuer] = ()) -> None:
        """`parts` are those of the subgroups, which end once no rank can still be using them."""
        deadline = time.monotonic() + self._timeout.total_seconds()
        while True:
            handles, own = self._take_part(deadline), self._group.get_reconfigure_handle()
            if own not in handles:
                continue
            self._is_founder |= self._round == 1
            options = c10d.ReconfigureOptions()
            options.uuid, options.handles, options.timeout = self._round, handles, self._patience
            with contextlib.suppress(PeerLostError, TimeoutError):
                self._group.reconfigure(options)
                self._members = [Handle.parse(handle).member for handle in handles]
                break
        private.abort_and_forget_subgroups()
        for issuer in parts:
            issuer.discard()

    def _take_part(self, deadline: float) -> list[str]:
        """In the first round that is still open. Returns the handles of its members."""
        while self._store.check([f"members/{self._round}"]):
            self._round += 1
        own = self._group.get_reconfigure_handle()
        may_decide = self._round == 0 or self._may_decide(own)
        self._store.append(f"volunteers/{self._round}", f"{own} ")
        impatient_at = time.monotonic() + self._patience.total_seconds()
        for _ in polling(deadline - time.monotonic()):
            volunteers = self._read("volunteers", self._round)
            if may_decide and self._is_complete(volunteers, is_impatient=time.monotonic() > impatient_at):
                # Survivors keep their order, and come first.
                order = sorted(map(Handle.parse, volunteers), key=lambda each: (not each.origin, each))
                self._store.compare_set(f"members/{self._round}", "", " ".join(map(str, order)))
            if self._store.check([f"members/{self._round}"]):
                self._round += 1
                return self._read("members", self._round - 1)
        awaited = (
            "no rank has admitted this process" if self._round else f"fewer than {self._first_size} have come"
        )
        raise TimeoutError(f"the world has not formed within {self._timeout.total_seconds():g} s: {awaited}")

    def _may_decide(self, own: str) -> bool:
        """Neither a rank that has been left out nor a newcomer has the state of the job."""
        last = map(_member_of, self._read("members", self._round - 1))
        return (self._is_founder or bool(self._members)) and _member_of(own) in last

    def _is_complete(self, volunteers: list[str], *, is_impatient: bool) -> bool:
        if self._round == 0:
            return len(volunteers) >= self._first_size
        if is_impatient or not self._members:
            return is_impatient
        failed, present = self._group.communicator.failed_ranks(), set(map(_member_of, volunteers))
        return all(member in present or rank in failed for rank, member in enumerate(self._members))

    def _read(self, kind: str, round: int) -> list[str]:
        return list(self._store.get(f"{kind}/{round}").decode().split())


def _has_lost_a_rank(comm: Communicator) -> bool:
    """Raises the failure that another set of ranks would not mend."""
    try:
        comm.check()
    except (PeerLostError, TimeoutError, AbortedError):
        return True
    return False


def _member_of(handle: str) -> str:
    return Handle.parse(handle).member
