"""Lets Tutti add its calls to the dumps of torch's flight recorder.

Programs import those functions by name before they make a group, so they are wrapped with torch's import.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple


class DumpRequest(NamedTuple):
    is_json: bool
    has_collectives: bool
    has_stacks: bool
    only_active: bool


SOURCES: list[Callable[[dict[str, Any], DumpRequest], None]] = []
"""Each adds to a dump. With none, dumps are as torch makes them."""


@functools.cache
def wrap_dumps(c10d: Any) -> None:
    """The wrappers have the arguments of torch's functions, where None means the default."""
    plain: dict[str, Any] = {
        name: getattr(c10d, name, None) for name in ("_dump_fr_trace", "_dump_fr_trace_json")
    }

    def _dump_fr_trace(
        includeCollectives: bool | None = None,
        includeStackTraces: bool | None = None,
        onlyActive: bool | None = None,
    ) -> bytes:
        import pickle

        dump = plain["_dump_fr_trace"](includeCollectives, includeStackTraces, onlyActive)
        request = DumpRequest(
            False, includeCollectives in (None, True), includeStackTraces in (None, True), bool(onlyActive)
        )
        return pickle.dumps(_amended(pickle.loads(dump), request)) if SOURCES else dump

    def _dump_fr_trace_json(includeCollectives: bool | None = None, onlyActive: bool | None = None) -> bytes:
        import json

        dump = plain["_dump_fr_trace_json"](includeCollectives, onlyActive)
        request = DumpRequest(True, includeCollectives in (None, True), False, bool(onlyActive))
        return json.dumps(_amended(json.loads(dump), request)).encode() if SOURCES else dump

    for wrapper in (_dump_fr_trace, _dump_fr_trace_json):
        if plain[wrapper.__name__] is not None:
            wrapper.__doc__ = plain[wrapper.__name__].__doc__
            setattr(c10d, wrapper.__name__, wrapper)


def _amended(dump: dict[str, Any], request: DumpRequest) -> dict[str, Any]:
    for add_to in SOURCES:
        add_to(dump, request)
    return dump
