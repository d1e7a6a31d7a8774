"""Shows mixture-of-experts dispatch and combine on NumPy arrays.

Each rank sends its tokens to their experts and gets back the weighted sums. Expert e multiplies by e + 1.

Run it with:

    tutti run -n 2 -- python examples/experts.py
"""

import numpy as np
import tutticcl

comm = tutticcl.init()
x = np.array([[1, 2], [3, 4], [5, 6]], np.float32) + 6 * comm.rank
expert_ids = np.array([[0, 2], [3, 0], [1, -1]])
weights = np.array([[0.75, 0.25], [0.5, 0.5], [1, 0]], np.float32)

moe = tutticcl.moe.Exchange(comm, experts=4, top_k=2, hidden=2, max_tokens=3, dtype="float32")
batch = moe.dispatch(x, expert_ids)
outputs = moe.outputs(batch)  # or any array like batch.rows
for expert, first, count in zip(moe.local_experts, batch.offsets, batch.counts, strict=False):
    outputs[first : first + count] = batch.rows[first : first + count] * (expert + 1)
out = moe.combine(outputs, batch, weights)

if comm.rank == 0:
    print("counts", batch.counts.tolist(), "out", out.tolist())
