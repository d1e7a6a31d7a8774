"""Makes a communicator through torch's store."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from typing import Any

from ..._arrays.torch_private import Store
from ..._comm.communicator import Communicator
from ..._comm.options import Options
from ..._core import create_id
from ..._errors import TimeoutError
from .timeouts import seconds_in_variable

_STATE = "tutti/state"
_LONGEST_TURN = 0.25


def join(store: Store, rank: int, size: int, timeout: float, options: Options) -> tuple[Communicator, str]:
    """Also returns a name for the communicator that its ranks share, and that no other has."""
    options = {**options, "timeout": timeout}
    timeout = seconds_in_variable("TUTTI_CONNECT_TIMEOUT") or timeout
    if size == 1:
        return Communicator.create_all(1, **options)[0], secrets.token_hex(8)
    attempt = _invite(store, size, timeout) if rank == 0 else _answer(store, rank, size, timeout)
    return join_under(store, attempt, rank, size, options), attempt


def join_under(store: Store, name: str, rank: int, size: int, options: Options) -> Communicator:
    """`name` is used once."""

    def get(key: str) -> bytes | None:
        return store.get(key) if store.check([key]) else None

    return Communicator.from_store(_setter(store), get, _id_key(name), rank, size, **options)


def grow_under(store: Store, name: str, comm: Communicator, size: int, options: Options) -> Communicator:
    """The newcomers call `join_under`."""
    id = create_id() if comm.rank == 0 else None
    if id is not None:
        _setter(store)(_id_key(name), id)
    return comm.grow(size, id, **options)


def _setter(store: Store) -> Any:
    """torch's stubs say that a value is a str."""
    return store.set


def _id_key(name: str) -> str:
    return f"tutti/{name}/id"


# A store may outlive a group or a crashed job, and torch uses the same names again. So rank 0 offers a new
# random name for this attempt, and confirms it once every rank has answered under that name.
def _invite(store: Store, size: int, timeout: float) -> str:
    attempt = secrets.token_hex(8)
    store.set(_STATE, f"offered {attempt}")
    for _ in polling(timeout):
        if store.check([_answer_key(attempt, rank) for rank in range(1, size)]):
            store.set(_STATE, f"confirmed {attempt}")
            return attempt
    raise _absence(store, attempt, size, timeout)


def _answer(store: Store, rank: int, size: int, timeout: float) -> str:
    answered = None
    for _ in polling(timeout):
        if not store.check([_STATE]):
            continue
        stage, attempt = store.get(_STATE).decode().split()
        if stage == "confirmed" and attempt == answered:
            return attempt
        if stage == "offered" and attempt != answered:
            store.set(_answer_key(attempt, rank), "")
            answered = attempt
    raise _absence(store, answered, size, timeout)


def _answer_key(attempt: str, rank: int) -> str:
    return f"tutti/{attempt}/{rank}"


def polling(timeout: float) -> Iterator[None]:
    """A store's own wait would be deaf to Ctrl-C. A long turn may be a suspension, and counts little."""
    waited = 0.0
    while waited < timeout:
        start = time.monotonic()
        yield
        time.sleep(min(0.0002 + waited / 8, 0.1))
        waited += min(time.monotonic() - start, _LONGEST_TURN)


def _absence(store: Store, attempt: str | None, size: int, timeout: float) -> TimeoutError:
    absent = [rank for rank in range(1, size) if attempt and not store.check([_answer_key(attempt, rank)])]
    names = f"rank{'s' * (len(absent) > 1)} {', '.join(map(str, absent or [0]))}"
    return TimeoutError(f"{names} of {size} did not join the process group within {timeout:g} s")
