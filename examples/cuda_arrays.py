"""Averages a CuPy array on the GPU, and then sends it to the next rank in a ring.

It needs CuPy and an NVIDIA GPU. Each rank uses CuPy's current device.

Run it with:

    tutti run -n 2 -- python examples/cuda_arrays.py
"""

import cupy  # type: ignore[import-not-found]
import tutticcl

comm = tutticcl.init()
gradient = cupy.full(1000, comm.rank, "float32")
comm.all_reduce(gradient, op="avg")

received = cupy.empty(gradient.shape, gradient.dtype)
with tutticcl.Group():
    comm.send(gradient, (comm.rank + 1) % comm.size)
    comm.recv(received, (comm.rank - 1) % comm.size)
if comm.rank == 0:
    print("average", received.get()[0])
