"""Entry points. They stand apart from `tutticcl`, so that using one loads neither NumPy nor the library.

This module registers the backend with torch, for them and for `tutticcl`.
"""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .flight_recorder import wrap_dumps

NAME = "tutti"


def try_to_register(creation: Callable[[], Any]) -> None:
    try:
        register_backend(creation)
    except Exception as error:
        # Warnings may have been made errors.
        with contextlib.suppress(Exception):
            warnings.warn(f"the torch.distributed backend {NAME!r} is not available: {error!r}", stacklevel=2)


def register_backend(creation: Callable[[], Any]) -> None:
    """`creation` returns the module that makes groups, which it may load only then."""
    import torch.distributed as dist
    from torch.version import cuda

    def create_from_options(group: Any, options: Any) -> Any:
        return creation().create(group.store, group.group_rank, group.group_size, group.timeout, options)

    if not dist.is_available():
        return
    c10d = sys.modules["torch._C._distributed_c10d"]
    wrap_dumps(c10d)
    if NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(
            NAME, create_from_options, extended_api=True, devices=["cpu", "cuda"] if cuda else ["cpu"]
        )
    switch = os.environ.get("TUTTI_REPLACE_GLOO") or "0"
    if switch not in ("0", "1"):
        raise ValueError(f"TUTTI_REPLACE_GLOO is {switch!r}; it must be 0 or 1")
    if switch == "1":
        from .gloo import replace_gloo

        replace_gloo(creation, c10d)
