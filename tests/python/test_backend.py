"""The calls of torch.distributed."""

import contextlib
import gc
import threading
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import tutticcl
import tutticcl.torch
from torch.distributed import ReduceOp
from torch.fx.experimental.proxy_tensor import make_fx
from torch_jobs import TORCH, needs_torch, on_ranks, run_job, values

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
TYPES = [
    *(torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.float16, torch.bfloat16),
    *(torch.float32, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2, torch.complex64, torch.bool),
]


def same(got, wanted):
    assert got.shape == wanted.shape
    assert got.tolist() == wanted.to(got.dtype).tolist()


def exercise(rank, dtype, rows, is_strided, async_op):
    n = dist.get_world_size()
    exact = [values(r, n * rows, 3) - 1 for r in range(n)]
    total, own = sum(exact), slice(rank * rows, (rank + 1) * rows)

    def make(x):
        return x.to(dtype).t().contiguous().t() if is_strided else x.to(dtype, copy=True)

    def call(function, *arguments, **options):
        work = function(*arguments, **options, async_op=async_op)
        assert not async_op or work.wait()

    call(dist.all_reduce, x := make(exact[rank]))
    same(x, total)
    call(dist.reduce, x := make(exact[rank]), 1)
    same(x, total if rank == 1 else exact[rank])
    call(dist.broadcast, x := make(exact[rank]), 1)
    same(x, exact[1])
    source = make(exact[rank])
    call(dist.all_gather, xs := [make(total) for _ in range(n)], source)
    same(torch.cat(xs), torch.cat(exact))
    call(dist.all_gather_into_tensor, x := make(torch.cat([total] * n)), source)
    same(x, torch.cat(exact))
    call(dist.reduce_scatter_tensor, x := make(exact[0][own]), source)
    same(x, total[own])
    call(dist.reduce_scatter, x := make(exact[0][own]), list(source.tensor_split(n)))
    same(x, total[own])
    call(dist.all_to_all_single, x := make(total), source)
    same(x, torch.cat([y[own] for y in exact]))
    call(dist.all_to_all, xs := [make(total[own]) for _ in range(n)], list(source.tensor_split(n)))
    same(torch.cat(xs), torch.cat([y[own] for y in exact]))
    xs = [make(total) for _ in range(n)]
    call(dist.gather, source, xs if rank == 1 else None, 1)
    same(torch.cat(xs), torch.cat(exact if rank == 1 else [total] * n))
    call(dist.scatter, x := make(total), [make(y) for y in exact] if rank == 1 else None, 1)
    same(x, exact[rank])
    call(dist.barrier)
    sending = dist.isend(source, (rank + 1) % n)
    sender = dist.recv(x := make(total), None)
    assert sender == (rank - 1) % n
    sending.wait()
    same(x, exact[rank - 1])
    same(source, exact[rank])


@pytest.mark.parametrize("hosts", [None, "aba"])
def test_every_call_on_every_type_and_layout(hosts):
    def body(rank):
        for dtype in TYPES:
            for rows, is_strided, async_op in [
                (2, False, False),
                (2, True, True),
                (2, True, False),
                (0, False, True),
            ]:
                exercise(rank, dtype, rows, is_strided, async_op)
        exercise(rank, torch.float32, 5001, False, True)

    run_job(body, 3, hosts=hosts)


@on_ranks(3)
def test_operators(rank):
    xs = [values(r, 7, dtype=torch.int32) for r in range(3)]
    for op, expected in [
        (ReduceOp.PRODUCT, xs[0] * xs[1] * xs[2]),
        (ReduceOp.MIN, torch.stack(xs).amin(0)),
        (ReduceOp.MAX, torch.stack(xs).amax(0)),
        (ReduceOp.BAND, xs[0] & xs[1] & xs[2]),
        (ReduceOp.BOR, xs[0] | xs[1] | xs[2]),
        (ReduceOp.BXOR, xs[0] ^ xs[1] ^ xs[2]),
    ]:
        dist.all_reduce(x := xs[rank].clone(), op)
        same(x, expected)
    dist.all_reduce(x := 3.0 * xs[rank], ReduceOp.AVG)
    same(x, sum(xs))
    for factor in (0.5, torch.tensor([0.5])):
        dist.all_reduce(x := 2.0 * xs[rank], dist._make_nccl_premul_sum(factor))
        same(x, sum(xs))


@on_ranks(3)
def test_uneven_and_aliased_calls(rank):
    parts = [values(r, 2 * r, 3) for r in range(3)]
    dist.all_gather(outputs := [torch.empty_like(part) for part in parts], parts[rank])
    same(torch.cat(outputs), torch.cat(parts))
    out = torch.empty(3 * (2 * rank), 3)
    dist.all_to_all_single(out, torch.cat(parts) + rank, [2 * rank] * 3, [0, 2, 4])
    same(out, torch.cat([parts[rank] + r for r in range(3)]))
    dist.all_to_all_single(
        x := torch.empty(3), torch.full((3,), float(rank)), *[[1, 1, 1]] * (2 * (rank == 1))
    )
    same(x, torch.arange(3))
    whole = torch.full((3, 5), float(rank))
    dist.all_gather_into_tensor(whole, whole[rank])
    same(whole[:, 4], torch.arange(3))


@pytest.mark.parametrize("async_op", [False, True])
@on_ranks(3)
def test_sparse_all_reduce(rank, async_op):
    tensors = [
        torch.sparse_coo_tensor(values(r, 2, 3 * r).long(), values(r, 3 * r, 2), (5, 6, 2)) for r in range(3)
    ]
    x, later = tensors[rank].clone(), torch.ones(2)
    work = dist.all_reduce(x, async_op=async_op)
    dist.all_reduce(later)
    if async_op:
        assert work.get_future().wait()[0].is_coalesced()
    assert x.is_coalesced()
    same(x.to_dense(), sum(tensor.to_dense() for tensor in tensors))
    same(later, torch.full((2,), 3))
    with torch.inference_mode():
        work = dist.all_reduce(inferred := torch.eye(2).to_sparse(), async_op=async_op)
        dist.barrier()
        same(inferred.to_dense(), 3 * torch.eye(2))
    with pytest.raises(RuntimeError, match="only be summed"):
        dist.all_reduce(x, ReduceOp.MAX)
    with pytest.raises(tutticcl.MismatchError, match="sparse all_reduce"):
        dist.all_reduce(torch.eye(2 + rank).to_sparse())


@on_ranks(3)
def test_batched_messages_in_any_order(rank):
    inboxes = {(peer, tag): torch.empty(200_001) for peer in range(3) if peer != rank for tag in (0, 1)}
    sends = [dist.P2POp(dist.isend, values(rank + 3 * tag, 200_001), peer, tag=tag) for peer, tag in inboxes]
    receives = [dist.P2POp(dist.irecv, x, peer, tag=tag) for (peer, tag), x in reversed(inboxes.items())]
    works = dist.batch_isend_irecv(sends + receives)
    torch.futures.wait_all([work.get_future() for work in works])
    for (peer, tag), x in inboxes.items():
        assert torch.equal(x, values(peer + 3 * tag, 200_001))


@on_ranks(3)
def test_objects(rank):
    dist.all_gather_object(gathered := [None] * 3, "x" * rank)
    assert gathered == ["", "x", "xx"]
    dist.broadcast_object_list(objects := [rank, {rank}], 2)
    assert objects == [2, {2}]
    dist.scatter_object_list(received := [None], gathered, 1)
    assert received == ["x" * rank]
    dist.gather_object(-rank, gathered if rank == 0 else None)
    assert rank != 0 or gathered == [0, -1, -2]
    if rank < 2:
        (dist.recv_object_list if rank else dist.send_object_list)(objects := [[rank] * 9], 1 - rank)
        assert objects == [[0] * 9]


@on_ranks(4)
def test_subgroups(rank):
    halves = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    dist.all_reduce(x := torch.tensor(rank), group=halves[rank % 2])
    assert x == 2 + 2 * (rank % 2)
    dist.broadcast(x := torch.tensor(rank), 2 + rank % 2, halves[rank % 2])
    assert x == 2 + rank % 2
    dist.destroy_process_group(halves[rank % 2])
    gloo = dist.new_group(backend="gloo")
    for group in (gloo, None):
        dist.all_reduce(x, group=group)
    assert x == 40


@pytest.mark.parametrize("device", [None, torch.device("cpu")])
@on_ranks(3)
def test_coalescing(rank, device):
    xs = [values(rank, count) for count in (3, 200_001)]
    with dist._coalescing_manager(device=device, async_ops=True) as manager:
        for x in xs:
            dist.all_reduce(x)
    manager.wait()
    for x in xs:
        assert torch.equal(x, sum(values(r, len(x)) for r in range(3)))


@on_ranks(2)
def test_shortcuts_of_the_group(rank):
    group, x = dist.group.WORLD, torch.tensor([rank + 1])
    group.allreduce(x).wait()
    group.allreduce(x, ReduceOp.PRODUCT).wait()
    group.reduce(x, root=1, op=ReduceOp.SUM, timeout=timedelta(seconds=60)).wait()
    group.allgather(both := [torch.tensor([0]), torch.tensor([0])], x).wait()
    group.broadcast(x, 1).wait()
    group.monitored_barrier(timedelta(seconds=60), wait_all_ranks=True)
    assert [*both, x] == [9, 18, 18]
    assert (group.name(), group.rank(), group.size()) == ("tutti", rank, 2)
    with pytest.raises(RuntimeError, match="coalesced"):
        group.allreduce([x, x])
    with pytest.raises(RuntimeError, match="cpu:tutti,cuda:nccl"):
        dist.all_reduce(torch.ones(1, device="meta"))


@on_ranks(2)
def test_futures_complete_with_nobody_waiting(rank):
    finished, order = threading.Event(), []
    for index in range(20):
        work = dist.all_reduce(torch.full((50_001,), index), async_op=True)
        last = work.get_future().then(lambda future: order.append(int(future.value()[0][-1])))
    last.then(lambda _: finished.set())
    assert finished.wait(60)
    assert order == list(range(0, 40, 2))
    assert work.is_completed()
    assert work.is_success()


@on_ranks(3)
def test_collectives_in_callbacks_have_one_order_on_all_ranks(rank):
    def again(future):
        return dist.all_reduce(future.value()[0][1:].clone(), async_op=True).get_future().wait()

    futures = []
    for index in range(100):
        future = dist.all_reduce(torch.ones(index + 3), async_op=True).get_future()
        if index % 3 == rank:
            future.wait()
        futures.append(future.then(again).then(again))
    assert [future.wait()[0].tolist() for future in futures] == [[27] * (index + 1) for index in range(100)]


@on_ranks(2)
def test_a_callback_takes_its_turn_where_it_is_attached(rank):
    """The first future is pending on one rank and complete on the other when the second call is made."""
    first, second, third = torch.ones(1), torch.ones(1), torch.full((1,), 100.0)
    threading.Event().wait(0.2 * rank)
    future = dist.all_reduce(first, async_op=True).get_future()
    if rank == 1:
        future.wait()
    work = dist.all_reduce(second, async_op=True)
    future.add_done_callback(lambda _: dist.all_reduce(third))
    dist.barrier()
    assert work.wait()
    assert (first, second, third) == (2, 2, 200)


@on_ranks(2)
def test_dispatch_modes_see_collectives(rank):
    def summed(x):
        dist.all_reduce(y := x + 1)
        dist.broadcast(z := y * rank, 1)
        return z

    if TORCH < (2, 14):
        with pytest.raises(RuntimeError, match=r"needs torch 2\.14"):
            make_fx(summed)(torch.ones(1))
    else:
        assert make_fx(summed)(torch.ones(1))(torch.tensor([5.0])) == 12


def test_destroy_and_init_again_on_one_store(tmp_path):
    def resources():
        gc.collect()
        return threading.active_count(), Path("/proc/self/maps").read_text().count("memfd:tutti")

    def body(comm):
        store, before = dist.FileStore(str(tmp_path / "store"), 3), resources()
        for attempt in range(10):
            dist.init_process_group("tutti", store=store, rank=comm.rank, world_size=3)
            x = torch.tensor(attempt)
            dist.all_reduce(x, group=dist.new_group(), async_op=True).get_future().wait()
            assert x == 3 * attempt
            dist.destroy_process_group()
        assert resources() == before

    tutticcl.spawn(body, 3)


def test_a_crashed_attempt_leaves_nothing_that_misleads_the_next(tmp_path):
    def body(comm):
        store = dist.FileStore(str(tmp_path / "store"), 3)
        if comm.rank < 2:
            with pytest.raises(TimeoutError, match=r"ranks? .*\d of 3 did not join"):
                tutticcl.torch.ProcessGroup(store, comm.rank, 3, timedelta(seconds=0.2))
        comm.barrier()
        threading.Event().wait(0.2 * (comm.rank == 0))
        group = tutticcl.torch.ProcessGroup(store, comm.rank, 3, options={"algorithm": "ring"})
        return int(group.allreduce(torch.tensor(1)).result()[0])

    assert tutticcl.spawn(body, 3) == [3] * 3


@needs_torch(2, 14)
@on_ranks(2)
def test_operators_that_go_round_the_groups_methods(rank):
    out = torch.empty(2)
    torch.ops._c10d_functional.all_gather_into_tensor_out(
        torch.tensor([rank + 1.0]), 2, dist.group.WORLD.group_name, out=out
    )
    assert torch.ops._c10d_functional.wait_tensor(out).tolist() == [1, 2]
    torch.ops.c10d.broadcast_([out.add_(rank)], dist.group.WORLD.boxed(), 1, 0, False, -1)[1].wait()
    assert out.tolist() == [2, 3]
    dist.monitored_barrier()


def test_a_group_shared_with_another_backend():
    def body(rank):
        gc.collect()
        group = dist.group.WORLD
        assert group._get_backend(torch.device("cpu")).name() == "tutti"
        assert isinstance(group._get_backend(torch.device("cuda")), dist.ProcessGroupGloo)
        for async_op in (False, True):
            exercise(rank, torch.int16, 2, True, async_op)
        dist.monitored_barrier()

    refusal = pytest.raises(RuntimeError, match=r"only from torch 2\.14")
    with refusal if TORCH < (2, 14) else contextlib.nullcontext():
        run_job(body, 3, "cpu:tutti,cuda:gloo")
