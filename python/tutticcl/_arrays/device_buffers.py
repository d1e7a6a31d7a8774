"""The buffers of arrays that lie on a GPU."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any, cast

from .._core import Buffer
from .._elements import Element
from .cuda_driver import CudaStream, gpu_at


class DeviceBuffer(Buffer):
    """Its `fill` and `write_back` only queue their copies, on the stream that it has been handed to."""

    producer: int | None = None
    """The CUDA stream whose present work a call must wait for."""
    hand_to: Callable[[CudaStream], object] | None = None
    """Tells the framework which stream uses the memory. The result must live until that has finished."""

    @property
    def device(self) -> int:
        return cast(int, self.element.device)


@functools.cache
def element_on(device: int, element: Element) -> Element:
    """Each device has its own, so the check for one type also finds arrays that lie apart."""
    return dataclasses.replace(element, device=device)


def parts_of(buffers: Iterable[object]) -> list[DeviceBuffer]:
    """One for each array."""
    whole = dict.fromkeys(buffer for buffer in buffers if isinstance(buffer, DeviceBuffer))
    return [part for each in whole for part in (each.owner if isinstance(each.owner, list) else [each])]


def refuse_capture(parts: Sequence[DeviceBuffer]) -> None:
    for producer in producers_of(parts):
        gpu_at(parts[0].device).refuse_capture(producer)


def hand_over(parts: Sequence[DeviceBuffer], stream: CudaStream) -> list[object]:
    """Later work of the stream finds the arrays complete. Gives what must live until that has finished."""
    for producer in producers_of(parts):
        stream.follow(producer)
    return [kept for part in parts if part.hand_to and (kept := part.hand_to(stream)) is not None]


def exported(memory: Any, typestr: str, shape: Sequence[int]) -> object:
    """Offers device memory to a framework. `memory` is a NumPy array at that address, and is never read."""
    address = memory.__array_interface__["data"][0] if memory.size else 0
    interface = {"version": 3, "data": (address, False), "typestr": typestr, "shape": tuple(shape)}
    return SimpleNamespace(__cuda_array_interface__=interface | {"strides": None}, memory=memory)


def producers_of(parts: Sequence[DeviceBuffer]) -> set[int]:
    return {part.producer for part in parts if part.producer is not None}
