"""A small job inside a test or a notebook."""

import multiprocessing
import multiprocessing.connection
import os
import pickle
import secrets
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, Literal, TypeVar

from ._arrays.arguments import whole_number
from ._comm.world import init
from ._errors import Error, PeerLostError, TimeoutError

Result = TypeVar("Result")

_MOST_RANKS = 256
# After one rank has failed, the time in which the others may end by themselves, and after success exit.
_GRACE_SECONDS = 1.0
# They would make the children join the job of their parent.
_INHERITED = ("RANK_TABLE_FILE", "RANK_ID", "TUTTI_MEETING", "NCCL_COMM_ID", "TORCHELASTIC_USE_AGENT_STORE")


class RankTraceback(Exception):
    """The cause of an exception that `spawn` passes on: where the rank raised it."""


def spawn(
    function: Callable[..., Result],
    n: int,
    args: Iterable[Any] = (),
    *,
    timeout: float | None = None,
    start_method: Literal["fork", "forkserver", "spawn"] = "fork",
) -> list[Result]:
    """Runs `function(comm, *args)` in `n` new processes, and returns their results in rank order.

    There may be up to 256 ranks, and their results must be picklable. The ranks get the environment variables
    of `tutti run`, so `init_process_group` works in them too. If the parent has imported torch, a forked rank
    limits torch to one thread.

    If a rank raises an exception or dies, the other ranks are ended. That failure is then raised here, and an
    exception carries the rank's traceback. `timeout` limits the whole job, in seconds.

    With the start method `"fork"`, `function` may be a lambda or come from a notebook. Use `"spawn"` if the
    parent uses CUDA or its threads may hold locks. `"spawn"` and `"forkserver"` need an importable function.
    """
    n = whole_number(n, "the number of ranks", 1, _MOST_RANKS)
    context: Any = multiprocessing.get_context(start_method)
    variables, args = _variables_of_job(n), tuple(args)
    ranks: list[tuple[BaseProcess, Connection]] = []
    try:
        for rank in range(n):
            reader, writer = context.Pipe(duplex=False)
            own = variables | dict.fromkeys(("TUTTI_RANK", "RANK", "LOCAL_RANK"), str(rank))
            process = context.Process(
                target=_run_rank, args=(function, args, own, writer), name=f"rank {rank}"
            )
            with writer:
                process.start()
            ranks.append((process, reader))
        results = _collect(ranks, timeout)
        for process, _ in ranks:
            process.join(5 * _GRACE_SECONDS)
        return results
    finally:
        for process, reader in ranks:
            process.kill()
            process.join()
            reader.close()


def _variables_of_job(n: int) -> dict[str, str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    sizes = ("TUTTI_WORLD_SIZE", "TUTTI_LOCAL_WORLD_SIZE", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    return dict.fromkeys(sizes, str(n)) | {
        "TUTTI_JOB": secrets.token_hex(16),
        "TUTTI_TOKEN": secrets.token_hex(16),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }


def _run_rank(
    function: Callable[..., object], args: Sequence[Any], variables: Mapping[str, str], parent: Connection
) -> None:
    for name in _INHERITED:
        os.environ.pop(name, None)
    os.environ.update(variables)
    # The parent handles Ctrl-C, and ends all ranks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if "torch" in sys.modules:
        # The parent's OpenMP threads do not exist here, and torch would wait for them.
        sys.modules["torch"].set_num_threads(1)
    comm = None
    try:
        comm = init()
        report = pickle.dumps((function(comm, *args), None))
        comm.close()
    except BaseException as error:
        report = pickle.dumps((_transferable(error), traceback.format_exc()))
        if comm is not None:
            comm.abort()
    parent.send_bytes(report)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _transferable(error: BaseException) -> BaseException:
    try:
        if not isinstance(error, SystemExit):
            pickle.loads(pickle.dumps(error))
            return error
    except Exception:
        pass
    return Error(f"{type(error).__name__}: {error}")


def _collect(ranks: Sequence[tuple[BaseProcess, Connection]], timeout: float | None) -> list[Any]:
    results: dict[int, Any] = {}
    failures: list[BaseException] = []
    running = dict(enumerate(ranks))
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while running and time.monotonic() < deadline:
        # A rank's own children may keep its pipe open after its death, so the process is looked at too.
        multiprocessing.connection.wait([reader for _, reader in running.values()], 0.05)
        for rank, (process, reader) in list(running.items()):
            if process.is_alive() and not reader.poll():
                continue
            del running[rank]
            results[rank], failure = _read_report(rank, process, reader)
            if failure is not None:
                failures.append(failure)
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
    if failures:
        # A rank that merely lost a peer is not the cause.
        raise min(failures, key=lambda failure: isinstance(failure, PeerLostError))
    if running:
        raise TimeoutError(f"ranks {sorted(running)} had not returned after {timeout} s")
    return [results[rank] for rank in range(len(ranks))]


def _read_report(rank: int, process: BaseProcess, reader: Connection) -> tuple[Any, BaseException | None]:
    try:
        report = reader.recv_bytes() if reader.poll() else None
    except (EOFError, OSError):
        report = None
    if report is None:
        process.join(_GRACE_SECONDS)
        code = process.exitcode or 0
        end = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        return None, Error(f"rank {rank} (pid {process.pid}) {end} before it returned")
    value, where = pickle.loads(report)
    if where is None:
        return value, None
    value.__cause__ = RankTraceback(f"on rank {rank}\n{where}")
    return None, value
