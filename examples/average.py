"""Averages a NumPy array over all ranks with one all-reduce.

Run it with:

    tutti run -n 4 -- python examples/average.py
"""

import numpy as np
import tutticcl

comm = tutticcl.init()
gradient = np.full(1000, comm.rank, np.float32)
comm.all_reduce(gradient, op="avg")
if comm.rank == 0:
    print("average", gradient[0])
