import multiprocessing
import os
import signal
import threading
import time

import numpy as np
import pytest
import torch
import tutticcl
from conftest import run_script


def test_results_come_in_rank_order_even_if_they_fill_the_pipe():
    results = tutticcl.spawn(lambda comm, count: np.full(count, comm.rank), 3, args=[1 << 18])
    assert [result.sum() for result in results] == [0, 1 << 18, 2 << 18]


def test_ranks_may_compute_after_their_parent_has():
    x = torch.ones(512, 512)
    expected = float((x @ x).sum())
    assert tutticcl.spawn(lambda comm: float((x @ x).sum()), 2, timeout=60) == [expected] * 2


def test_the_cause_is_raised_and_not_its_effects():
    def body(comm):
        if comm.rank == 2:
            raise KeyError("missing")
        comm.barrier() if comm.rank else time.sleep(600)

    with pytest.raises(KeyError, match="missing") as caught:
        tutticcl.spawn(body, 3)
    assert "on rank 2" in str(caught.value.__cause__)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), r"rank 1 .* signal 9"),
        (lambda: os._exit(3), r"rank 1 .* status 3"),
        (lambda: time.sleep(600), r"ranks \[0, 1\] had not returned"),
    ],
)
def test_a_rank_that_does_not_return_is_named(action, words):
    with pytest.raises(tutticcl.Error, match=words):
        tutticcl.spawn(lambda comm: action() if comm.rank else comm.barrier(), 2, timeout=2)
    assert not multiprocessing.active_children()


def test_what_cannot_be_pickled_is_reported():
    def body(comm):
        raise ValueError(threading.Lock())

    with pytest.raises(tutticcl.Error, match="ValueError"):
        tutticcl.spawn(body, 1)
    with pytest.raises(TypeError, match="pickle"):
        tutticcl.spawn(lambda comm: threading.Lock(), 1)


def test_fresh_interpreters():
    printed = run_script("""
        import numpy as np, tutticcl

        def total(comm):
            return int(comm.all_reduce(np.array(comm.rank + 1)))

        if __name__ == "__main__":
            print(tutticcl.spawn(total, 2, start_method="spawn"))
    """)
    assert printed.stdout == "[3, 3]\n"
