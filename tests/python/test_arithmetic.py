"""Results that a narrow type could spoil, and types that only their names tell apart."""

import contextlib

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.distributed as dist
import tutticcl
from torch_jobs import on_ranks


@on_ranks(3, hosts="aab")
def test_nan_wins_and_averages_are_exact(rank):
    for dtype in (torch.float64, torch.float32, torch.bfloat16, torch.float16):
        inputs = torch.randn(3, 67).to(dtype).fill_diagonal_(torch.nan)
        for op, wanted in [(dist.ReduceOp.MIN, inputs.amin(0)), (dist.ReduceOp.MAX, inputs.amax(0))]:
            dist.all_reduce(x := inputs[rank].clone(), op)
            torch.testing.assert_close(x, wanted, rtol=0, atol=0, equal_nan=True)
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"):
        inputs = np.random.default_rng(0).integers(np.iinfo(name).min, np.iinfo(name).max, (3, 2001), name)
        sums = [sum(column) for column in inputs.T.tolist()]
        dist.all_reduce(x := torch.from_numpy(inputs[rank]), dist.ReduceOp.AVG)
        assert x.tolist() == [total // 3 if total >= 0 else -(-total // 3) for total in sums]


@on_ranks(3, hosts="aab")
def test_factors_are_not_rounded_to_the_type(rank):
    factors = torch.tensor([1e-6, -3.3e-7, 7e-8])
    for dtype, size in [(torch.float16, 3e4), (torch.bfloat16, 1.0)]:
        inputs = (torch.rand(3, 67) * size).to(dtype)
        products = inputs.float() * factors[:, None]
        for factor in (factors[rank].item(), factors[rank : rank + 1]):
            dist.all_reduce(x := inputs[rank].clone(), dist._make_nccl_premul_sum(factor))
            assert torch.equal(x, (products[0] + products[1] + products[2]).to(dtype))


def test_a_factor_is_applied_exactly_or_refused():
    comm = tutticcl.init()
    assert comm.all_reduce(np.ones(1, np.int64), op=tutticcl.PremulSum(2**60 + 1)).tolist() == [2**60 + 1]
    assert comm.all_reduce(np.full(1, 0.1), op=tutticcl.PremulSum(1e-300)).tolist() == [0.1 * 1e-300]
    for name, scalar in [
        ("int8", 200),
        ("int32", 0.5),
        ("int32", np.nan),
        ("float32", 1e-60),
        ("complex64", 1j),
    ]:
        with pytest.raises(tutticcl.InvalidArgumentError, match="the scalar"):
            comm.all_reduce(np.ones(1, name), op=tutticcl.PremulSum(scalar))


def zeros(dtype):
    data = np.zeros(16, np.uint8)
    return torch.from_numpy(data).view(dtype) if isinstance(dtype, torch.dtype) else data.view(dtype)


def assert_message_is_refused(comm, array, *names):
    if comm.rank == 0:
        comm.send(array, 1)
    else:
        with pytest.raises(tutticcl.MismatchError) as error:
            comm.recv(array, 0)
        assert all(name in str(error.value) for name in names)
    with contextlib.suppress(tutticcl.MismatchError):
        comm.close()


def test_types_of_one_size_are_told_apart():
    pairs = [
        (torch.uint8, torch.bool, "u8", "bool"),
        (torch.uint8, torch.uint4, "u8", "uint4"),
        (torch.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz, "e4m3fnuz", "e5m2fnuz"),
        (np.complex64, np.float32, "complex64", "f32"),
        ("datetime64[s]", "datetime64[ns]", "datetime64[s]", "datetime64[ns]"),
        ([("a", "i4")], [("a", "f4")], "named type", "named type"),
    ]

    def body(world):
        world.all_reduce(zeros(torch.uint8))
        world.broadcast(zeros([torch.bool, np.bool_][world.rank]))
        for *types, first, second in pairs:
            with pytest.raises(tutticcl.MismatchError) as error:
                world.split(0).all_gather(zeros(types[world.rank]))
            assert first in str(error.value)
            assert second in str(error.value)
            assert_message_is_refused(world.split(0), zeros(types[world.rank]), first, second)

    tutticcl.spawn(body, 2)
