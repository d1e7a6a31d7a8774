"""CUDA's streams and events, which put calls in order with the work of any framework.

None is ever destroyed. Allocators may remember a stream, and a finalizer must not wait for the driver.
"""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import byref, c_int, c_uint64, c_void_p

from .. import _core
from .._errors import Error, InvalidArgumentError, UnsupportedError

LEGACY_STREAM = 1

_NOT_READY = 600
_CAPTURE_IMPLIED = 906
_RELAXED_CAPTURE = 2
_NON_BLOCKING_STREAM = 1
_EVENT_WITHOUT_TIMING = 2
_DEVICE_OF_POINTER = 9


class Gpu:
    """A device in its primary context. As a context manager it is this thread's current one."""

    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.spare_streams: list[c_void_p] = []
        self.spare_events: list[c_void_p] = []
        device, self._context = c_int(), c_void_p()
        _call("cuDeviceGet", byref(device), ordinal)
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)

    def __enter__(self) -> None:
        _call("cuCtxPushCurrent_v2", self._context)

    def __exit__(self, *details: object) -> None:
        _driver().cuCtxPopCurrent_v2(byref(c_void_p()))

    def refuse_capture(self, stream: int) -> None:
        status = c_int()
        with self:
            result = _call("cuStreamIsCapturing", c_void_p(stream), byref(status), allowed=_CAPTURE_IMPLIED)
        if result or status.value:
            raise UnsupportedError("a CUDA graph could not replay this call; make it outside the capture")


class Event:
    """The present end of a stream."""

    def __init__(self, gpu: Gpu, stream: int) -> None:
        self._gpu = gpu
        with gpu:
            self._handle = _take(gpu.spare_events, "cuEventCreate", _EVENT_WITHOUT_TIMING)
            _call("cuEventRecord", self._handle, c_void_p(stream))

    def __del__(self) -> None:
        if hasattr(self, "_handle"):
            self._gpu.spare_events.append(self._handle)

    def is_reached(self) -> bool:
        # In the usual mode, asking would spoil a capture on any other stream.
        mode = c_int(_RELAXED_CAPTURE)
        with self._gpu:
            _call("cuThreadExchangeStreamCaptureMode", byref(mode))
            try:
                return not _call("cuEventQuery", self._handle, allowed=_NOT_READY)
            finally:
                _call("cuThreadExchangeStreamCaptureMode", byref(mode))

    def put_before(self, stream: int) -> None:
        """Later work of that stream waits for the event."""
        with self._gpu:
            _call("cuStreamWaitEvent", c_void_p(stream), self._handle, 0)


class CudaStream:
    """One that nothing else uses. torch's own come from a small pool, so calls could block each other."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        with gpu:
            self.handle = _take(gpu.spare_streams, "cuStreamCreate", _NON_BLOCKING_STREAM).value or 0

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self.gpu.spare_streams.append(c_void_p(self.handle))

    def for_library(self) -> _core.Stream:
        return _core.Stream.cuda(self.gpu.ordinal, self.handle)

    def end(self) -> Event:
        return Event(self.gpu, self.handle)

    def follow(self, other: int) -> None:
        Event(self.gpu, other).put_before(self.handle)


@functools.cache
def gpu_at(ordinal: int) -> Gpu:
    return Gpu(ordinal)


def device_of(address: int) -> int:
    """An empty array has no address, and counts as lying on the current device."""
    if address == 0:
        return _core.current_cuda_device()
    ordinal = c_int()
    if _driver().cuPointerGetAttribute(byref(ordinal), _DEVICE_OF_POINTER, c_uint64(address)):
        raise InvalidArgumentError(f"the array's address {address:#x} is not that of memory from CUDA")
    return ordinal.value


def _take(spare: list[c_void_p], create: str, flags: int) -> c_void_p:
    try:
        return spare.pop()
    except IndexError:
        made = c_void_p()
        _call(create, byref(made), flags)
        return made


def _call(function: str, *arguments: object, allowed: int = 0) -> int:
    result: int = getattr(_driver(), function)(*arguments)
    if result and result != allowed:
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(result, byref(text))
        raise Error(f"{function} has failed: {(text.value or b'unknown').decode()} (CUDA error {result})")
    return result


@functools.cache
def _driver() -> ctypes.CDLL:
    # The library starts the driver, or says why there is no GPU.
    _core.current_cuda_device()
    return ctypes.CDLL("libcuda.so.1")


os.register_at_fork(after_in_child=gpu_at.cache_clear)
