"""TUTTI_REPLACE_GLOO=1: groups that ask for "gloo" get Tutti."""

import os
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from torch.distributed import distributed_c10d

# torch makes a group's Gloo backend in one of these. Other callers need the real class.
_CREATORS = ("_new_process_group_helper", "_create_gloo_process_group")
_announced = False


class _StandIn(type):
    """torch offers no way to replace a built-in backend, so this takes the place of Gloo's class."""

    real: type
    create: Callable[..., Any]

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return (cls.create if sys._getframe(1).f_code.co_name in _CREATORS else cls.real)(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.real) or type(instance).__module__.startswith("tutticcl.")

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)


def replace_gloo(create: Callable[..., Any]) -> None:
    def create_as_gloo(store: Any, rank: int, size: int, timeout: timedelta, **unused: object) -> Any:
        _announce(rank)
        return create(store, rank, size, timeout, None)

    real = vars(distributed_c10d).get("ProcessGroupGloo")
    if real is None:
        raise RuntimeError('this torch was built without Gloo; ask for "tutti" by name')
    if not isinstance(real, _StandIn):
        vars(distributed_c10d)["ProcessGroupGloo"] = _StandIn(
            "ProcessGroupGloo", (), {"real": real, "create": create_as_gloo}
        )


def _announce(rank: int) -> None:
    global _announced
    if rank == 0 and not _announced and os.environ.get("TUTTI_LOG") != "off":
        print('tutti[0]: TUTTI_REPLACE_GLOO is set, so "gloo" groups run on Tutti', file=sys.stderr)
    _announced = True
