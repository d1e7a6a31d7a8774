"""Threads, signals, nonblocking calls, and the end of the interpreter."""

import gc
import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest
import tutticcl
from conftest import run_script

LONG = 300_001


def interrupt_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


def test_a_wait_releases_the_gil():
    comms = tutticcl.Communicator.create_all(3)
    data = [np.full(LONG, rank + 1) for rank in range(3)]
    threads = [threading.Thread(target=comm.all_reduce, args=(data[comm.rank],)) for comm in comms]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all((x == 6).all() for x in data)


@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.parametrize(
    "call",
    [lambda c: c.barrier(), lambda c: c.recv(np.ones(1), 1), lambda c: c.split(0), lambda c: c.symmetric(5)],
)
def test_ctrl_c_ends_a_blocking_call_and_tells_the_peers(call, transport, monkeypatch):
    monkeypatch.setenv("TUTTI_TRANSPORT", transport)

    def body(comm):
        if comm.rank == 1:
            with pytest.raises(tutticcl.PeerLostError, match=r"rank 0 .* aborted"):
                comm.recv(np.ones(1), 0)
            return
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            call(comm)
        with pytest.raises(tutticcl.AbortedError):
            comm.barrier()

    tutticcl.spawn(body, 2)


def test_ctrl_c_ends_joining():
    def body(comm):
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            tutticcl.Communicator.from_id(tutticcl.create_id(), 0, 2)
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            tutticcl.Communicator.from_store(print, lambda key: None, "key", 1, 2)

    tutticcl.spawn(body, 1)


def test_a_late_signal_names_its_sender():
    def body(comm):
        if comm.rank == 0:
            request = comm.nonblocking.wait_signal(1, 5)
            with pytest.raises(TimeoutError, match="signal to or from rank 1 "):
                request.wait(0.01)
        comm.barrier()
        return request.wait() if comm.rank == 0 else comm.signal(0, 5)

    tutticcl.spawn(body, 2)


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_request_outlasts_ctrl_c_and_a_timeout(pause):
    def body(comm):
        if comm.rank == 1:
            comm.recv(np.empty(0), 0)
            return comm.all_reduce(np.array([2]))
        request = comm.nonblocking.all_reduce(np.array([1]))
        time.sleep(pause)
        with pytest.raises(TimeoutError, match=r"all_reduce.*rank 1 .* has not entered"):
            request.wait(0.01)
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            request.wait()
        assert not request.done()
        comm.send(np.empty(0), 1)
        return request.wait()

    assert tutticcl.spawn(body, 2) == [3, 3]


def test_a_handler_that_returns_lets_the_wait_go_on_but_cannot_communicate():
    def body(comm):
        def handler(*_):
            with pytest.raises(tutticcl.UnsupportedError, match="signal handler"):
                comm.barrier()
            comm.nonblocking.send(np.empty(0), 1)

        if comm.rank == 0:
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
        else:
            comm.recv(np.empty(0), 0)
        return comm.all_reduce(np.array([1]))

    assert tutticcl.spawn(body, 2) == [2, 2]


@pytest.mark.parametrize("nonblocking", [False, True])
def test_a_handler_may_close_the_communicator_that_it_interrupts(nonblocking):
    def body(_):
        comm = tutticcl.Communicator.create_all(2)
        signal.signal(signal.SIGALRM, lambda *_: comm[0].close())
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(tutticcl.AbortedError):
            comm[0].nonblocking.barrier().wait() if nonblocking else comm[0].barrier()

    tutticcl.spawn(body, 1)


@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_messages_advance_independently(transport, monkeypatch):
    monkeypatch.setenv("TUTTI_TRANSPORT", transport)

    def body(comm):
        peer, tags = 1 - comm.rank, range(40)
        inboxes = [np.empty(LONG) for _ in tags]
        requests = [comm.nonblocking.send(np.full(LONG, 2.0 * tag + comm.rank), peer, tag) for tag in tags]
        comm.barrier()
        for tag in reversed(tags):
            assert comm.nonblocking.recv(inboxes[tag], peer, tag).wait() == peer
        assert [request.wait() for request in requests] == [None] * len(tags)
        assert all((inboxes[tag] == 2 * tag + peer).all() for tag in tags)

    tutticcl.spawn(body, 2)


def test_dropped_requests_keep_their_arrays_until_they_end():
    comms = tutticcl.Communicator.create_all(2)
    x, y = np.ones(2 * LONG)[::2], np.ones(LONG)
    watched = weakref.ref(y)
    comms[0].nonblocking.all_reduce(x)
    comms[0].nonblocking.all_reduce(y)
    del y
    gc.collect()
    assert watched() is not None
    assert [comms[1].all_reduce(np.ones(LONG)).sum() for _ in range(2)] == [2 * LONG] * 2
    comms[0].close()
    assert watched() is None
    assert (x == 2).all()


def test_ctrl_c_just_after_a_call_began_keeps_its_arrays(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tutticcl.Request, "__init__", interrupt)
    comms, x = tutticcl.Communicator.create_all(2), np.ones(LONG)
    watched = weakref.ref(x)
    with pytest.raises(KeyboardInterrupt):
        comms[0].nonblocking.all_reduce(x)
    del x
    gc.collect()
    assert watched() is not None
    with pytest.raises(tutticcl.AbortedError):
        comms[0].barrier()


def test_a_failure_reaches_the_request_every_time():
    def body(comm):
        request = comm.nonblocking.all_reduce(np.ones(1 + comm.rank))
        for ask in (request.wait, request.wait, request.done, comm.check):
            with pytest.raises(tutticcl.MismatchError, match=r"count 1.*count 2"):
                ask()

    tutticcl.spawn(body, 2)


def test_another_thread_may_abort_close_or_shorten_the_timeout():
    for action, kind in [
        (lambda comm: comm.abort(), tutticcl.AbortedError),
        (lambda comm: comm.close(), tutticcl.AbortedError),
        (lambda comm: comm.set_timeout(0.01), tutticcl.TimeoutError),
    ]:
        comms = tutticcl.Communicator.create_all(2)
        threading.Timer(0.2, action, (comms[0],)).start()
        with pytest.raises(kind):
            comms[0].barrier()


def test_a_process_exits_cleanly_with_calls_under_way():
    printed = run_script("""
        import threading, time, numpy as np, tutticcl

        def forever(comm):
            while True:
                comm.all_reduce(np.ones(1000))

        for comm in tutticcl.Communicator.create_all(2):
            threading.Thread(target=forever, args=(comm,), daemon=True).start()
        comms = tutticcl.Communicator.create_all(2)
        comms[0].nonblocking.recv(np.ones(1 << 20), 1)
        time.sleep(0.05)
        print("end")
    """)
    assert printed.stdout == "end\n"
