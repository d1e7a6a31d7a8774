"""DeepEP's tuning numbers."""

from dataclasses import dataclass


@dataclass(unsafe_hash=True)
class Config:
    """Tunes nothing here. Half of `num_sms` is the number of channels that a dispatch's handle describes."""

    num_sms: int = 20
    num_max_nvl_chunked_send_tokens: int = 6
    num_max_nvl_chunked_recv_tokens: int = 256
    num_max_rdma_chunked_send_tokens: int = 6
    num_max_rdma_chunked_recv_tokens: int = 256

    def get_nvl_buffer_size_hint(self, hidden_bytes: int, num_ranks: int) -> int:
        """Zero, since a `Buffer` finds its own memory."""
        return 0

    get_rdma_buffer_size_hint = get_nvl_buffer_size_hint
