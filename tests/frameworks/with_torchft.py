"""torchft, with each rank as a replica. An argument names the step in which the last one is killed."""

import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torchft
from tiny_job import RANK, RANKS, RATE, STEPS, make_model, own_batch, report
from tutticcl.torch.torchft import ProcessGroupTutti

fatal_step = int(sys.argv[1]) if sys.argv[1:] and RANK == RANKS - 1 else None
network = make_model()
# torchrun would keep this store for the ranks of a replica.
store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
group = ProcessGroupTutti(timeout=timedelta(seconds=60))
manager = torchft.Manager(
    pg=group,
    load_state_dict=network.load_state_dict,
    state_dict=network.state_dict,
    min_replica_size=1,
    replica_id=f"replica{RANK}",
    rank=0,
    world_size=1,
    store_addr=store.host,
    store_port=store.port,
    hostname="127.0.0.1",
    init_sync=False,
)
# The loss would depend on which replicas were in time for the first step.
Path(f"ready{RANK}").touch()
while len(list(Path().glob("ready*"))) < RANKS:
    time.sleep(0.1)

model = torchft.DistributedDataParallel(manager, network, bucket_cap_mb=0.02)
optimizer = torchft.Optimizer(manager, torch.optim.SGD(network.parameters(), lr=RATE))
attempts = 0
while (step := manager.current_step()) < STEPS:
    attempts += 1
    optimizer.zero_grad()
    loss = model(**own_batch(step)).loss
    if step == fatal_step:
        manager.wait_quorum()
        os.kill(os.getpid(), signal.SIGKILL)
    loss.backward()
    optimizer.step()
print(f"replica {RANK} began {attempts} steps")
report(network)
manager.shutdown()
