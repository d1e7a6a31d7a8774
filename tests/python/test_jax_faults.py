"""JAX ranks that end, freeze or are interrupted."""

import re
import signal
import time
from importlib.metadata import version

import pytest
from jax_jobs import JAX_MARKS, START, end_of, ends_by_hand, program, ranks_by_hand, slow

pytestmark = JAX_MARKS


@pytest.mark.parametrize(
    ("culprit", "deed", "own_status", "is_known"),
    [
        (1, "os.kill(os.getpid(), 9)", -9, True),
        (0, "raise KeyError", 1, True),
        (0, "sys.exit()", 0, False),
        pytest.param(0, "os.kill(os.getpid(), 9)", -9, True, marks=slow),
        pytest.param(0, "sys.exit(3)", 3, True, marks=slow),
        pytest.param(0, "sys.exit()", 0, True, marks=slow),
        pytest.param(1, "os.kill(os.getpid(), 9)", -9, False, marks=slow),
        pytest.param(1, "raise KeyError", 1, True, marks=slow),
        pytest.param(1, "jax.distributed.shutdown(); sys.exit()", 0, False, marks=slow),
    ],
)
def test_a_rank_that_ends_early_is_an_error_for_the_other(culprit, deed, own_status, is_known):
    text = f"""
        call = summing()
        if {is_known}:
            call().block_until_ready()
        if rank == {culprit}:
            {deed}
        call().block_until_ready()
    """
    ends = ends_by_hand(program(text), 2)
    status, printed = ends[1 - culprit]
    assert ends[culprit][0] == own_status
    # Older versions of JAX end a process as soon as it loses the coordinator.
    if culprit == 0 and own_status != 0 and tuple(map(int, version("jax").split(".")[:2])) < (0, 12):
        assert status != 0
    else:
        assert status == 1, printed
        assert re.search(rf"Error: .*MPI error: Tutti: .*rank {culprit} ", printed), printed


@slow
@pytest.mark.parametrize("culprit", [0, 1])
def test_a_frozen_rank_is_named(culprit):
    text = f"""
        call = summing()
        call().block_until_ready()
        if rank == {culprit}:
            os.kill(os.getpid(), {signal.SIGSTOP})
        call().block_until_ready()
    """
    with ranks_by_hand(program(text, START.replace("initialize()", "initialize(timeout=5)")), 2) as ranks:
        status, printed = end_of(ranks[1 - culprit])
    assert status != 0
    assert re.search(rf"Tutti: .*rank {culprit} .*(frozen|stopped)", printed), printed


def test_ranks_may_end_at_different_times():
    """Rank 0 does not wait for its last sum, and ends while rank 1 still needs its coordinator."""
    text = """
        client = jax._src.distributed.global_state.client
        call = summing(100_000)
        if rank == 0:
            client.key_value_set("word", "kept")
            call(), call(), call()
            jax.distributed.shutdown()
        else:
            time.sleep(1)
            sums = [int(np.asarray(call())[-1]) for _ in range(3)]
            time.sleep(1)
            print(sums, client.blocking_key_value_get("word", 5000))
    """
    assert ends_by_hand(program(text), 2) == [(0, ""), (0, "[3, 3, 3] kept\n")]


@slow
def test_a_last_call_that_fails_unread_fails_the_process():
    text = """
        call = summing(10**6)
        call().block_until_ready()
        if rank == 0:
            time.sleep(1)
        else:
            call()
    """
    (first_status, _), (status, printed) = ends_by_hand(program(text), 2)
    assert (first_status, status) == (0, 1)
    assert "a collective that nobody waited for has failed" in printed


@pytest.mark.parametrize(
    ("count", "is_known"),
    [(3, True), pytest.param(10**6, True, marks=slow), pytest.param(3, False, marks=slow)],
)
def test_ctrl_c_ends_a_wait(count, is_known):
    text = f"""
        call = summing({count})
        if {is_known}:
            call().block_until_ready()
        if rank == 0:
            time.sleep(100)
        print("waiting")
        np.asarray(call())
    """
    with ranks_by_hand(program(text), 2) as (_, waiter):
        assert waiter.stdout.readline() == "waiting\n"
        time.sleep(0.5)
        waiter.send_signal(signal.SIGINT)
        status, printed = end_of(waiter)
    assert status in (1, -signal.SIGINT)
    # JAX runs a tiny program on the caller's thread, and raises its error before Python sees the signal.
    assert "KeyboardInterrupt" in printed or (count == 3 and "Ctrl-C has interrupted" in printed)


@slow
def test_a_handler_of_the_programs_own_leaves_a_wait_alone():
    text = """
        import signal, threading
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        call = summing()
        if rank == 0:
            time.sleep(2)
        else:
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        print(np.asarray(call())[0])
    """
    assert ends_by_hand(program(text), 2) == [(0, "3.0\n"), (0, "noted\n3.0\n")]


@slow
def test_a_rank_that_raises_does_not_wait_for_its_unfinished_calls():
    text = """
        call = summing(10**6)
        call().block_until_ready()
        if rank == 1:
            time.sleep(100)
        unfinished = call()
        raise KeyError
    """
    with ranks_by_hand(program(text), 2) as (first, _):
        assert end_of(first)[0] == 1
