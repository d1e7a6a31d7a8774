"""Trains a small network with PyTorch's DistributedDataParallel on Tutti.

Only the backend's name differs from a Gloo script. The loss is the same on any number of ranks that divides
the batch of 240.

Run it with:

    tutti run -n 2 -- python examples/train.py
"""

import torch
import torch.distributed as dist

dist.init_process_group("tutti")  # was "gloo"

torch.manual_seed(0)
inputs, targets = torch.randn(240, 16), torch.randn(240, 1)
own = slice(dist.get_rank(), None, dist.get_world_size())
network = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
model = torch.nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(50):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(inputs[own]), targets[own]).backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(f"loss {torch.nn.functional.mse_loss(network(inputs), targets).item():.4f}")
dist.destroy_process_group()
