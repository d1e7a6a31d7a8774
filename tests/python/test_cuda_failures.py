"""After a call on CUDA tensors has failed, the work that torch has queued behind it must not run.

A step waits only for the call's future, as DDP's reducer does. Its optimizer is a write that the stream makes
to a file, which the test reads once the rank is gone.
"""

import ctypes
import gc
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import fake_gpu
import pytest
import torch
import torch.distributed as dist
import tutticcl
import tutticcl.torch
from conftest import run_script
from fake_gpu import to_gpu
from torch_jobs import wait_for_files

ENDING = "ends its process, so that no wrong result is used"


@pytest.fixture(autouse=True)
def _one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def has_stepped():
    return Path("steps").read_bytes() != bytes(8)


def step(stream, start=lambda tensor: dist.all_reduce(tensor, async_op=True)):
    work = start(to_gpu(torch.ones(7)))
    work.get_future().wait()
    with Path("steps").open("r+b") as file:
        step.memory = mmap.mmap(file.fileno(), 8)
    word, address = ctypes.c_uint64.from_buffer(step.memory), ctypes.c_uint64()
    fake_gpu.cuda("cuMemHostRegister_v2", ctypes.byref(word), ctypes.c_size_t(8), 3)
    fake_gpu.cuda("cuMemHostGetDevicePointer_v2", ctypes.byref(address), ctypes.byref(word), 0)
    fake_gpu.cuda(
        "cuStreamWriteValue64_v2", ctypes.c_void_p(stream.cuda_stream), address, ctypes.c_uint64(1), 0
    )
    Path("queued").touch()
    return work


def die(stream):
    """It has made the call, so that the peer's returns whichever ranks that waits for."""
    tensor = to_gpu(torch.ones(7))
    fake_gpu.hold_up(stream)
    dist.all_reduce(tensor, async_op=True)
    wait_for_files("queued")
    os.kill(os.getpid(), signal.SIGKILL)


def stay_away(stream):
    time.sleep(60)


def run_pair(body, peer=die, hosts="aa"):
    """Gives the exit status and the error output of rank 0, which runs `body`."""

    def on_rank(rank):
        os.dup2(os.open(f"errors{rank}", os.O_WRONLY | os.O_CREAT), 2)
        sys.stderr = sys.__stderr__
        os.environ["TUTTI_HOST"] = hosts[rank]
        torch.set_num_threads(1)
        stream = fake_gpu.install()
        dist.init_process_group("tutti", f"file://{Path.cwd()}/store", timedelta(seconds=60), 2, rank)
        dist.all_reduce(to_gpu(torch.ones(7)))
        dist.barrier()
        (body, peer)[rank](stream)

    Path("steps").write_bytes(bytes(8))
    ranks = [multiprocessing.get_context("fork").Process(target=on_rank, args=[rank]) for rank in range(2)]
    try:
        for process in ranks:
            process.start()
        fake_gpu.eventually(lambda: not ranks[0].is_alive())
        return ranks[0].exitcode, Path("errors0").read_text()
    finally:
        for process in ranks:
            process.kill()
            process.join()


def await_failure(work):
    fake_gpu.eventually(lambda: work.exception() is not None)


@pytest.mark.parametrize(("mode", "hosts"), [("", "aa"), ("1", "ab"), ("3", "aa")])
def test_the_process_ends_before_the_optimizer_steps(mode, hosts, monkeypatch):
    def body(stream):
        step(stream)
        # It keeps the GIL, as some of torch's calls into CUDA do.
        ctypes.PyDLL(fake_gpu.DRIVER).cuStreamSynchronize(ctypes.c_void_p(stream.cuda_stream))

    monkeypatch.setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", mode)
    status, errors = run_pair(body, hosts=hosts)
    assert not has_stepped()
    assert status == 1
    assert f"rank 0 {ENDING}, since a call on CUDA tensors has failed: " in errors
    assert ": rank 1 (pid" in errors


def test_a_mismatch_ends_the_process():
    def peer(stream):
        wait_for_files("queued")
        dist.all_reduce(to_gpu(torch.ones(8)), async_op=True)
        time.sleep(60)

    status, errors = run_pair(lambda stream: (step(stream), stream.synchronize()), peer)
    assert (status, has_stepped()) == (1, False)
    assert all(text in errors for text in (ENDING, "numel=7", "numel=8"))


def test_a_receive_that_times_out_ends_the_process():
    def body(stream):
        dist.group.WORLD.set_timeout(timedelta(seconds=0.5))
        step(stream, lambda tensor: dist.irecv(tensor, 1))
        stream.synchronize()

    status, errors = run_pair(body, stay_away)
    assert (status, has_stepped()) == (1, False)
    assert ENDING in errors
    assert "rank 1" in errors


@pytest.mark.parametrize("end", [dist.destroy_process_group, lambda: dist.group.WORLD.abort()])
def test_a_program_that_is_quicker_than_the_watchdog_releases_nothing(end):
    def body(stream):
        work = step(stream)
        while work.exception() is None:
            pass
        end()
        stream.synchronize()

    status, errors = run_pair(body)
    assert (status, has_stepped()) == (1, False)
    assert ENDING in errors


@pytest.mark.parametrize(
    ("mode", "end"),
    [("0", dist.destroy_process_group), ("2", dist.distributed_c10d._abort_process_group)],
)
def test_only_a_program_that_handles_failures_releases_the_stream(mode, end, monkeypatch):
    def body(stream):
        work = step(stream)
        await_failure(work)
        with pytest.raises(tutticcl.PeerLostError, match="rank 1"):
            work.wait()
        with pytest.raises(RuntimeError, match="rank 1"):
            work.get_future().wait()
        with pytest.raises(tutticcl.PeerLostError):
            dist.all_reduce(torch.ones(3))
        dist.group.WORLD.communicator._abort_unasked()
        time.sleep(0.3)
        assert not has_stepped()
        end()
        stream.synchronize()

    monkeypatch.setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", mode)
    status, errors = run_pair(body)
    assert (status, has_stepped()) == (0, True), errors


def test_neither_a_finalizer_nor_the_exit_releases_the_stream(monkeypatch):
    def body(stream):
        group = tutticcl.torch.ProcessGroup(dist.FileStore("own", 2), 0, 2)
        group.allreduce([to_gpu(torch.ones(7))]).wait()
        await_failure(step(stream, lambda tensor: group.allreduce([tensor])))
        group = None
        gc.collect()
        time.sleep(0.2)

    def peer(stream):
        group = tutticcl.torch.ProcessGroup(dist.FileStore("own", 2), 1, 2)
        group.allreduce([to_gpu(torch.ones(7))]).wait()
        stream.synchronize()
        wait_for_files("queued")
        os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0")
    status, errors = run_pair(body, peer)
    assert (status, has_stepped()) == (1, False)
    assert "neither aborted nor destroyed" in errors


def test_an_interrupted_call_on_the_cpu_does_not_release_the_stream(monkeypatch):
    def body(stream):
        step(stream, lambda tensor: dist.irecv(tensor, 1))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
        try:
            dist.all_reduce(torch.ones(3))
        finally:
            stream.synchronize()

    monkeypatch.setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0")
    status, errors = run_pair(body, stay_away)
    assert (status, has_stepped()) == (1, False)
    assert "has to be aborted while calls on CUDA tensors are under way" in errors


@pytest.mark.parametrize("start", [lambda x: dist.all_reduce(x, async_op=True), lambda x: dist.irecv(x, 1)])
def test_an_interrupted_destroy_does_not_release_the_stream(start):
    def body(stream):
        step(stream, start)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGTERM]).start()
        try:
            dist.destroy_process_group()
        finally:
            stream.synchronize()

    status, errors = run_pair(body, stay_away)
    assert (status, has_stepped()) == (1, False)
    assert ENDING in errors


def test_the_programs_own_abort_ends_a_call_that_has_not_failed():
    def body(stream):
        work = step(stream, lambda tensor: dist.irecv(tensor, 1))
        dist.group.WORLD.abort()
        stream.synchronize()
        await_failure(work)
        with pytest.raises(tutticcl.AbortedError):
            work.wait()
        time.sleep(0.2)

    status, errors = run_pair(body, stay_away)
    assert (status, has_stepped()) == (0, True), errors


def test_a_blocking_wait_raises(monkeypatch):
    def body(stream):
        work = dist.all_reduce(to_gpu(torch.ones(7)), async_op=True)
        Path("queued").touch()
        with pytest.raises(tutticcl.PeerLostError, match="rank 1"):
            work.wait()
        time.sleep(0.2)
        dist.destroy_process_group()

    monkeypatch.setenv("TORCH_NCCL_BLOCKING_WAIT", "1")
    status, errors = run_pair(body)
    assert status == 0, errors


def test_a_failure_on_the_cpu_is_only_raised():
    def body(stream):
        with pytest.raises(tutticcl.PeerLostError, match="rank 1"):
            dist.all_reduce(torch.ones(3))
        time.sleep(0.2)
        dist.destroy_process_group()

    status, errors = run_pair(body, lambda stream: os.kill(os.getpid(), signal.SIGKILL))
    assert status == 0, errors


def test_the_end_of_the_interpreter_waits_for_calls_and_releases_no_stream():
    script = f"""
        import sys
        sys.path.append({str(Path(__file__).parent)!r})
        import fake_gpu, torch, torch.distributed as dist

        fake_gpu.install()
        dist.init_process_group("tutti")
        tensor = fake_gpu.to_gpu(torch.full([700_001], dist.get_rank()))
        if dist.get_rank() == 1:
            dist.send(tensor, 0)
        else:
            dist.recv(tensor, 1)
            print("sum", sum(tensor.tolist()))
            dist.irecv(tensor, 1, tag=3).get_future()
        """
    result = run_script(script, 2, status=1, TORCH_NCCL_ASYNC_ERROR_HANDLING="0")
    assert result.stdout == "sum 700001\n"
    assert f"rank 0 {ENDING}" in result.stderr
    assert "neither aborted nor destroyed" in result.stderr


def test_an_uncaught_exception_does_not_wait_for_the_timeout():
    script = f"""
        import sys, time
        sys.path.append({str(Path(__file__).parent)!r})
        import fake_gpu, torch, torch.distributed as dist

        fake_gpu.install()
        dist.init_process_group("tutti")
        tensor = fake_gpu.to_gpu(torch.ones(4))
        dist.all_reduce(tensor)
        dist.barrier()
        if dist.get_rank() == 0:
            dist.all_reduce(tensor)
            raise ValueError("a bug")
        fake_gpu.eventually(dist.group.WORLD.communicator.failed_ranks)
        """
    result = run_script(script, 2, status=1)
    assert "ValueError: a bug" in result.stderr
    assert f"rank 0 {ENDING}, since its group has to be aborted" in result.stderr
