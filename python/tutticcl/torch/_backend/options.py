"""Reads torch's option objects."""

from datetime import timedelta
from typing import Any

import torch
from torch.distributed import ReduceOp

from ..._elements import Operator, PremulSum
from ..._errors import InvalidArgumentError, UnsupportedError

_NAMES: dict[str, Operator] = {
    "SUM": "sum",
    "AVG": "avg",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "BAND": "and",
    "BOR": "or",
    "BXOR": "xor",
}
# The hash of a ReduceOp is its kind, and much cheaper to get than its field `op`.
OPERATORS = {hash(ReduceOp(getattr(ReduceOp, theirs))): ours for theirs, ours in _NAMES.items()}


def operator_of(opts: Any) -> Operator:
    op = opts.reduceOp
    return OPERATORS.get(hash(op)) or _premultiplied_sum(op)


def _premultiplied_sum(op: Any) -> PremulSum:
    if op != ReduceOp.PREMUL_SUM:
        raise UnsupportedError(f"the operator {op.op} is not supported")
    factor = op.factor if hasattr(op, "factor") else op.__getstate__()[1]
    return PremulSum(factor.item() if isinstance(factor, torch.Tensor) else factor)


def options_from(kind: type, *values: Any, **named: Any) -> Any:
    """A group's methods also take a root, an operator and a timeout by themselves."""
    opts = kind()
    for value in (*values, *named.values()):
        if isinstance(value, timedelta):
            opts.timeout = value
        elif isinstance(value, ReduceOp | ReduceOp.RedOpType):
            opts.reduceOp = value
        elif isinstance(value, int):
            opts.rootRank = value
        elif hasattr(value, "timeout"):
            return value
        elif value is not None:
            raise TypeError(
                f"expected {kind.__name__}, a root, a ReduceOp or a timedelta, not {type(value).__name__}"
            )
    return opts


def root_in(opts: Any) -> int:
    if opts.rootTensor != 0:
        raise InvalidArgumentError(
            f"rootTensor is {opts.rootTensor}, but a rank passes one tensor; leave it 0"
        )
    return int(opts.rootRank)


def only_tensor(tensors: Any) -> torch.Tensor:
    """A tensor, or a list of one."""
    if type(tensors) is not list and isinstance(tensors, torch.Tensor):
        return tensors
    if len(tensors) != 1:
        raise UnsupportedError(
            f"a rank passes one tensor, not {len(tensors)}; use the coalesced form for several"
        )
    tensor: torch.Tensor = tensors[0]
    return tensor


def only_list(tensors: Any) -> list[torch.Tensor]:
    """A list of tensors, or a list of one such list."""
    if not tensors or isinstance(tensors[0], torch.Tensor):
        return list(tensors)
    if len(tensors) != 1:
        raise UnsupportedError(f"a rank passes one list of tensors, not {len(tensors)}")
    return list(tensors[0])


def listed(tensors: Any) -> list[torch.Tensor]:
    """None, a tensor, or a list of them."""
    return [] if tensors is None else [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
