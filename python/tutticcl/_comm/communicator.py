"""The life of a communicator."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any

from .. import _core
from .._arrays.arguments import whole_number
from .._arrays.device_buffers import DeviceBuffer
from .._arrays.frameworks import Array
from .._arrays.memory import zeros
from .._arrays.staging import with_input_apart
from .._core import Buffer, Handle, Receipt
from .._errors import Error, InvalidArgumentError, OverlapError
from .call_group import RECORDINGS, RecordedCall
from .calls import Calls
from .device_calls import DeviceCall
from .device_queues import DeviceQueues
from .failures import Failures
from .forked_processes import close_with_process
from .options import Options, native_options
from .requests import GRACE_SECONDS, CallQueue, Request
from .window import Window

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NONE = -1


def refuse_open_group() -> None:
    if get_ident() in RECORDINGS:
        raise InvalidArgumentError("a Group is open; use the blocking form in it")


class Nonblocking(Calls[Request]):
    """The calls of a communicator, each of which returns a `Request` at once.

    Collectives run in the order of their calls. Messages advance independently of them and of each other.
    """

    def __init__(self, comm: Communicator) -> None:
        self.rank, self.size, self._handle = comm.rank, comm.size, comm._handle
        self._collectives, self._messages, self._gpus = comm._collectives, comm._messages, comm._gpus

    def _issue(
        self,
        queue: CallQueue,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: Buffer | None,
        result: object,
    ) -> Request:
        if RECORDINGS:
            refuse_open_group()
        if arguments and type(arguments[0]) is DeviceBuffer:
            return DeviceCall(self._gpus, call, arguments, target, result).start()
        try:
            return queue.start(call, arguments, target, result)
        except OverlapError:
            return queue.start(call, with_input_apart(arguments), target, result)
        except Error as error:
            queue.failures.note_seen(error)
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
        self._collectives = CallQueue(handle, self._failures, ordered=True)
        self._messages = CallQueue(handle, self._failures, ordered=False)
        self._gpus = DeviceQueues(handle, self._failures)
        self.nonblocking = Nonblocking(self)
        close_with_process(self)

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
        return Window(array, self._handle, self._issue_collective)

    def symmetric(self, shape: int | Sequence[int], dtype: Any = "float32") -> Window:
        """Collective. Allocates zeros of the same size on every rank, and registers them."""
        return self.register(zeros(shape, dtype))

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
        self._gpus.stop_holding()
        self._abort_unasked()

    def close(self) -> None:
        """Waits for nonblocking collectives, and frees the communicator. Exiting without it is fine.

        It raises a failure that no call has reported. A message that is still unmatched two seconds later,
        or a call of another thread, is aborted.
        """
        if self.closed:
            return
        try:
            self._collectives.finish(math.inf)
            self._gpus.finish()
            self._messages.finish(GRACE_SECONDS)
        finally:
            try:
                self._gpus.stop_holding()
                self._handle.close()
            except Error:
                self._failures.note_seen()
                raise
            finally:
                self._gpus.forget_streams()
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

    def _abort_unasked(self) -> None:
        """Unlike the program's own abort, it releases no stream that is held after a failure."""
        self._failures.note_seen()
        self._handle.abort()

    def _issue_collective(self, call: Callable[..., object], *arguments: object) -> None:
        self._issue(self._collectives, call, arguments, None, None)

    def __repr__(self) -> str:
        return f"<tutticcl.Communicator, rank {self.rank} of {self.size}{', closed' if self.closed else ''}>"

    def _issue(
        self,
        queue: CallQueue,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: Buffer | None,
        result: object,
    ) -> Any:
        source: Any = arguments[0] if arguments else None
        if type(source) is DeviceBuffer:
            return self._issue_on_gpu(DeviceCall(self._gpus, call, arguments, target, result), result)
        if RECORDINGS and (recorded := RECORDINGS.get(get_ident())) is not None:
            try:
                call(self._handle, None, *arguments)
            except OverlapError:
                arguments = with_input_apart(arguments)
                call(self._handle, None, *arguments)
            except Error as error:
                self._failures.note_seen(error)
                raise
            recorded.append(RecordedCall(queue, call, arguments, target, result))
            return None if type(result) is Receipt else result
        if queue.pending and queue.ordered:
            try:
                queue.drain()
            except BaseException:
                self._abort_unasked()
                raise
        if type(source) is Buffer and source.fill is not None:
            source.fill()
        try:
            call(self._handle, None, *arguments)
        except OverlapError:
            return self._issue(queue, call, with_input_apart(arguments), target, result)
        except Error as error:
            self._failures.note_seen(error)
            raise
        if self._messages.unwritten:
            self._messages.settle_before(None)
        if target is not None and target.write_back is not None:
            target.write_back()
        return result.sender if type(result) is Receipt else result

    def _issue_on_gpu(self, call: DeviceCall, result: object) -> Any:
        if (recorded := RECORDINGS.get(get_ident())) is None:
            return call.run()
        call.record(get_ident())
        recorded.append(call)
        return None if type(result) is Receipt else result


def _place(rank: int, size: int) -> tuple[int, int]:
    return whole_number(rank, "the rank"), whole_number(size, "the size")
