"""Making communicators, groups of calls, and windows."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import tutticcl
from tutticcl import Communicator


def test_alone_there_is_one_rank():
    with tutticcl.init() as comm:
        assert (comm.rank, comm.size, comm.local_rank, comm.local_size) == (0, 1, 0, 1)
    with pytest.raises(tutticcl.Error, match="closed"):
        comm.barrier()


@pytest.mark.parametrize("way", ["id", "store"])
def test_joining_by_hand_on_unequal_hosts(way):
    secret, store = tutticcl.create_id(), {}

    def rank_of(rank):
        place = {"rank": rank, "size": 3, "host": "aba"[rank]}
        comm = (
            Communicator.from_id(secret, **place)
            if way == "id"
            else Communicator.from_store(store.__setitem__, store.get, "key", **place)
        )
        with comm:
            return comm.hosts, comm.local_rank, comm.local_size, int(comm.all_reduce(np.array(rank + 1)))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(rank_of, range(3))) == [
            ((0, 1, 0), *local, 6) for local in [(0, 2), (0, 1), (1, 2)]
        ]


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda: Communicator.from_id(b"short", 0, 1), ValueError, "128 bytes"),
        (lambda: Communicator.from_id(bytes(128), 0, 1), ValueError, "damaged"),
        (lambda: Communicator.from_store(print, {}.__getitem__, "key", 1, 2), KeyError, "key"),
        (lambda: Communicator.create_all(20000), ValueError, "16384"),
        (lambda: Communicator(0), TypeError, "tutticcl.init"),
        (lambda: tutticcl.init(time_out=3), TypeError, "unknown option 'time_out'"),
        (lambda: tutticcl.init(timeout=0), ValueError, "above 0"),
        (lambda: tutticcl.init(algorithm="rung"), ValueError, "rung"),
        (lambda: tutticcl.init().register(np.ones(3)), ValueError, "tutticcl.zeros"),
        (lambda: tutticcl.zeros((1 << 40, 1 << 40)), ValueError, "size in bytes"),
    ],
)
def test_bad_arguments(make, kind, words):
    with pytest.raises(kind, match=words):
        make()


def test_split_subset_and_translation():
    def body(comm):
        half = comm.split(None if comm.rank == 4 else comm.rank % 2, -comm.rank)
        if half is None:
            return None
        if comm.rank in (3, 0):
            assert comm.subset([3, 0]).all_gather(np.array([comm.rank])).tolist() == [3, 0]
        return half.all_gather(np.array([comm.rank])).tolist(), comm.translate_rank(0, half)

    assert tutticcl.spawn(body, 5) == [([2, 0], 1), ([3, 1], None)] * 2 + [None]


def test_a_group_lets_one_thread_drive_every_rank():
    comms = Communicator.create_all(3)
    inboxes = np.zeros((100_001, 3))
    with tutticcl.Group():
        totals = [comm.all_reduce(np.full(100_001, comm.rank + 1)) for comm in comms]
        with tutticcl.Group():
            for comm in comms:
                comm.send(np.full(100_001, comm.rank + 1.0), (comm.rank + 1) % 3)
                comm.recv(inboxes[:, comm.rank])
        assert not inboxes.any()
    assert (np.array(totals) == 6).all()
    assert (inboxes == [3, 1, 2]).all()


def test_a_group_that_raises_runs_nothing():
    comms = Communicator.create_all(2)
    x = np.ones(4)

    def misuse():
        with tutticcl.Group():
            comms[0].all_reduce(x[::2])
            comms[0].nonblocking.barrier()

    with tutticcl.Group():
        with pytest.raises(ValueError, match="blocking form"):
            misuse()
        sums = [comm.all_reduce(np.ones(1)) for comm in comms]
    assert sums == [2, 2]
    assert (x == 1).all()


@pytest.mark.parametrize("dtype", [np.float32, torch.bfloat16])
def test_peers_read_windows_where_they_lie(dtype, monkeypatch, capfd):
    monkeypatch.setenv("TUTTI_ALGO", "all_reduce:two_shot/window")
    monkeypatch.setenv("TUTTI_LOG", "debug")

    def body(comm):
        with comm.symmetric((3, 100_001), dtype) as x:
            assert x.dtype == dtype
            assert x.shape == (3, 100_001)
            x[1] += comm.rank + 1
            comm.all_reduce(x[1], x[2])
        return [float(row.min()) for row in x]

    assert tutticcl.spawn(body, 3) == [[0, rank + 1, 6] for rank in range(3)]
    assert "or windows" in capfd.readouterr().err


def test_shareable_memory_is_freed_with_its_last_view():
    def open_files():
        return len(list(Path("/proc/self/fd").iterdir()))

    gc.collect()
    before = open_files()
    views = [tutticcl.zeros(5)[1:], tutticcl.zeros(0, torch.int64)]
    assert open_files() == before + 2
    views.clear()
    assert open_files() == before


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_one_sided_calls(transport):
    def on_rank(world):
        comm = world.split(0, transport=transport)
        window = comm.symmetric((3, 4), torch.complex64)
        after, before = (comm.rank + 1) % 3, (comm.rank + 2) % 3
        own = torch.arange(8)[::2] * 1j + comm.rank
        comm.put(own, after, window, 4)
        arrival = comm.nonblocking.wait_signal(before, 5, count=2)
        comm.put(own * 2, after, window, 8, signal=5)
        comm.signal(after, 5)
        arrival.wait()
        theirs = own - comm.rank + before
        assert torch.equal(window.array, torch.stack([own * 0, theirs, theirs * 2]))
        assert torch.equal(comm.get(torch.empty(8, dtype=own.dtype)[::2], after, window, 8), own * 2)
        with pytest.raises(tutticcl.InvalidArgumentError, match="one type"):
            comm.put(np.zeros(1), after, window)
        window.close()
        with pytest.raises(tutticcl.InvalidArgumentError, match="closed"):
            comm.put(own, after, window)

    tutticcl.spawn(on_rank, 3)
