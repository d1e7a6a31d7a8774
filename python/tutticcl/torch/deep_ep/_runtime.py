"""What programs ask `Buffer.runtime`. DeepEP calls a host an RDMA rank."""

from collections.abc import Sequence


class Runtime:
    def __init__(self, hosts: Sequence[int], rank: int) -> None:
        self._hosts, self._rank = list(hosts), rank

    def is_available(self) -> bool:
        return True

    def get_num_rdma_ranks(self) -> int:
        return len(set(self._hosts))

    def get_rdma_rank(self) -> int:
        return sorted(set(self._hosts)).index(self._hosts[self._rank])
