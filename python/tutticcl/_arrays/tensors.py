"""Finds the memory of a torch tensor. Imported only once a tensor has been seen."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import torch

from .._core import Buffer, DlpackReader
from .._elements import Element
from .._errors import UnsupportedError
from . import torch_private as private
from .autograd import note_write, refuse_tracing
from .element_types import element_named
from .frameworks import READ, WRITE, Array, Framework
from .staging import Staging, footprint, require_distinct_elements

_cuda_use: ContextVar[Callable[[torch.Tensor], bool] | None] = ContextVar("cuda_use", default=None)


@contextlib.contextmanager
def taking_cuda_tensors(use: Callable[[torch.Tensor], bool]) -> Iterator[None]:
    """`use` sees each, and says whether the call takes device memory. If not, it gets a copy on the host."""
    token = _cuda_use.set(use)
    try:
        yield
    finally:
        _cuda_use.reset(token)


class Torch(Framework):
    def __init__(self, kind: type[torch.Tensor]) -> None:
        # A subclass that handles operators itself may be only a wrapper, with no memory behind its pointer.
        self._has_memory = kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        self._elements: dict[torch.dtype, Element] = {}
        table = getattr(kind, "__dlpack_c_exchange_api__", None)
        self.reader = None
        if self._has_memory and type(table).__name__ == "PyCapsule":
            self.reader = DlpackReader(table, self.locate, private)
            vars(self)["locate"] = self.reader.locate

    def locate(self, array: torch.Tensor, access: int) -> Buffer:
        refuse_tracing()
        element = self._elements.get(array.dtype) or self._learn(array)
        use = _cuda_use.get() if array.is_cuda else None
        if not (array.is_cpu or use) or array.layout is not torch.strided:
            raise UnsupportedError(
                f"this call takes dense CPU tensors, not a {array.layout} tensor on {array.device}; move it. "
                'CUDA tensors go through torch.distributed, with the backend "tutti" or "cpu:tutti,cuda:nccl"'
            )
        if access != READ:
            note_write(array, is_read_too=access != WRITE)
        if use and not use(array):
            return self._stage(
                array, access, element, torch.empty(array.shape, dtype=array.dtype, device="cpu")
            )
        # Conjugation and negation may be pending, with the memory holding other values.
        if (
            self._has_memory
            and array.is_contiguous()
            and not (array.is_neg() or (element.lanes == 2 and array.is_conj()))
        ):
            address = array.data_ptr()
            if address or not private.is_zero_without_memory(array):
                return Buffer(address, array.numel() * element.lanes, element.type, element, array)
        return self._stage(array, access, element, self.empty(array, array.shape))

    def hold(self, array: torch.Tensor) -> Callable[[], object] | None:
        return private.hold_storage(array) if self._has_memory and array.is_cpu else None

    def shape_of(self, array: torch.Tensor) -> Sequence[int]:
        return array.shape

    def empty(self, like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
        return like.new_empty(shape) if like.is_cuda else torch.empty(shape, dtype=like.dtype, device="cpu")

    def as_float32(self, array: torch.Tensor) -> torch.Tensor:
        return array.float()

    def view(self, memory: Array, type_name: str, shape: Sequence[int]) -> torch.Tensor:
        dtype = getattr(torch, type_name)
        if len(memory) == 0:
            return torch.empty([max(size, 0) for size in shape], dtype=dtype, device="cpu")
        return torch.frombuffer(memory, dtype=dtype).view(shape)

    def _stage(self, array: torch.Tensor, access: int, element: Element, copy: torch.Tensor) -> Buffer:
        if access != READ:
            require_distinct_elements(array.shape, array.stride(), 1)
        # It stays on this memory whatever becomes of the caller's tensor, and autograd does not follow it.
        with torch.inference_mode(array.is_inference()):
            view = array.data
        place = None
        if self._has_memory and access != READ:
            size = array.element_size()
            place = footprint(array.data_ptr(), array.shape, [size * each for each in array.stride()], size)
        owner = Staging(view, copy, place)
        buffer = Buffer(copy.data_ptr(), copy.numel() * element.lanes, element.type, element, owner)
        if access != WRITE:
            buffer.fill = lambda: _copy(copy, view)
        if access != READ:
            buffer.write_back = lambda: _copy(view, copy)
        return buffer

    def _learn(self, array: torch.Tensor) -> Element:
        if array.is_quantized:
            raise UnsupportedError("a quantized tensor keeps its scale apart; pass its int_repr()")
        element = element_named(str(array.dtype).removeprefix("torch."), array.element_size())
        self._elements[array.dtype] = element
        return element


def _copy(target: torch.Tensor, source: torch.Tensor) -> None:
    with torch.inference_mode(target.is_inference()):
        target.copy_(source)
