"""What programs ask `Buffer.runtime`. DeepEP calls a host an RDMA rank."""

from collections.abc import Sequence


class Runtime:
    """Answers the questions that programs ask `Buffer.runtime`."""

    def __init__(self, hosts: Sequence[int], rank: int) -> None:
        self._hosts, self._rank = list(hosts), rank

    def is_available(self) -> bool:
        """Returns `True`."""
        return True

    def get_num_rdma_ranks(self) -> int:
        """Returns the number of hosts."""
        return len(set(self._hosts))

    def get_rdma_rank(self) -> int:
        """Returns the index of this rank's host."""
        return sorted(set(self._hosts)).index(self._hosts[self._rank])
