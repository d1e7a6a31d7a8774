"""One exception class for each status of the C interface, and for the causes that matter here."""

import builtins


class Error(RuntimeError):
    """The base of all of Tutti's errors. By itself: the system refused a resource, or Tutti has a fault."""

    _lists_world_ranks = False


class InvalidArgumentError(Error, ValueError):
    """The call was refused and had no effect. Peers wait for a corrected one."""


class UnsupportedError(Error):
    """Tutti cannot do this. The call had no effect."""


class MismatchError(Error):
    """The ranks disagree about a call or a setting. The communicator has failed."""


class PeerLostError(Error):
    """A rank that was needed died, left or aborted. The communicator has failed."""


class TimeoutError(Error, builtins.TimeoutError):
    """A rank is late. The communicator has failed, unless only `Request.wait` ran out of time."""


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
