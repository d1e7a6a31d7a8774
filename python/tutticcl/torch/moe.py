"""Makes dispatch and combine differentiable, for training a mixture of experts on CPU tensors.

Gradients reach the tokens, the weights, `shared` and the experts, in all layouts and to first order. Padding
rows and inactive tokens contribute to no gradient. There is no quantized dispatch with gradients.

The backward pass is collective, so every rank must run it. The tokens and the weights must each require
gradients on all ranks or on none. If some rank holds no expert, one of the two must require gradients.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._comm.communicator import Communicator
from .._comm.world import create_id
from .._errors import InvalidArgumentError, UnsupportedError
from ..moe import Batch, Exchange

__all__ = ["combine", "communicator", "dispatch"]


def communicator(group: dist.ProcessGroup | None = None) -> Communicator:
    """Creates a communicator with the ranks of a process group, which may have any CPU backend.

    The call is collective. Without `group`, it uses the default group.
    """
    group = group or dist.group.WORLD
    id = torch.tensor(
        list(create_id() if dist.get_rank(group) == 0 else bytes(128)), dtype=torch.uint8, device="cpu"
    )
    dist.broadcast(id, dist.get_process_group_ranks(group)[0], group)
    issuer = _issuer_of(group)
    timeout = {} if issuer is None else {"timeout": issuer.timeout}
    return Communicator.from_id(
        bytes(id.tolist()), dist.get_rank(group), dist.get_world_size(group), **timeout
    )


def _issuer_of(group: Any) -> Any:
    """None if another backend serves the group's CPU tensors."""
    try:
        return getattr(group._get_backend(torch.device("cpu")), "_issuer", None)
    except RuntimeError:
        # A group that is written in Python may have no backends.
        return None


class _TrackedBatch(Batch):
    def __init__(self, plain: Batch, given_weights: Tensor | None, active: Tensor | None) -> None:
        super().__init__(plain._native, plain._form)
        self.plain = plain
        # The caller may reuse both once the dispatch has returned.
        self.given_weights = None if given_weights is None else given_weights.clone()
        mask = None if active is None else torch.as_tensor(active) != 0
        self.active = mask.any(1) if mask is not None and mask.dim() == 2 else mask

    def _room_of_its_own(self) -> Tensor | None:
        """Autograd may keep what the experts write, and later combines write over the window."""
        return torch.zeros_like(self.plain.rows) if torch.is_grad_enabled() else None


def dispatch(
    exchange: Exchange,
    x: Tensor,
    expert_ids: Tensor,
    weights: Tensor | None = None,
    *,
    active: Tensor | None = None,
) -> Batch:
    """Dispatches like `Exchange.dispatch`, but gradients flow back from the batch's `rows` and `weights`.

    While gradients are enabled, it also clears all the padding of the batched layout. It raises
    `UnsupportedError` for an exchange on a GPU.
    """
    if exchange.device is not None:
        raise UnsupportedError("gradients need an exchange on the CPU; on a GPU, call the exchange itself")
    batch = _TrackedBatch(exchange.dispatch(x, expert_ids, weights, active=active), weights, active)
    if exchange.layout == "batched" and torch.is_grad_enabled():
        # The library clears only the rows that it has written, but experts may have worked in place.
        for expert, count in enumerate(batch.counts.tolist()):
            batch.plain.rows[expert, count:] = batch.plain.weights[expert, count:] = 0
    batch.rows, batch.weights = _Dispatch.apply(x, weights, exchange, batch.plain)
    return batch


def combine(
    exchange: Exchange,
    outputs: Tensor,
    batch: Batch,
    weights: Tensor | None = None,
    *,
    shared: Tensor | None = None,
    presum: bool = False,
) -> Tensor:
    """Combines like `Exchange.combine`, but gradients flow back to `outputs`, `shared` and the weights.

    The batch must come from this module's `dispatch`.
    """
    if not isinstance(batch, _TrackedBatch):
        raise InvalidArgumentError("the batch has no gradients; make it with tutticcl.torch.moe.dispatch")
    if weights is None and exchange.layout != "deduplicated":
        weights = batch.given_weights
    # As an input, the rows make sure that a rank without work still takes part in the dispatch's backward.
    out: Tensor = _Combine.apply(outputs, weights, shared, batch.rows, exchange, batch, presum)
    return out


def valid_rows(exchange: Exchange, batch: Batch) -> Tensor:
    """A mask shaped like `batch.rows` without its last axis."""
    if exchange.layout == "batched":
        return torch.arange(batch.origins.shape[1], device="cpu") < batch.counts[:, None]  # type: ignore[no-any-return]
    return batch.origins[:, 0] >= 0  # type: ignore[no-any-return]


def sum_by_choice(exchange: Exchange, batch: Batch, values: Tensor) -> Tensor:
    """Collective. Sends values shaped like `batch.weights` home, and gives this rank's: [tokens, top_k]."""
    valid = valid_rows(exchange, batch)
    rank, token, k = batch.origins[valid].long().unbind(-1)
    table = torch.zeros(
        exchange.comm.size, exchange.max_tokens, exchange._choices, dtype=torch.float32, device="cpu"
    )
    table[(rank, token) if exchange.layout == "deduplicated" else (rank, token, k)] = values[valid].float()
    own: Tensor = exchange.comm.reduce_scatter(table)
    return own[0, : batch._form.tokens, : exchange.top_k]


class _Dispatch(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weights: Tensor | None, exchange: Exchange, batch: Batch
    ) -> tuple[Tensor, Tensor]:
        ctx.exchange, ctx.batch = exchange, batch
        return batch.rows.detach(), batch.weights.detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, rows: Tensor, weights: Tensor) -> tuple[Tensor | None, ...]:
        exchange, batch = ctx.exchange, ctx.batch
        to_x = to_weights = None
        if ctx.needs_input_grad[0]:
            ones = (
                None
                if exchange.layout == "deduplicated"
                else rows.new_ones(batch._form.tokens, exchange.top_k)
            )
            to_x = exchange.combine(rows, batch, ones)
        if ctx.needs_input_grad[1]:
            chosen = torch.where(batch.local_ids >= 0, weights, 0)
            to_weights = sum_by_choice(exchange, batch, chosen)
        return to_x, to_weights, None, None


class _Combine(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        outputs: Tensor,
        weights: Tensor | None,
        shared: Tensor | None,
        rows: Tensor,
        exchange: Exchange,
        batch: _TrackedBatch,
        presum: bool,
    ) -> Tensor:
        ctx.exchange, ctx.batch, ctx.active = exchange, batch.plain, batch.active
        kept = outputs if ctx.needs_input_grad[1] else None
        # Later combines write over room in the window.
        ctx.save_for_backward(kept.clone() if kept is not None and batch._has_borrowed else kept, weights)
        out: Tensor = exchange.combine(outputs, batch, weights, shared=shared, presum=presum)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        exchange, (outputs, weights) = ctx.exchange, ctx.saved_tensors
        back = exchange.dispatch(gradient, None, weights, like=ctx.batch)
        to_outputs = back.rows if weights is None else back.rows * back.weights[..., None]
        if exchange.layout == "batched":
            to_outputs = torch.where(valid_rows(exchange, back)[..., None], to_outputs, 0)
        to_weights = to_shared = None
        if ctx.needs_input_grad[1]:
            to_weights = sum_by_choice(exchange, back, (back.rows.float() * outputs.float()).sum(-1))
        if ctx.needs_input_grad[2]:
            to_shared = gradient if ctx.active is None else torch.where(ctx.active[:, None], gradient, 0)
        return to_outputs.to(gradient.dtype), to_weights, to_shared, None, None, None, None
