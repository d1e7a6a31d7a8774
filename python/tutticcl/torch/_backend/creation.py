"""Chooses what to give torch when it makes a group."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._arrays.torch_private import Store
from ..._errors import UnsupportedError
from .process_group import Backend, ProcessGroup, can_subclass_backend, make_issuer


def create(store: Store, rank: int, size: int, timeout: timedelta, options: Any) -> Any:
    # A script that comes from another backend may still pass that one's options.
    options = options if isinstance(options, dict) else None
    # A backend is not told which others share its group, and torch drops them if it gets a whole group.
    request = private.request_for_group()
    # torch puts this very object in the place of a timeout that the caller has left out.
    given = None if request.timeout is dist.default_pg_timeout else timeout
    world_ranks = request.world_ranks or ()
    config = request.backends
    if config is None or len(set(config.get_device_backend_map().values())) == 1:
        return ProcessGroup(store, rank, size, given, options, _world_ranks=world_ranks)
    if not can_subclass_backend():
        raise UnsupportedError(
            f'Tutti can share a group with another backend, as in "{config}", only from torch 2.14; '
            f'upgrade from {torch.__version__}, or make a second group with new_group(backend="tutti")'
        )
    private.prepare_dispatcher()
    issuer = make_issuer(store, rank, size, given, options, world_ranks)
    issuer.is_in_mixed_group = True
    backend = Backend(issuer, timeout)
    if all(part is not None for part in (request.group, request.device, request.backend_type)):
        # A group keeps the first backend of a type. So torch's wrapper for debugging, which would compare
        # calls before those of callbacks have their order, is left out, and the issuer compares them.
        private.register_backend(request.group, torch.device(request.device), request.backend_type, backend)
        if private.is_debug_level_detail() and request.group.name() == "gloo":
            # In a group of that name DDP takes the wrapper around Gloo for Gloo itself, and crashes.
            private.set_default_backend(request.group, request.backend_type)
    return backend
