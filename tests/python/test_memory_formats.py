"""Dense tensors whose axes lie in memory in another order, alike on all ranks or not."""

import contextlib
import itertools
import os
import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch_jobs import run_job

HOSTS = pytest.mark.parametrize("hosts", ["aaa", "aba", "abc"])
# A short tensor is copied without asking the peers.
SHORT, LONG = (2, 3, 5, 7), (3, 19, 23, 29)
CONTIGUOUS, CHANNELS_LAST, TRANSPOSED = (0, 1, 2, 3), (0, 2, 3, 1), (0, 1, 3, 2)


def laid_out(tensor, order):
    """`order` lists the axes from the slowest in memory. None is a flat tensor, and "gaps" a sliced one."""
    if order is None:
        return tensor.flatten().clone()
    if order == "gaps":
        return torch.stack([tensor, tensor], -1)[..., 0]
    stored = tensor.permute(order).clone(memory_format=torch.contiguous_format)
    return stored.permute(np.argsort(order).tolist())


def noise(rank, shape, dtype=torch.float32):
    return (40 * torch.randn(shape, generator=torch.Generator().manual_seed(rank))).to(dtype)


def expect_as_if_contiguous(call, tensor, order):
    wanted, found = tensor.clone(), laid_out(tensor, order)
    strides = found.stride()
    call(wanted)
    call(found)
    assert found.stride() == strides
    assert torch.equal(found.flatten(), wanted.flatten())


def calls_of(group):
    return [
        lambda tensor: dist.all_reduce(tensor, group=group),
        lambda tensor: dist.all_reduce(tensor, dist.ReduceOp.MAX, group, async_op=True).wait(),
        lambda tensor: dist.reduce(tensor, 1, group=group),
        lambda tensor: dist.broadcast(tensor, 0, group),
        lambda tensor: dist.broadcast(tensor, 2, group, async_op=True).wait(),
    ]


@HOSTS
def test_results_are_by_logical_index(hosts):
    layouts = [
        (CHANNELS_LAST,) * 3,
        ((3, 2, 1, 0),) * 3,
        (CHANNELS_LAST, TRANSPOSED, CHANNELS_LAST),
        (CONTIGUOUS, CHANNELS_LAST, CHANNELS_LAST),
        (CHANNELS_LAST, None, CHANNELS_LAST),
        (TRANSPOSED, TRANSPOSED, "gaps"),
    ]

    def body(rank):
        for orders in layouts:
            # Across hosts, a group that has seen different layouts stops comparing them for a time.
            group = dist.new_group()
            for shape, call in itertools.product((SHORT, LONG), calls_of(group)):
                expect_as_if_contiguous(call, noise(rank, shape), orders[rank])
        # Equal lengths hide the difference between these layouts from all but the strides.
        cube = noise(rank, (29, 29, 29))
        expect_as_if_contiguous(dist.all_reduce, cube, [(1, 2, 0), (2, 0, 1), (1, 2, 0)][rank])

    run_job(body, 3, hosts=hosts)


def test_types_and_permutations():
    def body(rank):
        types = torch.int8, torch.bfloat16, torch.float64, torch.complex64, torch.complex128, torch.bool
        orders = list(itertools.permutations(range(4)))
        for number, dtype in itertools.product(range(len(orders)), types):
            for order in (orders[number], orders[number - rank]):
                tensor = noise(rank, (17, 3, 18, 21), dtype)
                expect_as_if_contiguous(lambda each: dist.group.WORLD.allreduce([each]).wait(), tensor, order)
        volume = noise(rank, (2, 9, 1, 31, 33))
        expect_as_if_contiguous(dist.all_reduce, volume, (0, 2, 3, 4, 1))
        weight = laid_out(noise(rank, LONG), CHANNELS_LAST).requires_grad_()
        version = weight._version
        dist.broadcast(weight, 0)
        assert torch.equal(weight, noise(0, LONG))
        assert weight._version == version + rank

    run_job(body, 2)


def resident_peak():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_equal_layouts_need_no_copy(hosts):
    def body(rank):
        # The allocator gives so large a block back at once, so a copy would raise the peak.
        plain = torch.zeros(9, 16, 256, 256)
        permuted = plain.view(9, 256, 256, 16).permute(0, 3, 1, 2)

        def use(tensor):
            dist.all_reduce(tensor)
            dist.reduce(tensor, 1, async_op=True).wait()
            dist.broadcast(tensor, 0)
            dist.group.WORLD.allreduce_coalesced([tensor, torch.ones(1)]).wait()
            dist.group.WORLD._issuer.comm.all_reduce(tensor.numpy())

        use(plain)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident_peak()
        use(permuted)
        assert resident_peak() - before < plain.nbytes / 2
        dist.all_reduce(permuted if rank else plain)
        assert rank == 0 or resident_peak() - before > plain.nbytes / 2

    run_job(body, 2, hosts=hosts)


@HOSTS
def test_calls_under_way_keep_their_order(hosts):
    def body(rank):
        whole = [noise(peer, LONG).round() for peer in range(3)]
        alike = laid_out(whole[rank], CHANNELS_LAST)
        mixed = laid_out(whole[rank][1:], [CONTIGUOUS, TRANSPOSED, CHANNELS_LAST][rank])
        time.sleep(0.02 * (rank == 0))
        works = [dist.all_reduce(tensor, async_op=True) for tensor in (alike, mixed, alike, mixed)]
        works.append(dist.group.WORLD.allreduce_coalesced([mixed, alike]))
        dist.all_reduce(alike[1])
        for work in works:
            work.wait()
        wanted = 9 * sum(whole)
        assert torch.equal(mixed, wanted[1:])
        wanted[1] *= 3
        assert torch.equal(alike, wanted)

    run_job(body, 3, hosts=hosts)


def test_numpy_arrays():
    def body(comm):
        parts = [noise(peer, LONG).round().numpy() for peer in range(comm.size)]
        fortran = np.asfortranarray(parts[comm.rank])
        assert np.array_equal(comm.all_reduce(fortran), sum(parts))
        mixed = np.array(parts[comm.rank], order="FCF"[comm.rank])
        with tutticcl.Group():
            comm.all_reduce(mixed)
            comm.reduce(mixed, root=2)
        assert np.array_equal(mixed, sum(parts) * (3 if comm.rank == 2 else 1))
        mirrored = np.asfortranarray(parts[comm.rank][::-1])[::-1]
        assert np.array_equal(comm.nonblocking.all_reduce(mirrored).wait(), sum(parts))
        source = np.array(parts[comm.rank], order="FFC"[comm.rank])
        source.flags.writeable = comm.rank != 0
        assert np.array_equal(comm.broadcast(source), parts[0])

    tutticcl.spawn(body, 3, timeout=60)


@pytest.mark.parametrize("hosts", ["aaa", "aba"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("dead", r"rank 1 .* killed.* all_reduce\(numel=38019, .*\) #2"),
        ("late", r"rank 1 .* has not entered all_reduce\(numel=38019, .*\) #2"),
        ("barrier", r"call #2: .*all_reduce\(numel=38019, .*rank 1 called barrier"),
        ("shorter", r"call #2: .*all_reduce\(numel=38019, .*rank 1 called all_reduce\(numel=25346"),
    ],
)
def test_a_faulty_peer_is_named(fault, words, hosts):
    def body(rank):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        tensor = laid_out(noise(rank, LONG), CHANNELS_LAST)
        dist.all_reduce(tensor)
        if rank == 1 and fault == "dead":
            os.kill(os.getpid(), signal.SIGKILL)
        if rank == 0 and fault == "late":
            dist.group.WORLD._issuer.comm.set_timeout(0.3)
        while rank == 1 and fault == "late" and not Path("error0").exists():
            time.sleep(0.01)
        try:
            if rank == 1 and fault == "barrier":
                dist.barrier()
            dist.all_reduce(tensor[1:] if rank == 1 and fault == "shorter" else tensor)
        except tutticcl.Error as error:
            Path(f"error{rank}").write_text(str(error))

    with pytest.raises(tutticcl.Error) if fault == "dead" else contextlib.nullcontext():
        run_job(body, 3, hosts=hosts)
    assert re.search(words, Path("error0").read_text())
