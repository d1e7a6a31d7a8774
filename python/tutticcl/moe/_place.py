"""Where an exchange's rows lie, and what its calls must do for the arrays there."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from .. import _core
from .._arrays.arguments import place_of, whole_number
from .._arrays.cuda_driver import CudaStream, gpu_at
from .._arrays.device_buffers import hand_over, parts_of, refuse_capture
from .._comm.device_requests import await_event, drop_unused_arrays, keep_after_failure
from .._core import Buffer
from .._errors import InvalidArgumentError

Result = TypeVar("Result")


class Host:
    device: int | None = None
    stream: _core.Stream | None = None

    def prepare(self, rows: Mapping[str, Buffer | None], tables: Sequence[Buffer | None]) -> list[object]:
        """Fills the copies of a call's arrays. Gives what `run` has to keep alive."""
        for buffer in (*rows.values(), *tables):
            if buffer is None:
                continue
            if type(buffer) is not Buffer:
                raise InvalidArgumentError(
                    f"an array is on {place_of(buffer)}, but the exchange is for the CPU; give it `device`"
                )
            if buffer.fill is not None:
                buffer.fill()
        return []

    def run(self, kept: list[object], call: Callable[..., Result], *arguments: object) -> Result:
        return call(*arguments)

    def write_back(self, copy: Callable[[], object]) -> None:
        copy()


class OnGpu(Host):
    """The library's calls return only once the exchange's stream has finished."""

    def __init__(self, device: int) -> None:
        self.device = device
        self._cuda_stream = CudaStream(gpu_at(device))
        self.stream = self._cuda_stream.for_library()

    def prepare(self, rows: Mapping[str, Buffer | None], tables: Sequence[Buffer | None]) -> list[object]:
        """Tables may lie on the host too."""
        for name, buffer in (*rows.items(), *(("a table", part) for part in parts_of(tables))):
            if buffer is not None and buffer.element.device != self.device:
                raise InvalidArgumentError(
                    f"{name} is on {place_of(buffer)}, but the exchange is for cuda:{self.device}; move it"
                )
        buffers = [buffer for buffer in (*rows.values(), *tables) if buffer is not None]
        parts = parts_of(buffers)
        refuse_capture(parts)
        drop_unused_arrays()
        kept = hand_over(parts, self._cuda_stream)
        for buffer in buffers:
            if buffer.fill is not None:
                buffer.fill()
        return kept

    def run(self, kept: list[object], call: Callable[..., Result], *arguments: object) -> Result:
        try:
            return call(*arguments)
        except BaseException:
            keep_after_failure(self._cuda_stream, kept)
            raise

    def write_back(self, copy: Callable[[], object]) -> None:
        copy()
        await_event(self._cuda_stream.end())


def place_for(device: Any) -> Host:
    if device is None or str(device) == "cpu":
        return Host()
    if name := re.fullmatch(r"cuda(?::(\d+))?", str(device)):
        return OnGpu(_core.current_cuda_device() if name[1] is None else int(name[1]))
    # The devices of CuPy and Numba have an `id`.
    number = getattr(device, "id", device)
    if not hasattr(number, "__index__"):
        raise InvalidArgumentError(
            f'the device is {device!r}; give the number of a GPU, or "cuda:0" or "cpu"'
        )
    return OnGpu(whole_number(number, "the device"))
