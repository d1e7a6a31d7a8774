"""Stands in for the frameworks whose arrays lie on a GPU. The host cannot touch their memory."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import fake_gpu
import numpy as np


class Array:
    """It offers no protocol. `stream` has all its work."""

    def __init__(self, shape, dtype, stream, address=None):
        self.shape, self.dtype, self.stream = tuple(shape), np.dtype(dtype), stream
        self.nbytes = int(np.prod(shape)) * self.dtype.itemsize
        memory = ctypes.c_uint64(address or 0)
        if self.nbytes and address is None:
            fake_gpu.cuda("cuMemAlloc_v2", ctypes.byref(memory), ctypes.c_size_t(self.nbytes))
        self.address = memory.value

    @classmethod
    def of(cls, values, stream):
        return cls(values.shape, values.dtype, stream).set(values)

    def set(self, values):
        """The copy is only queued."""
        staged = ctypes.addressof(fake_gpu.pinned(self.nbytes))
        ctypes.memmove(staged, values.tobytes(), self.nbytes)
        self.stream.copy_bytes(self.address, staged, self.nbytes)
        return self

    def get(self):
        """On another stream, which waits for nothing."""
        staged, stream = fake_gpu.pinned(self.nbytes), fake_gpu.Stream()
        stream.copy_bytes(ctypes.addressof(staged), self.address, self.nbytes)
        stream.synchronize()
        return np.frombuffer(bytes(staged)[:-1], self.dtype).reshape(self.shape)

    def tolist(self):
        self.stream.synchronize()
        return self.get().tolist()


class WithInterface(Array):
    changes = ()

    @property
    def __cuda_array_interface__(self):
        data = {"data": (self.address, False), "stream": self.stream.cuda_stream}
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, **data, **dict(self.changes)}


class WithOldInterface(WithInterface):
    @property
    def __cuda_array_interface__(self):
        return {"version": 2, "shape": self.shape, "typestr": self.dtype.str, "data": (self.address, False)}


class WithDlpack(Array):
    """It follows the array API. NumPy writes its capsules."""

    device = "the only one"
    is_transposed = is_read_only = False

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **options):
        if stream != -1:
            fake_gpu.Stream(stream).wait_event(self.stream.record_event())
        data = {"data": (self.address or 64, self.is_read_only), "typestr": self.dtype.str}
        view = np.asarray(SimpleNamespace(__array_interface__={"version": 3, "shape": self.shape, **data}))
        return (view.T if self.is_transposed else view).__dlpack__(**options)

    def __array_namespace__(self):
        return SimpleNamespace(empty=lambda shape, dtype, device: type(self)(shape, dtype, self.stream))


class WithOldDlpack(WithDlpack):
    def __dlpack__(self, *, stream):
        return super().__dlpack__(stream=stream)


class CuPyArray(WithInterface):
    __module__ = "cupy"
    device = contextlib.nullcontext()

    def view(self, dtype):
        self.dtype = dtype
        return self


class NumbaArray(WithInterface):
    __module__ = "numba.cuda.cudadrv.devicearray"

    @property
    def changes(self):
        """Numba does not name its default stream."""
        return {"stream": None} if self.stream.cuda_stream == 1 else {}


def install():
    """Installs the fake GPU, and modules in the place of CuPy and Numba. Returns their stream."""
    stream = fake_gpu.install()

    def viewing(kind):
        def view(offer):
            interface = offer.__cuda_array_interface__
            array = kind(interface["shape"], interface["typestr"], stream, interface["data"][0])
            array.owner = offer
            return array

        return view

    sys.modules["cupy"] = SimpleNamespace(
        cuda=SimpleNamespace(Device=lambda ordinal: CuPyArray.device),
        empty=lambda shape, dtype: CuPyArray(shape, dtype, stream),
        full=lambda *arguments: CuPyArray.of(np.full(*arguments), stream),
        asarray=viewing(CuPyArray),
    )
    sys.modules["numba.cuda"] = SimpleNamespace(
        gpus=[contextlib.nullcontext()], device_array=NumbaArray, as_cuda_array=viewing(NumbaArray)
    )
    return stream
