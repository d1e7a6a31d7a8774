"""A small network, which ranks train on parts of a batch and a single process on the whole."""

import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.testing import assert_close

STEPS = 3


def network():
    return nn.Sequential(nn.Linear(7, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 5))


def batch(step, part=0, parts=1):
    return torch.randn(24, 7, generator=torch.Generator().manual_seed(step)).chunk(parts)[part]


def train(model, part=0, parts=1, optimizer=None, data=batch):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.5)
    for step in range(STEPS):
        optimizer.zero_grad()
        model(data(step, part, parts)).square().mean().backward()
        optimizer.step()
    return model


def assert_same_weights(model, reference, **tolerance):
    for got, wanted in zip(model.parameters(), reference.parameters(), strict=True):
        assert_close(got.full_tensor() if isinstance(got, DTensor) else got, wanted, **tolerance)


def sharded(model, mesh):
    for module in (*model[::2], model):
        fully_shard(module, mesh=mesh)
    return model
