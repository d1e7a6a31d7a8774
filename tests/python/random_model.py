"""What each call of torch.distributed gives, worked out for all ranks in one process.

Values are NumPy arrays: integers and bools in their own type, all others in double precision. Nothing here
uses Tutti, and torch only rounds.
"""

import functools
import operator

import numpy as np
import torch

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]
TYPES = [*INTEGERS, *FLOATS, "complex64", "complex128", "bool"]
FACTOR = 0.3
_COMBINE = {
    "SUM": operator.add,
    "AVG": operator.add,
    "PREMUL_SUM": operator.add,
    "PRODUCT": operator.mul,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "BAND": operator.and_,
    "BOR": operator.or_,
    "BXOR": operator.xor,
}


def operators_for(dtype):
    if dtype in INTEGERS:
        return [name for name in _COMBINE if name != "PREMUL_SUM"]
    if dtype in FLOATS:
        return ["SUM", "AVG", "PREMUL_SUM", "PRODUCT", "MIN", "MAX"]
    return ["SUM", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"] if dtype == "bool" else ["SUM", "AVG"]


def to_tensor(values, dtype):
    return torch.from_numpy(values.copy()).to(getattr(torch, dtype))


def from_tensor(tensor):
    wide = torch.complex128 if tensor.is_complex() else torch.float64 if tensor.is_floating_point() else None
    return tensor.to(wide or tensor.dtype, copy=True).resolve_neg().numpy()


def rounded(values, dtype):
    return from_tensor(to_tensor(np.clip(values, -448, 448) if dtype == "float8_e4m3fn" else values, dtype))


def random_values(generator, dtype, count):
    if dtype == "bool":
        return generator.random(count) < 0.5
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = generator.integers(limits.min, limits.max, count, dtype, endpoint=True)
        special = np.array([limits.min, limits.max, limits.max - 1, 0, 1, 3], dtype)
    elif dtype in FLOATS:
        values = 4 * generator.standard_normal(count)
        special = np.array([np.nan, np.inf, -np.inf, 0.0, torch.finfo(getattr(torch, dtype)).max])
    else:
        return rounded(generator.standard_normal(count) + 1j * generator.standard_normal(count), dtype)
    is_special = generator.random(count) < (0.05 if dtype in FLOATS else 0.3)
    return rounded(np.where(is_special, generator.choice(special, count), values), dtype)


def _in_pairs(combine, parts):
    """n parts split at the largest power of two below n."""
    if len(parts) == 1:
        return parts[0]
    half = 1 << (len(parts) - 1).bit_length() - 1
    return combine(_in_pairs(combine, parts[:half]), _in_pairs(combine, parts[half:]))


@np.errstate(all="ignore")
def reduced(parts, dtype, op, hosts):
    if dtype.startswith("complex"):
        real = "float32" if dtype == "complex64" else "float64"
        return reduced([part.copy().view(np.float64) for part in parts], real, op, hosts).view(np.complex128)
    if dtype in INTEGERS and op == "AVG":
        total = sum(part.astype(object) for part in parts)
        return (np.sign(total) * (abs(total) // len(parts))).astype(dtype)
    if dtype not in FLOATS:
        return functools.reduce(_COMBINE[op], parts)
    wide = np.float64 if dtype == "float64" else np.float32
    parts = [part.astype(wide) * wide(FACTOR if op == "PREMUL_SUM" else 1) for part in parts]
    of_hosts = [
        _in_pairs(_COMBINE[op], [part for part, own in zip(parts, hosts, strict=True) if own == host])
        for host in dict.fromkeys(hosts)
    ]
    total = _in_pairs(_COMBINE[op], of_hosts)
    return rounded(total / wide(len(parts)) if op == "AVG" else total, dtype)


def results(call, inputs, hosts):
    """`inputs[i]` and the i-th result are those of the group's rank i. None leaves the output as it is."""
    ranks = range(len(inputs))

    def combined():
        return reduced(inputs, call.dtype, call.op, hosts)

    def block(whole, rows, index):
        return whole[sum(rows[:index]) :][: rows[index]]

    match call.kind:
        case "all_reduce":
            return [combined()] * len(ranks)
        case "reduce":
            return [combined() if rank == call.root else None for rank in ranks]
        case "broadcast":
            return [inputs[call.root]] * len(ranks)
        case "all_gather":
            return [np.concatenate(inputs)] * len(ranks)
        case "gather":
            return [np.concatenate(inputs) if rank == call.root else None for rank in ranks]
        case "scatter":
            return [block(inputs[call.root], call.rows[0], rank) for rank in ranks]
        case "reduce_scatter":
            return [block(combined(), call.rows[0], rank) for rank in ranks]
        case "all_to_all":
            return [np.concatenate([block(inputs[i], call.rows[i], j) for i in ranks]) for j in ranks]
        case "message":
            return [inputs[call.root] if rank == call.peer else None for rank in ranks]
    raise ValueError(call.kind)
