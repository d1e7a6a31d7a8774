"""Where rank 0 runs JAX's coordinator."""

import contextlib
import ipaddress
import json
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._comm.communicator import Communicator
from .._errors import UnsupportedError


class Place(NamedTuple):
    address: str
    bind_address: str | None
    """None leaves it to JAX."""


def from_first_rank(comm: Communicator, value: Any) -> Any:
    """Rank 0's value, as JSON keeps it."""
    text = np.frombuffer(json.dumps(value).encode(), np.uint8).copy()
    (length,) = comm.broadcast(np.array([text.size]))
    return json.loads(comm.broadcast(np.resize(text, length)).tobytes())


@contextlib.contextmanager
def reserved_place(comm: Communicator) -> Iterator[Place]:
    """Collective. No other program can take the port meanwhile."""
    if comm.local_size == comm.size:
        host = "127.0.0.1"
    elif chosen := from_first_rank(comm, os.environ.get("JAX_COORDINATOR_ADDRESS")):
        yield Place(chosen, None)
        return
    else:
        host = _host_that_others_reach(comm)
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as holder:
        if comm.rank == 0:
            holder.bind((host, 0))
            # gRPC binds with this option too, and may then listen on a port that is only held.
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        port = from_first_rank(comm, holder.getsockname()[1])
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        yield Place(address, address)


def _host_that_others_reach(comm: Communicator) -> str:
    """Rank 0's end of the connections that it has with ranks of other hosts, which are known to work."""
    comm.barrier()
    own = set(_connections())
    theirs = from_first_rank(comm, sorted(own))
    is_elsewhere = comm.hosts[comm.rank] != 0
    is_shared = [is_elsewhere and (far, near, far_port, port) in own for near, far, port, far_port in theirs]
    shared = comm.all_reduce(np.array(is_shared, np.int32))
    hosts: list[str] = [connection[0] for connection, count in zip(theirs, shared, strict=True) if count]
    if not hosts:
        raise UnsupportedError(
            "it is not clear at which address the other hosts reach rank 0; set JAX_COORDINATOR_ADDRESS to "
            "its host and a free port, as HOST:PORT"
        )
    return min(hosts, key=lambda host: (ipaddress.ip_address(host).is_loopback, -hosts.count(host)))


def _connections() -> Iterator[tuple[str, str, int, int]]:
    """This process's TCP connections: the near and the far address, and then their ports."""
    for entry in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if not str(entry.readlink()).startswith("socket:"):
                continue
            # With this type, Python leaves the mode of the descriptor alone whatever its default timeout.
            borrowed = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=int(entry.name))
            try:
                if borrowed.family in (socket.AF_INET, socket.AF_INET6):
                    (near, port, *_), (far, far_port, *_) = borrowed.getsockname(), borrowed.getpeername()
                    yield near.removeprefix("::ffff:"), far.removeprefix("::ffff:"), port, far_port
            finally:
                borrowed.detach()
