"""Tokens and their choices of experts, which differ by rank."""

import torch

EXPERTS, TOP_K, HIDDEN = 6, 3, 5


def tokens_of(rank, count=None, hidden=HIDDEN):
    random = torch.Generator().manual_seed(rank)
    count = [4, 0, 7][rank] if count is None else count
    x = torch.randn(count, hidden, generator=random)
    ids = torch.randint(-1, EXPERTS, (count, TOP_K), generator=random)
    return x, ids, torch.rand(count, TOP_K, generator=random)


def distinct_choices(rank, count):
    ids = torch.rand(count, EXPERTS, generator=torch.Generator().manual_seed(rank)).topk(TOP_K).indices
    ids[::3, 1] = -1
    return ids
