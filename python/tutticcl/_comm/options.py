"""Settings that are given as arguments."""

from typing import TypedDict

from .. import _core
from .._arrays.arguments import whole_number
from .._errors import InvalidArgumentError


class Options(TypedDict, total=False):
    """Every function that creates a communicator takes these keyword arguments.

    Each argument overrides an environment variable.
    """

    timeout: float | None
    """A call may make no progress for this many seconds. It overrides `TUTTI_TIMEOUT`."""
    staging_bytes: int | None
    """Each rank's staging buffer has this many bytes. It overrides `TUTTI_BUFFSIZE`."""
    algorithm: str | None
    """This forces the choice of algorithms. It overrides `TUTTI_ALGO`."""
    transport: str | None
    """This selects the transport that carries the data. It overrides `TUTTI_TRANSPORT`."""
    host: str | None
    """Ranks with different labels act as if they were on different hosts. It overrides `TUTTI_HOST`."""
    pod: str | None
    """The hosts of one pod share this label. It overrides `TUTTI_POD`."""
    nickname: str | None
    """Error messages show this name beside the rank's number and pid. It overrides `TUTTI_NICKNAME`."""


def native_options(options: Options) -> _core.Options:
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(Options.__annotations__)}")
        if name not in ("timeout", "staging_bytes") and not isinstance(value, str | None):
            raise TypeError(f"the option {name} must be a str, not {type(value).__name__}")
    timeout = options.get("timeout")
    if timeout is not None and not timeout > 0:
        raise InvalidArgumentError(f"the timeout is {timeout}; it must be seconds above 0")
    return _core.Options(
        timeout or 0.0,
        whole_number(options.get("staging_bytes") or 0, "staging_bytes"),
        options.get("algorithm") or "",
        options.get("transport") or "",
        options.get("host") or "",
        options.get("pod") or "",
        options.get("nickname") or "",
    )
