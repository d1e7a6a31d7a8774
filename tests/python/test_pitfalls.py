"""Traps that users of other backends have met, through torch, on shared memory and TCP."""

import contextlib
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch_jobs import on_ranks, run_job, values


@pytest.fixture(autouse=True, params=["auto", "tcp"])
def _transport(request, monkeypatch, _user_environment):
    monkeypatch.setenv("TUTTI_TRANSPORT", request.param)


def meet_by_files(rank, ranks):
    Path(f"done{rank}").touch()
    while len(list(Path().glob("done*"))) < ranks:
        time.sleep(0.01)


@on_ranks(3)
def test_different_sizes_are_named(rank):
    first, second, third, fourth = (dist.new_group() for _ in range(4))
    with pytest.raises(RuntimeError, match=r"(?=.*[02] called all_reduce\(numel=5).*rank 1 called \S+=6"):
        dist.all_reduce(torch.ones(5 + rank % 2), group=first)
    counts = [3 if rank == 2 else 2, 2, 2]
    with pytest.raises(RuntimeError, match=r"rank 0 .*rank 2 "):
        dist.all_to_all_single(torch.ones(sum(counts)), torch.ones(6), counts, [2, 2, 2], group=second)
    for group, count in [(third, 4), (fourth, 6)]:
        if rank == 0:
            dist.send(torch.ones(5), 1, group)
        if rank == 1:
            with pytest.raises(
                RuntimeError, match=rf"send\(numel=(5|20),.*recv\(numel=({count}|{4 * count}),"
            ):
                dist.recv(torch.ones(count), 0, group)
    meet_by_files(rank, 3)
    with pytest.raises(RuntimeError, match="differs in size") if rank != 1 else contextlib.nullcontext():
        dist.destroy_process_group()


@on_ranks(3)
def test_a_chain_of_groups_leads_to_the_late_rank(rank):
    groups = [dist.new_group(pair) for pair in ([0, 1], [1, 2])]
    dist.barrier()
    if rank < 2:
        groups[rank].set_timeout(timedelta(seconds=1 + 0.5 * rank))
        with pytest.raises(RuntimeError, match=r"world rank 2\) has not entered all_reduce.*last call was"):
            dist.all_reduce(torch.ones(1), group=groups[rank])
    meet_by_files(rank, 3)


def test_a_death_is_named_though_a_child_lives_and_abort_returns():
    def body(rank):
        dist.barrier()
        if rank == 1:
            if os.fork() == 0:
                meet_by_files(rank, 3)
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(RuntimeError, match=r"rank 1 \(pid \d+\) was killed"):
            dist.all_reduce(torch.ones(3))
        dist.group.WORLD.abort()
        Path(f"done{rank}").touch()

    shared_files = set(Path("/dev/shm").glob("*tutti*"))
    with pytest.raises(tutticcl.Error, match="signal 9"):
        run_job(body, 3)
    assert {"done0", "done2"} <= {path.name for path in Path().iterdir()}
    assert set(Path("/dev/shm").glob("*tutti*")) == shared_files


def test_start_up_says_who_never_came():
    def body(comm):
        if comm.rank < 2:
            with pytest.raises(RuntimeError, match="rank 2 of 3 did not join"):
                dist.init_process_group(
                    "tutti", None, timedelta(seconds=1), 3, comm.rank, dist.FileStore("store")
                )
        comm.barrier()

    tutticcl.spawn(body, 3)


def test_an_interface_that_does_not_exist_lists_those_that_do(monkeypatch):
    monkeypatch.setenv("TUTTI_TRANSPORT", "tcp")

    def body(_):
        os.environ["TUTTI_SOCKET_IFNAME"] = "nosuch0"
        with pytest.raises(ValueError, match=r"TUTTI_SOCKET_IFNAME.*\blo\b"):
            dist.init_process_group("tutti", rank=0, world_size=1, store=dist.HashStore())

    tutticcl.spawn(body, 1)


@on_ranks(3)
def test_empty_and_strided_tensors(rank):
    dist.all_gather([torch.empty(0) for _ in range(3)], torch.empty(0))
    received = torch.zeros(2 if rank == 0 else 0)
    sent = torch.tensor([rank] if rank else [], dtype=torch.float32)
    dist.all_to_all_single(received, sent, [0, 1, 1] if rank == 0 else [0, 0, 0], [len(sent), 0, 0])
    assert received.tolist() == ([1, 2] if rank == 0 else [])

    whole = values(rank, 5, 7)
    dist.reduce(whole[:, 1], 2)
    dist.broadcast(whole[:, 3], 1)
    dist.scatter(whole[:, 5], list(values(9, 5, 3).T) if rank == 0 else None, 0)
    wanted = values(rank, 5, 7)
    if rank == 2:
        wanted[:, 1] = sum(values(peer, 5, 7)[:, 1] for peer in range(3))
    wanted[:, 3], wanted[:, 5] = values(1, 5, 7)[:, 3], values(9, 5, 3)[:, rank]
    assert torch.equal(whole, wanted)


@on_ranks(4)
def test_narrow_sums_round_once_at_every_size(rank):
    parts = [
        torch.randn(300_001, generator=torch.Generator().manual_seed(peer)).bfloat16() for peer in range(4)
    ]
    exact = (parts[0].float() + parts[1]) + (parts[2].float() + parts[3])
    for count in [3, 1001, 300_001]:
        for operator, wanted in [(dist.ReduceOp.SUM, exact), (dist.ReduceOp.AVG, exact / 4)]:
            x = parts[rank][-count:].clone()
            dist.all_reduce(x, operator)
            assert torch.equal(x, wanted[-count:].bfloat16())


@on_ranks(2)
def test_a_wait_leaves_the_core_idle_and_a_forked_child_does_no_harm(rank):
    if rank == 0:
        child = os.fork()
        if child == 0:
            dist.destroy_process_group()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        time.sleep(1)
    x, before = torch.ones(1), time.process_time()
    dist.all_reduce(x)
    assert x == 2
    assert time.process_time() - before < 0.5
