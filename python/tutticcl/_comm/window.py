"""Memory that is registered with a communicator."""

from collections.abc import Callable

from .._arrays.arguments import require_one_type, whole_number
from .._arrays.frameworks import UPDATE, Array
from .._arrays.lookup import locate_unfilled
from .._core import Buffer, Handle, Receipt
from .._errors import ForeignMemoryError, InvalidArgumentError, UnsupportedError

_ONLY_ON_HOST = "windows and one-sided calls take arrays on the CPU only; on a GPU, use send and recv"


class Window:
    """A window is registered memory that peers can access with `put` and `get`.

    Get a window from `Communicator.register` or `Communicator.symmetric`. Large collectives on its memory can
    skip a copy. The window lasts until you close it or its communicator.

    A `with` block yields the window's array and closes the window at the end. One-sided calls take the window
    itself, and not that array.
    """

    array: Array
    """This is the registered array. It stays usable after `close`."""

    def __init__(self, array: Array, handle: Handle, issue: Callable[..., None]) -> None:
        self.array, self._handle, self._issue = array, handle, issue
        self._receipt: Receipt | None = Receipt()
        self._buffer = locate_unfilled(array, UPDATE)
        if type(self._buffer) is not Buffer:
            raise UnsupportedError(_ONLY_ON_HOST)
        try:
            issue(Handle.register_window, self._buffer, self._receipt)
        except ForeignMemoryError:
            raise InvalidArgumentError(
                "only a contiguous part of a result of tutticcl.zeros can be registered"
            ) from None

    def close(self) -> None:
        """Ends the registration. All ranks must call it, and earlier one-sided calls take effect first."""
        receipt, self._receipt = self._receipt, None
        if receipt is not None and not self._handle.is_closed():
            self._issue(Handle.deregister_window, receipt)

    def __enter__(self) -> Array:
        return self.array

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        # After an exception the peers would not be making the same call.
        if kind is None:
            self.close()


def place_in(window: Window, data: Buffer, offset: int) -> tuple[Receipt, int]:
    if not isinstance(window, Window):
        raise TypeError(
            f"a window is what register or symmetric returns, not {type(window).__name__}; "
            "`with ... as` gives its array"
        )
    if window._receipt is None:
        raise InvalidArgumentError("the window is closed")
    if type(data) is not Buffer:
        raise UnsupportedError(_ONLY_ON_HOST)
    require_one_type(data, window._buffer)
    return window._receipt, whole_number(offset, "the offset", 0, 2**47) * data.element.lanes
