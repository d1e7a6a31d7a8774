"""DeepEP's normal dispatch moves bytes, so tokens and scales may have types that an `Exchange` lacks."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from ..._errors import InvalidArgumentError
from ...moe import Batch

Tokens = Tensor | tuple[Tensor, Tensor]

SUMMABLE = (torch.float32, torch.bfloat16, torch.float16)
_FP8_GROUP = 128


class Payload:
    """`rows` and `scales` are what an exchange of `dtype` is to send."""

    def __init__(self, x: Tokens) -> None:
        self._parts = [part.detach() for part in ([x] if isinstance(x, Tensor) else x)]
        rows, *scales = self._parts
        if rows.dim() != 2 or len(scales) > 1 or any(part.shape[:1] != rows.shape[:1] for part in scales):
            shapes = " and ".join(str(list(part.shape)) for part in self._parts)
            raise InvalidArgumentError(
                f"x must be [tokens, hidden], or that and its tokens' scales, not {shapes}"
            )
        self.rows, self.scales = rows, scales[0] if scales else None
        self._is_packed = not _is_native(self.rows, self.scales)
        self.dtype = torch.bfloat16 if self._is_packed or scales else rows.dtype
        if self._is_packed:
            self.rows, self.scales = self._packed(), None

    def received(self, batch: Batch) -> list[Tensor]:
        """The rows, and any scales, in the form that the caller gave."""
        if not self._is_packed:
            return [batch.rows] if batch.scales is None else [batch.rows, batch.scales]
        parts = [part.new_empty(len(batch.rows), *part.shape[1:]) for part in self._parts]
        start, packed = 0, _bytes_of(batch.rows)
        for part in map(_bytes_of, parts):
            part[:] = packed[:, start : start + part.shape[1]]
            start += part.shape[1]
        return parts

    def _packed(self) -> Tensor:
        content = torch.cat([_bytes_of(part) for part in self._parts], 1)
        # At least as wide as the tokens, so that a combine in bfloat16 can usually use the same exchange.
        rows = torch.zeros(
            len(content), max(self.rows.shape[1], (content.shape[1] + 1) // 2), dtype=torch.bfloat16
        )
        _bytes_of(rows)[:, : content.shape[1]] = content
        return rows


def padded(tensor: Tensor, rows: int, filler: int = 0) -> Tensor:
    """Zero rows ask for no padding."""
    if rows == 0:
        return tensor
    if len(tensor) > rows:
        raise InvalidArgumentError(f"{len(tensor)} tokens have come; raise num_worst_tokens")
    result = tensor.new_full((rows, *tensor.shape[1:]), filler)
    result[: len(tensor)] = tensor
    return result


def _is_native(rows: Tensor, scales: Tensor | None) -> bool:
    if scales is None:
        return rows.dtype in SUMMABLE
    groups = -(-rows.shape[1] // _FP8_GROUP)
    return (rows.dtype, scales.dtype, scales.shape[1:]) == (torch.float8_e4m3fn, torch.float32, (groups,))


def _bytes_of(tensor: Tensor) -> Tensor:
    """[rows, bytes]: a view, if the tensor is contiguous."""
    flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).view(len(tensor), math.prod(tensor.shape[1:]) * tensor.element_size())
