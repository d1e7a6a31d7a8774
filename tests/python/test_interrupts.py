"""Ctrl-C ends the waits that torch would make in C++."""

import os
import signal
import threading
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch_jobs import BACKENDS, on_ranks, run_job, wait_for_files


def interrupt(rank, wait):
    """Rank 1 stays away until rank 0 has been interrupted."""
    if rank == 1:
        wait_for_files("interrupted")
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            wait()
        Path("interrupted").touch()
    dist.group.WORLD.abort()


def reduce_in_a_callback(state, bucket):
    """Only the second call waits for the other rank."""
    first = dist.all_reduce(torch.ones(1), group=state, async_op=True).get_future()
    return first.then(lambda _: dist.all_reduce(bucket.buffer(), async_op=True).get_future().wait()[0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("way", ["plain", "static graph", "hook", "callback", "hook in C++"])
def test_a_backward_pass_of_ddp(way, backend):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Linear(2, 2), static_graph=way == "static graph"
        )
        if way == "hook":
            model.register_comm_hook(None, default_hooks.fp16_compress_hook)
        elif way == "callback":
            model.register_comm_hook(dist.new_subgroups(1)[0], reduce_in_a_callback)
        elif way == "hook in C++":
            model._register_builtin_comm_hook(dist.BuiltinCommHookType.ALLREDUCE)
        interrupt(rank, model(torch.ones(2)).sum().backward)

    run_job(body, 2, backend)


@pytest.mark.parametrize("way", ["collective", "message", "callback", "all"])
@on_ranks(2)
def test_the_wait_for_a_future(rank, way):
    alone = dist.new_subgroups(1)[0]

    def wait():
        x = torch.ones(3)
        if way == "message":
            return dist.irecv(x, 1).get_future().wait()
        if way == "callback":
            return (
                dist.all_reduce(x, group=alone, async_op=True)
                .get_future()
                .then(lambda _: dist.barrier())
                .wait()
            )
        future = dist.all_reduce(x, async_op=True).get_future()
        return torch.futures.wait_all([future]) if way == "all" else future.wait()

    interrupt(rank, wait)


@on_ranks(2)
def test_a_future_of_the_program_may_outlast_a_backward_pass(rank):
    futures, x = [], torch.ones(1, requires_grad=True)
    x.register_hook(lambda _: futures.append(dist.all_reduce(torch.ones(1), async_op=True).get_future()))
    if rank == 1:
        wait_for_files("passed")
    x.sum().backward()
    Path("passed").touch()
    assert futures[0].wait()[0] == 2


@on_ranks(2)
def test_a_hook_of_ddp_may_start_a_call_that_outlasts_the_pass(rank):
    side, futures = dist.new_group(), []

    def hook(state, bucket):
        if rank == 0:
            futures.append(dist.all_reduce(torch.ones(1), group=side, async_op=True).get_future())
        return default_hooks.allreduce_hook(state, bucket)

    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    model.register_comm_hook(None, hook)
    model(torch.ones(2)).sum().backward()
    dist.barrier()
    if rank == 1:
        futures.append(dist.all_reduce(torch.ones(1), group=side, async_op=True).get_future())
    assert futures[0].wait()[0] == 2
