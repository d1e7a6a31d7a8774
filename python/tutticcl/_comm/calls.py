"""The collectives, messages and one-sided calls, written once for blocking and nonblocking use."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from .._arrays.arguments import (
    checked_counts,
    empty_rows,
    equal_counts,
    is_list,
    locate_blocks,
    nothing_like,
    operator_for,
    require_one_type,
    row_length,
    rows_of,
    whole_number,
    with_counts,
)
from .._arrays.frameworks import READ, UPDATE, WRITE, Array
from .._arrays.lookup import framework_of, locate_unfilled
from .._core import Buffer, Handle, Receipt
from .._elements import Operator
from .device_queues import DeviceQueues
from .requests import CallQueue
from .window import Window, place_in

Result = TypeVar("Result")
Counts = Sequence[int] | None
_ANY_SOURCE = -1
_IN_ANY_ORDER = True


class Calls(ABC, Generic[Result]):
    """`Communicator` and `Nonblocking` share these methods, and differ in how they issue a call."""

    rank: int
    """This is the number of this rank, counted from 0."""
    size: int
    """This is the number of ranks."""
    _handle: Handle
    _collectives: CallQueue
    _messages: CallQueue
    _gpus: DeviceQueues

    @abstractmethod
    def _issue(
        self,
        queue: CallQueue,
        call: Callable[..., object],
        arguments: tuple[object, ...],
        target: Buffer | None,
        result: object,
    ) -> Result: ...

    def all_reduce(self, x: Array, out: Array | None = None, op: Operator = "sum") -> Result:
        """Reduces `x` of all ranks into `out` on every rank. Without `out`, it works in place."""
        if out is None or out is x:
            out = x
            source = target = locate_unfilled(x, UPDATE, _IN_ANY_ORDER)
        else:
            source, target = _locate_pair(x, out)
        how = operator_for(op, source.element)
        return self._issue(self._collectives, Handle.all_reduce, (source, target, how), target, out)

    def reduce(self, x: Array, out: Array | None = None, op: Operator = "sum", root: int = 0) -> Result:
        """Reduces `x` of all ranks into `out` on the root. Without `out`, it works in place.

        The other ranks get `None`, and their arrays are not written.
        """
        root = self._checked_rank(root, "the root")
        if self.rank != root:
            source = locate_unfilled(x, READ, _IN_ANY_ORDER)
            target, out = nothing_like(source), None
        elif out is None:
            out = x
            source = target = locate_unfilled(x, UPDATE, _IN_ANY_ORDER)
        else:
            source, target = _locate_pair(x, out)
        how = operator_for(op, source.element)
        return self._issue(self._collectives, Handle.reduce, (source, target, how, root), target, out)

    def broadcast(self, x: Array, out: Array | None = None, root: int = 0) -> Result:
        """Copies the root's `x` into `out` on every rank. Without `out`, it works in place."""
        root = self._checked_rank(root, "the root")
        if self.rank == root and out is not None:
            source, target = _locate_pair(x, out)
        else:
            out = x if out is None else out
            source = target = locate_unfilled(out, READ if self.rank == root else WRITE, _IN_ANY_ORDER)
        return self._issue(self._collectives, Handle.broadcast, (source, target, root), target, out)

    def reduce_scatter(
        self, x: Array, out: Array | None = None, op: Operator = "sum", *, counts: Counts = None
    ) -> Result:
        """Reduces block `r` of every rank's `x` into `out` on rank `r`.

        `counts` gives the number of rows in each block of `x`. Without `out`, the call allocates the output.
        """
        source = locate_blocks(x, READ, self.size, counts)
        if out is None:
            out = self._empty_block(x, counts)
        target = locate_unfilled(out, WRITE)
        require_one_type(source, target)
        how = operator_for(op, source.element)
        return self._issue(self._collectives, Handle.reduce_scatter, (source, target, how), target, out)

    def all_gather(self, x: Array, out: Array | None = None, *, counts: Counts = None) -> Result:
        """Copies `x` of rank `r` into block `r` of `out` on every rank.

        `counts` gives the number of rows in each block of `out`. Without `out`, the call allocates an array
        that joins the blocks along the first axis.
        """
        source = locate_unfilled(x, READ)
        out, target = self._gathering(x, source, out, counts)
        return self._issue(self._collectives, Handle.all_gather, (source, target), target, out)

    def gather(self, x: Array, out: Array | None = None, root: int = 0, *, counts: Counts = None) -> Result:
        """Copies `x` of rank `r` into block `r` of `out` on the root. The other ranks get `None`.

        Only the root's `out` and `counts` matter, and they work as in `all_gather`.
        """
        root = self._checked_rank(root, "the root")
        source = locate_unfilled(x, READ)
        if self.rank == root:
            out, target = self._gathering(x, source, out, counts)
            with_counts(target, self.size)
        else:
            out, target = None, nothing_like(source)
        return self._issue(self._collectives, Handle.gather, (source, target, root), target, out)

    def scatter(self, x: Array | None, out: Array, root: int = 0, *, counts: Counts = None) -> Result:
        """Copies block `r` of the root's `x` into `out` on rank `r`.

        `counts` gives the number of rows in each block of `x`. Only the root's `x` and `counts` matter, so
        the other ranks may pass `None`.
        """
        root = self._checked_rank(root, "the root")
        target = locate_unfilled(out, WRITE)
        source = nothing_like(target)
        if self.rank == root:
            source = with_counts(locate_blocks(x, READ, self.size, counts), self.size)
        require_one_type(source, target)
        return self._issue(self._collectives, Handle.scatter, (source, target, root), target, out)

    def all_to_all(
        self, x: Array, out: Array | None = None, *, counts: Counts = None, out_counts: Counts = None
    ) -> Result:
        """Copies block `j` of `x` on rank `i` into block `i` of `out` on rank `j`.

        `counts` and `out_counts` give the number of rows in each block of `x` and of `out`. If one rank
        passes lists or counts, all ranks must. Without `out`, the call works in place.
        """
        if out is None:
            out, out_counts = x, counts if out_counts is None else out_counts
        source = locate_blocks(x, READ, self.size, counts)
        target = locate_blocks(out, WRITE, self.size, out_counts)
        require_one_type(source, target)
        if source.counts or target.counts:
            with_counts(source, self.size)
            with_counts(target, self.size)
        return self._issue(self._collectives, Handle.all_to_all, (source, target), target, out)

    def all_to_all_matrix(
        self, x: Array, out: Array | None = None, *, matrix: Sequence[Sequence[int]]
    ) -> Result:
        """Runs an uneven `all_to_all` in which rank `i` sends `matrix[i][j]` rows to rank `j`.

        All ranks pass the same matrix, which saves an exchange of the counts. Without `out`, the call
        allocates the output.
        """
        rows = [checked_counts(row, self.size) for row in matrix]
        incoming = checked_counts((row[self.rank] for row in rows), self.size)
        source = locate_blocks(x, READ, self.size, rows[self.rank])
        out, target = self._gathering(x, source, out, incoming)
        length = row_length(x, source.element)
        counts = [count * length for row in rows for count in row]
        return self._issue(self._collectives, Handle.all_to_all_matrix, (source, target, counts), target, out)

    def barrier(self) -> Result:
        """Completes once all ranks have called it."""
        return self._issue(self._collectives, Handle.barrier, (), None, None)

    def send(self, x: Array, peer: int, tag: int = 0) -> Result:
        """Sends `x` to the `recv` on rank `peer` that has the same tag.

        The call may wait until the peer has posted that receive. Tags must not be negative.
        """
        arguments = (
            locate_unfilled(x, READ),
            self._checked_rank(peer, "the peer"),
            whole_number(tag, "the tag"),
        )
        return self._issue(self._messages, Handle.send, arguments, None, None)

    def recv(self, out: Array, peer: int | None = None, tag: int = 0) -> Result:
        """Receives a message with this tag into `out`, and returns the sender's rank.

        If `peer` is `None`, the message may come from any rank. `out` must have the size and the element type
        of the message.
        """
        target, receipt = self._locate_incoming(out), Receipt()
        peer = _ANY_SOURCE if peer is None else self._checked_rank(peer, "the peer")
        arguments = target, peer, whole_number(tag, "the tag"), receipt
        return self._issue(self._messages, Handle.recv, arguments, target, receipt)

    def put(self, x: Array, peer: int, window: Window, offset: int = 0, signal: int | None = None) -> Result:
        """Writes `x` into the window of `peer`, starting `offset` elements from the window's beginning.

        The peer makes no call. `x` must be on the CPU and have the window's element type.

        Without `signal`, the call completes when the data is in the window. With `signal`, it may complete as
        soon as `x` can be reused, and the peer receives that signal after the data.
        """
        source = locate_unfilled(x, READ)
        number = None if signal is None else whole_number(signal, "the signal")
        arguments = source, self._checked_rank(peer, "the peer"), *place_in(window, source, offset), number
        return self._issue(self._messages, Handle.put, arguments, None, None)

    def get(self, out: Array, peer: int, window: Window, offset: int = 0) -> Result:
        """Reads the window of `peer` into `out`, starting `offset` elements from the window's beginning.

        The peer makes no call. `out` must be on the CPU and have the window's element type.
        """
        target = self._locate_incoming(out)
        arguments = target, self._checked_rank(peer, "the peer"), *place_in(window, target, offset)
        return self._issue(self._messages, Handle.get, arguments, target, out)

    def signal(self, peer: int, signal: int = 0) -> Result:
        """Sends a signal, numbered 0 to 15, to `peer`. It arrives after this rank's earlier puts there."""
        arguments = self._checked_rank(peer, "the peer"), whole_number(signal, "the signal")
        return self._issue(self._messages, Handle.signal, arguments, None, None)

    def wait_signal(self, peer: int, signal: int = 0, count: int = 1) -> Result:
        """Waits until `peer` has sent this signal `count` more times than earlier calls have waited for."""
        numbers = whole_number(signal, "the signal"), whole_number(count, "the count")
        return self._issue(
            self._messages, Handle.wait_signal, (self._checked_rank(peer, "the peer"), *numbers), None, None
        )

    def _locate_incoming(self, out: Array) -> Buffer:
        target = locate_unfilled(out, WRITE)
        if self._messages.unwritten and type(target) is Buffer:
            return self._messages.after_earlier_writes(target)
        return target

    def _checked_rank(self, rank: int, name: str) -> int:
        return whole_number(rank, name, 0, self.size - 1)

    def _gathering(self, x: Array, source: Buffer, out: Array | None, counts: Counts) -> tuple[Array, Buffer]:
        if out is None:
            out = empty_rows(
                x, self.size * rows_of(x) if counts is None else sum(checked_counts(counts, self.size))
            )
        target = locate_blocks(out, WRITE, self.size, counts)
        require_one_type(source, target)
        return out, target

    def _empty_block(self, x: Array, counts: Counts) -> Array:
        if is_list(x):
            own = x[self.rank]
            return framework_of(own).empty(own, framework_of(own).shape_of(own))
        return empty_rows(x, (equal_counts(x, self.size) if counts is None else counts)[self.rank])


def _locate_pair(x: Array, out: Array) -> tuple[Buffer, Buffer]:
    source, target = locate_unfilled(x, READ), locate_unfilled(out, WRITE)
    require_one_type(source, target)
    return source, target
