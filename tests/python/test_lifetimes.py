"""A call in flight keeps its memory, and a failure that nobody has seen is reported in the end."""

import multiprocessing
import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import tutticcl
import tutticcl.moe
from conftest import run_script
from torch_jobs import BACKENDS, on_ranks, run_job, wait_for_files

COUNT = 4099
can_hold_size = pytest.mark.skipif(
    not hasattr(torch.UntypedStorage, "_swap_data_ptr_"), reason="this torch cannot hold a storage's size"
)
REPLACEMENTS = [lambda x: setattr(x, "data", torch.zeros(1)), lambda x: x.set_(torch.zeros(1))]


@pytest.mark.parametrize("replace", REPLACEMENTS)
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("in_group", [False, True])
def test_a_replaced_tensor_is_not_freed(replace, step, in_group):
    first, second = tutticcl.Communicator.create_all(2)
    x, y = torch.ones(step * COUNT)[::step].detach(), np.full(COUNT, 2, np.float32)

    def replace_and_allocate():
        replace(x)
        return [torch.full([step * COUNT], 7.0) for _ in range(32)]

    if in_group:
        with tutticcl.Group():
            first.all_reduce(x)
            second.all_reduce(y)
            others = replace_and_allocate()
    else:
        first.nonblocking.barrier()
        request = first.nonblocking.all_reduce(x)
        others = replace_and_allocate()
        second.barrier()
        second.all_reduce(y)
        request.wait()
    assert (y == 3).all()
    assert all((other == 7).all() for other in others)
    assert x.tolist() == [0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_call_behind_a_callback_has_its_memory_and_its_checks_at_once(backend):
    def body(rank):
        if rank == 1:
            wait_for_files("replaced")
        dist.barrier(async_op=True).get_future().then(lambda _: None)
        with pytest.raises(ValueError, match="overlap"):
            dist.all_gather([torch.ones(2)] * 2, torch.ones(2), async_op=True)
        work = dist.all_reduce(x := torch.ones(COUNT), async_op=True)
        if rank == 0:
            x.data = torch.zeros(1)
            Path("replaced").touch()
        work.wait()
        assert (x == 2 * rank).all()

    run_job(body, 2, backend)


@can_hold_size
@pytest.mark.parametrize("step", [1, 2])
def test_a_storage_cannot_be_resized_until_its_calls_have_ended(step):
    first, second = tutticcl.Communicator.create_all(2)
    x = torch.ones(step * COUNT)[::step]
    sending = first.nonblocking.send(x, 1)
    requests = [first.nonblocking.all_reduce(x), first.nonblocking.barrier()]
    for resize in (lambda: x.untyped_storage().resize_(0), lambda: x.detach().resize_(9 * COUNT)):
        with pytest.raises(RuntimeError, match="not resizable"):
            resize()
    second.recv(torch.empty(COUNT), 0)
    sending.wait()
    second.all_reduce(torch.ones(COUNT))
    second.barrier()
    requests[1].wait()
    assert (x == 2).all()
    x.untyped_storage().resize_(0)


def test_a_forked_child_keeps_its_tensors_and_is_refused_at_once():
    def body(rank):
        if rank == 1:
            wait_for_files("forked")
        work = dist.all_reduce(x := torch.ones(2 * COUNT)[::2], async_op=True)
        future = work.get_future().then(lambda _: None)
        if rank == 0:
            if (child := os.fork()) == 0:
                try:
                    dist.barrier()
                except RuntimeError as error:
                    dist.destroy_process_group()
                    os._exit(0 if "fork" in str(error) and x.resize_(9 * COUNT)[0] == 1 else 1)
                os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
            Path("forked").touch()
        future.wait()
        assert (x == 2).all()

    run_job(body, 2)


@on_ranks(3)
def test_destroying_a_group_finishes_its_calls(rank):
    time.sleep(0.05 * rank)
    x = torch.ones(6)
    dist.all_reduce(x[::2], async_op=True).get_future().then(lambda _: dist.all_reduce(x))
    dist.all_reduce(x[1::2], async_op=True)
    dist.destroy_process_group()
    assert x.tolist() == [9] * 6


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("has_future", [False, True])
def test_destroy_raises_the_failure_of_a_dropped_work_and_still_destroys(backend, has_future):
    def body(rank):
        for group in (dist.new_group(), dist.new_group()):
            work = dist.all_reduce(torch.ones(2 + rank), group=group, async_op=True)
            if has_future:
                work.get_future().then(lambda _: None).wait()
        with pytest.raises(RuntimeError, match=r"rank 0 .*numel=2.*rank 1 .*numel=3"):
            dist.destroy_process_group()
        assert not dist.is_initialized()

    run_job(body, 2, backend)


def test_close_raises_only_what_no_call_has_raised():
    for is_seen in (False, True):
        comms = tutticcl.Communicator.create_all(2)
        requests = [comm.nonblocking.all_reduce(np.ones(4 + 2 * comm.rank)[::2]) for comm in comms]
        for comm, request in zip(comms, requests, strict=True):
            with pytest.raises(tutticcl.MismatchError):
                request.wait() if is_seen else comm.close()
            comm.close()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("comm.nonblocking.all_reduce(np.ones(1 + comm.rank))", "rank 1 called all_reduce(count 2"),
        ("time.sleep(3) if comm.rank else comm.nonblocking.all_reduce(np.ones(1))", "has not entered"),
    ],
)
def test_a_job_does_not_succeed_with_a_failure_that_nobody_saw(call, words):
    printed = run_script(f"import time, numpy as np, tutticcl; comm = tutticcl.init(); {call}", 2, status=1)
    assert words in printed.stderr


@pytest.mark.parametrize("ending", ["del root", "pass"])
def test_a_process_fails_with_the_error_of_a_communicator_that_it_never_closed(ending):
    script = (
        "import numpy as np, tutticcl; root, absent = tutticcl.Communicator.create_all(2); "
        f"root.broadcast(np.ones(1)); del absent; {ending}"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert "left without joining it" in ended.stderr


@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.parametrize("is_joined", [True, False])
def test_a_forked_worker_finishes_its_calls_or_fails(transport, is_joined, capfd):
    def work(rank):
        comm = tutticcl.Communicator.from_id(id, rank, 2, transport=transport)
        x = np.full(2 * COUNT, rank + 1)[::2]
        if rank == 0:
            comm.nonblocking.broadcast(x)
        elif is_joined:
            time.sleep(0.2)
            assert (comm.broadcast(x) == 1).all()

    id = tutticcl.create_id()
    workers = [multiprocessing.get_context("fork").Process(target=work, args=(rank,)) for rank in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert max(abs(worker.exitcode) for worker in workers) == (0 if is_joined else 1)
    assert is_joined or "broadcast" in capfd.readouterr().err


@can_hold_size
@pytest.mark.parametrize("is_received", [True, False])
def test_a_pending_combine_keeps_the_memory_of_its_output(is_received):
    def body(comm):
        with tutticcl.moe.Exchange(comm, 1, 1, COUNT, 1, "float32") as exchange:
            batch = exchange.dispatch(torch.full((1, COUNT), 3.0), torch.tensor([[0]]))
            pending = exchange.combine_send(batch.rows, batch, out=(out := torch.zeros(1, COUNT)))
            with pytest.raises(RuntimeError, match="not resizable"):
                out.untyped_storage().resize_(0)
            assert not is_received or (pending.receive() == 3).all()
        del pending
        assert out.untyped_storage().resize_(0).size() == 0

    tutticcl.spawn(body, 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_destroy_raises_the_failure_of_a_call_in_a_done_callback(backend):
    def body(rank):
        future = dist.barrier(async_op=True).get_future()
        future.add_done_callback(lambda _: dist.all_reduce(torch.ones(2 + rank)))
        with pytest.raises(tutticcl.MismatchError, match="rank 1 called all_reduce"):
            dist.destroy_process_group()

    run_job(body, 2, backend)


@on_ranks(2)
def test_destroy_does_not_repeat_that_a_peer_never_came(rank):
    if rank == 1:
        return wait_for_files("told")
    with pytest.raises(tutticcl.TimeoutError, match="rank 1"):
        dist.all_reduce(torch.ones(2), async_op=True).wait(timedelta(seconds=0.3))
    return Path("told").touch()
