"""The native way through the torch backend, its meeting with the general one, and its buffers."""

import gc
import signal
import threading
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch_jobs import BACKENDS, needs_torch, on_ranks, run_job, values, wait_for_files
from tutticcl.torch._backend.callback_order import TURNS

RANKS = 3


def sum_of(*shape):
    return sum(values(rank, *shape) for rank in range(RANKS))


def every_call(rank, make, **how):
    """Yields each call's work, its outputs, and what they must hold."""
    everyone, others = range(RANKS), [values(peer, 2, 5) for peer in range(RANKS)]

    def own(*shape):
        return make(values(rank, *shape))

    def empty(*shape):
        return make(torch.zeros(shape))

    def part(peer):
        return values(peer, 6, 5)[2 * rank : 2 * rank + 2]

    x = own(2, 5)
    yield dist.all_reduce(x, dist.ReduceOp.MAX, **how), [x], [torch.stack(others).amax(0)]
    x = own(2, 5)
    yield dist.reduce(x, 1, **how), [x], [sum_of(2, 5) if rank == 1 else others[rank]]
    x = own(2, 5)
    yield dist.broadcast(x, 2, **how), [x], [others[2]]
    x = empty(6, 5)
    yield dist.all_gather_into_tensor(x, own(2, 5), **how), [x], [torch.cat(others)]
    xs = [empty(2, 5) for _ in everyone]
    yield dist.all_gather(xs, own(2, 5), **how), xs, others
    xs = [empty(2, 5) for _ in everyone] if rank == 1 else None
    yield dist.gather(own(2, 5), xs, 1, **how), xs or [], others if xs else []
    x = empty(2, 5)
    yield (
        dist.scatter(x, [make(each) for each in others] if rank == 0 else None, 0, **how),
        [x],
        [others[rank]],
    )
    x = empty(2, 5)
    yield dist.reduce_scatter_tensor(x, own(6, 5), **how), [x], [sum(map(part, everyone))]
    x, parts = empty(2, 5), [make(each) for each in values(rank, 6, 5).chunk(RANKS)]
    yield dist.reduce_scatter(x, parts, **how), [x], [sum(map(part, everyone))]
    xs = [empty(2, 5) for _ in everyone]
    yield dist.all_to_all(xs, parts, **how), xs, list(map(part, everyone))
    x = empty(6, 5)
    yield dist.all_to_all_single(x, own(6, 5), **how), [x], [torch.cat(list(map(part, everyone)))]
    x, first = empty(RANKS * (rank + 1), 5), rank * (rank + 1) // 2
    wanted = torch.cat([values(peer, 6, 5)[first : first + rank + 1] for peer in everyone])
    yield dist.all_to_all_single(x, own(6, 5), [rank + 1] * RANKS, [1, 2, 3], **how), [x], [wanted]
    yield dist.barrier(**how), [], []


def strided(tensor):
    return torch.empty(*tensor.shape, 2)[..., 0].copy_(tensor)


def count_python_calls():
    """Returns a list that gets an entry for each collective that the native code leaves to Python."""
    issuer, left = dist.group.WORLD._get_backend(torch.device("cpu"))._issuer, []
    general = issuer.collective
    issuer.collective = lambda *arguments: (left.append(None), general(*arguments))[1]
    return left


@needs_torch(2, 14)
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("way", ["blocking", "async", "late peer"])
def test_ranks_may_take_different_ways(backend, way):
    def body(rank):
        dist.all_reduce(torch.ones(1), async_op=True).wait()
        left, started = count_python_calls(), []
        if way == "late peer" and rank == 1:
            time.sleep(0.2)
        for call in every_call(rank, strided if rank == 2 else torch.clone, async_op=way != "blocking"):
            started.append(call)
            # The inputs have no other holder.
            gc.collect(0)
            if way == "async":
                call[0].wait()
        for work, outputs, wanted in started:
            if way != "blocking":
                work.get_future().wait()
            torch.testing.assert_close(outputs, wanted, rtol=0, atol=0)
        return len(started) - len(left), len(started)

    (first, calls), (second, _), (third, _) = run_job(body, RANKS, backend)
    assert first == second == calls
    assert third <= 1


@on_ranks(2)
def test_a_call_that_has_ended_tells_its_result(rank):
    x, message = values(rank, 3), torch.zeros(3)
    for turn in range(3):
        dist.barrier()
        if rank == 1:
            works = dist.isend(x, 0, tag=4), dist.all_reduce(x.clone(), async_op=True)
            Path(f"sent{turn}").touch()
            assert all(work.wait() for work in works)
            continue
        wait_for_files(f"sent{turn}")
        received, summed = dist.irecv(message, tag=4), dist.all_reduce(x.clone(), async_op=True)
        assert summed.wait()
        assert torch.equal(summed.result()[0], values(0, 3) + values(1, 3))
        assert received.wait()
        assert received._source_rank() == 1
        assert torch.equal(received.get_future().wait()[0], values(1, 3))
        with pytest.raises(tutticcl.UnsupportedError, match="only a receive"):
            summed._source_rank()


def ended_future():
    future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
    future.wait()
    while TURNS or dist.group.WORLD._issuer.worker.unfinished:
        time.sleep(0.001)
    return future


@on_ranks(2)
def test_only_a_callback_that_has_never_communicated_runs_where_it_is_attached(rank):
    own, other, actions = threading.get_ident(), dist.new_group(), []

    def callback(_):
        while actions:
            actions.pop()()
        return threading.get_ident() == own, torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")

    def runs_inline(function):
        is_inline, *state = ended_future().then(function).wait()
        assert state == [True, False]
        return is_inline

    assert [runs_inline(callback), runs_inline(callback)] == [False, True]
    with torch.no_grad():
        assert runs_inline(callback)
        assert not torch.is_grad_enabled()
    with torch.autocast("cpu"):
        assert not runs_inline(callback)
    actions.append(lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        runs_inline(callback)
    actions.append(lambda: dist.all_reduce(torch.ones(1), group=other))
    assert [runs_inline(callback), runs_inline(callback)] == [True, False]


@on_ranks(2, timeout=10)
def test_a_callback_may_wait_for_a_message_that_is_sent_after_it_is_attached(rank):
    for turn in range(4):
        incoming = torch.zeros(3)
        received = ended_future().then(lambda _, into=incoming: dist.recv(into, 1 - rank))
        dist.send(values(rank + turn, 3), 1 - rank)
        received.wait()
        assert torch.equal(incoming, values(1 - rank + turn, 3))


@on_ranks(2)
def test_pending_futures_share_their_threads(rank):
    if rank == 1:
        wait_for_files("counted")
    futures = [dist.all_reduce(torch.ones(3), async_op=True).get_future() for _ in range(50)]
    for tag in range(50):
        futures.append(
            (dist.isend if rank else dist.irecv)(torch.full([3], 2.0), 1 - rank, tag=tag).get_future()
        )
    futures = [future.then(lambda done: done.value()[0].sum().item()) for future in futures]
    if rank == 0:
        threads = threading.active_count()
        Path("counted").touch()
        assert threads <= 5
    assert [future.wait() for future in futures] == [6] * 100


@on_ranks(2)
def test_the_group_allocates_memory_that_peers_can_read(rank):
    group, count = dist.group.WORLD, 100_003
    assert group.supports_tensor_alloc(torch.device("cpu"))

    def allocate(size):
        return group.allocate_tensor(size, dtype=torch.int32, device=torch.device("cpu"))

    x, other = allocate(count), allocate(count)
    address, view = x.data_ptr(), x[5:].fill_(rank + 1)
    group.communicator.register(x[:10]).close()
    del x
    assert address not in (other.data_ptr(), allocate(count).data_ptr())
    dist.all_reduce(view)
    assert view.eq(3).all()
    del view
    assert allocate(count - 9).data_ptr() == address

    before = len(list(Path("/proc/self/fd").iterdir()))
    many = [allocate(count).fill_(number) for number in range(200)]
    assert [int(each[-1]) for each in many] == list(range(200))
    assert len(list(Path("/proc/self/fd").iterdir())) <= before + 128
    with pytest.raises(tutticcl.UnsupportedError, match="CPU only"):
        group.allocate_tensor(1, dtype=torch.int32, device=torch.device("meta"))
