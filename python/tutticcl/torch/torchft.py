"""This module lets torchft run on Tutti. You must install torchft separately."""

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch.distributed import Work
from torchft.process_group import ProcessGroupWrapper

from .._arrays.torch_private import Store
from .._comm.options import Options, native_options
from .._errors import AbortedError, Error, InvalidArgumentError, UnsupportedError
from ._backend.process_group import ProcessGroup

__all__ = ["ProcessGroupTutti"]


class ProcessGroupTutti(ProcessGroupWrapper):  # type: ignore[misc]
    """This process group takes the place of `torchft.ProcessGroupGloo`.

    It works with torchft's `Manager`, `DistributedDataParallel` and `Optimizer`. The manager calls
    `configure` for each new quorum, which aborts and frees the current group and creates a new one. Error
    messages count ranks within the quorum, and give the pid of the faulty rank.

    `timeout` limits how long a call may make no progress, and how long `configure` waits for the other ranks.
    `options` is a dict of the keyword arguments of `tutticcl.init`.
    """

    _pg: ProcessGroup | None

    def __init__(self, timeout: timedelta = timedelta(seconds=60), options: Options | None = None) -> None:
        # The manager would take an error in `configure` for a passing fault, and try again for ever.
        native_options({"timeout": timeout.total_seconds(), **(options or {})})
        super().__init__(timeout)
        self._options = options
        self._is_aborted = False

    def getBackendName(self) -> str:
        """Returns `"torchft-tutti"`."""
        return "torchft-tutti"

    def allreduce(self, tensors: list[torch.Tensor], opts: object) -> Work:
        """Starts an all-reduce. Under a `Manager`, a failure does not raise an error.

        As with torchft's NCCL group, the tensor is then undefined and `errored` reports the failure, so the
        manager does not commit the step. The reason is that the `DistributedDataParallel` of torchft 0.2.0
        crashes when a call raises, on any backend. Invalid arguments and all other calls raise as usual.
        """
        group: ProcessGroup = self.parent
        # Only a manager names a quorum.
        if self._quorum_id is None:
            return group.allreduce(tensors, opts)

        def stops_commit(error: Error) -> bool:
            is_refusal = isinstance(error, InvalidArgumentError | UnsupportedError)
            return self._is_aborted or (not is_refusal and self._pg is group and self.errored() is not None)

        try:
            return _ManagedWork(group.allreduce(tensors, opts), tensors, stops_commit)
        except Error as error:
            if not stops_commit(error):
                raise
            return _ManagedWork(None, tensors, stops_commit)

    def errored(self) -> Exception | None:
        """Returns the `tutticcl.Error` that has ended the current group, or `None` if the group is healthy.

        There is an error if a call has failed, a peer has died or `abort` was called since the last
        `configure`.
        """
        try:
            if (group := self._pg) is not None:
                group.communicator.check()
        except Error as error:
            if not self._is_aborted:
                return error
        return AbortedError("the process group was aborted; configure it again") if self._is_aborted else None

    def abort(self, errored: bool = True) -> None:
        """Ends the calls in flight, on this rank and on its peers. Any thread may call it."""
        group = self._pg
        self._is_aborted = errored
        super().abort(errored)
        if group is not None:
            # A work that the program still holds would keep the group's threads and memory.
            with contextlib.suppress(Error):
                group.shutdown()

    def shutdown(self) -> None:
        """Waits for the collectives in flight, frees the group, and raises any failure not yet reported."""
        group, self._pg = self._pg, None
        if group is not None:
            group.shutdown()

    def _create_pg(self, store: Store, rank: int, world_size: int) -> ProcessGroup:
        return ProcessGroup(store, rank, world_size, self._timeout, self._options)


class _ManagedWork(Work):
    """A manager's all-reduce. `work` is None once it has been waited for, or if it could not start."""

    def __init__(
        self, work: Work | None, tensors: list[torch.Tensor], stops_commit: Callable[[Error], bool]
    ) -> None:
        super().__init__()
        self._work, self._tensors, self._stops_commit = work, tensors, stops_commit

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        try:
            if (work := self._work) is not None:
                work.wait(timeout)
        except Error as error:
            if not self._stops_commit(error):
                raise
        self._work = None
        return True

    def is_completed(self) -> bool:
        return (work := self._work) is None or work.is_completed()

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._tensors

    def block_current_stream(self) -> None:
        self.wait()

    def get_future(self) -> Any:
        if (work := self._work) is not None:
            return work.get_future()
        future: torch.futures.Future[list[torch.Tensor]] = torch.futures.Future()
        future.set_result(self._tensors)
        return future
