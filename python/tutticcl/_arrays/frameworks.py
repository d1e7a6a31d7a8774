"""What a framework must tell of its arrays, and the answers for NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from .._core import Buffer
from .._elements import Element
from .._errors import InvalidArgumentError
from .element_types import element_of_dtype
from .staging import Staging, footprint, require_distinct_elements

Array: TypeAlias = Any
"""A NumPy array, a torch tensor, an object with the buffer protocol, or an array on a GPU."""

READ, WRITE, UPDATE = 1, 2, 3


class Framework(ABC):
    @abstractmethod
    def locate(self, array: Array, access: int, in_any_order: bool) -> Buffer:
        """The array's own memory if it is contiguous, or else that of a copy to fill and write back.

        With `in_any_order`, an array on the host needs no copy unless it has gaps or overlaps.
        """

    def hold(self, array: Array) -> Callable[[], object] | None:
        """Keeps the array's memory in place, if a reference does not, until the result has been called."""
        return None

    @abstractmethod
    def shape_of(self, array: Array) -> Sequence[int]: ...

    @abstractmethod
    def empty(self, like: Array, shape: Sequence[int]) -> Array: ...

    @abstractmethod
    def as_float32(self, array: Array) -> Array: ...

    @abstractmethod
    def view(self, memory: Array, type_name: str, shape: Sequence[int]) -> Array:
        """An array of this framework on the bytes of a NumPy array."""

    def view_on_device(self, device: int, memory: Array, type_name: str, shape: Sequence[int]) -> Array:
        """The same where the NumPy array only gives an address on that GPU, and keeps the memory alive."""
        raise NotImplementedError


class NumPy(Framework):
    def __init__(self) -> None:
        self._elements: dict[object, Element] = {}

    def locate(self, array: Array, access: int, in_any_order: bool) -> Buffer:
        element = self._elements.get(array.dtype) or self._learn(array.dtype)
        flags = array.flags
        if access != READ and not flags.writeable:
            raise InvalidArgumentError("the output is read-only; pass a writable array as `out`")
        if flags.c_contiguous and flags.aligned:
            return Buffer(_core.address_of(array), array.size * element.lanes, element.type, element, array)
        if in_any_order and flags.aligned:
            buffer = Buffer(_core.address_of(array), 0, element.type, element, array)
            if buffer.permute(array.shape, array.strides, array.itemsize, element.lanes):
                return buffer
        if access != READ:
            require_distinct_elements(array.shape, array.strides, array.itemsize)
        # The caller may give its own object another shape meanwhile.
        view, copy = np.asarray(array).view(), self.empty(array, array.shape)
        place = footprint(view.__array_interface__["data"][0], view.shape, view.strides, view.itemsize)
        owner = Staging(array, copy, place)
        buffer = Buffer(_core.address_of(copy), copy.size * element.lanes, element.type, element, owner)
        if access != WRITE:
            buffer.fill = lambda: np.copyto(copy, view)
        if access != READ:
            buffer.write_back = lambda: np.copyto(view, copy)
        return buffer

    def shape_of(self, array: Array) -> Sequence[int]:
        return np.shape(array)

    def empty(self, like: Array, shape: Sequence[int]) -> Array:
        return np.empty(shape, like.dtype)

    def as_float32(self, array: Array) -> Array:
        return np.asarray(array, np.float32)

    def view(self, memory: Array, type_name: str, shape: Sequence[int]) -> Array:
        # ml_dtypes adds its types to NumPy's once it is imported.
        return memory.view(np.sctypeDict.get(type_name, np.uint8)).reshape(shape)

    def _learn(self, dtype: np.dtype[Any]) -> Element:
        self._elements[dtype] = element_of_dtype(dtype)
        return self._elements[dtype]
