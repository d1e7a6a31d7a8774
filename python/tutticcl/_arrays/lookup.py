"""Finds the memory of an array, whichever framework it belongs to."""

import sys
from collections.abc import Callable

import numpy as np

from .._core import Buffer
from .frameworks import Array, Framework, NumPy
from .protocols import Protocols

_BY_TYPE: dict[type, Framework] = {}


def framework_of(array: Array) -> Framework:
    return framework_for(type(array))


def framework_for(kind: type) -> Framework:
    if kind not in _BY_TYPE:
        torch = sys.modules.get("torch")
        if torch is not None and issubclass(kind, torch.Tensor):
            from .tensors import Torch

            _BY_TYPE[kind] = Torch(kind)
        else:
            _BY_TYPE[kind] = NumPy() if issubclass(kind, np.ndarray) else Protocols(kind)
    return _BY_TYPE[kind]


def locate_unfilled(array: Array, access: int, in_any_order: bool = False) -> Buffer:
    """For a call that may have to wait for earlier ones before its input can be copied."""
    return (_BY_TYPE.get(type(array)) or framework_of(array)).locate(array, access, in_any_order)


def hold(array: object) -> Callable[[], object] | None:
    framework = _BY_TYPE.get(type(array))
    return None if framework is None else framework.hold(array)
