"""Stands in for torch's CUDA side, on the fake driver: a CPU build of torch has neither streams nor tensors.

A tensor lies in pinned memory, which the fake GPU reaches. Copies between two are queued. Torch's other
operations run on the host, once the current stream has come that far.
"""

import contextlib
import ctypes
import itertools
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
    def __init__(self, handle=None, device=None):
        self._handle = ctypes.c_void_p(handle)
        if handle is None:
            cuda("cuStreamCreate", ctypes.byref(self._handle), 1)
        self.cuda_stream = self._handle.value

    def record_event(self):
        event = Event()
        cuda("cuStreamWriteValue64_v2", self._handle, ctypes.byref(event.word), ctypes.c_uint64(1), 0)
        return event

    def wait_event(self, event):
        cuda("cuStreamWaitValue64_v2", self._handle, ctypes.byref(event.word), ctypes.c_uint64(1), 0)

    def synchronize(self):
        cuda("cuStreamSynchronize", self._handle)

    def copy(self, target, source):
        self.copy_bytes(target.data_ptr(), source.data_ptr(), source.nbytes)

    def copy_bytes(self, target, source, size):
        if size:
            addresses = ctypes.c_void_p(target), ctypes.c_void_p(source)
            cuda("cuMemcpyAsync", *addresses, ctypes.c_size_t(size), self._handle)


class Tensor(torch.Tensor):
    __dlpack_c_exchange_api__ = None
    is_cuda, is_cpu, device = True, False, DEVICE

    __torch_function__ = torch._C._disabled_torch_function_impl

    def copy_(self, source):
        if not isinstance(source, Tensor):
            _current[-1].synchronize()
            return super().copy_(source)
        for index in itertools.product(*map(range, self.shape)):
            _current[-1].copy(self[index], source[index])
        return self

    def tolist(self):
        _current[-1].synchronize()
        return super().tolist()

    def view(self, *how):
        return super().view(*how).as_subclass(Tensor)

    def t(self):
        return super().t().as_subclass(Tensor)

    def new_empty(self, shape, dtype=None):
        return empty(shape, dtype or self.dtype)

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


def _as_tensor(array, device):
    """Only a stream can touch the result."""
    assert device == DEVICE
    interface = array.__cuda_array_interface__
    assert interface["typestr"] == "|u1"
    if interface["shape"] == (0,):
        return empty([0], torch.uint8)
    memory = (ctypes.c_uint8 * interface["shape"][0]).from_address(interface["data"][0])
    memory.owner = array
    return torch.frombuffer(memory, dtype=torch.uint8).as_subclass(Tensor)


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
def capturing(stream):
    cuda("cuStreamBeginCapture_v2", ctypes.c_void_p(stream.cuda_stream), 0)
    yield
    cuda("cuStreamEndCapture", ctypes.c_void_p(stream.cuda_stream), ctypes.byref(ctypes.c_void_p()))


@contextlib.contextmanager
def _using(stream):
    _current.append(stream)
    try:
        yield
    finally:
        _current.pop()


def install(*, own_queues=True):
    """For the rest of this process. Returns the default stream."""
    os.environ["FAKE_CUDA"] = ",".join(["own_queues"] * own_queues + ["reads_kernels"] * bool(NVCC))
    context = ctypes.c_void_p()
    cuda("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    cuda("cuCtxSetCurrent", context)
    _current.append(Stream())
    torch.cuda.ExternalStream, torch.cuda.stream, torch.as_tensor = Stream, _using, _as_tensor
    torch.cuda.current_stream = lambda device=None: _current[-1]
    torch.cuda.get_device_capability = lambda device: (9, 0)
    torch.futures.Future = Future
    return _current[0]
