"""The two kinds of object that torch accepts from a backend."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, cast

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._arrays.torch_private import Store, c10d
from ..._comm.communicator import Communicator
from ..._comm.options import Options
from ..._errors import UnsupportedError
from .collectives import COMMUNICATING, Collectives
from .issuer import Issuer
from .native_calls import try_native_calls_first
from .rendezvous import join
from .stream_work import StreamWork
from .timeouts import seconds_in, seconds_in_variable
from .work import Finished, Outcome, Work


def make_issuer(
    store: Store,
    rank: int,
    size: int,
    timeout: timedelta | None,
    options: Options | None,
    world_ranks: Sequence[int],
) -> Issuer:
    options = options or {}
    if world_ranks:
        # A chain of waits may end in another group, whose numbers mean nothing to the reader.
        options = {"nickname": f"world rank {world_ranks[rank]}", **options}
    given = options.get("timeout") or (None if timeout is None else seconds_in(timeout))
    variable = None if given else seconds_in_variable("TUTTI_TIMEOUT")
    seconds = given or variable or seconds_in(dist.default_pg_timeout)
    comm = join(store, rank, size, seconds, options)
    return Issuer(comm, seconds, world_ranks, follows_variable=variable is not None)


@functools.cache
def can_subclass_backend() -> bool:
    """True from torch 2.14."""
    try:
        type("Probe", (c10d.Backend,), {})(0, 1)
    except TypeError:
        return False
    return True


class Backend(Collectives, c10d.Backend):  # type: ignore[misc]
    """One device's part of a group that torch owns. Calls reach it through torch's dispatcher."""

    def __init__(self, issuer: Issuer, timeout: timedelta) -> None:
        c10d.Backend.__init__(self, issuer.comm.rank, issuer.comm.size)
        self._issuer = issuer
        self._options = c10d.Backend.Options("tutti", timeout)

    @property
    def options(self) -> Any:
        return self._options


class _CudaBackend(Backend):
    """`batch_isend_irecv` asks this of a device's backend. On the CPU it gives a `Work` for each message."""

    supports_coalescing = True


class ProcessGroup(Collectives, dist.ProcessGroup):  # type: ignore[misc]
    """A whole group. Calls from Python reach it directly, which takes half as long.

    `init_process_group("tutti")` makes one. It can also be built by itself, on any store that all its ranks
    reach, with the keyword arguments of `tutticcl.init` as `options`.
    """

    def __init__(
        self,
        store: Store,
        rank: int,
        size: int,
        timeout: timedelta | None = None,
        options: Options | None = None,
        *,
        _world_ranks: Sequence[int] = (),
    ) -> None:
        dist.ProcessGroup.__init__(self, rank, size)  # type: ignore[call-arg]
        self._issuer = make_issuer(store, rank, size, timeout, options, _world_ranks)
        timeout = dist.default_pg_timeout if timeout is None else timeout
        self._store = store
        self._name = self._description = ""
        self.options = SimpleNamespace(backend="tutti", _timeout=timeout)
        # Counting the GPUs does not start CUDA, after which the process could not fork.
        self._devices = [
            torch.device(kind) for kind in (("cpu", "cuda") if torch.cuda.device_count() else ("cpu",))
        ]
        # With a backend inside, operators that go round the group's methods work too.
        self._backend = Backend(self._issuer, timeout) if can_subclass_backend() else None
        self._cuda_backend = None if self._backend is None else _CudaBackend(self._issuer, timeout)
        self._through_dispatcher = None if self._backend is None else dist.ProcessGroup(store, rank, size)
        for group in (self, self._through_dispatcher) if self._through_dispatcher else ():
            for device in self._devices:
                private.register_backend(group, device, self.BackendType.CUSTOM, self._backend)
            private.set_default_backend(group, self.BackendType.CUSTOM)

    @property
    def communicator(self) -> Communicator:
        """For what torch has no call for, such as windows. Keep its collectives in one order with torch's."""
        return self._issuer.comm

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, desc: str) -> None:
        self._description = desc

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)
    _set_group_name = setGroupName
    _set_group_desc = setGroupDesc

    def get_group_store(self) -> Store:
        return self._store

    @property
    def _device_types(self) -> list[torch.device]:
        return list(self._devices)

    def _get_backend(self, device: torch.device) -> Any:
        if torch.device(torch.device(device).type) not in self._devices:
            raise UnsupportedError(
                f"No backend type associated with device type {device}: Tutti serves the CPU and visible GPUs"
            )
        if self._backend is None:
            return self
        return self._cuda_backend if torch.device(device).type == "cuda" else self._backend


def _seen_by_modes(name: str) -> Callable[..., dist.Work]:
    """make_fx, fake tensors and CommDebugMode see only calls that pass through torch's dispatcher."""
    direct: Callable[..., dist.Work] = getattr(Collectives, name)

    @functools.wraps(direct)
    def method(group: ProcessGroup, *arguments: Any, **named: Any) -> dist.Work:
        if private.is_in_dispatch_mode():
            if hasattr(group._through_dispatcher, name):
                private.prepare_dispatcher()
                return cast(dist.Work, getattr(group._through_dispatcher, name)(*arguments, **named))
            if private.is_making_a_graph():
                raise UnsupportedError("tracing this call needs torch 2.14; use a functional collective")
        return direct(group, *arguments, **named)

    return method


for _name in COMMUNICATING:
    setattr(ProcessGroup, _name, _seen_by_modes(_name))
try_native_calls_first(Backend)
try_native_calls_first(ProcessGroup)

for _kind in (Collectives, Backend, ProcessGroup, Outcome, Work, Finished, StreamWork):
    private.hide_from_compiler(_kind)
