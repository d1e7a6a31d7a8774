"""Chooses what to give torch when it makes a group."""

import sys
from datetime import timedelta
from typing import Any

import torch
from torch._C._distributed_c10d import Store

from .._errors import UnsupportedError
from ._shells import Backend, ProcessGroup, can_subclass_backend, open_channel


def create(store: Store, rank: int, size: int, timeout: timedelta, options: Any) -> Any:
    # A script that comes from another backend may still pass that one's options.
    options = options if isinstance(options, dict) else None
    request = _arguments_of_torch()
    world_ranks = request.get("global_ranks_in_group") or ()
    config = request.get("backend_config")
    if config is None or len(set(config.get_device_backend_map().values())) == 1:
        return ProcessGroup(store, rank, size, timeout, options, _world_ranks=world_ranks)
    if not can_subclass_backend():
        raise UnsupportedError(
            f'Tutti can share a group with another backend, as in "{config}", only from torch 2.14; '
            f'upgrade from {torch.__version__}, or make a second group with new_group(backend="tutti")'
        )
    return Backend(open_channel(store, rank, size, timeout, options, world_ranks))


def _arguments_of_torch() -> dict[str, Any]:
    """A backend is not told which others share its group, and torch drops them if it gets a whole group."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_name != "_new_process_group_helper":
        frame = frame.f_back
    return dict(frame.f_locals) if frame.f_back is not None else {}
