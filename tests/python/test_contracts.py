"""What torch expects of a backend: autograd, tracing, works, its variables for debugging, and timeouts."""

import time
import warnings
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import tutticcl
import tutticcl.torch.moe
import tutticcl_entry.backend
from torch.fx.experimental.proxy_tensor import make_fx
from torch_jobs import BACKENDS, needs_jit_trace, needs_torch, on_ranks, run_job, wait_for_files

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
each_backend = pytest.mark.parametrize("backend", BACKENDS)


def writers(rank, **options):
    """For two ranks: calls that write their argument, which has two elements."""
    one, two = torch.ones(1), torch.ones(2)

    def receive(x):
        sending = dist.isend(two, 1 - rank)
        dist.recv(x, 1 - rank)
        return sending

    def both_ways(call):
        return lambda x: [call(x if root == 1 - rank else two.clone(), root) for root in range(2)][1 - rank]

    return [
        lambda x: dist.all_reduce(x, **options),
        lambda x: dist.group.WORLD.allreduce_coalesced([x]),
        lambda x: dist.all_gather_into_tensor(x, one, **options),
        lambda x: dist.all_gather([x[:1], x[1:]], one, **options),
        lambda x: dist.reduce_scatter_tensor(x, torch.ones(4), **options),
        lambda x: dist.all_to_all_single(x, two, **options),
        lambda x: dist.scatter(x, [two, two] if rank == 0 else None, 0, **options),
        both_ways(lambda x, root: dist.broadcast(x, root)),
        both_ways(lambda x, root: dist.reduce(x, 1 - root)),
        receive,
    ]


def finish(work):
    return work is None or work.wait()


@each_backend
@pytest.mark.parametrize("async_op", [False, True])
def test_autograd_sees_every_write(backend, async_op):
    def body(rank):
        for write in writers(rank, async_op=async_op):
            for x in (torch.ones(2), torch.ones(2), torch.ones(4)[::2]):
                loss = (torch.ones(2, requires_grad=True) * x).sum()
                finish(write(x))
                with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                    loss.backward()
            y = torch.ones(4, requires_grad=True) * 2
            finish(write(y[:2]))
            with pytest.warns(UserWarning, match="backprop"):
                y.sum().backward()
            with torch.inference_mode():
                finish(write(torch.ones(2)))
        weight = torch.ones(2, requires_grad=True)
        for call in (dist.broadcast, dist.reduce):
            call(y := weight * 2, 0)
            with pytest.warns(UserWarning, match="backprop"):
                y.sum().backward()
        dist.reduce_scatter_tensor(out := torch.ones(1), weight * 2)
        with pytest.warns(UserWarning, match="backprop"):
            (out * weight).sum().backward()

    run_job(body, 2, backend)


@on_ranks(2)
def test_autograd_is_silent_where_nothing_is_lost(rank):
    warnings.simplefilter("error", UserWarning)
    weight = torch.ones(2, requires_grad=True)
    with torch.no_grad():
        dist.broadcast(weight, 0)
    (dist.recv if rank else dist.send)(weight, 1 - rank)
    loss = (weight * weight).sum()
    dist.all_gather(copies := [torch.empty(2), torch.empty(2)], weight)
    loss.backward()
    assert not copies[0].requires_grad
    assert weight.grad.tolist() == [2, 2]


@needs_jit_trace
@each_backend
def test_a_jit_trace_refuses_every_call(backend):
    def body(rank):
        for call in [*writers(rank), lambda x: dist.barrier()]:
            with pytest.raises(RuntimeError, match=r"trace|unsupported input"):
                torch.jit.trace(lambda x, call=call: (call(x), x + 1)[1], torch.ones(2), check_trace=False)

    run_job(body, 2, backend)


@needs_torch(2, 14)
@on_ranks(2)
def test_a_graph_holds_a_barrier(rank):
    assert "c10d.barrier" in make_fx(lambda x: (dist.barrier(), x + 1)[1])(torch.ones(1)).code


@on_ranks(1)
def test_the_packages_own_calls_keep_the_same_contracts(rank):
    [comm] = tutticcl.Communicator.create_all(1)
    x = comm.all_reduce(torch.ones(2))
    loss = (torch.ones(2, requires_grad=True) * x).sum()
    comm.nonblocking.all_reduce(x).wait()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.warns(UserWarning, match="backprop"):
        comm.all_reduce(torch.ones(2, requires_grad=True) * 2).sum().backward()
    for trace in filter(None, [getattr(torch.jit, "trace", None), lambda function, x: make_fx(function)(x)]):
        with pytest.raises(tutticcl.UnsupportedError, match="trace"):
            trace(lambda x: comm.all_reduce(x + 1), torch.ones(2))


@each_backend
def test_wait_tensor_waits_for_eager_calls_and_wait_leaves_none_behind(backend):
    def body(rank):
        with functional.allow_inflight_collective_as_graph_input_ctx():
            for x in (torch.ones(2), torch.ones(4)[::2]):
                time.sleep(0.05 * rank)
                dist.all_reduce(x, async_op=True)
                assert torch.ops._c10d_functional.wait_tensor(x).tolist() == [2, 2]
            time.sleep(0.05 * rank)
            (dist.isend if rank else dist.irecv)(x := torch.tensor([rank]), 1 - rank)
            assert torch.ops._c10d_functional.wait_tensor(x) == 1
            dist.all_reduce(x, async_op=True).wait()
            dist.all_gather([torch.ones(1), torch.ones(1)], torch.ones(1))
        assert torch._C._distributed_c10d._get_work_registry_size() == 0

    run_job(body, 2, backend)


@each_backend
def test_a_work_reports_its_end_and_its_failure_in_every_way(backend):
    def body(rank):
        if rank == 1:
            wait_for_files("asked")
        work = dist.all_reduce(x := torch.ones(2), async_op=True)
        future = work.get_future()
        if rank == 0:
            assert not work.is_completed()
            assert work.exception() is None
            Path("asked").touch()
        while not work.is_completed():
            time.sleep(0.001)
        assert future.done()
        assert work.is_success()
        assert work.result()[0].tolist() == x.tolist() == [2, 2]
        assert (dist.recv(x) == 1) if rank == 0 else dist.send(x, 0) is None

        work = dist.all_reduce(torch.ones(2 + rank), async_op=True)
        chained = work.get_future().then(lambda future: future.value())
        for ask in (chained.wait, work.wait, work.result, work.get_future().wait):
            with pytest.raises(RuntimeError, match="numel=3"):
                ask()
        assert work.is_completed()
        assert not work.is_success()
        assert isinstance(work.exception(), tutticcl.MismatchError)

    run_job(body, 2, backend)


@needs_torch(2, 14)
@on_ranks(2, backend="cpu:tutti,cuda:gloo")
def test_the_works_of_other_backends_stay_as_they_are(rank):
    class Foreign(dist.Work):
        pass

    gloo = dist.new_group(backend="gloo")
    work = dist.all_reduce(x := torch.ones(1), group=gloo, async_op=True)
    assert work.get_future().wait()[0] == 2
    message = (dist.isend if rank else dist.irecv)(x, 1 - rank, gloo)
    assert message.wait()
    assert message.is_completed()
    dist.all_gather_into_tensor(both := torch.empty(2), torch._neg_view(x), gloo)
    assert both.tolist() == [-2, -2]
    with pytest.raises(RuntimeError, match="not implemented"):
        Foreign().get_future()


@pytest.fixture
def _detail():
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    yield
    dist.set_debug_level(dist.DebugLevel.OFF)


@each_backend
@pytest.mark.usefixtures("_detail")
def test_ddp_trains_under_debug_detail(backend):
    def body(rank):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        model(torch.tensor([rank, 3.0 * rank])).backward()
        assert model.module.weight.grad.tolist() == [[0.5, 1.5]]

    run_job(body, 2, backend)


@each_backend
@pytest.mark.usefixtures("_detail")
def test_debug_detail_compares_shapes(backend):
    def body(rank):
        def odd():
            return torch.ones((3, 2) if rank == 1 else (2, 3))

        for call in (
            lambda: dist.all_reduce(odd(), async_op=True),
            lambda: dist.broadcast(odd(), 2),
            lambda: dist.reduce(odd().t(), 0),
            lambda: dist.all_gather([odd(), odd(), odd()], odd()),
            lambda: dist.reduce_scatter(odd(), [odd(), odd(), odd()]),
            lambda: dist.scatter(odd(), [odd(), odd(), odd()] if rank == 0 else None),
            lambda: dist.group.WORLD.allreduce_coalesced([torch.ones(1), odd()]),
        ):
            with pytest.raises(
                RuntimeError, match=r"(?=.*shape \[2, 3\])(?=.*shape \[3, 2\]).*rank 1 called"
            ):
                call()
        dist.all_gather(parts := [torch.empty(r) for r in range(3)], torch.ones(rank))
        dist.all_to_all_single(torch.empty(3 * rank), torch.cat(parts), [rank] * 3, [0, 1, 2])
        dist.gather_object("x" * rank, [None] * 3 if rank == 0 else None)
        first, second = torch.ones(1), torch.ones(2)
        future = dist.barrier(async_op=True).get_future()
        future = future.then(lambda _: (time.sleep(0.05 * rank), dist.all_reduce(first)))
        dist.all_reduce(second)
        dist.group.WORLD.monitored_barrier(timedelta(seconds=60))
        assert torch.cat([first, second]).tolist() == [3] * 3

    run_job(body, 3, backend)


@pytest.mark.usefixtures("_detail")
def test_the_variables_also_hold_in_place_of_gloo(monkeypatch):
    for name, value in [("REPLACE_GLOO", "1"), ("CONNECT_TIMEOUT", "60")]:
        monkeypatch.setenv(f"TUTTI_{name}", value)
    monkeypatch.setenv("TORCH_DIST_NAN_CHECK", "1")

    def body(comm):
        tutticcl_entry.backend.register()
        dist.init_process_group("gloo", "file://" + str(Path("store").absolute()), None, 2, comm.rank)
        with pytest.raises(tutticcl.MismatchError, match="shape"):
            dist.all_reduce(torch.ones((2, 3) if comm.rank else (3, 2)))
        with pytest.raises(tutticcl.InvalidArgumentError, match="NaN"):
            dist.all_reduce(torch.tensor(torch.nan))
        monkeypatch.setenv("TUTTI_TIMEOUT", "0.2")
        group = dist.new_group()
        if comm.rank == 0:
            with pytest.raises(tutticcl.TimeoutError, match="rank 1"):
                dist.barrier(group)
        comm.barrier()

    tutticcl.spawn(body, 2)


@each_backend
def test_the_nan_check_looks_at_inputs_only(backend, monkeypatch):
    monkeypatch.setenv("TORCH_DIST_NAN_CHECK", "1")

    def body(rank):
        def bad():
            return torch.tensor([1, 0, torch.nan, 0])[::2]

        for call in (
            lambda: dist.all_reduce(bad().contiguous()),
            lambda: dist.all_reduce(bad(), async_op=True),
            lambda: dist.all_gather_into_tensor(torch.ones(4), bad()),
            lambda: dist.reduce_scatter(torch.ones(2), [torch.ones(2), bad()]),
            lambda: dist.all_to_all_single(torch.ones(2), bad()),
            lambda: dist.broadcast(bad(), rank),
            lambda: dist.send(bad(), 1 - rank),
        ):
            with pytest.raises(RuntimeError, match="NaN"):
                call()
        dist.all_gather_into_tensor(x := bad(), torch.ones(1))
        dist.broadcast(y := bad() if rank else x, 0)
        assert y.tolist() == [1, 1]

    run_job(body, 2, backend)


@each_backend
def test_the_variable_sets_the_timeout_unless_the_caller_does(backend, monkeypatch):
    monkeypatch.setenv("TUTTI_CONNECT_TIMEOUT", "60")

    def body(rank):
        monkeypatch.setenv("TUTTI_TIMEOUT", "0.2")
        hasty = [dist.new_group(), dist.new_group()]
        patient = dist.new_group(timeout=timedelta(minutes=30))
        if rank == 0:
            with pytest.raises(RuntimeError, match=r"rank 1 .* has not entered"):
                dist.barrier(hasty[0])
            with pytest.raises(RuntimeError, match=r"rank 1 .* has not entered"):
                hasty[1].monitored_barrier(dist.default_pg_timeout)
            Path("failed").touch()
        else:
            wait_for_files("failed")
            time.sleep(0.4)
            for group in hasty:
                group.abort()
        dist.barrier(patient)

    run_job(body, 2, backend)


@each_backend
def test_the_experts_communicator_takes_its_groups_timeout(backend, monkeypatch):
    def body(rank):
        group = dist.new_group()
        group.set_timeout(timedelta(seconds=1))
        dist.barrier()
        comm = tutticcl.torch.moe.communicator(group)
        if rank == 0:
            with pytest.raises(tutticcl.TimeoutError, match="waited 1 s"):
                comm.barrier()
        dist.barrier()

    monkeypatch.setenv("TUTTI_TIMEOUT", "20")
    run_job(body, 2, backend)


@each_backend
def test_callbacks_of_early_receives_do_not_use_up_the_timeout(backend):
    def body(rank):
        futures = [
            dist.irecv(torch.zeros(1), 1).get_future().then(lambda done: done.value()[0].item())
            for _ in range(0 if rank else 5)
        ]
        dist.barrier()
        for value in range(5 * rank):
            dist.send(torch.tensor([value + 0.5]), 0)
        return [future.wait() for future in futures]

    assert run_job(body, 2, backend, timeout=1.8)[0] == [0.5, 1.5, 2.5, 3.5, 4.5]


@each_backend
@pytest.mark.parametrize("has_callback", [False, True])
def test_a_timeout_holds_behind_pending_calls(backend, has_callback):
    def body(rank):
        if rank == 1:
            wait_for_files("failed")
            return dist.group.WORLD.abort()
        work = dist.all_reduce(torch.ones(4)[::2], async_op=True)
        if has_callback:
            work.get_future().then(lambda _: None)
        time.sleep(0.4)
        start = time.monotonic()
        with pytest.raises(RuntimeError, match=r"rank 1 .* has not entered"):
            dist.group.WORLD.monitored_barrier(timedelta(seconds=0.3))
        assert 0.3 <= time.monotonic() - start < 10
        return Path("failed").touch()

    run_job(body, 2, backend)


@on_ranks(2, timeout=0.3)
def test_the_future_of_a_receive_runs_its_timeout_only_while_it_is_awaited(rank):
    if rank == 1:
        time.sleep(0.8)
        dist.send(torch.ones(1), 0)
        wait_for_files("failed")
        return dist.group.WORLD.abort()
    future = dist.irecv(torch.zeros(2)[::2], 1).get_future()
    while not future.done():
        time.sleep(0.01)
    assert future.value()[0] == 1
    with pytest.raises(RuntimeError, match="rank 1"):
        torch.futures.wait_all([dist.irecv(torch.zeros(1), 1).get_future()])
    return Path("failed").touch()
