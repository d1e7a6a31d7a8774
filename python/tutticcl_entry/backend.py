"""Tells torch of the backend. `import torch` runs this, so it must be quick and must never raise."""

import contextlib
import os
import warnings
from typing import Any

NAME = "tutti"


def autoload() -> None:
    try:
        register()
    except Exception as error:
        # Warnings may have been made errors.
        with contextlib.suppress(Exception):
            warnings.warn(f"the torch.distributed backend {NAME!r} is not available: {error!r}", stacklevel=2)


def register() -> None:
    import torch.distributed as dist
    from torch.version import cuda

    if not dist.is_available():
        return
    if NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(
            NAME, _create, extended_api=True, devices=["cpu", "cuda"] if cuda else ["cpu"]
        )
    switch = os.environ.get("TUTTI_REPLACE_GLOO") or "0"
    if switch not in ("0", "1"):
        raise ValueError(f"TUTTI_REPLACE_GLOO is {switch!r}; it must be 0 or 1")
    if switch == "1":
        from .gloo import replace_gloo

        replace_gloo()


def _create(group: Any, options: Any) -> Any:
    from tutticcl.torch._backend import creation

    return creation.create(group.store, group.group_rank, group.group_size, group.timeout, options)
