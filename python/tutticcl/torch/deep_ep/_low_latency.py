"""DeepEP's low-latency calls return their tensors first, and fill them when a hook is called."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._errors import Error
from ...moe import Batch, Exchange

_MOST_PENDING = 2


def lazy_zeros(*shape: int, dtype: torch.dtype) -> Tensor:
    """Most rows are padding. NumPy's zeros cost no memory until they are written, unlike torch's."""
    memory = np.zeros(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.from_numpy(memory).view(dtype).view(shape)


class Hooks:
    """Receives must keep the order of their sends, so a hook first runs those before it."""

    def __init__(self) -> None:
        self._pending: deque[Callable[[], object]] = deque()

    def make_room(self) -> None:
        while len(self._pending) >= _MOST_PENDING:
            self._pending.popleft()()

    def add(self, receive: Callable[[], object], is_deferred: bool) -> Callable[[], None] | None:
        errors: list[Error] = []

        def attempt() -> None:
            """Another call may be the one to run it, but the error belongs to its own hook."""
            try:
                receive()
            except Error as error:
                errors.append(error)

        def hook() -> None:
            while attempt in self._pending:
                self._pending.popleft()()
            if errors:
                raise errors[0]

        self._pending.append(attempt)
        if is_deferred:
            return hook
        hook()
        return None


class LowLatencyHandle(tuple[Any, ...]):
    """Each row's token, each rank's first row and count as one number, and the three sizes."""

    exchange: Exchange
    ids: Tensor
    batch: Batch | None = None
    _outputs: Tensor | None = None

    def outputs(self) -> Tensor:
        if self._outputs is None:
            self._outputs = lazy_zeros(
                *self[0].shape, self.exchange.hidden, dtype=getattr(torch, self.exchange.dtype)
            )
        return self._outputs


class Received:
    def __init__(
        self,
        exchange: Exchange,
        max_tokens: int,
        dtype: torch.dtype,
        is_fp8: bool,
        packs_exponents: bool,
        statistics: Tensor | None,
    ) -> None:
        experts, ranks = len(exchange.local_experts), exchange.comm.size
        shape = (experts, ranks * max_tokens)
        self._rows = lazy_zeros(*shape, exchange.hidden, dtype=torch.float8_e4m3fn if is_fp8 else dtype)
        groups = -(-exchange.hidden // (512 if packs_exponents else 128))
        self._scales = lazy_zeros(
            experts, groups, shape[1], dtype=torch.int32 if packs_exponents else torch.float32
        ).mT
        self._statistics = statistics
        self.tokens = (self._rows, self._scales) if is_fp8 else self._rows
        self.counts = torch.zeros(experts, dtype=torch.int32)
        sources, ranges = (
            torch.zeros(shape, dtype=torch.int32),
            torch.zeros(experts, ranks, dtype=torch.int64),
        )
        self.handle = LowLatencyHandle((sources, ranges, max_tokens, exchange.hidden, exchange.experts))
        self.handle.exchange = exchange

    def fill(self, batch: Batch) -> None:
        sources, ranges = self.handle[:2]
        for expert, count in enumerate(batch.counts.tolist()):
            if count == 0:
                continue
            self._rows[expert, :count] = batch.rows[expert, :count]
            if batch.scales is not None:
                scales = batch.scales[expert, :count]
                if self._scales.dtype == torch.int32:
                    scales = (scales.view(torch.int32) >> 23).to(torch.uint8).view(torch.int32)
                self._scales[expert, :count] = scales
            sources[expert, :count] = batch.origins[expert, :count, 1]
            by_rank = torch.bincount(batch.origins[expert, :count, 0], minlength=ranges.shape[1])
            ranges[expert] = (by_rank.cumsum(0) - by_rank) << 32 | by_rank
        self.counts.copy_(batch.counts)
        if self._statistics is not None:
            self._statistics += self.counts
        self.handle.batch = batch
