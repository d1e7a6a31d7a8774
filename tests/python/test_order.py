"""Calls take effect in the order of their issue, whatever the layout of their arrays."""

import contextlib
import threading
import time

import numpy as np
import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch_jobs import BACKENDS, on_ranks, run_job

LAYOUTS = {
    "contiguous": lambda x: x[:5],
    "strided": lambda x: x[::2],
    "reversed": lambda x: x[4::-1],
}


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("way", ["nonblocking", "then blocking", "group", "then group"])
def test_sums_of_overlapping_views_see_each_other(way):
    views = [LAYOUTS[name] for name in ("strided", "contiguous", "reversed", "strided", "strided")]
    comms = tutticcl.Communicator.create_all(3)
    arrays = [np.arange(9) * 10**comm.rank for comm in comms]
    wanted = [array.copy() for array in arrays]
    for view in views:
        total = sum(view(array) for array in wanted)
        for array in wanted:
            view(array)[:] = total

    def body(comm):
        time.sleep(0.05 * comm.rank)
        early = {"nonblocking": 5, "then blocking": 2, "group": 0, "then group": 2}[way]
        requests = [comm.nonblocking.all_reduce(view(arrays[comm.rank])) for view in views[:early]]
        with tutticcl.Group() if "group" in way else contextlib.nullcontext():
            for view in views[early:]:
                comm.all_reduce(view(arrays[comm.rank]))
        for request in reversed(requests):
            request.wait()

    threads = [threading.Thread(target=body, args=(comm,)) for comm in comms]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert np.array_equal(arrays, wanted)


def test_an_input_that_overlaps_its_output_is_copied_in_its_turn():
    comms = tutticcl.Communicator.create_all(2)
    arrays = [np.arange(4.0), 10 * np.arange(4.0)]
    for comm, x in zip(comms, arrays, strict=True):
        comm.nonblocking.all_reduce(x)
        last = comm.nonblocking.all_reduce(x[:3], x[1:])
    assert last.wait().tolist() == [0, 22, 44]


def test_conjugate_and_negative_views_keep_their_order():
    comms = tutticcl.Communicator.create_all(2)
    tensors = [torch.tensor([1 + 2j]), torch.tensor([10 + 20j])]
    for comm, z in zip(comms, tensors, strict=True):
        for view in (z, z.conj(), z.conj().imag, z):
            last = comm.nonblocking.all_reduce(view)
    assert last.wait().tolist() == [44 + 176j]


def test_strided_outputs_are_written_with_nobody_waiting():
    first, second = tutticcl.Communicator.create_all(2)
    total, inbox = np.ones(6), np.zeros(6)
    first.nonblocking.all_reduce(total[::2])
    first.nonblocking.recv(inbox[::2], 1)
    second.send(second.all_reduce(np.arange(3.0)), 0)
    eventually(lambda: total[::2].tolist() == inbox[::2].tolist() == [1, 2, 3])


@pytest.mark.parametrize("later", LAYOUTS)
def test_the_later_message_into_the_same_memory_stays(later):
    first, second = tutticcl.Communicator.create_all(2)
    inbox, wanted = np.zeros(9), np.zeros(9)
    requests = [first.nonblocking.recv(LAYOUTS[name](inbox), 1) for name in ("strided", later)]
    for value, name in enumerate(("strided", later), 1):
        second.send(np.full(5, float(value)), 0)
        LAYOUTS[name](wanted)[:] = value
    for request in reversed(requests):
        request.wait()
    assert inbox.tolist() == wanted.tolist()


@pytest.mark.parametrize("make", [np.zeros, torch.zeros])
def test_outputs_that_share_memory_are_refused_in_any_layout(make):
    comms = tutticcl.Communicator.create_all(2)
    x = make(12)
    for outputs in ([x[:3], x[2:5]], [x[:6:2], x[4:10:2]], [x[:3], x[2:8:2]]):
        with pytest.raises(tutticcl.InvalidArgumentError, match="blocks 0 and 1 overlap"):
            comms[0].nonblocking.all_gather(make(3), outputs)
    windows = (
        x.unfold(0, 3, 2) if make is torch.zeros else np.lib.stride_tricks.as_strided(x, (5, 3), (16, 8))
    )
    with pytest.raises(tutticcl.InvalidArgumentError, match="share memory"):
        comms[0].nonblocking.all_reduce(windows)
    with tutticcl.Group():
        comms[0].all_gather(make(3) + 1, [x[:6:2], x[1:6:2]])
        comms[1].all_gather(make(3) + 2, [make(3), make(3)])
    assert x[:6].tolist() == [1, 2] * 3


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_callback_keeps_its_place_whatever_its_future(backend):
    def body(rank):
        other = dist.new_group()

        def summed(group=None):
            return dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future()

        def message():
            return (dist.isend if rank else dist.irecv)(torch.ones(1), 1 - rank).get_future()

        for make in (
            summed,
            message,
            lambda: summed(other),
            lambda: torch.futures.collect_all([summed(), summed()]),
            lambda: torch.futures.collect_all([summed(), summed(other).then(lambda _: None)]),
        ):
            first, second = torch.full([3], rank + 1), torch.full([3], 100 * (rank + 1))
            dist.barrier()
            time.sleep(0.1 * rank)
            future = make()
            if rank == 1:
                future.wait()
            future = future.then(lambda _, x=first: dist.all_reduce(x))
            dist.all_reduce(second)
            future.wait()
            assert (first[0], second[0]) == (3, 300)

    run_job(body, 2, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_power_sgd_gives_all_ranks_one_gradient(backend):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(33, 35))
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        for step in range(6):
            model.zero_grad()
            time.sleep(0.02 * (step % 3 == rank))
            model(torch.full([33], rank + 1.0)).sum().backward()
        torch.testing.assert_close(model.module.weight.grad, torch.full([35, 33], 2.0))

    run_job(body, 3, backend)


def test_a_callback_on_an_early_receive_holds_up_no_collective_for_long(monkeypatch):
    monkeypatch.setattr("tutticcl.torch._backend.callback_order._PATIENCE_SECONDS", 0.05)

    def body(rank):
        inbox = torch.zeros(1)
        if rank == 0:
            future = dist.irecv(inbox, 1).get_future().then(lambda _: inbox.item())
        dist.barrier()
        if rank == 1:
            dist.send(torch.tensor([7.0]), 0)
        else:
            assert future.wait() == 7

    run_job(body, 2)


def test_a_callback_that_has_been_overtaken_fails_and_mixes_nothing(monkeypatch):
    monkeypatch.setattr("tutticcl.torch._backend.callback_order._PATIENCE_SECONDS", 0.05)

    def body(rank):
        if rank == 0:
            future = dist.irecv(torch.zeros(1), 1).get_future().then(lambda _: dist.barrier())
        dist.barrier()
        if rank == 1:
            return dist.send(torch.ones(1), 0)
        with pytest.raises(RuntimeError, match="had gone on with later collectives"):
            future.wait()
        return None

    run_job(body, 2)


@pytest.mark.parametrize("is_late", [False, True])
@on_ranks(2)
def test_a_callback_on_an_awaited_call_runs_inside_then(rank, is_late):
    time.sleep(0.1 * rank * is_late)
    work, x = dist.all_reduce(torch.ones(1), async_op=True), torch.tensor([rank + 1])
    work.wait()
    assert (
        work.get_future().then(lambda _: (dist.all_reduce(x), threading.get_ident())).value()[1]
        == threading.get_ident()
    )
    assert x == 3


@on_ranks(2)
def test_it_does_so_while_a_callback_of_another_group_is_pending(rank):
    other, may_end = dist.new_group(), threading.Event()
    pending = dist.all_reduce(torch.ones(1), group=other, async_op=True).get_future()
    work = dist.all_reduce(torch.ones(1), async_op=True)
    pending = pending.then(lambda _: may_end.wait(30))
    work.wait()
    is_done = work.get_future().then(lambda _: None).done()
    may_end.set()
    assert (is_done, pending.wait()) == (True, True)
