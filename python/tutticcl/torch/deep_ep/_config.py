"""DeepEP's tuning numbers."""

from dataclasses import dataclass


@dataclass(unsafe_hash=True)
class Config:
    """Holds DeepEP's tuning numbers, which tune nothing here.

    Only `num_sms` has an effect: half of it is the number of channels that a dispatch's handle describes. The
    other fields are accepted and ignored.
    """

    num_sms: int = 20
    num_max_nvl_chunked_send_tokens: int = 6
    num_max_nvl_chunked_recv_tokens: int = 256
    num_max_rdma_chunked_send_tokens: int = 6
    num_max_rdma_chunked_recv_tokens: int = 256

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """Returns 0, because a `Buffer` allocates the memory that it needs."""
        return 0

    get_rdma_buffer_size_hint = get_nvl_buffer_size_hint
