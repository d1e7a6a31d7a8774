"""torch's groups go on after a failure."""

import multiprocessing
import os
import runpy
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import tutticcl
from conftest import SOURCE, run
from torch.distributed import distributed_c10d as c10d
from torch.distributed.device_mesh import init_device_mesh
from torch_jobs import needs_torch, on_ranks, wait_for_files
from tutticcl.torch.elastic import ElasticWorld

pytestmark = needs_torch(2, 14)

MINUTE = timedelta(seconds=60)


def run_processes(body, count, killed=(), hosts=None):
    """Unlike in a job of `spawn`, some may die."""

    def main(index):
        if hosts:
            os.environ["TUTTI_HOST"] = hosts[index]
        body(index)

    processes = [
        multiprocessing.get_context("fork").Process(target=main, args=[index]) for index in range(count)
    ]
    for process in processes:
        process.start()
    deadline = time.monotonic() + 60
    for process in processes:
        process.join(deadline - time.monotonic())
    statuses = [process.exitcode for process in processes]
    for process in processes:
        process.kill()
    assert statuses == [-signal.SIGKILL * (index in killed) for index in range(count)]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def members(index, group=None):
    everyone = torch.zeros(dist.get_world_size(group), dtype=torch.int64)
    dist.all_gather(list(everyone.split(1)), torch.tensor([index]), group)
    return everyone.tolist()


def mean_by_ddp(index):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    model(torch.tensor([float(index)])).backward()
    return pytest.approx(model.module.weight.grad.item())


def lose(index, victim, survivors):
    """It dies once no call of the others is under way."""
    Path(f"{index} awaits the death of {victim}").touch()
    if index == victim:
        wait_for_files(*(f"{other} awaits the death of {victim}" for other in survivors))
        die()
    with pytest.raises(tutticcl.PeerLostError):
        dist.barrier()


@pytest.mark.parametrize("hosts", [None, "abbc"])
def test_the_world_shrinks_twice_although_the_store_has_died(hosts):
    def body(index):
        if index == 0:
            store = runpy.run_path(SOURCE / "examples" / "survive_ddp.py")["serve_store"]()
            Path("port.new").write_text(str(store.port))
            Path("port.new").rename("port")
        else:
            wait_for_files("port")
            store = dist.TCPStore("127.0.0.1", int(Path("port").read_text()))
        dist.init_process_group("tutti", store=store, rank=index, world_size=4, timeout=MINUTE)
        left = [0, 1, 2, 3]
        for victim, flags in (0, c10d.SHRINK_DEFAULT), (2, c10d.SHRINK_ABORT):
            rank = left.index(victim)
            left.remove(victim)
            lose(index, victim, left)
            assert dist.group.WORLD.communicator.failed_ranks() == [rank]
            group = dist.shrink_group([rank], shrink_flags=flags)
            assert type(group) is tutticcl.torch.ProcessGroup
            assert dist.get_process_group_ranks(None) == list(range(len(left)))
            assert (members(index), mean_by_ddp(index)) == (left, sum(left) / len(left))
        dist.destroy_process_group()

    run_processes(body, 4, killed={0, 2}, hosts=hosts)


@on_ranks(4)
def test_a_subgroup_shrinks_and_keeps_its_numbers_in_the_world(rank):
    group = dist.new_group([1, 2, 3])
    if rank > 1:
        smaller = dist.shrink_group([0], group)
        assert dist.get_process_group_ranks(smaller) == members(rank, smaller) == [2, 3]
        dist.broadcast(x := torch.tensor([rank]), 3, smaller)
        assert x == 3
    assert members(rank) == [0, 1, 2, 3]


@on_ranks(3)
def test_a_shrunk_world_makes_new_groups(rank):
    dist.new_group([0, 1])
    dist.barrier()
    if rank != 1:
        dist.shrink_group([1])
        assert members(rank, dist.new_group()) == [0, 2]


def begin_alone(backend="tutti"):
    store = dist.FileStore("store")
    dist.init_process_group(
        backend, store=store, rank=0, world_size=1, timeout=MINUTE, enable_reconfigure=True
    )


def reconfigure(index, uuid, indices, kind=list, timeout=None):
    board = dist.FileStore("handles")
    board.set(f"{uuid}/{index}", c10d._get_reconfigure_handle())
    handles = kind(board.get(f"{uuid}/{other}").decode() for other in indices)
    assert c10d._reconfigure(uuid, handles, timeout=timeout).wait()


@pytest.mark.parametrize("hosts", [None, "ababc"])
def test_a_group_takes_any_members_in_any_order(hosts):
    def body(index):
        begin_alone()
        with pytest.raises(tutticcl.InvalidArgumentError, match="call reconfigure first"):
            dist.barrier()
        steps = [[0, 1, 2], [3, 4], [4, 2, 0, 3], [1], [0, 3], [3, 1, 0]]
        for uuid, indices in enumerate(steps):
            if index in indices:
                reconfigure(index, uuid, indices)
                assert (dist.get_rank(), members(index)) == (indices.index(index), indices)
                assert mean_by_ddp(index) == sum(indices) / len(indices)
                assert dist.get_process_group_ranks(None) == list(range(len(indices)))
        reconfigure(index, 10, range(5), set)
        order = members(index)
        assert (sorted(order), order[dist.get_rank()]) == ([0, 1, 2, 3, 4], index)
        dist.destroy_process_group()

    run_processes(body, 5, hosts=hosts)


def test_a_reconfiguration_that_fails_can_be_repeated():
    def body(index):
        begin_alone()
        if index < 3:
            reconfigure(index, 1, [0, 1, 2])
        if index > 1:
            dist.FileStore("handles").set(f"{index}/{index}", c10d._get_reconfigure_handle())
            wait_for_files(*(["formed0", "formed1"] if index == 2 else []))
            die()
        Path(f"formed{index}").touch()
        # A member dies, and then a newcomer.
        for victim, error in (
            (2, tutticcl.PeerLostError),
            (3, (tutticcl.TimeoutError, tutticcl.PeerLostError)),
        ):
            with pytest.raises(error):
                reconfigure(
                    index, victim, [0, 1, victim], timeout=timedelta(seconds=30 if victim == 2 else 1)
                )
            with pytest.raises(tutticcl.Error):
                dist.barrier()
        reconfigure(index, 4, [0, 1])
        assert members(index) == [0, 1]
        dist.destroy_process_group()

    run_processes(body, 4, killed={2, 3})


@on_ranks(1)
def test_bad_handles_are_refused_and_harm_nothing(rank):
    stale = c10d._get_reconfigure_handle()
    c10d._reconfigure(1, [stale])
    own = c10d._get_reconfigure_handle()
    for uuid, handles, words in (
        (1, [own], "use a new one"),
        (2, [stale], "anew for each reconfigure"),
        (2, [], "not in the list"),
        (2, [own, own], "two handles"),
        (2, [own, "gloo:1:-1:1:"], "is not what get_reconfigure_handle gives"),
    ):
        with pytest.raises(tutticcl.InvalidArgumentError, match=words):
            c10d._reconfigure(uuid, handles)
    assert members(7) == [7]


def test_an_elastic_world_drops_a_frozen_rank_and_takes_it_back():
    def body(index):
        world = ElasticWorld(dist.FileStore("store"), 3, MINUTE)
        with pytest.raises(ValueError, match="of the program"):
            world.recover(ValueError("a fault of the program"))
        dist.barrier()
        dist.group.WORLD.set_timeout(timedelta(seconds=0.5))
        if index == 1:
            wait_for_files("went on")
        with pytest.raises(tutticcl.Error) as failure:
            dist.all_reduce(torch.ones(1))
        dist.group.WORLD.set_timeout(MINUTE)
        world.recover(failure.value)
        if index != 1:
            assert sorted(members(index)) == [0, 2]
            Path("went on").touch()
            while not world.admit():
                time.sleep(0.01)
        assert sorted(members(index)) == [0, 1, 2]
        dist.destroy_process_group()

    run_processes(body, 3)


def test_an_elastic_world_that_does_not_form_says_why():
    def body(index):
        with pytest.raises(tutticcl.TimeoutError, match="fewer than 2 have come"):
            ElasticWorld(dist.HashStore(), 2, timedelta(seconds=0.1))
        assert not dist.is_initialized()

    run_processes(body, 1)


def test_subgroups_and_compiled_code_follow_an_elastic_world():
    def mean(x):
        return functional.all_reduce(x, "sum", dist.group.WORLD) / dist.get_world_size()

    def body(index):
        compiled = torch.compile(mean, backend="eager", fullgraph=True)
        if index == 4:
            wait_for_files("shrunk")
        world = ElasticWorld(dist.FileStore("store"), 4, MINUTE, MINUTE)
        if index < 4:
            mesh = init_device_mesh("cpu", (2, 2))
            assert compiled(torch.ones(1)) == 1
            # The rank that shares no group with the dead one waits for a neighbour that has seen the death.
            is_in_its_row = members(index).index(3) // 2 == dist.get_rank() // 2
            Path(f"ready{index}").touch()
            if index == 3:
                wait_for_files("ready0", "ready1", "ready2")
                die()
            with pytest.raises(tutticcl.Error) as failure:
                dist.barrier(mesh.get_group(int(is_in_its_row)))
            world.recover(failure.value)
            assert sorted(members(index)) == [0, 1, 2]
            assert compiled(torch.ones(1)) == 1
            pair = dist.new_group([1, 2])
            assert dist.get_rank(pair) == dist.get_rank() - 1
            Path("shrunk").touch()
            while not world.admit():
                time.sleep(0.01)
        rows = init_device_mesh("cpu", (2, 2)).get_group(1)
        assert members(dist.get_rank(), rows) == [[0, 1], [2, 3]][dist.get_rank() // 2]
        assert (rows.group_name, compiled(torch.ones(1))) == (str(3 + dist.get_rank() // 2), 1)
        dist.destroy_process_group()

    run_processes(body, 5, killed={3})


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=pytest.mark.slow)])
def test_kills_at_random_moments_cause_no_hang_and_no_divergence(count):
    output = run(sys.executable, SOURCE / "bench" / "recovery.py", "kills", "--count", str(count)).stdout
    assert "no hang and no divergence" in output


@pytest.mark.slow
def test_recovery_is_timed_beside_a_restart():
    assert (
        "speed-up" in run(sys.executable, SOURCE / "bench" / "recovery.py", "restart", "--count", "1").stdout
    )
