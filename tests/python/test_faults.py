"""What torch programs see when a peer is dead, late or mismatched."""

import os
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import tutticcl
from conftest import run_script
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.nn.parallel import DistributedDataParallel
from torch_jobs import on_ranks, run_job, wait_for_files


def ddp_backward(hook=None):
    model = DistributedDataParallel(
        torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)), bucket_cap_mb=1e-5
    )
    if hook:
        model.register_comm_hook(None, hook)
    for _ in range(2):
        model(torch.ones(3)).sum().backward()
    loss = model(torch.ones(3)).sum()
    return lambda model=model: loss.backward()


def functional_sum():
    def step():
        functional.all_reduce(torch.ones(3), "sum", dist.group.WORLD).tolist()

    # torch imports its compiler in the first call, for longer than `spawn` waits after a death.
    step()
    return step


# Each prepares with all ranks, and returns the step that meets the fault.
STEPS = {
    "blocking": lambda: lambda: dist.all_reduce(torch.ones(3)),
    "wait": lambda: lambda: dist.all_reduce(torch.ones(3), async_op=True).wait(),
    "future": lambda: lambda: dist.all_reduce(torch.ones(3), async_op=True).get_future().wait(),
    "functional": functional_sum,
    "ddp": ddp_backward,
    "ddp-hook": lambda: ddp_backward(default_hooks.fp16_compress_hook),
}
FAULTS = {
    "dead": r"rank 1 \(pid \d+.*\) was killed.*all_reduce",
    "late": r"all_reduce.*rank 1 \(pid \d+.*\) has not entered",
    "mismatched": r"all_reduce.*rank 1 called broadcast",
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("step", "hosts"), [*((step, None) for step in STEPS), ("ddp", "aba")])
def test_a_fault_names_rank_and_operation(step, hosts, fault):
    def body(rank):
        go = STEPS[step]()
        dist.barrier()
        if rank != 1:
            dist.group.WORLD.set_timeout(timedelta(seconds=0.3 if fault == "late" else 60))
            with pytest.raises(RuntimeError, match=FAULTS[fault]):
                go()
            dist.destroy_process_group()
            Path(f"passed{rank}").touch()
        elif fault == "dead":
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "mismatched":
            with pytest.raises(tutticcl.MismatchError):
                dist.broadcast(torch.ones(3), 0)
        else:
            wait_for_files("passed0", "passed2")

    if fault == "dead":
        with pytest.raises(tutticcl.Error, match=r"rank 1 .* signal 9"):
            run_job(body, 3, hosts=hosts)
    else:
        run_job(body, 3, hosts=hosts)
    assert sorted(path.name for path in Path().glob("passed*")) == ["passed0", "passed2"]


@on_ranks(2)
def test_a_wait_with_a_timeout_names_the_late_rank_and_harms_nothing(rank):
    x, inbox = torch.ones(1), torch.zeros(1)
    if rank == 1:
        wait_for_files("go")
        dist.send(x, 0, tag=3)
    works = [dist.all_reduce(x, async_op=True)]
    if rank == 0:
        works.append(dist.irecv(inbox, 1, tag=3))
        for work, words in zip(
            works, [r"all_reduce.*rank 1 .* has not entered", "recv from rank 1 with tag 3"], strict=True
        ):
            with pytest.raises(RuntimeError, match=words):
                work.wait(timedelta(milliseconds=50))
            assert not work.is_completed()
        Path("go").touch()
    assert all(work.wait() for work in works)
    assert (x, inbox) == (2, 1 - rank)


@on_ranks(4)
def test_a_monitored_barrier_names_all_absent_ranks(rank):
    if rank % 2:
        return wait_for_files("done0", "done2")
    with pytest.raises(RuntimeError, match="ranks 1, 3 have not entered"):
        dist.group.WORLD.monitored_barrier(timedelta(seconds=1))
    return Path(f"done{rank}").touch()


@on_ranks(2, timeout=0.2)
def test_a_call_may_have_a_longer_timeout_than_its_group(rank):
    time.sleep(0.6 * rank)
    assert dist.group.WORLD.barrier(timeout=timedelta(seconds=60)).wait()


@on_ranks(2)
def test_the_timeout_of_one_call_spares_an_earlier_message(rank):
    x = torch.tensor([rank])
    receiving = None if rank else dist.irecv(x, 1)
    time.sleep(1.1 + 0.2 * rank)
    dist.group.WORLD.monitored_barrier(timedelta(seconds=1))
    assert (receiving or dist.isend(x, 0)).wait()
    assert x == 1


@on_ranks(2)
def test_a_group_that_hides_a_mismatch_can_still_be_destroyed(rank):
    if rank == 1:
        wait_for_files("sent")
        with pytest.raises(tutticcl.MismatchError):
            dist.broadcast(torch.ones(2), 0)
        return Path("refused").touch()
    dist.broadcast(torch.ones(1), 0)
    Path("sent").touch()
    wait_for_files("refused")
    with pytest.raises(tutticcl.MismatchError, match="numel=2"):
        dist.destroy_process_group()
    assert not dist.is_initialized()
    return None


@on_ranks(3)
def test_errors_in_a_subgroup_give_world_ranks(rank):
    group = dist.new_group([1, 2])
    if rank:
        with pytest.raises(RuntimeError, match="1, 2 in the world"):
            dist.all_reduce(torch.ones(rank), group=group)


@pytest.mark.parametrize("way", ["ctrl-c", "abort"])
@on_ranks(2)
def test_a_wait_can_be_ended_from_outside(rank, way):
    if rank == 1:
        with pytest.raises(RuntimeError, match=r"rank 0 .* aborted"):
            dist.recv(torch.ones(1), 0)
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(
        0.1, dist.group.WORLD.abort if way == "abort" else lambda: signal.raise_signal(signal.SIGINT)
    ).start()
    with pytest.raises(tutticcl.AbortedError if way == "abort" else KeyboardInterrupt):
        dist.barrier()


def test_a_process_that_exits_with_futures_pending_names_the_absent_rank():
    printed = run_script(
        """
        import pathlib, time, torch, torch.distributed as dist

        dist.init_process_group("tutti")
        if dist.get_rank() == 0:
            dist.all_reduce(torch.ones(3), async_op=True).get_future().then(lambda future: None)
            dist.all_reduce(torch.ones(3), async_op=True).get_future()
            dist.irecv(torch.ones(3), 1).get_future()
        else:
            try:
                dist.recv(torch.ones(3), 0)
            except RuntimeError as error:
                print(error)
        """,
        ranks=2,
        status=1,
    )
    assert "rank 0" in printed.stdout
    assert "ended before one of its collectives" in printed.stderr
    assert "rank 1" in printed.stderr
    assert "Traceback" not in printed.stderr
