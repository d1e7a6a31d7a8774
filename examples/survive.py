"""Keeps training a NumPy model after a rank is killed.

Rank 0 kills itself part of the way through. The survivors shrink the communicator and finish the job.

Run it with:

    tutti run -n 4 --keep-going -- python examples/survive.py
"""

import os
import signal

import numpy as np
import tutticcl

STEPS = 200


def carry_on(failed: tutticcl.Communicator) -> tutticcl.Communicator:
    failed.abort()  # so that no peer waits for this rank
    for _ in range(10):
        try:
            return failed.shrink(failed.failed_ranks())
        except (tutticcl.MismatchError, tutticcl.PeerLostError, tutticcl.TimeoutError):
            continue  # the survivors did not agree yet, or another has died
    raise SystemExit("the survivors cannot agree")


random = np.random.default_rng(0)
inputs = random.normal(size=(240, 16))
targets = inputs @ random.normal(size=16) + random.normal(size=240)
weights, step = np.zeros(16), 0

comm = world = tutticcl.init()
while True:
    try:
        # A call can succeed on some ranks and fail on others, so all follow the one that has come furthest.
        steps = comm.all_gather(np.array([step]))
        weights, step = comm.broadcast(weights.copy(), root=int(steps.argmax())), int(steps.max())
        own = slice(comm.rank, None, comm.size)
        while step < STEPS:
            if world.rank == 0 and world.size > 1 and step == STEPS // 4:
                os.kill(os.getpid(), signal.SIGKILL)
            gradient = comm.all_reduce(inputs[own].T @ (inputs[own] @ weights - targets[own]))
            weights, step = weights - 0.02 * gradient / len(inputs), step + 1
        break
    except (tutticcl.PeerLostError, tutticcl.TimeoutError):
        comm = carry_on(comm)

if comm.rank == 0:
    print(f"{comm.size} of {world.size} ranks reached loss {np.mean((inputs @ weights - targets) ** 2):.6f}")
