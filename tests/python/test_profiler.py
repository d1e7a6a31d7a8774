"""Calls in torch's profiler."""

import re
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch_jobs import BACKENDS, needs_torch, on_ranks, run_job, wait_for_files


def calls_in(profile):
    return [event for event in profile.events() if re.match("tutti:(?!wait)", event.name)]


@on_ranks(2)
def test_a_profile_may_end_before_its_collectives(rank):
    for turn in range(20):
        if rank == 1 and turn % 2:
            wait_for_files(f"ended{turn}")
        with torch.autograd.profiler.profile() as profile:
            work = dist.all_reduce(x := torch.ones(100_001), async_op=True)
        Path(f"ended{turn}").touch()
        assert work.wait()
        assert x[-1] == 2
        assert [event.name for event in profile.function_events].count("tutti:all_reduce") == 1


@on_ranks(2)
def test_calls_show_their_shapes_and_types(rank):
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        dist.all_reduce(torch.ones(3, 2))
        dist.broadcast(torch.ones(500_001).long(), 0, async_op=True).wait()
        (dist.recv if rank else dist.send)(torch.ones(3).double(), 1 - rank)
        dist.barrier()
    kineto = {event.name(): event.dtypes() for event in profile.profiler.kineto_results.events()}
    assert [(event.name, event.input_shapes, kineto[event.name]) for event in calls_in(profile)] == [
        ("tutti:all_reduce", [[3, 2]], ["float"]),
        ("tutti:broadcast", [[500_001]], ["long int"]),
        ("tutti:recv" if rank else "tutti:send", [[3]], ["double"]),
        ("tutti:barrier", [], []),
    ]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_straggler_shows_in_the_calls_that_wait_for_it(backend):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
        for _ in range(2):
            model(torch.ones(8)).sum().backward()
        with torch.profiler.profile() as profile:
            loss = model(torch.ones(8)).sum()
            if rank == 0:
                message = dist.irecv(torch.ones(1), 1)
                Path("ready").touch()
            else:
                wait_for_files("ready")
                time.sleep(0.5)
                message = dist.isend(torch.ones(1), 0)
            loss.backward()
            message.wait()
        return {event.name: event.time_range.elapsed_us() / 1e6 for event in calls_in(profile)}

    waited = run_job(body, 2, backend)[0]
    assert waited["tutti:recv"] >= 0.5
    assert waited["tutti:all_reduce"] > 0.25


@needs_torch(2, 14)
@on_ranks(1)
def test_a_call_takes_the_name_that_it_is_given(rank):
    with torch.profiler.profile() as profile, dist.record_comm("layer 1"):
        dist.all_reduce(torch.ones(1))
    assert "layer 1" in [event.name for event in profile.events()]
