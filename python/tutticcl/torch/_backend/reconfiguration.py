"""Makes the communicator that a list of torch's reconfigure handles asks for."""

from __future__ import annotations

import collections
import contextlib
import hashlib
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..._arrays.torch_private import Store
from ..._comm.communicator import Communicator
from ..._comm.options import Options
from ..._errors import Error, InvalidArgumentError
from .rendezvous import grow_under, join_under


class Handle(NamedTuple):
    """Says where a rank comes from. It holds no secret."""

    origin: str
    """The name of its communicator, or nothing if it has none."""
    rank: int
    """Its number there."""
    world_rank: int
    member: str
    """Random, and the same for all handles of one rank."""

    def __str__(self) -> str:
        return ":".join(map(str, ("tutti", *self)))

    @staticmethod
    def parse(text: str) -> Handle:
        if not (parts := re.fullmatch(r"tutti:(\w*):(\d{1,9}):(\d{1,9}):(\w+)", text)):
            raise InvalidArgumentError(
                f"{text[:80]!r} is not what get_reconfigure_handle gives on a Tutti group"
            )
        return Handle(parts[1], int(parts[2]), int(parts[3]), parts[4])


def name_from(*facts: object) -> str:
    """For a new communicator, from what all its ranks know."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class Reconfiguration:
    """The largest part of the ranks that share a communicator shrink it, and grow it by all the others.

    Only that growth needs the store. Each rank works this out alike from the handles.
    """

    def __init__(self, uuid: int, texts: Collection[str], own: Handle) -> None:
        handles = [Handle.parse(text) for text in texts]
        if len({handle.member for handle in handles}) != len(handles):
            raise InvalidArgumentError("a rank has two handles in the list; give one for each")
        if own not in handles:
            raise InvalidArgumentError(
                "this rank's handle is not in the list; call get_reconfigure_handle anew for each reconfigure"
            )
        origins = collections.Counter(sorted(handle.origin for handle in handles if handle.origin))
        origin = origins.most_common(1)[0][0] if origins else None
        self._survivors = sorted(handle for handle in handles if handle.origin == origin)
        self._arrivals = self._survivors + sorted(handle for handle in handles if handle.origin != origin)
        self._own, self.uuid = own, uuid
        self.members = self._arrivals if isinstance(texts, set | frozenset) else handles
        """In the order of their new ranks."""
        self.name = name_from(uuid, self.members)

    def shrink(self, old: Communicator | None, options: Options) -> Communicator | None:
        """None on a rank that is not among the survivors. If it fails, `old` can be shrunk again."""
        if old is None or self._own not in self._survivors:
            return None
        return old.shrink(set(range(old.size)) - {handle.rank for handle in self._survivors}, **options)

    def complete(self, comm: Communicator | None, store: Store, options: Options) -> Communicator:
        """Takes over the result of `shrink`."""
        size = len(self.members)
        if comm is None:
            comm = join_under(store, self.name, self._arrivals.index(self._own), size, options)
        elif comm.size < size:
            with _closing(comm):
                comm = grow_under(store, self.name, comm, size, options)
        if self.members != self._arrivals:
            places = {handle: place for place, handle in enumerate(self._arrivals)}
            with _closing(comm):
                comm = comm.subset([places[handle] for handle in self.members], **options)
        return comm


@contextlib.contextmanager
def _closing(comm: Communicator) -> Iterator[None]:
    try:
        yield
    finally:
        with contextlib.suppress(Error):
            comm.close()
