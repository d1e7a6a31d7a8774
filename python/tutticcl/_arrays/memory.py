"""Memory that can be registered as a window."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._errors import UnsupportedError
from .arguments import whole_number
from .frameworks import Array

_LARGEST = 2**47


def zeros(shape: int | Sequence[int], dtype: Any = "float32") -> Array:
    """Allocates a shareable buffer of zeros, which `Communicator.register` accepts.

    The result is a tensor if `dtype` is a torch type, and otherwise a NumPy array. Each allocation holds one
    file descriptor. A forked child shares the memory with its parent instead of copying it.
    """
    sizes = shape if isinstance(shape, Sequence) else [shape]
    sizes = [whole_number(size, "a dimension", 0, _LARGEST) for size in sizes]
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(dtype, torch.dtype):
        # An empty tensor cannot be viewed as another type.
        memory = torch.from_numpy(_allocate(max(math.prod(sizes), 1) * dtype.itemsize))
        return memory.view(dtype)[: math.prod(sizes)].view(sizes)
    dtype = np.dtype(dtype)
    if dtype.hasobject:
        raise UnsupportedError(f"shared memory cannot hold {dtype}")
    return _allocate(math.prod(sizes) * dtype.itemsize).view(dtype).reshape(sizes)


def _allocate(size: int) -> Array:
    return _core.allocate(whole_number(size, "the size in bytes", 0, _LARGEST))
