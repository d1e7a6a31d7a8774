"""What a group's works and callbacks share with the issuer of its calls."""

import threading
import weakref
from collections.abc import Callable, Sequence

from ..._comm.communicator import Communicator
from ..._comm.forked_processes import finish_with_process
from ..._comm.requests import GRACE_SECONDS
from ..._comm.worker import Worker
from ..._errors import Error

_LISTED_RANKS = 16


class WorldRanks:
    """The library counts ranks within the group, but users know them by their number in the world."""

    def __init__(self, rank: int, world_ranks: Sequence[int]) -> None:
        self.own_name = f"rank {world_ranks[rank] if world_ranks else rank}"
        self.note = ""
        if list(world_ranks) != list(range(len(world_ranks))):
            listed = ", ".join(map(str, world_ranks[:_LISTED_RANKS]))
            listed += ", ..." * (len(world_ranks) > _LISTED_RANKS)
            self.own_name = f"world {self.own_name}"
            self.note = f" (this group's ranks, from 0, are {listed} in the world)"

    def explain(self, error: Error) -> Error:
        if not self.note or error._lists_world_ranks:
            return error
        explained = type(error)(f"{error}{self.note}")
        explained._lists_world_ranks = True
        return explained


class GroupContext:
    """The worker runs callbacks, and collectives that wait behind them. The notifier completes futures."""

    def __init__(self, comm: Communicator, timeout: float, world_ranks: Sequence[int]) -> None:
        self.comm = comm
        comm._handle.use_torch_words()
        self.worker, self.notifier = Worker(), Worker()
        self.timeout = timeout
        self.ranks = WorldRanks(comm.rank, world_ranks)
        self.explain = self.ranks.explain
        self._spare_workers: list[Worker] = []
        self._choosing_spare = threading.Lock()
        release = weakref.finalize(
            self, _release_threads, comm, (self.worker, self.notifier), self._spare_workers
        )
        finish_with_process(self, release)

    def set_name(self, name: str, description: str) -> None:
        """Takes torch's `group_name` and `group_desc`, for errors and `tutti status`."""
        self.comm.set_name(name, "" if description == "undefined" else description)

    def run_apart(self, job: Callable[[], None]) -> None:
        """For a callback that may wait for anything, and so must have no other job behind it."""
        with self._choosing_spare:
            worker = next((worker for worker in self._spare_workers if not worker.unfinished), None)
            if worker is None:
                self._spare_workers.append(worker := Worker())
            if not worker.is_stopped:
                return worker.submit(job)
        return job()

    def _stop_threads(self) -> None:
        _release_threads(self.comm, (self.worker, self.notifier), self._spare_workers)


def _release_threads(comm: Communicator, workers: Sequence[Worker], spares: Sequence[Worker]) -> None:
    """A thread that is inside torch when the interpreter ends would crash the process."""
    for thread in (*workers, *spares):
        if not thread.stop(GRACE_SECONDS):
            comm._collectives.give_up()
            thread.stop(GRACE_SECONDS)
