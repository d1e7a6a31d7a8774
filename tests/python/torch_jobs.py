"""Runs a test's body on the ranks of a torch job."""

import functools
import inspect
import os
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch._dynamo  # DDP would load it anew in each rank
import torch.distributed as dist
import torch.distributed.tensor  # assert_close would load it anew in each rank
import tutticcl

TORCH = tuple(int(part) for part in torch.__version__.split(".")[:2])


def needs_torch(*version):
    return pytest.mark.skipif(version > TORCH, reason=f"needs torch {version[0]}.{version[1]}")


BACKENDS = ["tutti", pytest.param("cpu:tutti,cuda:gloo", marks=needs_torch(2, 14), id="mixed")]


def wait_for_files(*names):
    while not all(Path(name).exists() for name in names):
        time.sleep(0.005)


def run_job(body, ranks, backend="tutti", timeout=60, hosts=None):
    """Calls `body(rank)` between init_process_group and destroy_process_group."""

    def on_rank(comm, store):
        if hosts:
            os.environ["TUTTI_HOST"] = hosts[comm.rank]
        dist.init_process_group(backend, f"file://{store}/store", timedelta(seconds=60), ranks, comm.rank)
        # The others may still be starting.
        if timeout != 60:
            comm.barrier()
            dist.group.WORLD.set_timeout(timedelta(seconds=timeout))
        torch.manual_seed(0)
        result = body(comm.rank)
        if dist.is_initialized():
            dist.destroy_process_group()
        return result

    with tempfile.TemporaryDirectory() as store:
        return tutticcl.spawn(on_rank, ranks, [store], timeout=170)


needs_jit_trace = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no jit.trace")


def on_ranks(ranks, **options):
    """Makes a test of a function whose first argument is the rank."""

    def decorate(body):
        @functools.wraps(body)
        def test(**parameters):
            run_job(functools.partial(body, **parameters), ranks, **options)

        signature = inspect.signature(body)
        test.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
        return test

    return decorate


def values(rank, *shape, dtype=torch.float32):
    """Whole numbers, whose sums are exact."""
    return torch.randint(1, 5, shape, generator=torch.Generator().manual_seed(rank)).to(dtype)
