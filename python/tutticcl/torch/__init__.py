"""This module provides the `torch.distributed` backend `"tutti"`.

`import torch` registers the backend without loading Tutti's library, so most programs need not import this
module. Import it if `TORCH_DEVICE_BACKEND_AUTOLOAD` is 0, or to construct a `ProcessGroup` directly.
"""

import tutticcl_entry

from ._backend import creation as _creation
from ._backend.process_group import ProcessGroup

__all__ = ["ProcessGroup"]

tutticcl_entry.try_to_register(lambda: _creation)
