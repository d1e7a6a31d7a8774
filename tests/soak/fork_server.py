"""Imports the module of a rank's program, and then forks a job for each line of standard input.

The first line of output says what is missing, and is empty if nothing is. A request holds the variables of
each rank. A rank returns from `serve` and ends as any script does, with its exit handlers.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import signal
import sys
from pathlib import Path

from witness import Witness, write_to_ledger

LAUNCHER = -1
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
prctl = ctypes.CDLL(None).prctl


def fork() -> int:
    if (pid := os.fork()) == 0:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    return pid


def supervise(ranks: list[dict[str, str]]) -> None:
    """As the function of this name in launcher.cpp. It returns only in the ranks."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    folder = Path(ranks[0]["SOAK_FOLDER"])
    with (folder / "output").open("a") as output:
        for stream in sys.stdout, sys.stderr:
            os.dup2(output.fileno(), stream.fileno())
    write_to_ledger(folder, LAUNCHER, "started", os.getpid())
    rank_of = {}
    for rank, variables in enumerate(ranks):
        if (pid := fork()) == 0:
            os.environ.update(variables)
            return
        rank_of[pid] = rank
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid in rank_of:
                write_to_ledger(folder, rank_of[pid], "ended", status)
    write_to_ledger(folder, LAUNCHER, "ended")
    os._exit(0)


def serve() -> None:
    if len(list(Path("/proc/self/task").iterdir())) > 1:
        sys.exit("an import has started a thread, which forked ranks would lack")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Otherwise each rank's collector would copy the whole heap.
    gc.freeze()
    print()
    for request in sys.stdin:
        if fork() == 0:
            ranks = [part.split("\t") for part in request.strip().split("\t\t")]
            return supervise([dict(each.split("=", 1) for each in variables) for variables in ranks])
    sys.exit()


if __name__ == "__main__":
    try:
        program = importlib.import_module(sys.argv[1])
    except ModuleNotFoundError as error:
        print(error)
        sys.exit()
    serve()
    program.run(Witness())
