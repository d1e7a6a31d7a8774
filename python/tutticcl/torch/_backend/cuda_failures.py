"""What the variables of torch's NCCL backend ask for when a call on CUDA tensors fails."""

from __future__ import annotations

import os
from dataclasses import dataclass

# The modes in which that backend leaves the process alive.
_NO_HANDLING, _CLEAN_UP_ONLY = "0", "2"


@dataclass(frozen=True)
class FailureHandling:
    ends_process: bool
    wait_blocks: bool

    @staticmethod
    def from_settings() -> FailureHandling:
        wait_blocks = _setting("BLOCKING_WAIT") in ("1", "y", "yes", "t", "true")
        is_left_to_program = _setting("ASYNC_ERROR_HANDLING") in (_NO_HANDLING, _CLEAN_UP_ONLY)
        return FailureHandling(not (wait_blocks or is_left_to_program), wait_blocks)


def _setting(name: str) -> str:
    return (os.environ.get(f"TORCH_NCCL_{name}") or os.environ.get(f"NCCL_{name}", "")).strip().lower()
