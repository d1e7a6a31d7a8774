"""The calls of DeepEP's `Buffer`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from ..._comm.communicator import Communicator
from ..._comm.world import create_id
from ..._errors import InvalidArgumentError, UnsupportedError
from ...moe import Batch, Exchange, Layout
from ..moe import communicator
from ._config import Config
from ._low_latency import Hooks, LowLatencyHandle, Received, lazy_zeros
from ._payload import SUMMABLE, Payload, Tokens, padded
from ._routes import Handle, Route, choices_of, describe, experts_per_rank, hosts_of_tokens, ranks_of_tokens
from ._runtime import Runtime
from .utils import EventHandle, EventOverlap

__all__ = ["Buffer"]

Hook = Callable[[], None] | None
Kind = TypeVar("Kind")

_KEPT_WINDOWS = 2
"""For each of the two kinds of calls. A shape that has lost its window gets a new one."""
_NO_MASKS = "Tutti cannot mask ranks; make a new Buffer on the ranks that are left"


class Buffer:
    """Offers the calls of DeepEP's `Buffer` on CPU tensors.

    Creating a buffer is collective. It takes a process group of any CPU backend, or else a communicator of
    mpi4py as `comm`. `enable_shrink` raises `UnsupportedError`. The attribute `runtime` has the methods
    `is_available`, `get_num_rdma_ranks` and `get_rdma_rank`, for which an RDMA rank is a host.

    A buffer creates a window when it first sees a shape, which is the number of experts, `top_k`, the hidden
    size and the type. That takes milliseconds. It keeps the windows of the latest two shapes for its normal
    calls, and of two more for its low-latency calls. A window serves all token limits up to the largest so
    far.

    Handles are tuples with DeepEP's items, but a call accepts only the very object that a dispatch returned.
    """

    num_sms: ClassVar[int] = 20
    """This is the `num_sms` of the default `Config`."""

    def __init__(
        self,
        group: dist.ProcessGroup | None = None,
        num_nvl_bytes: int = 0,
        num_rdma_bytes: int = 0,
        low_latency_mode: bool = False,
        num_qps_per_rank: int = 24,
        allow_nvlink_for_low_latency_mode: bool = True,
        allow_mnnvl: bool = False,
        explicitly_destroy: bool = False,
        enable_shrink: bool = False,
        comm: Any = None,
        *,
        use_fabric: bool = False,
    ) -> None:
        if enable_shrink:
            raise UnsupportedError(f"`enable_shrink` is not offered: {_NO_MASKS}")
        if group is None and comm is not None:
            rank = comm.Get_rank()
            ids = comm.allgather(create_id() if rank == 0 else None)
            self.group, self._comm = comm, Communicator.from_id(ids[0], rank, comm.Get_size())
        else:
            self.group, self._comm = group, communicator(group)
        self.rank, self.group_size = self._comm.rank, self._comm.size
        self.num_nvl_bytes, self.num_rdma_bytes = num_nvl_bytes, num_rdma_bytes
        self.low_latency_mode, self.explicitly_destroy = low_latency_mode, explicitly_destroy
        self.enable_shrink = enable_shrink
        self.runtime: Runtime | None = Runtime(self._comm.hosts, self.rank)
        self._stream = torch.cpu.Stream()
        self._scratch: dict[str, Tensor] = {}
        self._exchanges: dict[Layout, dict[tuple[object, ...], Exchange]] = {}
        self._dispatches, self._combines = Hooks(), Hooks()

    def destroy(self) -> None:
        """Frees the windows and the communicator."""
        self.runtime = None
        self._scratch.clear()
        self._exchanges.clear()
        self._comm.close()

    @staticmethod
    def is_sm90_compiled() -> bool:
        """Returns `True`, because programs ask this to learn whether fp8 and the low-latency calls work."""
        return True

    @staticmethod
    def capture() -> EventOverlap:
        """Returns an event that can be passed as `previous_event`."""
        return _event(True)

    @staticmethod
    def set_num_sms(new_num_sms: int) -> None:
        """Sets `Buffer.num_sms`, which changes only the number of channels in a handle."""
        Buffer.num_sms = new_num_sms

    @staticmethod
    def get_dispatch_config(num_ranks: int) -> Config:
        """Returns the default `Config`, which is the same for any number of ranks."""
        return Config(Buffer.num_sms)

    get_combine_config = get_dispatch_config

    @staticmethod
    def get_low_latency_rdma_size_hint(
        num_max_dispatch_tokens_per_rank: int, hidden: int, num_ranks: int, num_experts: int
    ) -> int:
        """Returns 0, because a `Buffer` allocates the memory that it needs."""
        return 0

    def get_comm_stream(self) -> torch.cpu.Stream:
        """Returns a stream that never has any work."""
        return self._stream

    def get_local_buffer_tensor(
        self,
        dtype: torch.dtype,
        size: Sequence[int] | None = None,
        offset: int = 0,
        use_rdma_buffer: bool = False,
    ) -> Tensor:
        """Returns a view of scratch memory that begins at the element `offset`.

        The memory has `num_nvl_bytes` bytes, or `num_rdma_bytes` with `use_rdma_buffer`. No other call uses
        it.
        """
        name = "num_rdma_bytes" if use_rdma_buffer else "num_nvl_bytes"
        held = getattr(self, name) // dtype.itemsize
        shape = (held - offset,) if size is None else size
        end = offset + math.prod(shape)
        if not 0 <= offset <= end <= held:
            raise InvalidArgumentError(
                f"{name} has room for {held} elements, not for those from {offset} to {end}"
            )
        if name not in self._scratch:
            self._scratch[name] = lazy_zeros(max(getattr(self, name), 1), dtype=torch.uint8)
        return self._scratch[name][: held * dtype.itemsize].view(dtype)[offset:end].view(tuple(shape))

    def get_dispatch_layout(
        self,
        topk_idx: Tensor,
        num_experts: int,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, Tensor | None, Tensor, Tensor, EventOverlap]:
        """Counts where this rank's tokens will go, without any communication.

        It returns the number of tokens for each rank, for each host and for each expert, then the mask
        `is_token_in_rank`, and an event. The counts for hosts are `None` if there is only one host.
        """
        in_rank = ranks_of_tokens(topk_idx, num_experts, self.group_size)
        hosts = self._comm.hosts
        by_host = hosts_of_tokens(in_rank, hosts).sum(0).int() if len(set(hosts)) > 1 else None
        by_expert = torch.bincount(topk_idx[topk_idx >= 0], minlength=num_experts).int()
        return in_rank.sum(0).int(), by_host, by_expert, in_rank, _event(async_finish)

    def dispatch(
        self,
        x: Tokens,
        handle: Handle | None = None,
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
    ) -> tuple[Tokens, Tensor | None, Tensor | None, list[int] | None, Handle | None, EventOverlap]:
        """Sends each token once to every rank that holds one of its experts.

        The call is collective. Give it the results of `get_dispatch_layout`, or a `handle` to send the tokens
        where those of an earlier dispatch went. Tokens and their scales may have any type. A layout that
        disagrees with `topk_idx` is refused. Without `topk_idx`, there may be at most 64 ranks.

        It returns the received tokens, their local expert ids, their weights, the number of tokens for each
        local expert, a handle and an event.

        On one host, the handle's items are `rank_prefix_matrix`, `channel_prefix_matrix`,
        `recv_channel_prefix_matrix`, `recv_src_idx`, `is_token_in_rank` and `send_head`. On several hosts
        there are ten items. The first three are `is_token_in_rank`, `rdma_channel_prefix_matrix` and
        `gbl_channel_prefix_matrix`, the seventh is `recv_gbl_rank_prefix_sum`, and the others are `None`. A
        channel is one of `num_sms / 2` equal runs of a rank's tokens.
        """
        payload, event = Payload(x), _event(async_finish)
        if expert_alignment < 1 or num_worst_tokens < 0:
            raise InvalidArgumentError("expert_alignment must be at least 1, and num_worst_tokens at least 0")
        if handle is not None:
            if topk_idx is not None or topk_weights is not None:
                raise InvalidArgumentError("a dispatch with a handle takes neither topk_idx nor topk_weights")
            route = _checked(handle, Handle, "dispatch").route
            rows = num_worst_tokens or route.padded_rows
            return _tokens(payload, self._send(payload, route)[1], rows), None, None, None, None, event
        if num_tokens_per_expert is None or is_token_in_rank is None:
            raise InvalidArgumentError("give a handle, or the results of get_dispatch_layout")
        if topk_weights is not None and (topk_idx is None or topk_weights.shape != topk_idx.shape):
            raise InvalidArgumentError("topk_weights needs a topk_idx of the same shape")

        count, ranks = len(payload.rows), self.group_size
        ids, experts = choices_of(
            count, ranks, is_token_in_rank, num_tokens_per_rank, num_tokens_per_expert, topk_idx
        )
        own = torch.cat([torch.tensor([count]), is_token_in_rank.sum(0), num_tokens_per_expert.long()])
        table = self._comm.all_gather(own).view(ranks, -1)
        tokens, traffic, by_expert = table[:, 0], table[:, 1 : 1 + ranks], table[:, 1 + ranks :].sum(0)
        route = Route(ids, experts, int(tokens.max()), num_worst_tokens)
        exchange, batch = self._send(payload, route, topk_weights)

        channels = max((config or self.get_dispatch_config(ranks)).num_sms // 2, 1)
        handle = Handle(describe(batch, route, is_token_in_rank, tokens, traffic, self._comm, channels))
        handle.route, handle.exchange, handle.batch = route, exchange, batch
        counts = by_expert.view(ranks, -1)[self.rank].tolist() if num_worst_tokens == 0 else []
        return (
            _tokens(payload, batch, num_worst_tokens),
            None
            if topk_idx is None
            else padded(batch.local_ids.to(ids.dtype, copy=True), num_worst_tokens, -1),
            None if topk_weights is None else padded(batch.weights.clone(), num_worst_tokens),
            [-(-count // expert_alignment) * expert_alignment for count in counts],
            handle,
            event,
        )

    def combine(
        self,
        x: Tensor,
        handle: Handle,
        topk_weights: Tensor | None = None,
        bias: Tensor | tuple[Tensor, Tensor] | None = None,
        config: Config | None = None,
        previous_event: EventOverlap | None = None,
        async_finish: bool = False,
        allocate_on_comm_stream: bool = False,
    ) -> tuple[Tensor, Tensor | None, EventOverlap]:
        """Sums the rows that the ranks return for each token, without weights, and adds `bias`.

        The call is collective. It returns the sums, the sums of `topk_weights` if those are given, and an
        event. `x` must be `bfloat16`, `float16` or `float32`. If its width or type differs from that of the
        dispatch, the call costs one more dispatch.
        """
        route, rows = _checked(handle, Handle, "dispatch").route, len(handle.batch.origins)
        exchange, batch = handle.exchange, handle.batch
        for name, tensor in ("x", x), ("topk_weights", topk_weights):
            if tensor is not None and (tensor.dim() != 2 or len(tensor) < rows):
                raise InvalidArgumentError(f"{name} has the shape {list(tensor.shape)}, but {rows} rows came")
        if x.dtype not in SUMMABLE:
            raise InvalidArgumentError(f"x holds {x.dtype}; convert it to bfloat16, float16 or float32")
        if (x.shape[1], x.dtype) != (exchange.hidden, getattr(torch, exchange.dtype)):
            # A handle stands only for the route, but a batch is tied to its width and type.
            exchange, batch = self._send(Payload(x.new_zeros(len(route.ids), x.shape[1])), route)
        combined = exchange.combine(x[:rows], batch, shared=bias)
        if topk_weights is None:
            return combined, None, _event(async_finish)
        homes = torch.zeros(self.group_size, route.most_tokens, topk_weights.shape[1], dtype=torch.float32)
        homes[batch.origins[:, :2].long().unbind(1)] = topk_weights[:rows].detach().float()
        return combined, self._comm.reduce_scatter(homes)[0, : len(route.ids)], _event(async_finish)

    internode_dispatch, internode_combine = dispatch, combine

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
        *,
        use_nvfp4: bool = False,
        x_global_scale: Tensor | None = None,
    ) -> tuple[Tokens, Tensor, LowLatencyHandle, EventOverlap, Hook]:
        """Sends each token to its experts, and returns padded rows for each local expert.

        The call is collective, and takes any hidden size. It returns the rows, the count for each expert, a
        handle, an event, and a hook if `return_recv_hook` is set. The tensors are then filled when you call
        the hook. An expert's rows are ordered by source rank and token, and its padding is zeros. The rows
        are copied once more than with an `Exchange`.

        The handle's items are `src_info`, `layout_range`, the token limit, the hidden size and the number of
        experts.

        All ranks refuse a dispatch whose repeated ids would give an expert more rows than its tensor has.
        `dispatch_wait_recv_cost_stats`, `use_nvfp4` and `x_global_scale` raise `UnsupportedError`.
        """
        _refuse(
            dispatch_wait_recv_cost_stats=dispatch_wait_recv_cost_stats,
            use_nvfp4=use_nvfp4,
            x_global_scale=x_global_scale,
        )
        if not isinstance(x, Tensor) or x.dim() != 2 or topk_idx.dim() != 2:
            raise InvalidArgumentError(
                "x must be one tensor of [tokens, hidden], and topk_idx [tokens, top_k]"
            )
        if use_fp8 and use_ue8m0 and not (round_scale and x.shape[1] % 512 == 0):
            raise InvalidArgumentError("use_ue8m0 needs round_scale, and a multiple of 512 columns")
        statistics, local = cumulative_local_expert_recv_stats, experts_per_rank(num_experts, self.group_size)
        if statistics is not None and statistics.shape != (local,):
            raise InvalidArgumentError(f"cumulative_local_expert_recv_stats must have the shape [{local}]")
        limit = max(num_max_dispatch_tokens_per_rank, 1)
        exchange = self._exchange("batched", num_experts, topk_idx.shape[1], x.shape[1], x.dtype, limit)
        self._dispatches.make_room()
        pending = exchange.dispatch_send(
            x,
            topk_idx,
            quantize="fp8" if use_fp8 else None,
            power_of_two_scales=use_fp8 and round_scale,
            max_tokens=limit,
        )
        received = Received(exchange, limit, x.dtype, use_fp8, use_ue8m0, statistics)
        received.handle.ids = topk_idx.clone()
        hook = self._dispatches.add(lambda: received.fill(pending.receive()), return_recv_hook)
        return received.tokens, received.counts, received.handle, _event(async_finish), hook

    def get_next_low_latency_combine_buffer(self, handle: LowLatencyHandle) -> Tensor:
        """Returns the tensor that `low_latency_combine` reads with `zero_copy`. Here that saves no copy."""
        return _checked(handle, LowLatencyHandle, "low_latency_dispatch").outputs()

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
        *,
        overlap: bool = False,
        **overlap_signals: object,
    ) -> tuple[Tensor, EventOverlap, Hook]:
        """Gives each token the weighted sum of its experts' outputs.

        The call is collective, and `topk_idx` must equal that of the dispatch. It returns the sums, an event,
        and a hook if `return_recv_hook` is set. `use_logfmt`, `combine_wait_recv_cost_stats` and `overlap`
        raise `UnsupportedError`.
        """
        _refuse(
            use_logfmt=use_logfmt, combine_wait_recv_cost_stats=combine_wait_recv_cost_stats, overlap=overlap
        )
        if overlap_signals:
            raise TypeError(f"low_latency_combine() does not take {', '.join(overlap_signals)}")
        _checked(handle, LowLatencyHandle, "low_latency_dispatch")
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
        return out, _event(async_finish), self._combines.add(pending.receive, return_recv_hook)

    def clean_low_latency_buffer(
        self, num_max_dispatch_tokens_per_rank: int, hidden: int, num_experts: int
    ) -> None:
        """Does nothing, because Tutti's buffers need no cleaning between calls."""

    def low_latency_update_mask_buffer(self, rank_to_mask: int, mask: bool = False) -> None:
        """Raises `UnsupportedError`, because Tutti cannot mask ranks."""
        raise UnsupportedError(_NO_MASKS)

    def low_latency_query_mask_buffer(self, mask_status: Tensor) -> None:
        """Raises `UnsupportedError`, because Tutti cannot mask ranks."""
        raise UnsupportedError(_NO_MASKS)

    def low_latency_clean_mask_buffer(self) -> None:
        """Raises `UnsupportedError`, because Tutti cannot mask ranks."""
        raise UnsupportedError(_NO_MASKS)

    def _send(self, payload: Payload, route: Route, weights: Tensor | None = None) -> tuple[Exchange, Batch]:
        rows, scales, top_k = payload.rows, payload.scales, route.ids.shape[1]
        if len(rows) != len(route.ids):
            raise InvalidArgumentError(
                f"x has {len(rows)} tokens, but the handle's dispatch had {len(route.ids)}"
            )
        exchange = self._exchange(
            "deduplicated", route.experts, top_k, rows.shape[1], payload.dtype, route.most_tokens
        )
        return exchange, exchange.dispatch(
            rows, route.ids, weights, quantize=None if scales is None else "fp8", scales=scales
        )

    def _exchange(
        self, layout: Layout, experts: int, top_k: int, hidden: int, dtype: torch.dtype, tokens: int
    ) -> Exchange:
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


def _event(async_finish: bool) -> EventOverlap:
    return EventOverlap(EventHandle() if async_finish else None)


def _tokens(payload: Payload, batch: Batch, padded_rows: int) -> Tokens:
    rows, *scales = (padded(part, padded_rows) for part in payload.received(batch))
    return (rows, scales[0]) if scales else rows


def _checked(handle: object, kind: type[Kind], maker: str) -> Kind:
    if not isinstance(handle, kind):
        raise InvalidArgumentError(f"the handle must be the very object that {maker} returned")
    return handle


def _refuse(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise UnsupportedError(f"Tutti's Buffer does not offer `{name}`; leave it out")
