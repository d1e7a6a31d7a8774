"""The torch backend with tensors that claim to be CUDA's. Each result is compared with that on the CPU."""

from datetime import timedelta
from pathlib import Path

import fake_gpu
import pytest
import torch
import torch.distributed as dist
import tutticcl
from fake_gpu import to_gpu
from torch_jobs import on_ranks, run_job, wait_for_files


@pytest.fixture(autouse=True)
def _one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def noise(rank, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(rank)).to(dtype)


def every_call(rank, place):
    """Gives the outputs."""
    blocks = [place(noise(rank + 10 * block, 5)) for block in range(3)]
    outputs = [place(noise(rank, 7, 3)) for _ in range(5)]
    dist.all_reduce(outputs[0])
    dist.all_reduce(outputs[1], dist.ReduceOp.AVG, async_op=True).wait()
    dist.all_reduce(outputs[2], dist._make_nccl_premul_sum(0.3))
    dist.reduce(outputs[3], 1, dist.ReduceOp.MAX)
    dist.broadcast(outputs[4], 2)

    def fresh(*shape):
        outputs.append(place(torch.zeros(shape, dtype=torch.bfloat16)))
        return outputs[-1]

    dist.all_gather([fresh(5) for _ in range(3)], blocks[0])
    dist.gather(blocks[1], [fresh(5) for _ in range(3)] if rank == 1 else None, 1)
    dist.scatter(fresh(5), blocks if rank == 2 else None, 2)
    dist.reduce_scatter(fresh(5), blocks)
    dist.all_to_all([fresh(5) for _ in range(3)], blocks)
    dist.all_to_all_single(fresh(3 * (rank + 1)), place(noise(rank, 6)), [rank + 1] * 3, [1, 2, 3])
    dist.group.WORLD.allreduce_coalesced([fresh(4).copy_(noise(rank, 4)).as_subclass(type(blocks[0]))]).wait()
    outputs.append(strided := place(noise(rank, 4, 6)).t().as_subclass(type(blocks[0])))
    dist.all_reduce(strided)
    receive = dist.P2POp(dist.irecv, fresh(5), (rank - 1) % 3)
    for work in dist.batch_isend_irecv([receive, dist.P2POp(dist.isend, blocks[2], (rank + 1) % 3)]):
        work.wait()
    dist.barrier()
    return [output.tolist() for output in outputs]


@pytest.mark.parametrize("hosts", [None, "aab"])
def test_every_call_gives_the_bits_of_the_cpu(hosts):
    def body(rank):
        fake_gpu.install()
        assert every_call(rank, to_gpu) == every_call(rank, torch.clone)

    run_job(body, 3, hosts=hosts)


@on_ranks(2)
def test_a_call_has_its_place_in_the_current_stream(rank):
    stream = fake_gpu.install()
    tensor, later, copy = (to_gpu(torch.full([9], value)) for value in (0.0, rank + 1.0, 0.0))
    go_on = fake_gpu.hold_up(stream)
    stream.copy(tensor, later)
    work = dist.all_reduce(tensor, async_op=True)
    assert work.get_future().wait()[0] is tensor
    stream.copy(copy, tensor)
    assert work.wait()
    assert not work.is_completed()
    assert tensor.used_on is not stream
    with pytest.raises(tutticcl.TimeoutError):
        work.wait(timedelta(seconds=0.05))
    go_on()
    assert copy.tolist() == [3.0] * 9
    fake_gpu.eventually(work.is_completed)


@on_ranks(2)
def test_what_cannot_work_is_refused(rank):
    fake_gpu.install()
    tensor = to_gpu(torch.ones(4))
    with pytest.raises(tutticcl.UnsupportedError, match=r"go through torch\.distributed"):
        dist.group.WORLD.communicator.all_reduce(tensor)
    with pytest.raises(tutticcl.InvalidArgumentError, match="on the CPU and on cuda:0"):
        dist.all_gather([to_gpu(torch.ones(4)) for _ in range(2)], torch.ones(4))
    elsewhere = to_gpu(torch.ones(4))
    elsewhere.device = torch.device("cuda", 1)
    with pytest.raises(tutticcl.InvalidArgumentError, match="a group for each device"):
        dist.all_reduce(elsewhere)
    torch.cuda.is_current_stream_capturing = lambda: True
    with pytest.raises(tutticcl.UnsupportedError, match="outside the capture"):
        dist.all_reduce(tensor)
    with pytest.raises(tutticcl.UnsupportedError, match="outside the capture"):
        dist.isend(tensor, 1 - rank)
    torch.cuda.is_current_stream_capturing = lambda: False
    dist.all_reduce(tensor)
    assert tensor.tolist() == [2.0] * 4
    with pytest.raises(tutticcl.MismatchError, match=r"count 4.*count 5"):
        dist.all_reduce(to_gpu(torch.ones(4 + rank)))


@on_ranks(2)
def test_a_stream_goes_on_after_an_abort(rank):
    stream = fake_gpu.install()
    tensor = to_gpu(torch.ones(4))
    if rank == 1:
        go_on = fake_gpu.hold_up(stream)
    work = dist.all_reduce(tensor, async_op=True)
    work.wait()
    Path(f"queued{rank}").touch()
    if rank == 0:
        wait_for_files("queued1")
        dist.group.WORLD.abort()
        stream.synchronize()
    fake_gpu.eventually(lambda: work.exception() is not None)
    with pytest.raises(tutticcl.Error, match="aborted"):
        work.wait()
    if rank == 1:
        go_on()
