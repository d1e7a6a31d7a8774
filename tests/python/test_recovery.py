"""Carrying on after a failure."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tutticcl
from conftest import SOURCE, run


@pytest.mark.parametrize("ranks", [["-n", "4"], ["--hosts", "1+2+1"]])
def test_the_example_reaches_the_loss_of_one_process(ranks):
    program = [sys.executable, SOURCE / "examples" / "survive.py"]
    alone = run(*program).stdout
    job = run("tutti", "run", *ranks, "--keep-going", "--", *program, status=1)
    assert job.stdout == alone.replace("1 of 1", "3 of 4")


def test_survivors_shrink_and_a_newcomer_joins():
    def body(world):
        if world.rank == 3:
            world.split(None)
            while not Path("id").exists():
                time.sleep(0.01)
            larger = tutticcl.Communicator.from_id(Path("id").read_bytes(), 2, 3)
            return larger.all_gather(np.array([world.rank])).tolist()
        comm = world.split(0)
        if comm.rank == 0:
            return comm.close()
        with pytest.raises(tutticcl.PeerLostError, match=r"rank 0 .* destroyed"):
            comm.barrier()
        assert comm.failed_ranks() == [0]
        with pytest.raises(ValueError, match="itself excluded"):
            comm.shrink([0, comm.rank])
        rest = comm.shrink(comm.failed_ranks())
        invitation = tutticcl.create_id() if rest.rank == 0 else None
        if invitation:
            Path("draft").write_bytes(invitation)
            Path("draft").rename("id")
        return rest.grow(3, invitation).all_gather(np.array([world.rank])).tolist()

    assert tutticcl.spawn(body, 4) == [None, *[[1, 2, 3]] * 3]


def test_a_frozen_rank_is_excluded():
    def body(comm):
        pids = comm.all_gather(np.array([os.getpid()]))
        if comm.rank == 1:
            return os.kill(os.getpid(), signal.SIGSTOP)
        comm.set_timeout(0.5)
        with pytest.raises(TimeoutError, match=rf"rank 1 \(pid {pids[1]}\) is frozen"):
            comm.barrier()
        total = comm.shrink(comm.failed_ranks()).all_reduce(np.array([comm.rank + 1]))
        os.kill(pids[1], signal.SIGCONT)
        return total.item()

    assert tutticcl.spawn(body, 3) == [4, None, 4]
