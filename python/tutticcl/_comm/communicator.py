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
    """This class has the calls of a `Communicator` in asynchronous form. Each returns a `Request` at once.

    Get it from `Communicator.nonblocking`. Where a method is said to return a result, `Request.wait` returns
    that result.

    The calls make progress in the background. Collectives run in the order in which they were called.
    Point-to-point messages advance independently of the collectives and of each other. Only the copying of
    strided arrays takes the GIL. That happens on a thread of the communicator, and keeps the calls' order.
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
    """A communicator connects this rank with its peers.

    Get a communicator from `tutticcl.init()` or from one of the class methods. A `with` block closes it at
    the end, and aborts it first if the block raises an exception.

    All ranks must call the same collectives in the same order, with the same element type. Different types
    raise `MismatchError`, even if their sizes are equal. A collective returns its output. `Operator` lists
    the element types and their reductions.

    An array is a NumPy array, a torch tensor, a CUDA array or an object with the buffer protocol. Contiguous
    arrays are used directly. Other dense layouts, such as Fortran order or `channels_last`, are used directly
    by an in-place `all_reduce`, `reduce` or `broadcast` if all ranks have the same layout. All other arrays
    are copied in row-major order, and so is an input that overlaps its output without being in place.
    Elements are matched by index, whatever the layouts. An output must be writable, and its elements and
    blocks must not share memory.

    Some collectives take a block of data for each rank. The blocks are the equal parts of one array, or runs
    of `counts` rows of one array, or the arrays of a list. The last two forms allow uneven blocks. If one
    rank uses either of them, all ranks must, except in `gather` and `scatter`.

    A call increments the version counter of each tensor that it writes. Autograd does not record the call, so
    a backward pass through an output warns. Calls under `torch.jit.trace` or `make_fx` are rejected, because
    the graph would lack them. A call in flight keeps the memory that it was given, even if `set_` or an
    assignment to `data` replaces that memory in the tensor. Until the call ends, torch refuses to resize the
    storage of a CPU tensor. That protection needs `UntypedStorage._swap_data_ptr_`, which torch 2.8 lacks.

    A blocking call releases the GIL, and runs Python's signal handlers 20 times a second. If a handler raises
    an exception, as Ctrl-C does, the communicator is aborted and the peers are told. A handler that
    interrupts a wait may call `abort` or `close`, but it cannot wait in a call of its own.
    """

    local_rank: int
    """This is the number of this rank among the ranks on its host."""
    local_size: int
    """This is the number of ranks on this host."""
    hosts: Sequence[int]
    """Entry `r` is the lowest rank on the host of rank `r`."""
    nonblocking: Nonblocking
    """This object has the same calls in asynchronous form, as in `comm.nonblocking.all_reduce(x).wait()`."""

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
        """Joins the `size` ranks that pass the same result of `create_id`, and waits for them all."""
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
        """Joins `size` ranks through a key-value store, and waits for them all.

        Rank 0 calls `set(key, value)`, and the other ranks call `get(key)`. `get` may wait for the key, or
        return `None` to be asked again. Use each key for only one communicator.
        """
        return cls(_core.from_store(set, get, key, *_place(rank, size), native_options(options)))

    @classmethod
    def create_all(cls, size: int, **options: Unpack[Options]) -> list[Communicator]:
        """Creates all `size` ranks in this process. Drive them from separate threads or in a `Group`."""
        return [
            cls(handle)
            for handle in _core.create_all(whole_number(size, "the size"), native_options(options))
        ]

    def split(self, color: int | None, key: int = 0, **options: Unpack[Options]) -> Communicator | None:
        """Creates a communicator from the ranks that pass the same `color`.

        All ranks must call it. The new ranks are ordered by `key`, and then by their old rank. A rank that
        passes `None` as its color gets `None`. The new communicator inherits this one's settings, except
        those in `options`, and may outlive it.
        """
        color = _NONE if color is None else whole_number(color, "the color")
        child = self._handle.split(color, whole_number(key, "the key", -(2**31)), native_options(options))
        return None if child is None else Communicator(child)

    def subset(self, ranks: Iterable[int], tag: int = 0, **options: Unpack[Options]) -> Communicator:
        """Creates a communicator in which `ranks[i]` becomes rank `i`.

        Only the listed ranks call it, and they pass the same list and tag. Use different tags for calls with
        the same list that run at the same time. Settings are inherited as in `split`.
        """
        members = [self._checked_rank(rank, "a rank") for rank in ranks]
        return Communicator(
            self._handle.subset(members, whole_number(tag, "the tag", -(2**31)), native_options(options))
        )

    def failed_ranks(self) -> list[int]:
        """Returns the ranks that are known to have died, left or caused a timeout.

        This rank may be among them. A deadlock or a mismatch adds no rank to the list. A rank that was late
        on another communicator, or late for a shrink, stays listed until it has called two more collectives
        on this communicator.
        """
        if ranks := self._handle.failed_ranks():
            self._failures.note_seen()
        return ranks

    def shrink(self, excluded: Iterable[int], **options: Unpack[Options]) -> Communicator:
        """Creates a communicator without the ranks in `excluded`. The remaining ranks keep their order.

        Only the remaining ranks call it, and they pass the same list, which may be empty. This communicator
        may be healthy or failed. Windows and expert exchanges are not carried over.

        The call fails if the lists differ, if another rank dies, or if a rank stays away until the start-up
        timeout. Such a failure does no harm, so call `failed_ranks` again and retry.
        """
        ranks = [self._checked_rank(rank, "a rank") for rank in excluded]
        self._failures.note_seen()
        return Communicator(self._handle.shrink(ranks, native_options(options)))

    def grow(self, size: int, id: bytes | None = None, **options: Unpack[Options]) -> Communicator:
        """Creates a communicator of `size` ranks from this communicator's ranks and some newcomers.

        All ranks must call it, and the communicator must be healthy. One rank passes a new result of
        `create_id`. The newcomers call `from_id` with that id, and take the added rank numbers.
        """
        return Communicator(self._handle.grow(whole_number(size, "the size"), id, native_options(options)))

    def translate_rank(self, rank: int, other: Communicator) -> int | None:
        """Returns the number that `rank` of this communicator has in `other`, or `None` if it is no member.

        Both communicators must descend from the same communicator, or one from the other.
        """
        translated = self._handle.translate_rank(self._checked_rank(rank, "the rank"), other._handle)
        return None if translated == _NONE else translated

    def register(self, array: Array) -> Window:
        """Registers `array` as a window, which peers can access directly.

        All ranks must call it, with arrays of the same size in bytes. The array must be a contiguous part of
        a result of `tutticcl.zeros`.
        """
        return Window(array, self._handle, self._issue_collective)

    def symmetric(self, shape: int | Sequence[int], dtype: Any = "float32") -> Window:
        """Allocates an array with `tutticcl.zeros`, and registers it as a window.

        All ranks must call it, with the same size in bytes.
        """
        return self.register(zeros(shape, dtype))

    def set_timeout(self, seconds: float) -> None:
        """Sets how many seconds a call may make no progress. Any thread may call it.

        The new timeout also applies to calls in flight, but it never shortens the timeout of a point-to-point
        message in flight.
        """
        self._handle.set_timeout(seconds)

    def set_name(self, name: str, description: str = "") -> None:
        """Names the communicator in error messages and in `tutti status`. Each text is cut to 48 bytes."""
        self._handle.set_name(_c_text(name), _c_text(description))

    def check(self) -> None:
        """Raises an error if a peer has died, the ranks' calls disagree or the communicator has failed.

        Any thread may call it, such as a watchdog.
        """
        try:
            self._handle.check()
        except Error as error:
            self._failures.note_seen(error)
            raise

    def blame(self) -> str:
        """Returns a text that says which ranks hold up this rank's current collective.

        The text is empty if no collective is running. Any thread may call it.
        """
        return self._handle.blame()

    def abort(self) -> None:
        """Makes this rank's current and later calls fail.

        Any thread may call it, and it waits for no peer. You can still call `shrink` afterwards. A further
        abort ends a shrink that is in progress.
        """
        self._gpus.stop_holding()
        self._abort_unasked()

    def close(self) -> None:
        """Waits for the asynchronous collectives, and frees the communicator.

        It raises any failure that no call has reported yet. Point-to-point messages get two seconds to
        complete and are then aborted. A call that another thread is making is aborted too.

        A process may exit without closing its communicators. All unfinished calls then get two seconds.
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
        """This is `True` once `close` has been called."""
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


def _c_text(text: str) -> bytes:
    return text.replace("\0", "?").encode(errors="replace")


def _place(rank: int, size: int) -> tuple[int, int]:
    return whole_number(rank, "the rank"), whole_number(size, "the size")
