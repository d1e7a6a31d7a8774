"""The torch backend with tensors that claim to be CUDA's. Each result is compared with that on the CPU."""

import functools
import time
from datetime import timedelta
from pathlib import Path

import fake_gpu
import pytest
import torch
import torch.distributed as dist
import tutticcl
from every_call import every_torch_call
from fake_gpu import to_gpu
from torch_jobs import TORCH, needs_torch, on_ranks, run_job, values, wait_for_files

# A send of so many elements waits for its receive.
LONG = 700_001


@pytest.fixture(autouse=True)
def _one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.mark.parametrize("hosts", [None, "aab"])
def test_every_call_gives_the_bits_of_the_cpu(hosts):
    def body(rank):
        fake_gpu.install()
        assert every_torch_call(rank, to_gpu) == every_torch_call(rank, torch.clone)

    run_job(body, 3, hosts=hosts)


@pytest.mark.parametrize("backend", ["tutti", pytest.param("cpu:gloo,cuda:tutti", marks=needs_torch(2, 14))])
def test_a_group_may_be_bound_to_its_device(backend, monkeypatch):
    def body(comm):
        store, device = f"file://{Path.cwd()}/store", fake_gpu.DEVICE
        dist.init_process_group(backend, store, world_size=3, rank=comm.rank, device_id=device)
        assert dist.group.WORLD.bound_device_id == device
        pairs = [dist.new_group([0, 2])]
        if backend == "tutti" and TORCH >= (2, 11):
            pairs.append(dist.split_group(split_ranks=[[0, 2]]))
        for pair in pairs if comm.rank != 1 else ():
            assert pair.bound_device_id == device
            dist.all_reduce(tensor := values(comm.rank, 5), group=pair)
            assert torch.equal(tensor, values(0, 5) + values(2, 5))
        comm.barrier()
        dist.destroy_process_group()

    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    tutticcl.spawn(body, 3, timeout=60)


@on_ranks(2)
def test_a_call_has_its_place_in_the_current_stream(rank):
    stream = fake_gpu.install()
    tensor, later, copy = (to_gpu(torch.full([9], value)) for value in (0.0, rank + 1.0, 0.0))
    dist.all_reduce(tensor)
    go_on = fake_gpu.hold_up(stream)
    stream.copy(tensor, later)
    work = dist.all_reduce(tensor, async_op=True)
    assert work.get_future().wait()[0] is tensor
    stream.copy(copy, tensor)
    assert work.wait()
    assert not work.is_completed()
    assert tensor.used_on.cuda_stream != stream.cuda_stream
    with pytest.raises(tutticcl.TimeoutError):
        work.wait(timedelta(seconds=0.05))
    go_on()
    assert copy.tolist() == [3.0] * 9
    fake_gpu.eventually(work.is_completed)


@on_ranks(2)
def test_what_cannot_work_is_refused(rank):
    stream = fake_gpu.install()
    tensor = to_gpu(torch.ones(4))
    dist.all_reduce(tensor)
    with pytest.raises(tutticcl.InvalidArgumentError, match="on the CPU and on cuda:0"):
        dist.all_gather([to_gpu(torch.ones(4)) for _ in range(2)], torch.ones(4))
    with pytest.raises(tutticcl.InvalidArgumentError, match="on the CPU and on a GPU"):
        dist.group.WORLD.allreduce_coalesced([torch.ones(4), tensor])
    elsewhere = to_gpu(torch.ones(4))
    elsewhere.device = torch.device("cuda", 1)
    with pytest.raises(tutticcl.InvalidArgumentError, match="on cuda:0 and on cuda:1"):
        dist.all_gather([elsewhere, elsewhere], tensor)
    with fake_gpu.capturing(stream):
        with pytest.raises(tutticcl.UnsupportedError, match="outside the capture"):
            dist.all_reduce(tensor)
        with pytest.raises(tutticcl.UnsupportedError, match="outside the capture"):
            dist.isend(tensor, 1 - rank)
    assert dist.group.WORLD.communicator.all_reduce(tensor).tolist() == [4.0] * 4


@on_ranks(2)
def test_a_message_has_its_place_in_the_current_stream(rank):
    stream = fake_gpu.install()
    tensor, later, copy = to_gpu(torch.zeros(LONG)), to_gpu(values(7, LONG)), to_gpu(torch.zeros(LONG))
    go_on = fake_gpu.hold_up(stream)
    if rank == 0:
        stream.copy(tensor, later)
    work = dist.isend(tensor, 1) if rank == 0 else dist.irecv(tensor, 0)
    assert work.get_future().wait()[0] is tensor
    stream.copy(copy, tensor)
    assert not work.is_completed()
    go_on()
    assert copy.tolist() == values(7, LONG).tolist()


@pytest.mark.parametrize("hosts", [None, "aab"])
def test_messages_end_in_any_order(hosts):
    def body(rank):
        fake_gpu.install()
        after, before, tags = (rank + 1) % 3, (rank - 1) % 3, [5, 9, 5]
        got = [to_gpu(torch.zeros(LONG)) for _ in tags]
        late = dist.irecv(last := to_gpu(torch.zeros(3, 5)).t(), tag=1) if rank else None
        works = [
            dist.isend(to_gpu(values(10 * rank + i, LONG)), after, tag=tag) for i, tag in enumerate(tags)
        ]
        works += [dist.irecv(got[i], before, tag=tags[i]) for i in (1, 0, 2)]
        for work in reversed(works):
            work.wait()
        assert [each.tolist() for each in got] == [values(10 * before + i, LONG).tolist() for i in range(3)]
        if late is not None:
            assert late._source_rank() == before
            assert last.tolist() == values(before, 5, 3).tolist()
        if after:
            dist.send(to_gpu(values(rank, 5, 3)), after, tag=1)

    run_job(body, 3, hosts=hosts)


@needs_torch(2, 14)
@on_ranks(3)
def test_a_batch_needs_only_one_hardware_queue(rank):
    fake_gpu.install(own_queues=False)
    peers = [peer for peer in range(3) if peer != rank]
    for step in range(3):
        got = {peer: to_gpu(torch.zeros(LONG)) for peer in peers}
        sends = [dist.P2POp(dist.isend, to_gpu(values(9 * step + 3 * rank + to, LONG)), to) for to in peers]
        (work,) = dist.batch_isend_irecv(sends + [dist.P2POp(dist.irecv, got[peer], peer) for peer in peers])
        work.wait()
        for peer in peers:
            assert got[peer].tolist() == values(9 * step + 3 * peer + rank, LONG).tolist()
    assert len(dist.group.WORLD.communicator._gpus.all) == 1


@needs_torch(2, 14)
@on_ranks(2)
def test_a_batch_that_is_refused_makes_no_call(rank):
    fake_gpu.install()
    got, on_cpu = to_gpu(torch.zeros(5)), torch.zeros(3)
    wrong = dist.P2POp(dist.isend, to_gpu(values(8, 5)), 1 - rank)
    with pytest.raises(tutticcl.InvalidArgumentError, match="the tag"):
        dist.batch_isend_irecv([wrong, dist.P2POp(dist.irecv, got, 1 - rank, tag=-1)])
    works = [dist.isend(to_gpu(values(rank, 5)), 1 - rank), dist.isend(values(rank, 3), 1 - rank, tag=2)]
    both = [dist.P2POp(dist.irecv, got, 1 - rank), dist.P2POp(dist.irecv, on_cpu, 1 - rank, tag=2)]
    for work in dist.batch_isend_irecv(both) + works:
        work.wait()
    assert (got.tolist(), on_cpu.tolist()) == (values(1 - rank, 5).tolist(), values(1 - rank, 3).tolist())


@on_ranks(2)
def test_destroy_waits_for_a_send_whose_receive_is_late(rank):
    fake_gpu.install()
    tensor = to_gpu(values(rank, LONG))
    tutticcl._comm.device_queues.GRACE_SECONDS = 0
    if rank == 0:
        dist.send(tensor, 1)
        Path("sent").touch()
    else:
        wait_for_files("sent")
        time.sleep(0.2)
        dist.recv(tensor, 0)
        assert tensor.tolist() == values(0, LONG).tolist()


@on_ranks(2)
def test_streams_and_threads_do_not_grow_with_the_tags(rank):
    stream = fake_gpu.install()
    queues, tags = dist.group.WORLD.communicator._gpus.all, range(150)
    tensors = [to_gpu(values(1000 * rank + tag, 4)) for tag in tags]
    start = dist.isend if rank == 0 else dist.irecv
    start(tensors[0], 1 - rank).wait()
    dist.barrier()
    threads = len(list(Path("/proc/self/task").iterdir()))

    go_on = fake_gpu.hold_up(stream)
    for tag in tags:
        start(tensors[tag], 1 - rank, tag=tag).wait()
    assert len(queues) <= 6
    go_on()
    assert [each.tolist() for each in tensors] == [values(tag, 4).tolist() for tag in tags]

    go_on = fake_gpu.hold_up(stream)
    works = [start(tensors[tag], 1 - rank, tag=tag) for tag in tags[:20]]
    go_on()
    for work in works:
        work.wait()
    dist.barrier()
    assert len(queues) <= 4
    assert len(list(Path("/proc/self/task").iterdir())) < threads + 10
    assert all(work.wait() for work in works)


@on_ranks(2)
def test_a_tag_keeps_its_order_when_another_has_taken_its_stream(rank):
    stream = fake_gpu.install()
    first, other, second = (to_gpu(values(10 * rank + i, LONG)) for i in range(3))
    (dist.send, dist.recv)[rank](first, 1 - rank)
    dist.barrier()
    if rank == 0:
        go_on = fake_gpu.hold_up(stream)
        dist.send(first, 1)
        dist.send(other, 1, tag=1)
        with torch.cuda.stream(fake_gpu.Stream()):
            dist.send(second, 1)
        go_on()
    else:
        for tensor, tag in [(first, 0), (second, 0), (other, 1)]:
            dist.recv(tensor, 0, tag=tag)
        assert [first.tolist(), second.tolist()] == [values(i, LONG).tolist() for i in (0, 2)]


@needs_torch(2, 14)
@pytest.mark.parametrize("has_nan", [True, False])
def test_a_message_starts_at_once_after_a_batch_that_has_raised(has_nan, monkeypatch):
    def body(rank):
        fake_gpu.install()
        tensor = to_gpu(values(rank, 5))
        if rank == 1:
            dist.recv(tensor, 0)
            assert tensor.tolist() == values(0, 5).tolist()
            Path("received").touch()
            return
        batch = functools.partial(dist._coalescing_manager, device=fake_gpu.DEVICE)
        with pytest.raises(Exception, match="NaN" if has_nan else "a bug"), batch():  # noqa: PT012
            dist.isend(to_gpu(values(8, 5)), 1)
            dist.isend(to_gpu(torch.full([5], torch.nan if has_nan else 0.0)), 1)
            raise KeyError("a bug")
        if not has_nan:
            with batch():
                pass
        work = dist.isend(tensor, 1)
        wait_for_files("received")
        work.wait()

    monkeypatch.setenv("TORCH_DIST_NAN_CHECK", "1")
    run_job(body, 2)
