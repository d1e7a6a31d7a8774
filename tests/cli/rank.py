"""A rank that takes the steps which its arguments name. It needs neither headers nor the wheel.

`sum=N` makes a communicator from the environment and prints the sum of N * (rank + 1).
`id=N` does so with an id that rank 0 leaves in a file. `halves` sums floats in two halves of the job.
`size` asks for the job's size. `mpi=LIBRARY`, `barrier` and `finalize` call MPI. `quit` calls _exit.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

tutti = ctypes.CDLL(os.environ["LIBTUTTI"])
tutti.tutti_last_error.restype = ctypes.c_char_p
INT32, FLOAT32, SUM = 4, 10, 0


def check(status):
    if status != 0:
        sys.exit(f"error: {tutti.tutti_last_error().decode()}")


def from_environment():
    comm = ctypes.c_void_p()
    check(tutti.tutti_comm_from_env(ctypes.byref(comm), None))
    return comm


def from_id(file):
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if rank == 0:
        made = ctypes.create_string_buffer(128)
        check(tutti.tutti_id_create(made))
        file.with_suffix(".draft").write_bytes(made.raw)
        file.with_suffix(".draft").rename(file)
    deadline = time.monotonic() + 20
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    comm = ctypes.c_void_p()
    check(tutti.tutti_comm_create(ctypes.byref(comm), file.read_bytes(), rank, size, None))
    return comm


def print_sum(comm, factor):
    value = (ctypes.c_int32 * 1)(factor * (tutti.tutti_comm_rank(comm) + 1))
    check(tutti.tutti_all_reduce(comm, value, value, ctypes.c_size_t(1), INT32, SUM))
    os.write(1, f"{factor}: {value[0]} with {tutti.tutti_comm_local_size(comm)} here\n".encode())
    check(tutti.tutti_comm_destroy(comm))


def sum_in_halves(world):
    half = ctypes.c_void_p()
    check(tutti.tutti_comm_split(world, ctypes.byref(half), tutti.tutti_comm_rank(world) % 2, 0, None))
    values = (ctypes.c_float * 4099)()
    for comm in (half, world, half):
        check(tutti.tutti_all_reduce(comm, values, values, ctypes.c_size_t(len(values)), FLOAT32, SUM))


for step, _, argument in (word.partition("=") for word in sys.argv[1:]):
    if step == "sum":
        print_sum(from_environment(), int(argument))
    elif step == "id":
        print_sum(from_id(Path(f"id{argument}")), int(argument))
    elif step == "halves":
        sum_in_halves(from_environment())
    elif step == "size":
        job = (ctypes.c_size_t * 4096)(8 * 4096)
        check(tutti.tutti_job_from_env(job))
    elif step == "mpi":
        mpi = ctypes.CDLL(argument, ctypes.RTLD_GLOBAL)
        assert mpi.MPI_Init(None, None) == 0
        # MPI_COMM_WORLD is a number in MPICH and an address in Open MPI.
        everyone = (
            0x44000000 if "mpich" in argument else ctypes.cast(mpi.ompi_mpi_comm_world, ctypes.c_void_p)
        )
    elif step == "quit":
        os._exit(0)
    elif step == "barrier":
        assert mpi.MPI_Barrier(everyone) == 0
    else:
        assert step == "finalize"
        assert mpi.MPI_Finalize() == 0
