"""The life of a communicator."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any

from .. import _core
from .._arrays.arguments import require_one_type, whole_number
from .._arrays.frameworks import UPDATE, Array, locate
from .._arrays.memory import zeros
from .._arrays.staging import fill_of, with_input_apart
from .._core import Buffer, Handle, Receipt
from .._errors import Error, ForeignMemoryError, InvalidArgumentError, OverlapError
from .call_group import RECORDINGS, RecordedCall
from .calls import Calls
from .failures import Failures
from .forked_processes import close_with_worker
from .options import Options, native_options
from .requests import GRACE_SECONDS, Lane, Request

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NONE = -1


class Nonblocking(Calls[Request]):
    """The calls of a communicator, each of which returns a `Request` at once.

    Collectives run in the order of their calls. Messages advance independently of them and of each other.
    """

    def __init__(self, comm: Communicator) -> None:
        self.rank, self.size, self._handle = comm.rank, comm.size, comm._handle
        self._collectives, self._messages = comm._collectives, comm._messages

    def _issue(
        self,
        lane: Lane,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: Buffer | None,
        result: object,
    ) -> Request:
        if RECORDINGS and get_ident() in RECORDINGS:
            raise InvalidArgumentError("a Group is open; use the blocking form in it")
        try:
            return lane.start(call, arguments, target, result)
        except OverlapError:
            return lane.start(call, with_input_apart(arguments), target, result)
        except Error as error:
            lane.failures.note_seen(error)
            raise


class Communicator(Calls[Any]):
    """One rank of a set that communicates. Get one from `tutticcl.init()`, or from the class methods.

    Its calls block without holding the GIL. Ctrl-C ends the wait, and aborts the communicator. As a
    context manager it closes itself.
    """

    local_rank: int
    """This rank's number among those on its host."""
    local_size: int
    """The number of ranks on this host."""
    hosts: Sequence[int]
    """For each rank, the lowest rank on its host."""
    nonblocking: Nonblocking
    """The same calls, returning a `Request` at once: `comm.nonblocking.all_reduce(x).wait()`."""

    def __init__(self, handle: Handle) -> None:
        if not isinstance(handle, Handle):
            raise TypeError("make a Communicator with tutticcl.init(), or with one of its class methods")
        self._handle = handle
        self.hosts = tuple(handle.hosts())
        self.rank, self.size = handle.rank(), len(self.hosts)
        self.local_rank = self.hosts[: self.rank].count(self.hosts[self.rank])
        self.local_size = self.hosts.count(self.hosts[self.rank])
        self._failures = Failures()
        self._collectives = Lane(handle, self._failures, ordered=True)
        self._messages = Lane(handle, self._failures, ordered=False)
        self.nonblocking = Nonblocking(self)
        close_with_worker(self)

    @classmethod
    def from_id(cls, id: bytes, rank: int, size: int, **options: Unpack[Options]) -> Communicator:
        """Joins the ranks that were given the same result of `create_id`, and waits for them all."""
        return cls(_core.from_id(id, *_place(rank, size), native_options(options)))

    @classmethod
    def from_store(
        cls,
        set: Callable[[str, bytes], object],
        get: Callable[[str], bytes | None],
        key: str,
        rank: int,
        size: int,
        **options: Unpack[Options],
    ) -> Communicator:
        """Joins through a key-value store. `get` may wait for the key, or return None. Use each key once."""
        return cls(_core.from_store(set, get, key, *_place(rank, size), native_options(options)))

    @classmethod
    def create_all(cls, size: int, **options: Unpack[Options]) -> list[Communicator]:
        """Makes all ranks in this process, for threads or a `Group` to drive."""
        return [
            cls(handle)
            for handle in _core.create_all(whole_number(size, "the size"), native_options(options))
        ]

    def split(self, color: int | None, key: int = 0, **options: Unpack[Options]) -> Communicator | None:
        """Collective. Ranks of one color form a communicator, ordered by key and rank. None gives None."""
        color = _NONE if color is None else whole_number(color, "the color")
        child = self._handle.split(color, whole_number(key, "the key", -(2**31)), native_options(options))
        return None if child is None else Communicator(child)

    def subset(self, ranks: Iterable[int], tag: int = 0, **options: Unpack[Options]) -> Communicator:
        """Only the listed ranks call it, with equal lists and tags. `ranks[i]` becomes rank i."""
        members = [self._checked_rank(rank, "a rank") for rank in ranks]
        return Communicator(
            self._handle.subset(members, whole_number(tag, "the tag", -(2**31)), native_options(options))
        )

    def failed_ranks(self) -> list[int]:
        """The ranks that are known to have died, left or caused a timeout. This rank may be among them."""
        if ranks := self._handle.failed_ranks():
            self._failures.note_seen()
        return ranks

    def shrink(self, excluded: Iterable[int], **options: Unpack[Options]) -> Communicator:
        """Only the other ranks call it, with equal lists, also after a failure. If it fails, try again."""
        ranks = [self._checked_rank(rank, "a rank") for rank in excluded]
        self._failures.note_seen()
        return Communicator(self._handle.shrink(ranks, native_options(options)))

    def grow(self, size: int, id: bytes | None = None, **options: Unpack[Options]) -> Communicator:
        """Collective. One rank gives the id with which newcomers call `from_id` for the added ranks."""
        return Communicator(self._handle.grow(whole_number(size, "the size"), id, native_options(options)))

    def translate_rank(self, rank: int, other: Communicator) -> int | None:
        """The number in `other` of one of these ranks, or None. Both descend from one communicator."""
        translated = self._handle.translate_rank(self._checked_rank(rank, "the rank"), other._handle)
        return None if translated == _NONE else translated

    def register(self, array: Array) -> Window:
        """Collective. Lets peers read `array` where it lies. It is part of a result of `tutticcl.zeros`."""
        return Window(self, array)

    def symmetric(self, shape: int | Sequence[int], dtype: Any = "float32") -> Window:
        """Collective. Allocates zeros of the same size on every rank, and registers them."""
        return Window(self, zeros(shape, dtype))

    def set_timeout(self, seconds: float) -> None:
        """Sets how long a call may make no progress, also for collectives that are under way."""
        self._handle.set_timeout(seconds)

    def check(self) -> None:
        """For watchdogs: raises if a peer has died, if calls disagree, or if the communicator has failed."""
        try:
            self._handle.check()
        except Error as error:
            self._failures.note_seen(error)
            raise

    def blame(self) -> str:
        """Says which ranks hold up this rank's current collective, or nothing if none is under way."""
        return self._handle.blame()

    def abort(self) -> None:
        """Makes this rank's current and later calls fail. Any thread may call it."""
        self._failures.note_seen()
        self._handle.abort()

    def close(self) -> None:
        """Waits for nonblocking collectives, and frees the communicator. Exiting without it is fine.

        It raises a failure that no call has reported. A message that is still unmatched two seconds later,
        or a call of another thread, is aborted.
        """
        if self.closed:
            return
        try:
            self._collectives.wind_up(math.inf)
            self._messages.wind_up(GRACE_SECONDS)
        finally:
            try:
                self._handle.close()
            except Error:
                self._failures.note_seen()
                raise
        self._failures.raise_unseen()

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._handle.is_closed()

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None:
            self.abort()
        self.close()

    def __repr__(self) -> str:
        return f"<tutticcl.Communicator, rank {self.rank} of {self.size}{', closed' if self.closed else ''}>"

    def _issue(
        self,
        lane: Lane,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: Buffer | None,
        result: object,
    ) -> Any:
        if RECORDINGS and (recorded := RECORDINGS.get(get_ident())) is not None:
            try:
                call(self._handle, None, *arguments)
            except OverlapError:
                arguments = with_input_apart(arguments)
                call(self._handle, None, *arguments)
            except Error as error:
                self._failures.note_seen(error)
                raise
            recorded.append(RecordedCall(lane, call, arguments, target, result))
            return None if type(result) is Receipt else result
        if lane.pending and lane.ordered:
            try:
                lane.drain()
            except BaseException:
                self.abort()
                raise
        if fill := fill_of(arguments):
            fill()
        try:
            call(self._handle, None, *arguments)
        except OverlapError:
            return self._issue(lane, call, with_input_apart(arguments), target, result)
        except Error as error:
            self._failures.note_seen(error)
            raise
        if self._messages.unwritten:
            self._messages.settle_before(None)
        if target is not None and target.write_back is not None:
            target.write_back()
        return result.sender if type(result) is Receipt else result


class Window:
    """Registered memory, which peers can `put` into and `get` from. Long collectives on it skip a copy.

    It lasts until `close` or the communicator's end. As a context manager it gives its array and closes.
    """

    array: Array
    """The registered array, which stays usable after `close`."""

    def __init__(self, comm: Communicator, array: Array) -> None:
        self.array, self._comm = array, comm
        self._receipt: Receipt | None = Receipt()
        self._buffer = buffer = locate(array, UPDATE)
        try:
            comm._issue(comm._collectives, Handle.register_window, (buffer, self._receipt), None, None)
        except ForeignMemoryError:
            raise InvalidArgumentError(
                "only a contiguous part of a result of tutticcl.zeros can be registered"
            ) from None

    def close(self) -> None:
        """Collective. Ends the registration."""
        receipt, self._receipt = self._receipt, None
        if receipt is not None and not self._comm.closed:
            self._comm._issue(self._comm._collectives, Handle.deregister_window, (receipt,), None, None)

    def _place(self, data: Buffer, offset: int) -> tuple[Receipt, int]:
        if self._receipt is None:
            raise InvalidArgumentError("the window is closed")
        require_one_type(data, self._buffer)
        return self._receipt, whole_number(offset, "the offset", 0, 2**47) * data.element.lanes

    def __enter__(self) -> Array:
        return self.array

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        # After an exception the peers would not be making the same call.
        if kind is None:
            self.close()


def _place(rank: int, size: int) -> tuple[int, int]:
    return whole_number(rank, "the rank"), whole_number(size, "the size")
