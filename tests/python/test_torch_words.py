"""Errors and `tutti status` speak of groups and calls as torch does."""

import os
import signal
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import tutticcl
from conftest import run
from torch_jobs import on_ranks, run_job, wait_for_files

LAYOUTS = pytest.mark.parametrize("hosts", [None, "aba"], ids=["one host", "two hosts"])
SUM = "dtype=torch.float32, op=ReduceOp.SUM"
WORLD = 'group "0" (default_pg)'


def error_of(call, *arguments, **options):
    with pytest.raises(tutticcl.Error) as caught:
        call(*arguments, **options)
    return str(caught.value)


def meet(rank, step):
    Path(f"{step}{rank}").touch()
    wait_for_files(*(f"{step}{peer}" for peer in range(dist.get_world_size())))


def mismatches(rank):
    """For each: a call in which rank 1 differs, and what is said of rank 0 and of rank 1."""
    odd, ones = rank == 1, torch.ones

    def rooted(call, group):
        call(ones(3), int(odd), group=group)
        dist.barrier(group)

    def gather(group):
        if odd:
            return dist.all_gather([ones(2) for _ in range(3)], ones(2), group)
        return dist.all_gather_into_tensor(ones(6), ones(2), group)

    yield (
        lambda group: dist.all_reduce(ones(26, dtype=torch.bfloat16 if odd else None), group=group),
        f"all_reduce(numel=26, {SUM})",
        "all_reduce(numel=26, dtype=torch.bfloat16, op=ReduceOp.SUM)",
    )
    yield (
        lambda group: group.allreduce([ones(5 + odd, dtype=torch.complex64)]).wait(),
        "all_reduce(numel=5, dtype=torch.complex64, op=ReduceOp.SUM)",
        "all_reduce(numel=6, dtype=torch.complex64, op=ReduceOp.SUM)",
    )
    yield (
        lambda group: dist.all_reduce(ones(1), dist.ReduceOp.PRODUCT if odd else dist.ReduceOp.SUM, group),
        f"all_reduce(numel=1, {SUM})",
        "all_reduce(numel=1, dtype=torch.float32, op=ReduceOp.PRODUCT)",
    )
    yield (
        lambda group: rooted(dist.broadcast, group),
        "broadcast(numel=3, dtype=torch.float32, src=0)",
        "broadcast(numel=3, dtype=torch.float32, src=1)",
    )
    yield (
        lambda group: rooted(dist.reduce, group),
        f"reduce(numel=3, {SUM}, dst=0)",
        f"reduce(numel=3, {SUM}, dst=1)",
    )
    yield (
        gather,
        "all_gather_single(numel=2 per rank, dtype=torch.float32)",
        "all_gather(sizes with total numel=6 and checksum ",
    )


@LAYOUTS
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mismatches(hosts):
    def body(rank):
        for number, (call, usual, odd) in enumerate(mismatches(rank), 1):
            text = error_of(call, dist.new_group())
            assert text.startswith(f'group "{number}": the ranks disagree about call #1: ')
            assert f"rank 1 called {odd}" in text
            assert f" called {usual}" in text
        group = dist.new_group()
        counts = [3 if rank == 2 else 2, 2, 2]
        text = error_of(dist.all_to_all_single, torch.ones(sum(counts)), torch.ones(6), counts, group=group)
        assert "the counts of all_to_all(dtype=torch.float32) disagree: rank 0 sends 2 elements" in text

        pair = dist.new_group([0, 1], group_desc="pipe")
        if rank == 0:
            dist.send(torch.ones(5, dtype=torch.bool), 1, pair, tag=7)
        if rank == 1:
            assert error_of(dist.recv, torch.ones(5, dtype=torch.int8), None, pair, tag=7) == (
                'group "8" (pipe): a message differs in type from its receive: '
                "rank 0 called send(numel=5, dtype=torch.bool, dst=1, tag=7), "
                "but rank 1 called recv(numel=5, dtype=torch.int8, src=None, tag=7)"
            )
        meet(rank, "end")
        if rank == 0:
            assert "differs in type" in error_of(dist.barrier, pair)

    run_job(body, 3, hosts=hosts)


@LAYOUTS
def test_a_chain_of_waits_ends_in_another_group(hosts):
    def body(rank):
        first = dist.new_group([0, 1], group_desc="mesh_dp")
        second = dist.new_group([1, 2], group_desc="mesh_tp")
        dist.broadcast(torch.ones(2, dtype=torch.int64), 2)
        meet(rank, "start")
        if rank == 0:
            first.set_timeout(timedelta(seconds=1))
            text = error_of(dist.barrier, first)
            Path("timed out").touch()
            assert text.startswith(
                'group "1" (mesh_dp): rank 0 has waited 1 s '
                "(see the `timeout` of this call or of its group) in barrier() #1: "
            )
            assert f"world rank 2) has not entered all_reduce(numel=4, {SUM}) #1" in text
            assert text.endswith(f'waits in all_reduce(numel=4, {SUM}) #1 on group "2" (mesh_tp)')
            return
        if rank == 2:
            wait_for_files("timed out")
            status = run("tutti", "status", "--calls", "2").stdout
            assert f"{WORLD} with 3 ranks: " in status
            assert 'group "2" (mesh_tp) with 2 ranks: ' in status
            assert f' s in all_reduce(numel=4, {SUM}) #1 on group "2" (mesh_tp)\n' in status
            assert "      broadcast(numel=2, dtype=torch.int64, src=2) #1\n" in status
        dist.all_reduce(torch.ones(4), group=second)

    run_job(body, 3, hosts=hosts)


def test_a_dead_rank(capfd):
    def body(rank):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        Path("error").write_text(error_of(dist.all_reduce, torch.ones(26)))

    with pytest.raises(tutticcl.Error):
        run_job(body, 2)
    text = Path("error").read_text()
    assert text.startswith(f"{WORLD}: rank 1 (pid ")
    assert text.endswith(f"needed it for all_reduce(numel=26, {SUM}) #2; its last call was barrier() #1")
    assert text in capfd.readouterr().err


@on_ranks(2)
def test_names_are_bounded_and_can_be_given_at_any_time(rank):
    group = dist.new_group()
    issuer = group._issuer
    issuer.set_name("a\n\x1b\0\udc80" + "é" * 100, "undefined")
    dist.barrier()
    if rank == 0:
        group.abort()
    ending = ["the process group was aborted", "aborted its process group"][rank]
    text = error_of(dist.barrier, group)
    assert text.startswith(f'group "a????{"é" * 21}": ')
    assert ending in text
    dist.barrier()
    issuer.set_name("", "")
    dist.destroy_process_group(group)
    issuer.set_name("late", "")
    assert error_of(group.barrier) == "the process group is destroyed"
