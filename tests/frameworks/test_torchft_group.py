"""torchft's group without a manager. Replicas are threads, as in torchft's own tests, unless one must end."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import tutticcl
from tutticcl.torch.torchft import ProcessGroupTutti


@pytest.fixture
def address():
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    yield f"127.0.0.1:{store.port}"
    del store


def on_each(groups, body):
    with ThreadPoolExecutor(len(groups)) as threads:
        return list(threads.map(body, groups, range(len(groups))))


def configure(groups, address, quorum=None):
    on_each(groups, lambda group, rank: group.configure(address, str(rank), rank, len(groups), quorum))
    return groups


def make_groups(count, address, seconds=20):
    return configure([ProcessGroupTutti(timedelta(seconds=seconds)) for _ in range(count)], address)


def sum_of_ranks(group, rank):
    tensor = torch.full((5,), rank + 1.0)
    group.allreduce([tensor], dist.ReduceOp.SUM).wait()
    return tensor[0].item()


def test_it_shrinks_and_grows_and_leaves_nothing_behind(address):
    def held():
        maps = Path("/proc/self/maps").read_text()
        return threading.active_count(), len(list(Path("/proc/self/fd").iterdir())), maps.count("memfd:")

    groups = [ProcessGroupTutti() for _ in range(3)]
    works, holdings = [], []
    for quorum, size in enumerate([3, 1, 2] * 8):
        members = configure(groups[:size], f"{address}/{quorum}")
        started = [group.allreduce([torch.ones(1)], dist.ReduceOp.SUM) for group in members]
        assert [work.get_future().wait()[0].item() for work in started] == [size] * size
        assert [(group.size(), group.errored()) for group in members] == [(size, None)] * size
        works += started
        holdings.append(held())
    assert all(late <= early + 3 for early, late in zip(holdings[2], holdings[-1], strict=True))


def test_abort_ends_the_waits_of_all_and_configure_mends_it(address):
    groups = make_groups(3, f"{address}/0")
    with ThreadPoolExecutor(2) as threads:
        own, other = (threads.submit(sum_of_ranks, groups[rank], rank) for rank in range(2))
        time.sleep(0.3)
        groups[0].abort()
        assert isinstance(own.exception(5), tutticcl.AbortedError)
        assert "aborted its process group" in str(other.exception(5))
    assert isinstance(groups[0].errored(), tutticcl.AbortedError)
    assert "aborted its process group" in str(groups[1].errored())
    assert on_each(configure(groups, f"{address}/1"), sum_of_ranks) == [6] * 3
    assert [group.errored() for group in groups] == [None] * 3


def test_the_timeout_names_the_late_replica(address):
    groups = make_groups(2, f"{address}/0", seconds=1)
    with pytest.raises(tutticcl.TimeoutError, match=r"rank 1 .* has not entered"):
        sum_of_ranks(groups[0], 0)
    assert isinstance(groups[0].errored(), tutticcl.TimeoutError)
    with pytest.raises(tutticcl.TimeoutError, match="rank 1 of 2 did not join"):
        groups[0].configure(f"{address}/1", "0", 0, 2)
    assert on_each(configure(groups, f"{address}/2"), sum_of_ranks) == [3, 3]


def test_under_a_manager_only_what_stops_the_commit_is_left_to_errored(address):
    group, peer = configure([ProcessGroupTutti(), ProcessGroupTutti()], f"{address}/0", quorum=1)
    work, stale = (group.allreduce([torch.ones(3)], dist.ReduceOp.SUM) for _ in range(2))
    with pytest.raises(tutticcl.TimeoutError):
        work.wait(timedelta(seconds=0.1))
    assert group.errored() is None
    peer.abort()
    assert work.wait()
    assert group.allreduce([torch.ones(3)], dist.ReduceOp.SUM).wait()
    assert "aborted its process group" in str(group.errored())
    with pytest.raises(tutticcl.UnsupportedError):
        group.allreduce([torch.ones(3), torch.ones(3)], dist.ReduceOp.SUM)
    configure([group], f"{address}/1", quorum=2)
    with pytest.raises(tutticcl.Error):
        stale.wait()


def test_a_manager_s_first_callback_runs_inside_then(address):
    (group,) = configure([ProcessGroupTutti()], f"{address}/0", quorum=1)
    work = group.allreduce([torch.ones(3)], dist.ReduceOp.SUM)
    work.wait()
    assert work.get_future().then(lambda _: threading.get_ident()).wait() == threading.get_ident()


@pytest.mark.parametrize("hosts", ["aa", "ab"])
@pytest.mark.parametrize("end", ["shutdown", "kill"])
def test_only_a_peer_that_dies_is_an_error(address, hosts, end):
    """The slowest replica must still be able to commit the last step."""

    def join(rank):
        group = ProcessGroupTutti(options={"host": hosts[rank]})
        group.configure(f"{address}/0", str(rank), rank, 2)
        return group

    if (peer := os.fork()) == 0:
        try:
            group = join(1)
            sum_of_ranks(group, 1)
            if end == "shutdown":
                group.shutdown()
            else:
                signal.pause()
        finally:
            os._exit(0)
    group = join(0)
    assert sum_of_ranks(group, 0) == 3
    if end == "kill":
        os.kill(peer, signal.SIGKILL)
    os.waitpid(peer, 0)
    time.sleep(1)
    assert type(group.errored()) is (tutticcl.PeerLostError if end == "kill" else type(None))
    group.shutdown()


def test_the_constructor_refuses_what_every_configure_would():
    with pytest.raises(TypeError, match="unknown option 'hots'"):
        ProcessGroupTutti(options={"hots": "a"})
    with pytest.raises(tutticcl.InvalidArgumentError, match="above 0"):
        ProcessGroupTutti(timedelta(0))
