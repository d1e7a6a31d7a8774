"""DeepEP's first interface, on CPU tensors: `import tutticcl.torch.deep_ep as deep_ep`.

Every call has finished its work when it returns, unless it returns a hook. So events never wait, and
arguments about streams, processors and buffer sizes change no token.
"""

import torch

from ._config import Config
from .buffer import Buffer
from .utils import EventHandle, EventOverlap

__all__ = ["Buffer", "Config", "EventHandle", "EventOverlap", "topk_idx_t"]

topk_idx_t = torch.int64
