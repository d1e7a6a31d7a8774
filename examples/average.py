"""Averages an array over the ranks of a job."""

import numpy as np
import tutticcl

comm = tutticcl.init()
gradient = np.full(1000, comm.rank, np.float32)
comm.all_reduce(gradient, op="avg")
if comm.rank == 0:
    print("average", gradient[0])
