"""Arrays of other kinds than NumPy's and torch's, which offer their memory through a protocol."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Buffer
from .._errors import InvalidArgumentError, UnsupportedError
from .cuda_protocols import describe, is_on_gpu
from .device_buffers import DeviceBuffer, element_on, exported
from .frameworks import READ, Array, NumPy


class Protocols(NumPy):
    """One class may have arrays on either side, as JAX's has. Those on the host have the buffer protocol."""

    def __init__(self, kind: type) -> None:
        super().__init__()
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        self._is_cupy = "cupy" in packages
        self._is_numba = not packages.isdisjoint(("numba", "numba_cuda"))
        # CuPy has the buffer protocol where the host reaches its memory, but that would ignore its streams.
        self._on_host = (lambda _: None) if self._is_cupy else _on_host

    def locate(self, array: Array, access: int, in_any_order: bool) -> Buffer:
        if (view := self._on_host(array)) is not None:
            return super().locate(view, access, in_any_order)
        found = describe(array)
        if access != READ and not found.is_writable:
            raise InvalidArgumentError("the output is read-only; pass a writable array as `out`")
        if not found.is_contiguous:
            raise UnsupportedError(
                f"the {type(array).__name__} on the GPU is not C-contiguous; pass a copy that is"
            )
        element = element_on(found.device, found.element)
        count = math.prod(found.shape) * element.lanes
        buffer = DeviceBuffer(found.address, count, element.type, element, array)
        buffer.producer, buffer.hand_to = found.producer, found.hand_to
        return buffer

    def shape_of(self, array: Array) -> Sequence[int]:
        return describe(array).shape if (view := self._on_host(array)) is None else super().shape_of(view)

    def empty(self, like: Array, shape: Sequence[int]) -> Array:
        if (view := self._on_host(like)) is not None:
            return super().empty(view, shape)
        device = describe(like).device
        if self._is_cupy:
            with like.device:
                return importlib.import_module("cupy").empty(shape, like.dtype)
        if self._is_numba:
            cuda = importlib.import_module("numba.cuda")
            with cuda.gpus[device]:
                return cuda.device_array(shape, like.dtype, stream=like.stream)
        if hasattr(like, "__array_namespace__"):
            return like.__array_namespace__().empty(shape, dtype=like.dtype, device=like.device)
        raise UnsupportedError(f"Tutti cannot make a {type(like).__name__} on the GPU; pass `out`")

    def as_float32(self, array: Array) -> Array:
        if not is_on_gpu(array):
            return super().as_float32(array)
        is_convertible = describe(array).element.name != "float32" and hasattr(array, "astype")
        return array.astype(np.float32) if is_convertible else array

    def view_on_device(self, device: int, memory: Any, type_name: str, shape: Sequence[int]) -> Array:
        dtype = np.dtype(np.sctypeDict.get(type_name, f"u{2 if type_name == 'bfloat16' else 1}"))
        if self._is_cupy:
            cupy = importlib.import_module("cupy")
            with cupy.cuda.Device(device):
                return cupy.asarray(exported(memory, f"<u{dtype.itemsize}", shape)).view(dtype)
        offer = exported(memory, dtype.str if dtype.isbuiltin == 1 else f"<u{dtype.itemsize}", shape)
        if self._is_numba:
            cuda = importlib.import_module("numba.cuda")
            with cuda.gpus[device]:
                return cuda.as_cuda_array(offer)
        return offer


def _on_host(array: Array) -> Array | None:
    if isinstance(array, np.generic):
        return np.broadcast_to(array, ())
    try:
        return array if isinstance(array, np.ndarray) else np.asarray(memoryview(array))
    except TypeError:
        return None
    except BufferError:
        if is_on_gpu(array):
            return None
        raise
