"""Every call on every kind of array, against NumPy's own arithmetic."""

import array
import functools
import mmap
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
import tutticcl
from numpy.testing import assert_array_equal

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]
ARITHMETIC = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def values(rank, shape, salt=0):
    return np.random.default_rng([rank, salt]).integers(-1000, 1000, shape).astype(np.float32)


def strided(x):
    wide = np.zeros((*x.shape[::-1], 2), x.dtype)[..., 0].T
    wide[...] = x
    return wide


KINDS = {
    "numpy": np.copy,
    "numpy-strided": strided,
    "torch": lambda x: torch.from_numpy(x.copy()),
    "torch-strided": lambda x: torch.from_numpy(strided(x)),
}


@pytest.fixture
def alone():
    with tutticcl.init() as comm:
        yield comm


@pytest.mark.parametrize("name", INTEGERS + FLOATS)
def test_types_and_operators(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    inputs = [
        np.random.default_rng(rank).uniform(0, 100 if name in INTEGERS else 7, 1001).astype(dtype)
        for rank in range(3)
    ]
    wide = [x.astype(np.float32) if name in FLOATS and dtype.itemsize < 4 else x for x in inputs]

    def body(comm):
        for op, function in (ARITHMETIC | BITWISE if name in INTEGERS else ARITHMETIC).items():
            expected = functools.reduce(function, wide).astype(dtype).tobytes()
            assert comm.all_reduce(inputs[comm.rank].copy(), op=op).tobytes() == expected, op
            tensor = torch.frombuffer(bytearray(inputs[comm.rank].tobytes()), dtype=getattr(torch, name))
            assert comm.all_reduce(tensor, op=op).view(torch.uint8).numpy().tobytes() == expected, op

    tutticcl.spawn(body, 3)


def test_bool_complex_average_and_premultiplied_sum():
    def body(comm):
        bits = np.array([[code >> rank & 1 for code in range(8)] for rank in range(3)], bool)
        for op, expected in [("sum", bits.any(0)), ("prod", bits.all(0)), ("xor", bits.sum(0) % 2)]:
            assert_array_equal(comm.all_reduce(bits[comm.rank].copy(), op=op).view(np.uint8), expected)
        numbers = [values(rank, 7) + 1j * values(rank, 7, 1) for rank in range(3)]
        assert_array_equal(comm.all_reduce(numbers[comm.rank].copy()), sum(numbers))
        assert_array_equal(
            comm.all_reduce(numbers[comm.rank].copy(), op=tutticcl.PremulSum(2)), 2 * sum(numbers)
        )
        lazy = torch.from_numpy(numbers[comm.rank].copy()).conj()
        assert_array_equal(comm.all_reduce(lazy, torch.empty(7, dtype=lazy.dtype)), sum(numbers).conj())
        assert_array_equal(
            comm.all_reduce(3 * values(comm.rank, 5), op="avg"), sum(values(r, 5) for r in range(3))
        )
        weighted = comm.all_reduce(
            torch.from_numpy(values(comm.rank, 5)), op=tutticcl.PremulSum(comm.rank / 2)
        )
        assert_array_equal(weighted, sum(values(r, 5) * r / 2 for r in range(3)))

    tutticcl.spawn(body, 3)


def every_collective(comm, make, finish, calls):
    n, rank, root = comm.size, comm.rank, comm.size - 1
    xs = [values(r, (2 * n, 3)) for r in range(n)]
    total, own = sum(xs), slice(2 * rank, 2 * rank + 2)

    def check(result, expected):
        result = finish(result)
        assert (result is None) == (expected is None)
        for got, wanted in (
            zip(result, expected, strict=True) if isinstance(result, list) else [(result, expected)]
        ):
            assert_array_equal(got, wanted, strict=False)
            assert np.shape(got) == np.shape(wanted)

    def blank(like):
        return make(np.full_like(like, 7))

    x = make(xs[rank])
    check(calls.all_reduce(x, blank(total)), total)
    check(calls.all_reduce(make(xs[rank])), total)
    check(calls.reduce(x, blank(total), root=root), total if rank == root else None)
    check(calls.reduce(make(xs[rank]), root=root), total if rank == root else None)
    check(calls.broadcast(make(xs[rank]), root=root), xs[root])
    check(calls.broadcast(x, blank(total), root), xs[root])
    check(calls.reduce_scatter(x), total[own])
    check(calls.reduce_scatter(x, blank(total[own]), "max"), np.max(xs, 0)[own])
    check(calls.all_gather(x), np.concatenate(xs))
    check(calls.all_gather(x, blank(np.stack(xs))), np.stack(xs))
    check(calls.gather(x, root=root), np.concatenate(xs) if rank == root else None)
    check(calls.scatter(x if rank == root else None, blank(total[own]), root), xs[root][own])
    check(calls.all_to_all(x, blank(total)), np.concatenate([y[own] for y in xs]))
    check(calls.all_to_all(make(xs[rank])), np.concatenate([y[own] for y in xs]))
    check(calls.barrier(), None)
    assert_array_equal(x, xs[rank])

    counts = [(3 * r + 2) % 5 for r in range(n)]
    parts = [values(r, (counts[r], 3), 1) for r in range(n)]
    joined = np.concatenate(parts)
    check(calls.all_gather(make(parts[rank]), counts=counts), joined)
    check(calls.all_gather(make(parts[rank]), [blank(part) for part in parts]), parts)
    check(calls.gather(make(parts[rank]), root=root, counts=counts), joined if rank == root else None)
    check(
        calls.gather(make(parts[rank]), [blank(part) for part in parts], root),
        parts if rank == root else None,
    )
    check(calls.scatter(make(joined), blank(parts[rank]), root, counts=counts), parts[rank])
    check(calls.scatter([make(part) for part in parts], blank(parts[rank]), root), parts[rank])
    check(calls.reduce_scatter(make(joined + rank), counts=counts), n * parts[rank] + sum(range(n)))
    check(calls.reduce_scatter([make(part + rank) for part in parts]), n * parts[rank] + sum(range(n)))

    matrix = [[(i + 2 * j) % 4 for j in range(n)] for i in range(n)]
    sent = [values(rank, (matrix[rank][j], 3), j) for j in range(n)]
    due = [values(i, (matrix[i][rank], 3), rank) for i in range(n)]
    packed, wanted = make(np.concatenate(sent)), np.concatenate(due)
    check(calls.all_to_all([make(part) for part in sent], [blank(part) for part in due]), due)
    check(
        calls.all_to_all(
            packed, blank(wanted), counts=matrix[rank], out_counts=[row[rank] for row in matrix]
        ),
        wanted,
    )
    check(calls.all_to_all_matrix(packed, matrix=matrix), wanted)

    inbox = blank(total)
    sending = comm.nonblocking.send(x, (rank + 1) % n, tag=5)
    assert finish(calls.recv(inbox, tag=5)) == (rank - 1) % n
    assert_array_equal(inbox, xs[rank - 1])
    sending.wait()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("ranks", "transport"), [(1, "auto"), (3, "auto"), (5, "auto"), (3, "tcp")])
def test_every_collective(kind, ranks, transport, monkeypatch):
    monkeypatch.setenv("TUTTI_TRANSPORT", transport)

    def body(comm):
        every_collective(comm, KINDS[kind], lambda result: result, comm)
        every_collective(comm, KINDS[kind], tutticcl.Request.wait, comm.nonblocking)

    tutticcl.spawn(body, ranks)


def test_contiguous_arrays_are_not_copied():
    def body(comm):
        x, outs = np.ones(1 << 20), [np.empty(1 << 20) for _ in range(2)]
        tracemalloc.start()
        comm.all_reduce(x)
        comm.all_gather(x, outs)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 100
        comm.all_reduce(x[::2])
        assert tracemalloc.get_traced_memory()[1] > x.nbytes / 2

    tutticcl.spawn(body, 2)


def test_inputs_may_overlap_outputs_in_any_way():
    def body(comm):
        for calls, finish in [(comm, np.asarray), (comm.nonblocking, tutticcl.Request.wait)]:
            x = np.arange(6.0)
            assert finish(calls.all_reduce(x[1:], x[:-1])).tolist() == [3, 6, 9, 12, 15]
            x = np.arange(6.0)
            assert finish(calls.reduce_scatter([x[4:], x[2:4], x[:2]], x[1:3]))[0] == 12 - 6 * comm.rank
            x = np.full(3, comm.rank)
            assert finish(calls.all_gather(x[:1], x)).tolist() == [0, 1, 2]

    tutticcl.spawn(body, 3)


def test_unusual_arrays():
    def body(comm):
        assert comm.all_reduce(np.empty((0, 3))).shape == (0, 3)
        assert comm.all_gather(torch.empty(0)).shape == (0,)
        assert comm.all_reduce(np.array(comm.rank + 1)) == 6
        assert comm.all_gather(np.float32(comm.rank)).tolist() == [0, 1, 2]
        assert comm.all_reduce(array.array("i", [comm.rank, 2])).tolist() == [3, 6]
        assert comm.broadcast(b"abc" if comm.rank == 0 else bytearray(3)) == b"abc"
        unaligned = np.frombuffer(bytearray(17), np.float64, 2, 1)
        unaligned[:] = comm.rank, 1
        assert comm.all_reduce(unaligned).tolist() == [3, 3]
        backwards = np.arange(4.0)[:: -1 if comm.rank else 1]
        assert comm.all_reduce(backwards).tolist() == [6, 5, 4, 3]
        records = np.array([(comm.rank, "ab"[comm.rank % 2])], [("id", ">i2"), ("tag", "U1")])
        assert comm.all_gather(records).tolist() == [(0, "a"), (1, "b"), (2, "a")]
        assert comm.all_gather(torch._efficientzerotensor(2)).tolist() == [0] * 6
        weight = torch.nn.Parameter(torch.ones(3, 2).t())
        assert comm.all_reduce(weight).tolist() == [[3] * 3] * 2
        with torch.inference_mode():
            inferred = torch.ones(3, 2).t()
        assert comm.all_reduce(inferred).tolist() == [[3] * 3] * 2

    tutticcl.spawn(body, 3)


@pytest.mark.parametrize("algorithm", ["auto", "ring", "nhr", "binomial", "double_tree", "mesh", "bruck"])
def test_inputs_may_lie_in_read_only_pages(algorithm, monkeypatch):
    monkeypatch.setenv("TUTTI_ALGO", algorithm)

    def body(comm):
        zeros = np.frombuffer(mmap.mmap(-1, 3 << 20, prot=mmap.PROT_READ), np.float32)
        for count in (3, zeros.size):
            assert not comm.broadcast(
                zeros[:count] if comm.rank == 1 else np.ones(count, np.float32), root=1
            ).any()
            total = comm.reduce(zeros[:count] if comm.rank else np.ones(count, np.float32))
            assert total is None or (total == 1).all()

    tutticcl.spawn(body, 3)


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda c: c.all_reduce(read_only(np.ones(3))), ValueError, "read-only"),
        (lambda c: c.all_reduce(np.ones(3), read_only(np.ones(6))[::2]), ValueError, "read-only"),
        (lambda c: c.all_gather(np.ones(3), [read_only(np.ones(3))]), ValueError, "read-only"),
        (lambda c: c.recv(b"abc"), ValueError, "read-only"),
        (lambda c: c.all_reduce(torch.ones(1).expand(3)), ValueError, "expanded"),
        (lambda c: c.all_reduce([1, 2]), TypeError, "not list"),
        (lambda c: c.all_reduce(np.ones(3), np.ones(4)), ValueError, "holds 4 elements"),
        (lambda c: c.all_reduce(np.ones(3, bool), np.ones(3, np.uint8)), ValueError, "bool and uint8"),
        (lambda c: c.all_reduce(np.ones(3), op="mean"), ValueError, "sum, prod, min, max, avg"),
        (lambda c: c.all_reduce(np.ones(3), op="xor"), ValueError, "does not apply to float64"),
        (lambda c: c.all_reduce(np.ones(3, complex), op="prod"), ValueError, "sum, avg"),
        (lambda c: c.all_reduce(np.ones(3, ">f4")), ValueError, "convert it"),
        (
            lambda c: c.all_reduce(np.ones(3, int), op=tutticcl.PremulSum(0.5)),
            ValueError,
            "no value of int64",
        ),
        (lambda c: c.broadcast(np.ones(3, object)), tutticcl.UnsupportedError, "pointers"),
        (lambda c: c.broadcast(torch.ones(3, device="meta")), tutticcl.UnsupportedError, "on meta"),
        (lambda c: c.broadcast(torch.eye(3).to_sparse()), tutticcl.UnsupportedError, "dense"),
        (lambda c: c.broadcast(np.ones(3), root=1), ValueError, "the root is 1; it must be 0 to 0"),
        (lambda c: c.send(np.ones(3), 0, tag=-1), ValueError, "the tag is -1"),
        (lambda c: c.all_gather(np.ones(3), counts=[1, 2]), ValueError, "2 counts"),
        (lambda c: c.all_gather(np.ones(3), counts=[-3]), ValueError, "a count is -3"),
        (lambda c: c.all_gather(np.ones(3), np.ones(4), counts=[3]), ValueError, "4 rows"),
        (lambda c: c.all_gather(np.ones(3), []), ValueError, "0 arrays"),
        (
            lambda c: c.all_reduce(np.lib.stride_tricks.as_strided(np.ones(1), [3], [0])),
            ValueError,
            "expanded",
        ),
    ],
)
def test_bad_calls_are_refused_and_leave_no_trace(alone, call, kind, words):
    for calls in (alone, alone.nonblocking):
        with pytest.raises(kind, match=words):
            call(calls)
    assert alone.all_reduce(np.ones(1)) == 1
