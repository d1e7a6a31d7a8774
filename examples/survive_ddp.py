"""Keeps PyTorch DDP training going after a rank is killed, and then adds a replacement rank.

The script starts its own processes, as a cluster's scheduler would, so it needs no launcher.

Run it with:

    python examples/survive_ddp.py
"""

import functools
import hashlib
import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import TCPStore  # type: ignore[attr-defined]
from tutticcl.torch.elastic import ElasticWorld

RANKS, STEPS = 3, 60
Observer = Callable[[int, nn.Module], None]


class Training:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.inputs, self.targets = torch.randn(240, 16).double(), torch.randn(240, 1).double()
        self.network = nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1)).double()
        self.optimizer = torch.optim.SGD(self.network.parameters(), lr=0.02, momentum=0.9)
        self.step = 0

    def take_step(self, model: nn.Module, rank: int, size: int) -> None:
        """The ranks share one batch, so their number changes nothing but the rounding."""
        errors = model(self.inputs[rank::size]) - self.targets[rank::size]
        self.optimizer.zero_grad()
        (errors.square().sum() * size / len(self.inputs)).backward()
        self.optimizer.step()
        self.step += 1

    def follow_furthest(self) -> None:
        """A step can succeed on some ranks and fail on others. Newcomers have made none."""
        steps = [0] * dist.get_world_size()
        dist.all_gather_object(steps, self.step)
        state = [self.network.state_dict(), self.optimizer.state_dict()]
        dist.broadcast_object_list(state, steps.index(max(steps)))
        self.network.load_state_dict(state[0])
        self.optimizer.load_state_dict(state[1])
        self.step = max(steps)

    def run(self, world: ElasticWorld, steps: int, observe: Observer) -> None:
        while True:
            try:
                if self.run_until_change(world, steps, observe):
                    return
            except RuntimeError as error:
                world.recover(error)

    def run_until_change(self, world: ElasticWorld, steps: int, observe: Observer) -> bool:
        self.follow_furthest()
        model = nn.parallel.DistributedDataParallel(self.network, init_sync=False)
        while self.step < steps:
            self.take_step(model, dist.get_rank(), dist.get_world_size())
            observe(self.step, self.network)
            if world.admit():
                return False
        dist.barrier()  # whoever leaves knows that all have made the last step
        return True


def digest_of(network: nn.Module) -> str:
    return hashlib.sha256(nn.utils.parameters_to_vector(network.parameters()).detach().numpy()).hexdigest()


def work(port: int, ranks: int, steps: int, observe: Observer) -> None:
    training = Training()
    world = ElasticWorld(TCPStore("127.0.0.1", port), ranks, timedelta(seconds=60), timedelta(seconds=3))
    training.run(world, steps, observe)
    dist.destroy_process_group()


def serve_store() -> TCPStore:
    """It must outlive every rank."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    return TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())


def report(port: int, step: int, network: nn.Module) -> None:
    rank, size = dist.get_rank(), dist.get_world_size()
    TCPStore("127.0.0.1", port).set(f"step {step}, rank {rank} of {size}", digest_of(network))
    if (step, rank, size) == (15, 0, RANKS):
        os.kill(os.getpid(), signal.SIGKILL)
    if step >= 20 and size < RANKS:
        time.sleep(0.5)  # so that this short job lasts until the replacement has started


def main() -> None:
    store, processes = serve_store(), multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch._dynamo", "tutticcl.torch.elastic"])

    def start() -> multiprocessing.process.BaseProcess:
        arguments = store.port, RANKS, STEPS, functools.partial(report, store.port)
        process = processes.Process(target=work, args=arguments)
        process.start()
        return process

    def await_step(step: int, size: int) -> None:
        keys = [f"step {step}, rank {rank} of {size}" for rank in range(size)]
        verdict = "the same" if len(set(store.multi_get(keys))) == 1 else "different"
        print(f"after step {step}, {size} ranks have {verdict} weights", flush=True)

    ranks = [start() for _ in range(RANKS)]
    await_step(10, RANKS)
    await_step(20, RANKS - 1)
    ranks.append(start())
    await_step(STEPS, RANKS)
    for process in ranks:
        process.join()


if __name__ == "__main__":
    main()
