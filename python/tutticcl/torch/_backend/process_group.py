"""The two kinds of object that torch accepts from a backend."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._arrays.torch_private import Store, c10d, can_subclass_backend
from ..._comm.communicator import Communicator
from ..._comm.options import Options
from ..._errors import InvalidArgumentError, UnsupportedError
from .collectives import COMMUNICATING, Collectives
from .hooks import Hooks, follow_hooks_of_torch
from .management import Management
from .membership import Membership, Settings
from .native_calls import try_native_calls_first
from .reconfiguration import Reconfiguration
from .stream_work import StreamWork
from .work import Finished, Outcome, Work


class Backend(Collectives, Management, c10d.Backend):  # type: ignore[misc]
    """One device's part of a group. Calls reach it through torch's dispatcher."""

    _is_in_plain_group = False
    """Whether a group of torch's own class holds it, and reads its rank and its size from C++."""

    def __init__(self, membership: Membership) -> None:
        c10d.Backend.__init__(self, membership.rank, membership.size)
        self._belong_to(membership)

    def enter_plain_group(self) -> Backend:
        _wrap_splitting()
        self._membership.put_behind_dispatcher()
        self._is_in_plain_group = True
        return self

    def split(self, store: Store, ranks: Sequence[int], opts: Any) -> Backend:
        """torch crashes if a rank that is left out gets None."""
        return self._another(self._membership.split(store, ranks, private.timeout_in(opts)))

    def merge(self, store: Store, opts: Any, rank: int, size: int) -> Backend:
        return self._another(self._membership.merge(store, rank, size, private.timeout_in(opts)))

    def _set_group_uid(self, pg_uid: str) -> None:
        self._membership.rename(pg_uid)

    def _another(self, membership: Membership) -> Backend:
        _wrap_shrinking()
        return Backend(membership).enter_plain_group()

    def _check_reconfiguration(self, plan: Reconfiguration) -> None:
        place = plan.members.index(self._membership.handle()), len(plan.members)
        if self._is_in_plain_group and place != (self.rank(), self.size()):
            raise UnsupportedError(
                "in a group that was built by hand, reconfigure cannot change a rank or the size; "
                "use init_process_group or tutticcl.torch.ProcessGroup"
            )


class _CudaBackend(Backend):
    """`batch_isend_irecv` asks this of a device's backend. On the CPU it gives a `Work` for each message."""

    supports_coalescing = True


@functools.cache
def _wrap_splitting() -> None:
    """A plain group gives None to the ranks that are left out only if all its backends have done so."""
    split = dist.ProcessGroup.split_group

    @functools.wraps(split)
    def split_group(group: dist.ProcessGroup, ranks: Sequence[int], *more: Any, **named: Any) -> Any:
        part = split(group, list(ranks), *more, **named)
        return part if group.rank() in ranks else None

    dist.ProcessGroup.split_group = split_group  # type: ignore[method-assign, assignment]


class ProcessGroup(Collectives, Management, Hooks, dist.ProcessGroup):  # type: ignore[misc]
    """This is the process group that `init_process_group("tutti")` and `new_group` create.

    You can also construct it directly, on any store that all of its ranks can reach. `options` is a dict of
    the keyword arguments of `tutticcl.init`. With `enable_reconfigure`, the constructor waits for no peer,
    and the group rejects calls until `reconfigure` has given it members.

    The methods take torch's arguments, and count ranks within the group. A collective whose options set
    `asyncOp` to `False` returns a finished `Work` with an empty result. The timeout in a call's options also
    covers its wait behind earlier calls. Layouts and operators follow the rules of `tutticcl.Communicator`.

    Calls from Python bypass torch's dispatcher. Calls on dense CPU tensors are made by native code if torch
    offers DLPack's C functions, which 2.14 does and 2.8 does not. Other calls, and all calls under the
    profiler, take a slower path through Python.

    A blocking call runs on the caller's thread. A small asynchronous call starts there too, and waits up to
    50 microseconds for its peers, or 200 more if you ask for its future. After that, it runs on a background
    thread that never takes the GIL. `Work.wait` takes over from that thread where it can.

    A future's callback runs after the collectives that were called before it was attached, and ahead of later
    collectives. It normally runs on a thread of the group. It runs inside `then` if no earlier callback holds
    it up and the program has waited for the `Work`. It may also do so if the future is complete and the same
    function has run before without communicating.

    A future from a point-to-point message or from another group may itself depend on later collectives. Those
    collectives therefore wait for its callback for only two seconds, or a quarter of their timeout if that is
    less. They do not wait at all if the function has run before without calling a collective. If they have
    gone ahead and the callback then calls their group, that call raises an error and aborts the group. Once a
    function has called a group other than its future's group, later collectives wait for it without limit.

    To keep this order, Tutti wraps the methods of `torch.Future` and `collect_all` once it has created a
    future. The first group that uses the dispatcher, such as a mixed group, also wraps the methods of
    `torch.distributed.Work` and adds kernels for conjugate and negative views. Other backends behave as
    before. DDP's built-in `FP16_COMPRESS` hook is replaced by torch's equivalent Python hook.

    The profiler shows a call under the name that `dist.record_comm` gives, if there is one, and cuts off a
    call that outlasts the profile. After `_enable_collectives_timing`, `Work._get_duration` gives the time of
    an asynchronous CPU call. `_add_ephemeral_timeout` extends the timeout of the next CPU collective, except
    in a mixed group. Inside `allow_inflight_collective_as_graph_input_ctx`, `wait_tensor` also waits for
    eager calls.
    """

    def __init__(
        self,
        store: Store,
        rank: int,
        size: int,
        timeout: timedelta | None = None,
        options: Options | None = None,
        *,
        enable_reconfigure: bool = False,
    ) -> None:
        membership = Membership(store, rank, size, Settings.given(timeout, options))
        self._assemble(membership if enable_reconfigure else membership.connect())

    @classmethod
    def _of(cls, membership: Membership, bound_device: torch.device | None = None) -> ProcessGroup:
        group = cls.__new__(cls)
        group._assemble(membership)
        if bound_device is not None:
            group.bound_device_id = bound_device
        return group

    def _assemble(self, membership: Membership) -> None:
        store, rank, size = membership.store, membership.rank, membership.size
        dist.ProcessGroup.__init__(self, rank, size)  # type: ignore[call-arg]
        self._belong_to(membership)
        self._splits = 0
        # Counting the GPUs does not start CUDA, after which the process could not fork.
        self._devices = [
            torch.device(kind) for kind in (("cpu", "cuda") if torch.cuda.device_count() else ("cpu",))
        ]
        # With a backend inside, operators that go round the group's methods work too.
        self._backend = Backend(membership) if can_subclass_backend() else None
        self._cuda_backend = None if self._backend is None else _CudaBackend(membership)
        self._through_dispatcher = None if self._backend is None else dist.ProcessGroup(store, rank, size)
        for group in (self, self._through_dispatcher) if self._through_dispatcher else ():
            for device in self._devices:
                private.register_backend(group, device, self.BackendType.CUSTOM, self._backend)
            private.set_default_backend(group, self.BackendType.CUSTOM)
        follow_hooks_of_torch()

    def _another(self, membership: Membership) -> ProcessGroup:
        _wrap_shrinking()
        return ProcessGroup._of(membership)

    @property
    def communicator(self) -> Communicator:
        """This is the group's `tutticcl.Communicator`, for features that torch lacks, such as windows.

        Its collectives and the group's collectives must be called in the same order on all ranks.
        """
        return self._issuer.comm

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        opts: Any = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: Sequence[torch.device] | None = None,
    ) -> ProcessGroup | None:
        """Returns a group of the listed ranks, or `None` on a rank that is not listed.

        Only the listed ranks wait for each other, and they do not need the store.
        """
        for device in device_types or ():
            self._get_backend(device)
        name = f"{self.group_name}:split:{list(ranks)}" if group_name is None else group_name
        description = f"{self.group_desc}:split:{self._splits}" if group_desc is None else group_desc
        store = c10d.PrefixStore(f"{name}/", self._membership.store)
        part = self._membership.split(store, ranks, timeout or private.timeout_in(opts))
        self._splits += 1
        part.rename(name, description)
        return None if part.issuer is None else ProcessGroup._of(part)

    def merge_remote_group(
        self,
        store: Store,
        size: int,
        timeout: timedelta | None = None,
        group_name: str | None = None,
        group_desc: str | None = None,
    ) -> ProcessGroup:
        """Returns a group of the `size` ranks that call this method with the same store.

        The ranks are numbered in the order in which they reach the store.
        """
        if size < 1:
            raise InvalidArgumentError(f"the size is {size}; it counts the ranks of all the groups")
        merges, rank = divmod(store.add(f"tutti/merge of {size}", 1) - 1, size)
        merged = self._membership.merge(
            c10d.PrefixStore(f"merge {merges} of {size}/", store), rank, size, timeout
        )
        merged.rename(
            f"{self.group_name}:merge" if group_name is None else group_name,
            f"{self.group_desc}:merge" if group_desc is None else group_desc,
        )
        return ProcessGroup._of(merged)

    def reconfigure(self, opts: Any) -> dist.Work:
        """Replaces the group's members with the ranks in `opts.handles`, and returns once they are connected.

        Each handle comes from `get_reconfigure_handle`. The group need not have been created with
        `enable_reconfigure`. The largest set of members that already share a group shrink that group, and
        then add the other members. Only adding members needs the store.

        If the call fails, the group has failed too. Retry with new handles and a new `opts.uuid`. If this
        rank's number or the size changes, code that `torch.compile` has generated is discarded, because it
        holds both as constants.
        """
        work = super().reconfigure(opts)
        private.renumber_group(self, self._membership.world_ranks or range(self.size()))
        return work

    def getGroupName(self) -> str:
        """Returns the group's name, which error messages and `tutti status` show."""
        return self._membership.name

    def setGroupName(self, name: str) -> None:
        """Sets the group's name."""
        self._membership.rename(name)

    def getGroupDesc(self) -> str:
        """Returns the group's description, which error messages and `tutti status` show beside the name."""
        return self._membership.description

    def setGroupDesc(self, desc: str) -> None:
        """Sets the group's description."""
        self._membership.rename(description=desc)

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)
    _set_group_name = setGroupName
    _set_group_desc = setGroupDesc
    getRank = Management.rank
    getSize = Management.size

    def get_group_store(self) -> Store:
        """Returns the group's store."""
        return self._membership.store

    @property
    def _device_types(self) -> list[torch.device]:
        return list(self._devices)

    def _get_backend(self, device: torch.device) -> Any:
        """Returns the backend that serves `device`, which must be the CPU or a visible GPU."""
        if torch.device(torch.device(device).type) not in self._devices:
            raise UnsupportedError(
                f"No backend type associated with device type {device}: Tutti serves the CPU and visible GPUs"
            )
        if self._backend is None:
            return self
        return self._cuda_backend if torch.device(device).type == "cuda" else self._backend

    get_backend = _get_backend


@functools.cache
def _wrap_shrinking() -> None:
    """`shrink_group` would put the new backend in a plain group that calls itself Gloo's, which crashes DDP.

    It would also connect to the store, whose host may be the rank that has died.
    """

    def wrap(create: Callable[..., Any]) -> Callable[..., Any]:
        def create_shrunk_group(backend: Any, ranks: list[int], facts: dict[str, Any], is_world: bool) -> Any:
            if not isinstance(backend, Management):
                return create(backend, ranks, facts, is_world)
            membership = backend._membership
            # torch will register this list, for which it has confused the group's ranks with the world's.
            ranks[:] = membership.world_ranks or range(membership.size)
            name = facts["new_group_name"]
            membership.store = c10d.PrefixStore(f"{name}/", facts["store"])
            membership.rename(
                name, "default:shrunken" if is_world else f"{facts['original_group_name']}:shrunk"
            )
            return ProcessGroup._of(membership, facts.get("bound_device_id"))

        return create_shrunk_group

    private.wrap_in_c10d("_create_shrunk_process_group", wrap)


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

for _kind in (Collectives, Management, Backend, ProcessGroup, Outcome, Work, Finished, StreamWork):
    private.hide_from_compiler(_kind)
