"""Settings that are given as arguments."""

from typing import TypedDict

from .. import _core
from .._arrays.arguments import whole_number
from .._errors import InvalidArgumentError


class Options(TypedDict, total=False):
    """Keyword arguments of the functions that make communicators. Each overrides a variable."""

    timeout: float | None
    """TUTTI_TIMEOUT: the seconds that a call may make no progress."""
    staging_bytes: int | None
    """TUTTI_BUFFSIZE"""
    algorithm: str | None
    """TUTTI_ALGO"""
    transport: str | None
    """TUTTI_TRANSPORT"""
    host: str | None
    """TUTTI_HOST"""
    pod: str | None
    """TUTTI_POD"""
    nickname: str | None
    """TUTTI_NICKNAME: what messages call this rank, beside its number and pid."""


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
