"""Reads an array on a GPU through `__cuda_array_interface__`, or else through DLPack."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._elements import Element
from .._errors import InvalidArgumentError, UnsupportedError
from .cuda_driver import LEGACY_STREAM, CudaStream, device_of
from .element_types import element_named, element_of_dtype

_LATEST_INTERFACE = 3
# DLPack's numbers.
_CUDA_DEVICES = (2, 13)
_NO_SYNCHRONIZATION = -1
_SIZED_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTE_TYPES = {
    **{6: "bool", 7: "float8_e3m4", 8: "float8_e4m3", 9: "float8_e4m3b11fnuz", 10: "float8_e4m3fn"},
    **{11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz", 14: "float8_e8m0fnu"},
}


@dataclass(frozen=True, slots=True)
class Description:
    device: int
    address: int
    element: Element
    shape: Sequence[int]
    is_contiguous: bool
    is_writable: bool
    producer: int | None
    hand_to: Callable[[CudaStream], object]


def is_on_gpu(array: Any) -> bool:
    return _dlpack_device_of(array) is not None or hasattr(array, "__cuda_array_interface__")


def describe(array: Any) -> Description:
    device = _dlpack_device_of(array)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _from_interface(array, interface, device)
    if device is None:
        raise TypeError(f"expected a NumPy array, a torch tensor or a CUDA array, not {type(array).__name__}")
    return _from_dlpack(array, device)


def _dlpack_device_of(array: Any) -> int | None:
    kind, ordinal = array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (None, 0)
    return int(ordinal) if kind in _CUDA_DEVICES else None


def _from_interface(array: Any, interface: dict[str, Any], device: int | None) -> Description:
    if interface["version"] > _LATEST_INTERFACE:
        raise UnsupportedError(
            f"the array has version {interface['version']} of __cuda_array_interface__, "
            f"and Tutti knows those up to {_LATEST_INTERFACE}"
        )
    if interface.get("mask") is not None:
        raise UnsupportedError("the array has a mask, which other ranks would not get; pass its data")
    # Numba gives None for its default stream, and before version 3 nothing names the stream.
    producer = LEGACY_STREAM if interface.get("stream") is None else interface["stream"]
    if producer == 0:
        raise InvalidArgumentError(
            "the array's __cuda_array_interface__ names the stream 0, which it forbids"
        )
    dtype = np.dtype(interface["typestr"])
    # The interface has no name for bfloat16, nor for a structure.
    if dtype.kind == "V" and isinstance(own := getattr(array, "dtype", None), np.dtype):
        dtype = own if own.itemsize == dtype.itemsize else dtype
    (address, is_read_only), shape = interface["data"], interface["shape"]
    return Description(
        device_of(address or 0) if device is None else device,
        address or 0,
        element_of_dtype(dtype),
        shape,
        _is_contiguous(shape, interface.get("strides"), dtype.itemsize),
        not is_read_only,
        producer,
        lambda _: array,
    )


def _from_dlpack(array: Any, device: int) -> Description:
    # The call's stream is chosen later, and a second export then puts it behind the array's own work.
    capsule = _export(array, _NO_SYNCHRONIZATION)
    address, is_writable, dtype, shape, strides = _core.describe_capsule(capsule)

    def hand_to(stream: CudaStream) -> object:
        return array, capsule, _export(array, stream.handle)

    is_contiguous = _is_contiguous(shape, strides, 1)
    return Description(device, address, _element_of(*dtype), shape, is_contiguous, is_writable, None, hand_to)


def _export(array: Any, stream: int) -> object:
    export = functools.partial(array.__dlpack__, stream=stream)
    try:
        return export(max_version=(1, 0), copy=False)
    except TypeError:
        # Producers from before version 1 take only the stream.
        return export()


def _element_of(code: int, bits: int, lanes: int) -> Element:
    name = f"{_SIZED_TYPES[code]}{bits}" if code in _SIZED_TYPES else _BYTE_TYPES.get(code)
    if name is None or lanes != 1 or bits % 8 != 0:
        raise UnsupportedError(
            f"the array has DLPack's type {code} with {lanes} lanes of {bits} bits; view it as bytes"
        )
    return element_named(name, bits // 8)


def _is_contiguous(shape: Sequence[int], strides: Sequence[int] | None, size: int) -> bool:
    """`size` is that of an element, in the unit of the strides."""
    if strides is None or 0 in shape:
        return True
    return all(
        shape[axis] == 1 or stride == size * math.prod(shape[axis + 1 :])
        for axis, stride in enumerate(strides)
    )
