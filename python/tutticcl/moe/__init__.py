"""Dispatch and combine for mixtures of experts.

moe = tutticcl.moe.Exchange(comm, experts=4, top_k=2, hidden=2, max_tokens=3)
batch = moe.dispatch(x, expert_ids)
out = moe.combine(run_my_experts(batch.rows, batch.counts), batch, weights)
"""

from ._batch import Batch
from ._exchange import CombineOptions, DispatchOptions, Exchange, Layout
from ._pending import Pending

__all__ = ["Batch", "CombineOptions", "DispatchOptions", "Exchange", "Layout", "Pending"]
