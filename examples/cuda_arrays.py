"""Averages an array on the GPU, and passes it round a ring. Each rank uses CuPy's current device."""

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
