"""Starts JAX's distributed runtime, and ends it without its barrier. All of JAX's private names are here."""

import atexit
import concurrent.futures
import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax._src import compiler, distributed, xla_bridge
from jaxlib import _jax

from .. import _core
from .._comm.communicator import Communicator
from .._comm.failures import fail_process
from .._comm.forked_processes import finish_with_process
from .._errors import InvalidArgumentError
from ._address import Place
from ._counts import checking_counts
from ._environment import changed_environment

_LOOK_SECONDS = 0.05
# How long a rank that leaves waits for a coordinator that does not answer.
_GOODBYE_SECONDS = 5


def require_fresh() -> None:
    if jax.distributed.is_initialized():
        raise InvalidArgumentError(
            "jax.distributed.initialize() has been called; remove it, since tutticcl.jax.initialize() takes "
            "its place"
        )
    if xla_bridge.backends_are_initialized():
        raise InvalidArgumentError(
            "JAX has already started as a single process; call tutticcl.jax.initialize() before anything "
            "that makes an array or asks for devices"
        )


def start(comm: Communicator, place: Place) -> None:
    """Collective. Connects the ranks to the coordinator, and makes the backends."""
    jax.config.update("jax_cpu_collectives_implementation", "mpi")

    def connect() -> None:
        jax.distributed.initialize(
            place.address,
            comm.size,
            comm.rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=place.bind_address,
            # This turns off the barrier, in which a rank that has failed would wait for those that need it.
            shutdown_timeout_seconds=0,
        )

    try:
        # gRPC would ask a proxy for the coordinator.
        with changed_environment(lambda name: "_proxy" in name.lower()), _connecting_together(comm):
            _run_watched(connect, comm)
        _run_watched(jax.devices, comm)
    except BaseException:
        _abandon()
        raise
    compiler.compile_or_get_cached = checking_counts(compiler.compile_or_get_cached)
    # JAX would stop the coordinator when rank 0 signs off, though others still use it.
    _keep_forever("service")
    _sign_off_only_if_well(comm)
    _finish_at_exit(comm)


def _abandon() -> None:
    """Keeps JAX from signing off at exit, and from stopping what may be in use."""
    for name in ("preemption_sync_manager", "client", "service"):
        _keep_forever(name)


def _keep_forever(name: str) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(getattr(distributed.global_state, name)))
    setattr(distributed.global_state, name, None)


@contextlib.contextmanager
def _connecting_together(comm: Communicator) -> Iterator[None]:
    make_client = _jax.get_distributed_runtime_client

    def make_when_served(*arguments: Any, **named: Any) -> Any:
        # Rank 0 listens by now. A client that came sooner would pause for a second.
        comm.barrier()
        return make_client(*arguments, **named | {"shutdown_timeout": _GOODBYE_SECONDS})

    _jax.get_distributed_runtime_client = make_when_served
    try:
        yield
    finally:
        _jax.get_distributed_runtime_client = make_client


def _run_watched(step: Callable[[], object], comm: Communicator) -> None:
    """JAX waits minutes for a missing rank, and does not look for Ctrl-C meanwhile."""
    outcome: concurrent.futures.Future[object] = concurrent.futures.Future()

    def run() -> None:
        try:
            outcome.set_result(step())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="tutticcl.jax", daemon=True).start()
    while not concurrent.futures.wait([outcome], _LOOK_SECONDS).done:
        comm.check()
    outcome.result()


def _is_ending_by_exception() -> bool:
    return hasattr(sys, "last_value")


def _sign_off_only_if_well(comm: Communicator) -> None:
    """JAX aborts a process whose coordinator does not answer, which would hide its own error and status."""
    state: Any = distributed.global_state
    process, sign_off = os.getpid(), state.shutdown

    def shutdown() -> None:
        has_failed = _is_ending_by_exception() or _core.xla_has_any_call_failed()
        if process != os.getpid() or has_failed or 0 in comm.failed_ranks():
            _abandon()
        else:
            sign_off()

    state.shutdown = shutdown


def _finish_at_exit(comm: Communicator) -> None:
    """Peers may need calls that this rank has started and never waited for."""
    process = os.getpid()
    token = jax.device_put(np.int32(0), jax.local_devices(backend="cpu")[0])
    # JAX runs a device's programs in order, and has no other way to wait for all of them.
    last_program = jax.jit(lambda x: x + 1).lower(token).compile()

    def finish() -> None:
        if process != os.getpid():
            return
        if _is_ending_by_exception():
            _core.xla_stop_waiting()
            return
        had_failed = _core.xla_has_any_call_failed()
        with jax.disable_jit(False):
            last_program(token).block_until_ready()
        if _core.xla_has_any_call_failed() and not had_failed:
            fail_process("a collective that nobody waited for has failed")

    def end_forked_worker() -> None:
        finish()
        jax.distributed.shutdown()
        _core.xla_leave_job()

    atexit.register(finish)
    finish_with_process(comm, end_forked_worker)
