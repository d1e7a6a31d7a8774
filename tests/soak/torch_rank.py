"""A rank of the soak's torch.distributed jobs."""

import os
import time
from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist
import tutticcl.torch
from random_inputs import draw_count, draw_rows, draw_type
from witness import Witness

if not hasattr(dist, "shrink_group"):
    raise ModuleNotFoundError(f"torch {torch.__version__} has no shrink_group")

PATIENCE = timedelta(seconds=30)
KINDS = ["all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all", "shift"]


def step(witness: Witness, random: np.random.Generator, group: dist.ProcessGroup) -> None:
    rank, ranks = group.rank(), group.size()
    kind, count, root = random.choice(KINDS), draw_count(random), int(random.integers(ranks))
    way = random.choice(["blocking", "work", "future"])
    rows = torch.from_numpy(draw_rows(random, ranks, ranks * count, draw_type(random)))
    own, sums, blocks = rows[rank].clone(), rows.sum(0, dtype=rows.dtype), rows.view(ranks, ranks, count)
    options = {"group": group, "async_op": way != "blocking"}
    if kind == "all_reduce":
        work, output, expected = dist.all_reduce(own, **options), own, sums
    elif kind == "reduce":
        work, output = dist.reduce(own, group_dst=root, **options), own
        expected = sums if rank == root else rows[rank]
    elif kind == "broadcast":
        work, output, expected = dist.broadcast(own, group_src=root, **options), own, rows[root]
    elif kind == "all_gather":
        output, expected = own.new_zeros(ranks, count), blocks[:, 0]
        work = dist.all_gather(list(output), own[:count], **options)
    elif kind == "reduce_scatter":
        output, expected = own.new_zeros(count), sums.split(count)[rank]
        work = dist.reduce_scatter(output, list(own.split(count)), **options)
    elif kind == "all_to_all":
        output, expected = torch.zeros_like(own), blocks[:, rank].flatten()
        work = dist.all_to_all_single(output, own, **options)
    elif ranks > 1:
        output, expected = torch.zeros_like(own), rows[rank - 1]
        work = dist.irecv(output, group=group, group_src=(rank - 1) % ranks)
        dist.send(own, group=group, group_dst=(rank + 1) % ranks)
    else:
        return
    if work is not None:
        (work.get_future() if way == "future" else work).wait()
    witness.check(torch.equal(output, expected), f"{way} {kind}, count {count}, root {root}")


def gather_from_all(own: int) -> list[int]:
    everyone = torch.zeros(dist.get_world_size(), dtype=torch.int64)
    dist.all_gather(list(everyone.split(1)), torch.tensor([int(own)]))
    return everyone.tolist()


def work(witness: Witness, world: dist.ProcessGroup, part: dist.ProcessGroup) -> None:
    random = np.random.default_rng(witness.seed)
    while not any(gather_from_all(witness.is_over())):
        # Groups of different sizes draw different amounts, so each step has a generator of its own.
        for each in random.spawn(4):
            witness.stay_away_if_told()
            step(witness, each, part if each.integers(3) == 0 else world)


def shrink(world: tutticcl.torch.ProcessGroup) -> dist.ProcessGroup:
    for _ in range(100):
        if failed := world.communicator.failed_ranks():
            return dist.shrink_group(failed)
        time.sleep(0.1)
    raise RuntimeError("no rank is listed as failed")


def run(witness: Witness) -> None:
    dist.init_process_group("tutti", f"file://{witness.folder}/store", PATIENCE, witness.ranks, witness.rank)
    world = dist.group.WORLD
    parts = [dist.new_group(range(first, witness.ranks, 2), PATIENCE) for first in range(2)]
    groups = world, parts[witness.rank % 2]
    dist.barrier()
    for group in groups:
        group.set_timeout(timedelta(seconds=float(os.environ["TUTTI_TIMEOUT"])))
    witness.report("joined")
    try:
        work(witness, *groups)
    except RuntimeError as error:
        # Peers may be waiting for this rank on the one that has not failed.
        for group in groups:
            group.communicator.abort()
        witness.report("error", error)
        rest = shrink(world)
        for each in np.random.default_rng(witness.seed + 1).spawn(3):
            step(witness, each, rest)
        witness.report("shrunk", " ".join(map(str, gather_from_all(witness.rank))))
    witness.report_end_of_work()
    dist.destroy_process_group()
