"""Shows two ways to run several ranks without a launcher, as you would in a notebook.

The first spawns three processes, which make nonblocking calls on shareable buffers. The second drives three
ranks from one thread with a group of calls.

Run it with:

    python examples/notebook.py
"""

import numpy as np
import tutticcl


def overlap(comm: tutticcl.Communicator) -> list[float]:
    with comm.symmetric((2, 1000), np.float32) as layers:
        requests = []
        for index, layer in enumerate(layers):
            layer[:] = index + 1
            requests.append(comm.nonblocking.all_reduce(layer))
        return [float(request.wait()[0]) for request in requests]


print("sums", tutticcl.spawn(overlap, 3)[0])

ranks = tutticcl.Communicator.create_all(3)
with tutticcl.Group():
    gathered = [comm.all_gather(np.array([10 + comm.rank])) for comm in ranks]
print("gathered", gathered[2])
