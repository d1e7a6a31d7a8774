"""The methods of a group or a backend that move no data, under the names of all of torch's versions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._errors import Error, PeerLostError, TimeoutError, UnsupportedError
from .ddp import wrap_communication_hooks
from .issuer import Issuer
from .membership import Membership
from .reconfiguration import Reconfiguration
from .work import Finished

_SHRINK_ABORT = 1


class Management:
    """Shared by the two classes that torch can be given."""

    _membership: Membership
    _issuer: Issuer

    # In torch 2.14, asking for one of these crashes unless the subclass has it.
    supports_reconfigure = supports_shrinking = supports_splitting = True
    supports_abort_hooks = supports_coalescing = supports_window = False
    supports_time_estimate = _supports_time_estimate = False

    def _belong_to(self, membership: Membership) -> None:
        self._membership = membership
        membership.serve(self)
        wrap_communication_hooks()

    def _another(self, membership: Membership) -> Any:
        """What torch is given for a group that is made from this one."""
        raise NotImplementedError

    @property
    def options(self) -> Any:
        """These are the backend's options in torch's form, with the timeout and the members' world ranks."""
        return self._membership.backend_options

    def rank(self) -> int:
        """Returns this rank's number in the group."""
        return self._membership.rank

    def size(self) -> int:
        """Returns the number of ranks in the group."""
        return self._membership.size

    def getBackendName(self) -> str:
        """Returns `"tutti"`, even when Tutti replaces Gloo.

        DDP would look for Gloo's own class in a group that had Gloo's name.
        """
        return "tutti"

    def supports_tensor_alloc(self, device: object) -> bool:
        """Returns whether `allocate_tensor` serves `device`, which must be a `torch.device` for the CPU.

        DDP asks from C++ with a device number and gets `False`, because torch could not pass DDP's request on
        to a backend that is written in Python.
        """
        return isinstance(device, torch.device) and device.type == "cpu"

    def allocate_tensor(self, size: int, *, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        """Returns an uninitialized CPU tensor that the peers on this host can read directly.

        `size` counts elements. The group keeps freed buffers for reuse, up to twice the peak number of bytes
        in use. A tensor below 256 KiB is ordinary memory, and so is any tensor beyond 128 at a time. A forked
        child shares the other tensors with its parent instead of copying them.
        """
        if not self.supports_tensor_alloc(torch.device(device)):
            raise UnsupportedError(f"the group allocates on the CPU only, not on {device}; use torch.empty")
        return self._issuer.buffers.take(size, dtype)

    def set_timeout(self, timeout: timedelta) -> None:
        """Sets how long a call of this group may make no progress."""
        self._membership.set_timeout(timeout)

    def _add_ephemeral_timeout(self, timeout: timedelta) -> None:
        """The next collective may take that much longer."""
        if (issuer := self._membership.issuer) is not None:
            issuer.extend_next_timeout(timeout.total_seconds())

    def _enable_collectives_timing(self) -> None:
        self._membership.enable_timing()

    def _get_sequence_number_for_group(self) -> int:
        issuer = self._membership.issuer
        return 0 if issuer is None else issuer.log.calls

    def _set_sequence_number_for_group(self) -> None:
        """Every group counts from zero."""

    def eager_connect_single_device(self, device: torch.device) -> None:
        """Does nothing, since a group connects when it is made."""

    def perform_nocolor_split(self, device: torch.device) -> None:
        """Does nothing, since the members of a new group wait only for each other."""

    def get_error(self) -> Any:
        """Returns the group's state as one of torch's `ErrorType` values.

        The value is `TIMEOUT` after a timeout, `REMOTE_ERROR` if a peer was lost, `COMM_ERROR` after any
        other failure, and otherwise `SUCCESS`.
        """
        kinds = private.c10d.ErrorType
        try:
            if (issuer := self._membership.issuer) is not None:
                issuer.comm.check()
        except TimeoutError:
            return kinds.TIMEOUT
        except PeerLostError:
            return kinds.REMOTE_ERROR
        except Error:
            return kinds.COMM_ERROR
        return kinds.SUCCESS

    def abort(self) -> None:
        """Makes this rank's current and later calls fail. Any thread may call it."""
        if (issuer := self._membership.issuer) is not None:
            issuer.comm.abort()

    def shutdown(self) -> None:
        """Waits for the collectives in flight, frees the group, and raises any failure not yet reported."""
        if (issuer := self._membership.issuer) is not None:
            issuer.close()

    def shrink(
        self, ranks_to_exclude: Sequence[int], shrink_flags: int = 0, opts_override: Any = None
    ) -> Any:
        """Returns a group without the excluded ranks. Programs call it through `dist.shrink_group`.

        Only the remaining ranks call it, and they do not need the store. `communicator.failed_ranks()` says
        which ranks to exclude. If the call fails, ask again and retry. When the default group shrinks, the
        survivors are renumbered and torch destroys all other groups.
        """
        aborts = bool(shrink_flags & _SHRINK_ABORT)
        timeout = private.timeout_in(opts_override)
        return self._another(self._membership.shrink(ranks_to_exclude, timeout, aborts=aborts))

    def get_reconfigure_handle(self) -> str:
        """Returns the text that stands for this rank in `reconfigure`. Get a new handle for each attempt."""
        return str(self._membership.handle())

    def reconfigure(self, opts: Any) -> dist.Work:
        """Replaces the group's members, and returns once they are connected."""
        if opts.hints:
            warnings.warn(
                f"Tutti knows no hints for reconfigure, and leaves out {sorted(opts.hints)}", stacklevel=2
            )
        plan = self._membership.plan_reconfiguration(opts.uuid, opts.handles)
        self._check_reconfiguration(plan)
        place = self.rank(), self.size()
        self._membership.reconfigure(plan, opts.timeout)
        if place != (self.rank(), self.size()):
            # It holds both as constants.
            private.forget_compiled_code()
        return Finished(self._issuer, [])

    def _check_reconfiguration(self, plan: Reconfiguration) -> None:
        """Raises if this object could not follow it."""

    _set_default_timeout = set_timeout
