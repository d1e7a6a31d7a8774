"""Trains a mixture-of-experts layer in PyTorch, with the experts spread over the ranks.

Gradients flow back through Tutti's dispatch and combine.

Run it with:

    tutti run -n 2 -- python examples/train_experts.py
"""

import torch
import torch.distributed as dist
from tutticcl.moe import Exchange
from tutticcl.torch import moe

dist.init_process_group("tutti")
exchange = Exchange(moe.communicator(), experts=5, top_k=2, hidden=8, max_tokens=32)
torch.manual_seed(0)
router = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 5))
torch.manual_seed(dist.get_rank())
experts = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in exchange.local_experts)
optimizer = torch.optim.Adam([*router.parameters(), *experts.parameters()], lr=0.05)

for _ in range(100):
    x = torch.randn(32, 8)
    weights, ids = router(x).softmax(-1).topk(2)
    batch = moe.dispatch(exchange, x, ids)
    parts = batch.rows.split(batch.counts.tolist())
    outputs = torch.cat([expert(rows) for expert, rows in zip(experts, parts, strict=True)])
    loss = (moe.combine(exchange, outputs, batch, weights) - 2 * x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

if dist.get_rank() == 0:
    print(f"loss {loss:.3f}")
dist.destroy_process_group()
