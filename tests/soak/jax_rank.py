"""A rank of the soak's JAX jobs."""

import os
import socket
import time
from collections.abc import Callable

import jax
import numpy as np
import tutticcl.jax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jax_checks import collectives_over, mesh_of, spread
from numpy.typing import NDArray
from random_inputs import draw_count, draw_rows, draw_type
from witness import Witness


class Collective:
    """Compiling takes far longer than a call, so a job repeats a few of these with new values."""

    def __init__(self, name: str, mesh: Mesh, length: int, dtype: str) -> None:
        self.name, self.mesh, self.length, self.dtype = name, mesh, length, dtype
        body, _, self.reference = collectives_over("x", mesh.size)[name]
        self.program: Callable[[jax.Array], jax.Array] = jax.jit(
            jax.shard_map(body, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
        )

    def __call__(self, rows: NDArray[np.number]) -> NDArray[np.number]:
        return np.asarray(self.program(spread(rows.ravel(), self.mesh, P("x"))).addressable_data(0))


def work(witness: Witness) -> None:
    random, ranks = np.random.default_rng(witness.seed), witness.ranks
    order = random.permutation(ranks).tolist()
    mesh, place = mesh_of(order), order.index(witness.rank)
    names = random.choice(list(collectives_over("x", ranks)), 3, replace=False)
    calls = [Collective(name, mesh, ranks * draw_count(random), draw_type(random)) for name in names]
    vote = Collective("pmax", mesh, 1, "int32")

    def step(call: Collective) -> None:
        rows = draw_rows(random, ranks, call.length, call.dtype)
        is_right = np.array_equal(call(rows), call.reference(rows, place))
        witness.check(is_right, f"{call.name} of {call.length} {call.dtype}")

    for call in *calls, vote:
        step(call)
    witness.report("joined")
    while not vote(np.full(ranks, witness.is_over(), np.int32)):
        for index in random.integers(len(calls), size=4):
            witness.stay_away_if_told()
            step(calls[index])


def join(witness: Witness) -> None:
    """With the variables that a launcher would set."""
    os.environ.update(
        TUTTI_JOB=witness.folder.name, TUTTI_RANK=str(witness.rank), TUTTI_WORLD_SIZE=str(witness.ranks)
    )
    with socket.socket() as holder:
        if "TUTTI_HOST" in os.environ:
            os.environ["TUTTI_MEETING"] = f"127.0.0.1:{share_port(witness, holder)}"
        tutticcl.jax.initialize()


def share_port(witness: Witness, holder: socket.socket) -> str:
    """No other job can take the port while it is held, but Tutti can listen on it."""
    file = witness.folder / "port"
    if witness.rank == 0:
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        file.write_text(str(holder.getsockname()[1]))
    while not (file.exists() and (port := file.read_text())):
        time.sleep(0.01)
    return port


def run(witness: Witness) -> None:
    join(witness)
    try:
        work(witness)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        witness.report("error", error)
        witness.wait_until_over()
        raise
    finally:
        witness.report_end_of_work()
