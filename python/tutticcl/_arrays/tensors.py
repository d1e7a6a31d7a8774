"""Finds the memory of a torch tensor. Imported only once a tensor has been seen."""

from collections.abc import Callable, Sequence

import torch

from .._core import Buffer, DlpackReader
from .._elements import Element
from .._errors import UnsupportedError
from . import torch_private as private
from .autograd import note_write, refuse_tracing
from .cuda_driver import CudaStream
from .device_buffers import DeviceBuffer, element_on, exported
from .element_types import element_named
from .frameworks import READ, WRITE, Array, Framework
from .staging import Staging, footprint, require_distinct_elements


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

    def locate(self, array: torch.Tensor, access: int, in_any_order: bool) -> Buffer:
        refuse_tracing()
        element = self._elements.get(array.dtype) or self._learn(array)
        is_cuda = array.is_cuda
        if not (is_cuda or array.is_cpu) or array.layout is not torch.strided:
            raise UnsupportedError(
                f"this call takes dense CPU or CUDA tensors, not a {array.layout} tensor on {array.device}; "
                'move it, or give its device another backend, as in "cpu:tutti,cuda:nccl"'
            )
        if access != READ:
            note_write(array, is_read_too=access != WRITE)
        # Conjugation and negation may be pending, with the memory holding other values.
        if self._has_memory and not (array.is_neg() or (element.lanes == 2 and array.is_conj())):
            address = array.data_ptr()
            if not array.is_contiguous():
                if in_any_order and address and not is_cuda:
                    buffer = Buffer(address, 0, element.type, element, array)
                    if buffer.permute(array.shape, array.stride(), 1, element.lanes):
                        return buffer
            elif address or not private.is_zero_without_memory(array):
                if is_cuda:
                    return _CudaUse(array).buffer(element, array)
                return Buffer(address, array.numel() * element.lanes, element.type, element, array)
        return self._stage(array, access, element)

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

    def view_on_device(
        self, device: int, memory: Array, type_name: str, shape: Sequence[int]
    ) -> torch.Tensor:
        dtype, place = getattr(torch, type_name), torch.device("cuda", device)
        offer = exported(memory, "|u1", [len(memory)])
        flat = torch.as_tensor(offer, device=place)
        return flat.view(dtype).view(shape) if len(memory) else flat.new_empty(shape, dtype=dtype)

    def _stage(self, array: torch.Tensor, access: int, element: Element) -> Buffer:
        copy, is_cuda = self.empty(array, array.shape), array.is_cuda
        if access != READ:
            require_distinct_elements(array.shape, array.stride(), 1)
        # It stays on this memory whatever becomes of the caller's tensor, and autograd does not follow it.
        with torch.inference_mode(array.is_inference()):
            view = array.data
        place = None
        if self._has_memory and (access != READ or is_cuda):
            size = array.element_size()
            place = footprint(array.data_ptr(), array.shape, [size * each for each in array.stride()], size)
        owner = Staging(view, copy, place)
        buffer: Buffer
        if is_cuda:
            use = _CudaUse(copy, view)
            buffer, transfer = use.buffer(element, owner), use.copy
        else:
            buffer = Buffer(copy.data_ptr(), copy.numel() * element.lanes, element.type, element, owner)
            transfer = _copy
        if access != WRITE:
            buffer.fill = lambda: transfer(copy, view)
        if access != READ:
            buffer.write_back = lambda: transfer(view, copy)
        return buffer

    def _learn(self, array: torch.Tensor) -> Element:
        if array.is_quantized:
            raise UnsupportedError("a quantized tensor keeps its scale apart; pass its int_repr()")
        element = element_named(str(array.dtype).removeprefix("torch."), array.element_size())
        self._elements[array.dtype] = element
        return element


class _CudaUse:
    """The CUDA tensors of one buffer, with the one that the library gets first."""

    def __init__(self, *tensors: torch.Tensor) -> None:
        self._tensors, self._device = tensors, tensors[0].device

    def buffer(self, element: Element, owner: object) -> DeviceBuffer:
        tensor, element = self._tensors[0], element_on(self._device.index, element)
        buffer = DeviceBuffer(tensor.data_ptr(), tensor.numel() * element.lanes, element.type, element, owner)
        buffer.producer, buffer.hand_to = torch.cuda.current_stream(self._device).cuda_stream, self._hand_to
        return buffer

    def copy(self, target: torch.Tensor, source: torch.Tensor) -> None:
        with torch.cuda.stream(self._stream):
            _copy(target, source)

    def _hand_to(self, stream: CudaStream) -> object:
        """The allocator keeps the memory for that stream, also if the storage is resized."""
        self._stream = torch.cuda.ExternalStream(stream.handle, self._device)
        for tensor in self._tensors:
            tensor.record_stream(self._stream)
        # It knows nothing of memory that torch has borrowed, which cannot be resized.
        return [tensor for tensor in self._tensors if not tensor.untyped_storage().resizable()] or None


def _copy(target: torch.Tensor, source: torch.Tensor) -> None:
    with torch.inference_mode(target.is_inference()):
        target.copy_(source)
