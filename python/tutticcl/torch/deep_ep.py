"""DeepEP's first interface, on CPU tensors: `import tutticcl.torch.deep_ep as deep_ep`.

Every call has finished its work when it returns, unless it returns a hook. So events never wait, and
arguments about streams, processors and buffer sizes have no effect.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.distributed as dist
from torch import Tensor

from .._errors import InvalidArgumentError, UnsupportedError
from ..moe import Batch, Exchange, Layout
from ._low_latency import Hooks, LowLatencyHandle, Received
from .moe import communicator, sum_by_choice

__all__ = ["Buffer", "Config", "EventHandle", "EventOverlap"]

Tokens = Tensor | tuple[Tensor, Tensor]
Hook = Callable[[], None] | None

topk_idx_t = torch.int64

_KEPT_WINDOWS = 2
"""For each of the two kinds of calls. A shape that has lost its window gets a new one."""


class EventHandle:
    """An event that has always been reached."""

    def current_stream_wait(self) -> None:
        """Returns at once."""


class EventOverlap(EventHandle):
    """Such an event, for a `with` block."""

    def __init__(self, event: object = None, extra_tensors: object = None) -> None:
        self.event = event

    def __enter__(self) -> EventOverlap:
        return self

    def __exit__(self, *details: object) -> None:
        pass


class Config:
    """Takes DeepEP's tuning numbers, none of which applies."""

    def __init__(self, *numbers: int, **named: int) -> None:
        pass

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """Zero, since a `Buffer` finds its own memory."""
        return 0

    get_rdma_buffer_size_hint = get_nvl_buffer_size_hint


@dataclass(frozen=True)
class _Handle:
    exchange: Exchange
    batch: Batch
    ids: Tensor


class Buffer:
    """Collective. Takes a process group of any CPU backend, and makes its windows when it sees the shapes."""

    num_sms: ClassVar[int] = 20

    def __init__(
        self,
        group: dist.ProcessGroup | None,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 24,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        explicitly_destroy: bool = False,
        enable_shrink: bool = False,
        comm: object = None,
    ) -> None:
        _refuse(enable_shrink=enable_shrink, comm=comm)
        self.group, self.low_latency_mode = group, low_latency_mode
        self.num_nvl_bytes, self.num_rdma_bytes = num_nvl_bytes, num_rdma_bytes
        self._comm = communicator(group)
        self.rank, self.group_size = self._comm.rank, self._comm.size
        self._exchanges: dict[Layout, dict[tuple[object, ...], Exchange]] = {}
        self._dispatches, self._combines = Hooks(), Hooks()

    def destroy(self) -> None:
        """Frees the windows and the communicator."""
        self._exchanges.clear()
        self._comm.close()

    @staticmethod
    def capture() -> EventOverlap:
        """An event for `previous_event`."""
        return EventOverlap()

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        """Only changes `Buffer.num_sms`."""
        Buffer.num_sms = new_num_sms

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        """A `Config`, for any number of ranks."""
        return Config()

    get_combine_config = get_dispatch_config

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        """Zero, since a `Buffer` finds its own memory."""
        return 0

    def get_dispatch_layout(
        self,
        topk_idx: Tensor,
        num_experts: int,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, Tensor | None, Tensor, Tensor, EventOverlap]:
        """Counts this rank's tokens by rank, by host (None on one) and by expert, and says which go where."""
        per_rank = self._experts_per_rank(num_experts)
        chosen = topk_idx[topk_idx >= 0]
        if len(chosen) != 0 and chosen.max() >= num_experts:
            raise InvalidArgumentError(
                f"topk_idx has the id {chosen.max()}, but num_experts is {num_experts}"
            )
        in_rank = (topk_idx[..., None] // per_rank == torch.arange(self.group_size)).any(1)
        hosts = torch.tensor(self._comm.hosts)
        by_host = torch.stack([in_rank[:, hosts == host].any(1).sum() for host in hosts.unique()]).int()
        by_expert = torch.bincount(chosen, minlength=num_experts).int()
        return in_rank.sum(0).int(), by_host if len(by_host) > 1 else None, by_expert, in_rank, EventOverlap()

    def dispatch(
        self,
        x: Tokens,
        handle: _Handle | None = None,
        num_tokens_per_rank: Tensor | None = None,
        num_tokens_per_rdma_rank: Tensor | None = None,
        is_token_in_rank: Tensor | None = None,
        num_tokens_per_expert: Tensor | None = None,
        topk_idx: Tensor | None = None,
        topk_weights: Tensor | None = None,
        expert_alignment: int = 1,
        num_worst_tokens: int = 0,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tokens, Tensor | None, Tensor | None, list[int] | None, _Handle | None, EventOverlap]:
        """Sends each token once to each rank that has one of its experts, or where the handle's went."""
        rows, scales = x if isinstance(x, tuple) else (x, None)
        if handle is not None:
            ids, experts = handle.ids, handle.exchange.experts
        elif num_tokens_per_expert is None or is_token_in_rank is None:
            raise InvalidArgumentError("give a handle, or the results of get_dispatch_layout")
        elif topk_idx is not None:
            ids, experts = topk_idx.clone(), len(num_tokens_per_expert)
        else:
            # Each rank then stands for one expert.
            ids, experts = torch.where(is_token_in_rank, torch.arange(self.group_size), -1), self.group_size
        most_tokens = int(self._comm.all_reduce(torch.tensor([len(rows)]), op="max"))
        dtype = rows.dtype if scales is None else torch.bfloat16
        exchange = self._exchange("deduplicated", experts, ids.shape[1], rows.shape[1], dtype, most_tokens)
        batch = exchange.dispatch(
            rows, ids, topk_weights, quantize=None if scales is None else "fp8", scales=scales
        )

        def padded(tensor: Tensor, filler: int = 0) -> Tensor:
            if num_worst_tokens == 0:
                return tensor
            if len(tensor) > num_worst_tokens:
                raise InvalidArgumentError(f"{len(tensor)} tokens have come; raise num_worst_tokens")
            return torch.cat(
                [tensor, tensor.new_full((num_worst_tokens - len(tensor), tensor.shape[1]), filler)]
            )

        received = padded(batch.rows) if batch.scales is None else (padded(batch.rows), padded(batch.scales))
        if handle is not None:
            return received, None, None, None, None, EventOverlap()
        counts = batch.counts if topk_idx is not None else self._comm.reduce_scatter(num_tokens_per_expert)
        aligned = [-(-count // expert_alignment) * expert_alignment for count in counts.tolist()]
        return (
            received,
            None if topk_idx is None else padded(batch.local_ids.to(topk_idx.dtype), -1),
            None if topk_weights is None else padded(batch.weights),
            aligned if num_worst_tokens == 0 else [],
            _Handle(exchange, batch, ids),
            EventOverlap(),
        )

    def combine(
        self,
        x: Tensor,
        handle: _Handle,
        topk_weights: Tensor | None = None,
        bias: Tensor | tuple[Tensor, Tensor] | None = None,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, Tensor | None, EventOverlap]:
        """Sums what the ranks have made of each token, with no weights, and likewise sums `topk_weights`."""
        exchange, batch, rows = handle.exchange, handle.batch, len(handle.batch.origins)
        combined = exchange.combine(x[:rows], batch, shared=bias)
        weights = None if topk_weights is None else sum_by_choice(exchange, batch, topk_weights[:rows])
        return combined, weights, EventOverlap()

    def low_latency_dispatch(
        self,
        x: Tensor,
        topk_idx: Tensor,
        num_max_dispatch_tokens_per_rank: int,
        num_experts: int,
        cumulative_local_expert_recv_stats: Tensor | None = None,
        dispatch_wait_recv_cost_stats: Tensor | None = None,
        use_fp8: bool = True,
        round_scale: bool = False,
        use_ue8m0: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
    ) -> tuple[Tokens, Tensor, LowLatencyHandle, EventOverlap, Hook]:
        """Gives each local expert its rows, ordered by source rank and token, and their count."""
        _refuse(dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats)
        if use_ue8m0 and not (use_fp8 and round_scale and x.shape[1] % 512 == 0):
            raise InvalidArgumentError("use_ue8m0 needs use_fp8, round_scale, and a multiple of 512 columns")
        limit = max(num_max_dispatch_tokens_per_rank, 1)
        exchange = self._exchange("batched", num_experts, topk_idx.shape[1], x.shape[1], x.dtype, limit)
        self._dispatches.make_room()
        pending = exchange.dispatch_send(
            x,
            topk_idx,
            quantize="fp8" if use_fp8 else None,
            power_of_two_scales=round_scale,
            max_tokens=limit,
        )
        received = Received(exchange, limit, x.dtype, use_fp8, use_ue8m0, cumulative_local_expert_recv_stats)
        received.handle.ids = topk_idx.clone()
        hook = self._dispatches.add(lambda: received.fill(pending.receive()), return_recv_hook)
        return received.tokens, received.counts, received.handle, EventOverlap(), hook

    def get_next_low_latency_combine_buffer(self, handle: LowLatencyHandle) -> Tensor:
        """The tensor that `low_latency_combine` reads with `zero_copy`. Here it is copied like any other."""
        return handle.outputs()

    def low_latency_combine(
        self,
        x: Tensor,
        topk_idx: Tensor,
        topk_weights: Tensor,
        handle: LowLatencyHandle,
        use_logfmt: bool = False,
        zero_copy: bool = False,
        async_finish: bool = False,
        return_recv_hook: bool = False,
        out: Tensor | None = None,
        combine_wait_recv_cost_stats: Tensor | None = None,
    ) -> tuple[Tensor, EventOverlap, Hook]:
        """Gives each token the weighted sum of its experts' outputs. `topk_idx` is that of the dispatch."""
        _refuse(use_logfmt=use_logfmt, combine_wait_recv_cost_stats=combine_wait_recv_cost_stats)
        if handle.batch is None:
            raise InvalidArgumentError("the dispatch has not been received; call its hook first")
        if not torch.equal(topk_idx.long(), handle.ids.long()):
            raise InvalidArgumentError(
                "topk_idx is not that of the dispatch; to drop a choice, give it weight 0"
            )
        out = x.new_empty(len(topk_idx), handle.exchange.hidden) if out is None else out
        self._combines.make_room()
        pending = handle.exchange.combine_send(
            handle.outputs() if zero_copy else x, handle.batch, topk_weights, out=out
        )
        return out, EventOverlap(), self._combines.add(pending.receive, return_recv_hook)

    def clean_low_latency_buffer(
        self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int
    ) -> None:
        """Has nothing to do, since rounds are numbered."""

    def low_latency_update_mask_buffer(self, *arguments: Any, **named: Any) -> None:
        """Refused, like the other two calls about masks: an exchange fails when one of its ranks does."""
        raise UnsupportedError("Tutti cannot mask ranks; make a new Buffer on the ranks that are left")

    low_latency_query_mask_buffer = low_latency_clean_mask_buffer = low_latency_update_mask_buffer

    def _experts_per_rank(self, experts: int) -> int:
        if experts <= 0 or experts % self.group_size != 0:
            raise InvalidArgumentError(f"{experts} experts do not divide over {self.group_size} ranks")
        return experts // self.group_size

    def _exchange(
        self, layout: Layout, experts: int, top_k: int, hidden: int, dtype: torch.dtype, tokens: int
    ) -> Exchange:
        self._experts_per_rank(experts)
        # The latest comes last. All ranks see the same shapes, and so drop the same windows.
        kept, key = self._exchanges.setdefault(layout, {}), (experts, top_k, hidden, dtype)
        exchange = kept.pop(key, None)
        if exchange is None or exchange.max_tokens < tokens:
            # A limit that the caller states rarely grows.
            limit = tokens if exchange is None and layout == "batched" else tokens + tokens // 2
            exchange = Exchange(self._comm, experts, top_k, hidden, limit, dtype, layout=layout)
        kept[key] = exchange
        if len(kept) > _KEPT_WINDOWS:
            del kept[next(iter(kept))]
        return exchange


def _refuse(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"Tutti's Buffer does not offer `{name}`; leave it out")
