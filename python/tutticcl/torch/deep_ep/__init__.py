"""Offers DeepEP's first interface on CPU tensors, so that code written for it can be tested without GPUs.

Import it with `import tutticcl.torch.deep_ep as deep_ep`. It has never run beside DeepEP itself.

Every call has finished its work when it returns, unless it returns a hook. Events therefore never wait, and
arguments about streams, multiprocessors, links and buffer sizes do not change any result.
"""

import torch

from ._config import Config
from .buffer import Buffer
from .utils import EventHandle, EventOverlap

__all__ = ["Buffer", "Config", "EventHandle", "EventOverlap", "topk_idx_t"]

topk_idx_t = torch.int64
"""This is DeepEP's name for the type of expert ids."""
