"""Tells torch of the backend. `import torch` runs this, so it must be quick and must never raise."""

from typing import Any

from . import register_backend, try_to_register


def autoload() -> None:
    try_to_register(_creation)


def register() -> None:
    register_backend(_creation)


def _creation() -> Any:
    from tutticcl.torch._backend import creation

    return creation
