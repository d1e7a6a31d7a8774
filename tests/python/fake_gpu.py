"""Stands in for torch's CUDA side, on the fake driver: a CPU build of torch has neither streams nor tensors.

A tensor lies in pinned memory, which the fake GPU reaches. Torch's own operations on it run on the host,
once the current stream has come that far.
"""

import contextlib
import ctypes
import math
import os
import shutil
import time

import torch
from conftest import SOURCE

DRIVER = SOURCE / "build/release/fake-cuda/libcuda.so.1"
DEVICE = torch.device("cuda", 0)
NVCC = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
_current = []


def cuda(function, *arguments):
    assert getattr(ctypes.CDLL(DRIVER), function)(*arguments) == 0


def pinned(size):
    memory = ctypes.c_void_p()
    cuda("cuMemHostAlloc", ctypes.byref(memory), ctypes.c_size_t(size + 1), 3)
    return (ctypes.c_uint8 * (size + 1)).from_address(memory.value)


class Event:
    def __init__(self):
        self.word = ctypes.c_uint64.from_buffer(pinned(8))
        self.word.value = 0

    def query(self):
        return self.word.value != 0


class Stream:
    def __init__(self, device=None):
        self._handle = ctypes.c_void_p()
        cuda("cuStreamCreate", ctypes.byref(self._handle), 1)
        self.cuda_stream = self._handle.value

    def record_event(self):
        event = Event()
        cuda("cuStreamWriteValue64_v2", self._handle, ctypes.byref(event.word), ctypes.c_uint64(1), 0)
        return event

    def wait_event(self, event):
        cuda("cuStreamWaitValue64_v2", self._handle, ctypes.byref(event.word), ctypes.c_uint64(1), 0)

    def wait_stream(self, other):
        self.wait_event(other.record_event())

    def synchronize(self):
        cuda("cuStreamSynchronize", self._handle)

    def copy(self, target, source):
        addresses = ctypes.c_void_p(target.data_ptr()), ctypes.c_void_p(source.data_ptr())
        cuda("cuMemcpyAsync", *addresses, ctypes.c_size_t(source.nbytes), self._handle)


class Tensor(torch.Tensor):
    __dlpack_c_exchange_api__ = None
    is_cuda, is_cpu, device = True, False, DEVICE

    __torch_function__ = torch._C._disabled_torch_function_impl

    def copy_(self, source):
        _current[-1].synchronize()
        return super().copy_(source)

    def tolist(self):
        _current[-1].synchronize()
        return super().tolist()

    def new_empty(self, shape):
        return empty(shape, self.dtype)

    def record_stream(self, stream):
        self.used_on = stream

    @property
    def data(self):
        return self


class Future:
    def __init__(self, devices):
        assert devices == [DEVICE]

    def set_result(self, value):
        self._value, self._end = value, _current[-1].record_event()

    def wait(self):
        _current[-1].wait_event(self._end)
        return self._value


def empty(shape, dtype=torch.float32):
    size = math.prod(shape) * dtype.itemsize
    memory = torch.frombuffer(pinned(size), dtype=torch.uint8)[:size]
    return memory.view(dtype).view(tuple(shape)).as_subclass(Tensor)


def to_gpu(tensor):
    return empty(tensor.shape, tensor.dtype).copy_(tensor).as_subclass(Tensor)


def hold_up(stream):
    """Returns what lets it go on."""
    gate = Event()
    stream.wait_event(gate)
    return lambda: setattr(gate.word, "value", 1)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def _using(stream):
    _current.append(stream)
    try:
        yield
    finally:
        _current.pop()


def install():
    """For the rest of this process. Returns the default stream."""
    os.environ["FAKE_CUDA"] = "own_queues,reads_kernels" if NVCC else "own_queues"
    context = ctypes.c_void_p()
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    cuda("cuCtxSetCurrent", context)
    _current.append(Stream())
    torch.cuda.Stream, torch.cuda.stream = Stream, _using
    torch.cuda.current_stream = lambda device=None: _current[-1]
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.get_device_capability = lambda device: (9, 0)
    torch.futures.Future = Future
    return _current[0]
