"""Chooses what to give torch when it makes a group."""

import functools
import warnings
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._arrays.torch_private import Store, can_subclass_backend
from ..._errors import UnsupportedError
from .membership import Membership, Settings
from .process_group import Backend, ProcessGroup


def create(store: Store, rank: int, size: int, timeout: timedelta, options: Any) -> Any:
    """For `init_process_group` and `new_group`."""
    if options is not None and not isinstance(options, dict):
        warnings.warn(
            f"Tutti leaves out pg_options of the class {type(options).__qualname__}, which are another "
            "backend's; give it a dict of the keywords of tutticcl.init, or none",
            stacklevel=1,
        )
        options = None
    # A backend is not told which others share its group, and torch drops them if it gets a whole group.
    request = private.request_for_group()
    config = request.backends
    is_mixed = config is not None and len(set(config.get_device_backend_map().values())) > 1
    if is_mixed and not can_subclass_backend():
        raise UnsupportedError(
            f'Tutti can share a group with another backend, as in "{config}", only from torch 2.14; '
            f'upgrade from {torch.__version__}, or make a second group with new_group(backend="tutti")'
        )
    # torch puts this very object in the place of a timeout that the caller has left out.
    settings = Settings.given(None if request.timeout is dist.default_pg_timeout else timeout, options)
    membership = Membership(store, rank, size, settings, request.world_ranks or ())
    membership.rename(request.name, request.description)
    membership.is_reconfigurable = bool(request.enable_reconfigure)
    world = dist.group.WORLD
    if request.world_ranks and isinstance(world, ProcessGroup) and world._membership.is_reconfigurable:
        # Its ranks may have made different numbers of groups, and so give this one different names.
        membership.connect_within(world._membership, request.world_ranks)
    elif not request.enable_reconfigure:
        membership.connect()
    if not is_mixed:
        return ProcessGroup._of(membership, request.bound_device)
    backend = Backend(membership).enter_plain_group()
    if all(part is not None for part in (request.group, request.device, request.backend_type)):
        # A group keeps the first backend of a type. So torch's wrapper for debugging, which would compare
        # calls before those of callbacks have their order, is left out, and the issuer compares them.
        private.register_backend(request.group, torch.device(request.device), request.backend_type, backend)
        if private.is_debug_level_detail() and request.group.name() == "gloo":
            # In a group of that name DDP takes the wrapper around Gloo for Gloo itself, and crashes.
            private.set_default_backend(request.group, request.backend_type)
    return backend


def create_alone(store: Store, rank: int, size: int, timeout: timedelta | None, *, connects: bool) -> Any:
    """In place of a `ProcessGroupGloo` that is built by hand. None if this torch cannot have one of ours."""
    if not can_subclass_backend():
        return None
    _keep_from_posing_as_gloo()
    membership = Membership(store, rank, size, Settings.given(timeout, None))
    return Backend(membership.connect() if connects else membership)


@functools.cache
def _keep_from_posing_as_gloo() -> None:
    """DDP takes a backend that is registered as Gloo's for an object of Gloo's class, and crashes."""
    gloo, custom = dist.ProcessGroup.BackendType.GLOO, dist.ProcessGroup.BackendType.CUSTOM
    register, set_default = private.methods_that_give_backends()

    def register_backend(group: Any, device: torch.device, backend_type: Any, backend: Any = None) -> None:
        if not isinstance(backend, Backend) or isinstance(group, ProcessGroup) or backend_type != gloo:
            return register(group, device, backend_type, backend)
        register(group, device, custom, backend.enter_plain_group())
        return set_default(group, custom) if group.name() == "gloo" else None

    def set_default_backend(group: Any, backend_type: Any) -> None:
        is_ours = backend_type == gloo and any(
            isinstance(each, Backend) for each in private.backends_of(group)
        )
        set_default(group, custom if is_ours else backend_type)

    private.replace_methods_that_give_backends(register_backend, set_default_backend)
