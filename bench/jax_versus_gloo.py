"""Times JAX's collectives on Gloo and on Tutti. Each rank has a process for either, and they take turns.

Gloo listens on the address of the host's name. `unshare --net` keeps it off the network.

Example: tutti run -n 2 -- python bench/jax_versus_gloo.py psum all_gather
"""

import argparse
import functools
import multiprocessing
import os
import socket
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import jax
import numpy as np
import tutticcl
import tutticcl.jax
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

SIZES = [8, 1 << 10, 8 << 10, 64 << 10, 1 << 20, 16 << 20]
BATCH_SECONDS = 0.02

Contender = Callable[[str, int, int], float]
"""Makes a call of so many bytes so many times, and returns the seconds of one."""

# Each call, and what it gives to one rank of a matrix that has the ranks' inputs as rows.
CALLS: dict[str, tuple[Callable[[Any], Any], Callable[[NDArray[Any], int], NDArray[Any]]]] = {
    "psum": (lambda x: lax.psum(x, "x"), lambda rows, _: rows.sum(0)),
    "all_gather": (lambda x: lax.all_gather(x, "x", tiled=True), lambda rows, _: rows.ravel()),
    "psum_scatter": (
        lambda x: lax.psum_scatter(x, "x", tiled=True),
        lambda rows, rank: np.split(rows.sum(0), len(rows))[rank],
    ),
    "all_to_all": (
        lambda x: lax.all_to_all(x, "x", 0, 0, tiled=True),
        lambda rows, rank: np.split(rows, len(rows), 1)[rank].ravel(),
    ),
    "ppermute": (
        lambda x: lax.ppermute(
            x, "x", [(i, (i + 1) % jax.device_count()) for i in range(jax.device_count())]
        ),
        lambda rows, rank: rows[rank - 1],
    ),
    # What JAX spends on a program that makes an array of this size, with no collective.
    "alone": (lambda x: x + 1, lambda rows, rank: rows[rank] + 1),
}


@functools.lru_cache(2)
def verified_call(name: str, size: int) -> Callable[[], jax.Array]:
    ranks, (body, expected) = jax.process_count(), CALLS[name]
    count = -(-size // (4 * ranks)) * ranks
    rows = (np.arange(count) % 1021 + 1024 * np.arange(ranks)[:, None]).astype(np.float32)
    mesh, split = Mesh(jax.devices(), "x"), PartitionSpec("x")
    data = jax.make_array_from_process_local_data(NamedSharding(mesh, split), rows[jax.process_index()])
    program = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=split, out_specs=split, check_vma=False))
    if not np.array_equal(program(data).addressable_data(0), expected(rows, jax.process_index())):
        raise SystemExit(f"{name} of {size} bytes gave a wrong result")
    return functools.partial(program, data)


def time_here(name: str, size: int, repeats: int) -> float:
    call = verified_call(name, size)
    call().block_until_ready()
    start = time.perf_counter()
    for _ in range(repeats):
        call().block_until_ready()
    return (time.perf_counter() - start) / repeats


def serve_with_gloo(orders: Connection, port: int, rank: int, ranks: int) -> None:
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.config.update("jax_enable_preemption_service", False)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, ranks, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    while order := orders.recv():
        orders.send(time_here(*order))
    jax.distributed.shutdown()


def time_there(orders: Connection, name: str, size: int, repeats: int) -> float:
    orders.send((name, size, repeats))
    return float(orders.recv())


def take_turns(
    comm: tutticcl.Communicator, entries: list[tuple[Contender, str]], size: int, turns: int
) -> list[float]:
    """The median microseconds of each, on the slowest rank."""

    def slowest_time(contender: Contender, name: str, repeats: int) -> float:
        comm.barrier()
        return float(comm.all_reduce(np.array([contender(name, size, repeats)]), op="max")[0])

    batches = [(*entry, max(2, int(BATCH_SECONDS / slowest_time(*entry, 5)))) for entry in entries]
    rounds = [[slowest_time(*batch) for batch in batches] for _ in range(turns)]
    return [1e6 * statistics.median(times) for times in zip(*rounds, strict=True)]


def report_row(*cells: object) -> None:
    if jax.process_index() == 0:
        texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
        print(*(text.rjust(12) for text in texts), flush=True)


def main() -> None:
    names = [name for name in CALLS if name != "alone"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("calls", nargs="*", default=names, help=f"of {', '.join(names)}; by default all")
    parser.add_argument("--turns", type=int, default=15, help="timed batches of each contender")
    parser.add_argument("--largest", type=int, default=SIZES[-1], help="in bytes of one rank's input")
    arguments = parser.parse_args()
    if unknown := set(arguments.calls) - set(names):
        parser.error(f"there is no call {unknown.pop()}")

    tutticcl.jax.initialize()
    comm = tutticcl.init()
    if not 1 < comm.size == comm.local_size:
        parser.error("start two or more ranks, on one host")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = int(comm.broadcast(np.array([probe.getsockname()[1]]))[0])
    # Gloo gets the same tuning of the heap as `initialize` has given to this process.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(32 << 20), MALLOC_TRIM_THRESHOLD_=str(256 << 20))
    context = multiprocessing.get_context("spawn")
    orders, far_end = context.Pipe()
    twin = context.Process(target=serve_with_gloo, args=(far_end, port, comm.rank, comm.size), daemon=True)
    with far_end:
        twin.start()

    report_row("call", "bytes", "gloo us", "tutti us", "speed-up", "JAX alone")
    gains: dict[str, list[float]] = {name: [] for name in arguments.calls}
    for name in gains:
        entries: list[tuple[Contender, str]] = [(functools.partial(time_there, orders), name)]
        entries += [(time_here, name), (time_here, "alone")]
        for size in (size for size in SIZES if size <= arguments.largest):
            gloo, tutti, alone = take_turns(comm, entries, size, arguments.turns)
            gains[name].append(gloo / tutti)
            report_row(name, size, gloo, tutti, gloo / tutti, alone)
    gains["all"] = [gain for each in gains.values() for gain in each]
    report_row("call", "geomean", "least")
    for name, each in gains.items():
        report_row(name, statistics.geometric_mean(each), min(each))
    orders.send(None)
    twin.join()


if __name__ == "__main__":
    main()
