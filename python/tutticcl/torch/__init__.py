"""The `torch.distributed` backend "tutti". Programs need not import this."""

import tutticcl_entry

from ._backend.creation import create as _create
from ._backend.process_group import ProcessGroup

__all__ = ["ProcessGroup"]

tutticcl_entry.try_to_register(_create)
