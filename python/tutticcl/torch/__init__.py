"""The `torch.distributed` backend "tutti". Programs need not import this."""

import tutticcl_entry.backend

from ._shells import ProcessGroup

__all__ = ["ProcessGroup"]

tutticcl_entry.backend.autoload()
