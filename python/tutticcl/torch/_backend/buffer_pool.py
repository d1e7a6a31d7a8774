"""Shareable memory for the buffers that FSDP asks its group for, anew in every step."""

import os
import threading
import weakref
from collections import deque

import torch

from ... import _core
from ..._arrays.frameworks import Array
from ..._errors import Error

_SHORTEST_BYTES = 256 << 10
"""Shorter buffers are staged anyway."""
_MOST_BLOCKS = 128
"""Each takes a file descriptor."""
_SLACK = 1.25


class BufferPool:
    """Peers map a block once, so freed blocks are kept, up to twice the most bytes that were ever in use.

    Where it has no block to give, it gives ordinary memory.
    """

    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._returned: deque[Array] = deque()
        """The collector may add to it at any moment."""
        self._free: list[Array] = []
        self._lent_blocks = self._lent_bytes = self._most_bytes = 0

    def take(self, count: int, dtype: torch.dtype) -> torch.Tensor:
        size = count * dtype.itemsize
        # A forked child would share its blocks with its parent.
        block = self._take_block(size) if size >= _SHORTEST_BYTES and os.getpid() == self._process else None
        if block is None:
            return torch.empty(count, dtype=dtype, device="cpu")
        part = block[:size]
        weakref.finalize(part, self._returned.append, block).atexit = False
        return torch.frombuffer(part, dtype=dtype)

    def _take_block(self, size: int) -> Array | None:
        with self._lock:
            while self._returned:
                self._free.append(self._returned.popleft())
                self._lent_blocks -= 1
                self._lent_bytes -= len(self._free[-1])
            # The one that was freed last is the most likely to be cached.
            fitting = [at for at, block in enumerate(self._free) if size <= len(block) <= _SLACK * size]
            block = self._free.pop(fitting[-1]) if fitting else self._allocate(size)
            if block is not None:
                self._lent_blocks += 1
                self._lent_bytes += len(block)
                self._most_bytes = max(self._most_bytes, self._lent_bytes)
            return block

    def _allocate(self, size: int) -> Array | None:
        while self._free and (
            sum(map(len, self._free)) + self._lent_bytes + size
            > 2 * max(self._most_bytes, self._lent_bytes + size)
            or len(self._free) + self._lent_blocks >= _MOST_BLOCKS
        ):
            del self._free[0]
        try:
            return _core.allocate(size) if self._lent_blocks < _MOST_BLOCKS else None
        except Error:
            return None
