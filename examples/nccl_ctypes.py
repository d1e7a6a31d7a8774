"""Runs an NCCL all-reduce through ctypes, as inference servers do.

It starts three processes itself. With Tutti's drop-in libraries it needs no GPU.

Run it with:

    tutti run --compat -n 1 -- python examples/nccl_ctypes.py
"""

import ctypes
import multiprocessing


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


RANKS, INT32, SUM = 3, 2, 0
nccl, cuda = ctypes.CDLL("libnccl.so.2"), ctypes.CDLL("libcudart.so")


def check(code: int) -> None:
    if code != 0:
        raise RuntimeError(f"failed with code {code}")


def run_rank(unique_id: bytes, rank: int) -> int:
    comm, value = ctypes.c_void_p(), ctypes.c_int32(10**rank)
    check(nccl.ncclCommInitRank(ctypes.byref(comm), RANKS, UniqueId.from_buffer_copy(unique_id), rank))
    address = ctypes.byref(value)
    check(nccl.ncclAllReduce(address, address, ctypes.c_size_t(1), INT32, SUM, comm, None))
    check(cuda.cudaDeviceSynchronize())
    check(nccl.ncclCommDestroy(comm))
    return value.value


if __name__ == "__main__":
    made = UniqueId()
    check(nccl.ncclGetUniqueId(ctypes.byref(made)))
    with multiprocessing.Pool(RANKS) as pool:
        print(pool.starmap(run_rank, [(bytes(made), rank) for rank in range(RANKS)], chunksize=1))
