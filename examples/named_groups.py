"""Creates a named group of the even ranks, and runs an all-reduce within it.

Run it with:

    tutti run -n 5 -- python examples/named_groups.py
"""

import numpy as np
from tutticcl import groups

evens = list(range(0, groups.get_rank_size(), 2))
world = groups.communicator()
if world.rank in evens:
    groups.create_group("evens", len(evens), evens)
    total = groups.communicator("evens").all_reduce(np.array(world.rank))
    print(f"world rank {world.rank} is rank {groups.get_rank_id('evens')} of the evens, whose sum is {total}")
