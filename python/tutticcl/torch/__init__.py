"""The `torch.distributed` backend "tutti". Programs need not import this."""

import tutticcl_entry.backend

from ._backend.process_group import ProcessGroup

__all__ = ["ProcessGroup"]

tutticcl_entry.backend.autoload()
