"""This module runs JAX's collectives between CPU processes on Tutti.

Call `tutticcl.jax.initialize()` in place of `jax.distributed.initialize()`. Start the processes with
`tutti run -n 4 -- python program.py`, mpirun or srun. The module needs JAX 0.9 or later. You may import it
before or after `jax`, unless your build of jaxlib lacks a symbol table.
"""

from __future__ import annotations

import multiprocessing
import signal
import threading
from typing import TYPE_CHECKING

import numpy as np

from .. import _core
from .._comm.communicator import Communicator
from .._comm.options import Options, native_options
from .._errors import InvalidArgumentError, MismatchError, UnsupportedError
from . import _jaxlib
from ._address import from_first_rank, reserved_place
from ._heap import keep_freed_memory

_jaxlib.import_jax()

import jax  # noqa: E402

from . import _runtime  # noqa: E402

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["initialize"]

_OLDEST_JAX = (0, 9)

_lock = threading.Lock()
_first_options: list[Options] = []


def initialize(**options: Unpack[Options]) -> None:
    """Joins the launcher's job, in place of `jax.distributed.initialize`.

    Call it after setting options such as `jax_platforms`, and before JAX creates an array or looks for
    devices. It waits for all processes and starts JAX's backends. Each process must have one CPU device, and
    all must have the same version of JAX. `tutticcl.Options` lists the keyword arguments.

    Without a launcher, JAX stays a single process. A second call does nothing, and cannot change the options.
    The call also does nothing in a `multiprocessing` worker that is importing the main module.

    Process 0 runs JAX's coordinator on a free port, at the address by which the other hosts reach it. Proxy
    variables are ignored. `jax.distributed.shutdown` has no barrier afterwards. In error messages, a world
    rank is a process index. Ctrl-C ends a waiting collective, unless the program has installed its own
    handler for SIGINT.

    XLA allocates its buffers for each run, and their page faults can cost more than a collective. This
    function therefore lets glibc keep up to 256 MiB of freed memory in each heap, unless you have tuned the
    allocator with `MALLOC_TRIM_THRESHOLD_` or a similar variable.
    """
    native = native_options(options)
    # A worker of `multiprocessing` imports the main module again, with the variables of its parent's rank.
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        return
    with _lock:
        if not _first_options:
            _join(_core.from_env(native))
            _first_options.append(options)
        elif options and options != _first_options[0]:
            raise InvalidArgumentError(
                f"tutticcl.jax.initialize() has been called with the options {_first_options[0]}, which a "
                "later call cannot change"
            )


def _join(handle: _core.Handle) -> None:
    comm = Communicator(handle)
    if comm.size == 1:
        comm.close()
        return
    try:
        _require_one_recent_jax(comm)
        _runtime.require_fresh()
        _jaxlib.stand_in_for_mpi()
        knows_members = bool(comm.all_reduce(np.array([_jaxlib.watch_members()], np.int32), op="min")[0])
        with reserved_place(comm) as place:
            _runtime.start(comm, place)
        _core.xla_start_job(handle, _device_of_each_rank(comm), knows_members)
    except BaseException:
        comm.abort()
        raise
    keep_freed_memory()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _core.xla_watch_for_interrupts()


def _require_one_recent_jax(comm: Communicator) -> None:
    first = from_first_rank(comm, jax.__version__)
    others = np.flatnonzero(comm.all_gather(np.array([jax.__version__ != first])))
    if others.size:
        raise MismatchError(f"rank 0 has JAX {first}, but rank {others[0]} has another version")
    if jax.__version_info__ < _OLDEST_JAX:
        oldest = ".".join(map(str, _OLDEST_JAX))
        raise UnsupportedError(f"tutticcl.jax needs JAX {oldest} or later, and this is {first}")


def _device_of_each_rank(comm: Communicator) -> list[int]:
    own = jax.local_devices(backend="cpu")
    counts, ids = comm.all_gather(np.array([len(own), own[0].id])).reshape(-1, 2).T
    if counts.max() > 1:
        raise UnsupportedError(
            f"rank {counts.argmax()} has {counts.max()} CPU devices, but XLA tells Tutti only of processes; "
            "start one for each device, and leave jax_num_cpu_devices and "
            "--xla_force_host_platform_device_count unset"
        )
    return [int(each) for each in ids]
