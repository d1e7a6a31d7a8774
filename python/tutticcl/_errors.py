"""One exception class for each status of the C interface, and for the causes that matter here."""

import builtins


class Error(RuntimeError):
    """This is the base class of all of Tutti's errors.

    Tutti raises it directly when the operating system refuses a resource, or when Tutti itself has a fault.

    Errors are reported even if the program never asks for them. If an asynchronous call has failed unnoticed,
    or an asynchronous collective is still waiting for its peers at exit, the process prints the error and
    exits with status 1 instead of 0. The same holds for a forked worker of `multiprocessing`, whose
    communicators are closed when it ends.
    """

    _lists_world_ranks = False


class InvalidArgumentError(Error, ValueError):
    """The call was rejected and had no effect. The peers keep waiting for a corrected call."""


class UnsupportedError(Error):
    """Tutti does not support what the call asked for. The call had no effect."""


class MismatchError(Error):
    """The ranks disagree about a call or a setting. The communicator has failed."""


class PeerLostError(Error):
    """A rank that the call needed has died, left or aborted. The communicator has failed."""


class TimeoutError(Error, builtins.TimeoutError):
    """A rank did not arrive in time.

    The communicator has failed, unless only the `timeout` of `Request.wait` has expired. This class also
    derives from Python's built-in `TimeoutError`.
    """


class AbortedError(Error):
    """This rank aborted the communicator, or was interrupted in one of its blocking calls."""


class OverlapError(InvalidArgumentError):
    """A collective's input and output overlap, and not in the way that means "in place"."""


class ForeignMemoryError(InvalidArgumentError):
    """Memory that was to be registered is not from the library's allocator."""


class UnknownGroupError(InvalidArgumentError):
    """This rank is in no named group of that name."""


# The package answers these itself, so programs never see them.
_BY_CAUSE: dict[int, type[Error]] = {1: OverlapError, 2: ForeignMemoryError, 3: UnknownGroupError}
_BY_STATUS: dict[int, type[Error]] = {
    1: InvalidArgumentError,
    2: UnsupportedError,
    3: MismatchError,
    4: PeerLostError,
    5: TimeoutError,
    6: AbortedError,
}
for _kind in (Error, *_BY_STATUS.values()):
    _kind.__module__ = "tutticcl"


def class_of(status: int, cause: int) -> type[Error]:
    return _BY_CAUSE.get(cause) or _BY_STATUS.get(status, Error)
