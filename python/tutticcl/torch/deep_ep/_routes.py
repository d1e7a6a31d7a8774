"""Where a normal dispatch sends its tokens, in the tensors by which DeepEP says so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..._comm.communicator import Communicator
from ..._errors import InvalidArgumentError
from ...moe import Batch, Exchange
from ._payload import padded


@dataclass(frozen=True)
class Route:
    ids: Tensor
    experts: int
    most_tokens: int
    """Of any rank."""
    padded_rows: int
    """Zero without padding."""


class Handle(tuple[Any, ...]):
    """DeepEP's tuple. The calls read only these attributes, so a program may do as it likes with the rest."""

    route: Route
    exchange: Exchange
    batch: Batch


def experts_per_rank(experts: int, ranks: int) -> int:
    if experts <= 0 or experts % ranks != 0:
        raise InvalidArgumentError(f"{experts} experts do not divide over {ranks} ranks")
    return experts // ranks


def ranks_of_tokens(ids: Tensor, experts: int, ranks: int) -> Tensor:
    """[tokens, ranks], bool."""
    if ids.dim() != 2 or ids.dtype not in (torch.int32, torch.int64):
        raise InvalidArgumentError(
            f"topk_idx must be [tokens, top_k] of int64 or int32, not {list(ids.shape)} of {ids.dtype}"
        )
    if ids.numel() != 0 and ids.max() >= experts:
        raise InvalidArgumentError(f"topk_idx has the id {ids.max()}, but num_experts is {experts}")
    return (ids[..., None] // experts_per_rank(experts, ranks) == torch.arange(ranks)).any(1)


def hosts_of_tokens(in_rank: Tensor, hosts: Sequence[int]) -> Tensor:
    """[tokens, hosts], bool."""
    numbers = torch.tensor(hosts)
    return torch.stack([in_rank[:, numbers == host].any(1) for host in numbers.unique()], 1)


def choices_of(
    tokens: int, ranks: int, in_rank: Tensor, by_rank: Tensor | None, by_expert: Tensor, ids: Tensor | None
) -> tuple[Tensor, int]:
    """The ids to dispatch with, and how many there are. DeepEP routes by `in_rank`, so all must agree."""
    if in_rank.shape != (tokens, ranks) or in_rank.dtype != torch.bool:
        found = f"{list(in_rank.shape)} of {in_rank.dtype}"
        raise InvalidArgumentError(f"is_token_in_rank must be {[tokens, ranks]} of bool, not {found}")
    if by_rank is not None and by_rank.tolist() != in_rank.sum(0).tolist():
        raise InvalidArgumentError("num_tokens_per_rank does not count the tokens of is_token_in_rank")
    experts_per_rank(len(by_expert), ranks)
    if ids is None:
        # Each rank then stands for one expert.
        return torch.where(in_rank, torch.arange(ranks), -1), ranks
    if not torch.equal(ranks_of_tokens(ids, len(by_expert), ranks), in_rank):
        raise InvalidArgumentError(
            "is_token_in_rank does not belong to topk_idx; to drop a choice, set its id to -1 "
            "before get_dispatch_layout"
        )
    return ids.clone(), len(by_expert)


def describe(
    batch: Batch,
    route: Route,
    in_rank: Tensor,
    tokens: Tensor,
    traffic: Tensor,
    comm: Communicator,
    channels: int,
) -> list[Tensor | None]:
    """A handle's items. `tokens` is [ranks], and `traffic` is [sources, destinations].

    A channel is one of `channels` equal runs of a rank's tokens.
    """
    rank, hosts = comm.rank, comm.hosts
    run_lengths = ((tokens + channels - 1) // channels).clamp(min=1)
    channel_of = torch.arange(len(in_rank)) // run_lengths[rank]

    def by_channel(goes: Tensor) -> Tensor:
        return torch.zeros(channels, goes.shape[1], dtype=torch.int64).index_add_(0, channel_of, goes.long())

    def running(counts: Tensor) -> Tensor:
        return counts.cumsum(0).int()

    sent = by_channel(in_rank)
    ends = running(sent).T.contiguous()
    if len(set(hosts)) > 1:
        host_ends = running(by_channel(hosts_of_tokens(in_rank, hosts))).T.contiguous()
        # The others describe the forwarding inside a host, of which Tutti has none.
        return [in_rank, host_ends, ends, None, None, None, running(traffic[:, rank]), None, None, None]

    sources, source_tokens = batch.origins[:, :2].long().unbind(1)
    places = sources * channels + source_tokens // run_lengths[sources]
    come = torch.bincount(places, minlength=len(tokens) * channels).view(-1, channels)
    places_in_channel = in_rank.cumsum(0) - 1 - (ends.T - sent)[channel_of]
    heads = torch.where(in_rank, places_in_channel, -1).int()
    starts = (come.cumsum(1) - come).int()
    return [running(traffic), ends, starts, padded(source_tokens.int(), route.padded_rows), in_rank, heads]
