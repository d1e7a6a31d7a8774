"""A group's pre-hooks and post-hooks, which torch runs only for calls that pass through its dispatcher."""

import functools
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from ..._arrays import torch_private as private
from ..._errors import UnsupportedError
from .collectives import COMMUNICATING
from .membership import Membership


class Hooks:
    """For a group whose methods go round the dispatcher. With hooks, it has a plain group's instead."""

    _membership: Membership
    _through_dispatcher: dist.ProcessGroup | None
    """A group of torch's own class, with the same backend."""
    _hooks: frozenset[object] = frozenset()

    def register_pre_hook(self, hook_id: int, hook: Callable[[Any], None]) -> None:
        """Registers a hook that torch runs before each call. It needs torch 2.14.

        While a group has hooks, its calls pass through torch's dispatcher, which adds latency.
        """
        self._change_hooks("register_pre_hook", hook_id, hook)
        self._set_hooks(self._hooks | {("pre", hook_id)})

    def register_post_hook(self, hook_id: int, hook: Callable[[Any], None]) -> None:
        """Registers a hook that torch runs after issuing each call. It needs torch 2.14.

        While a group has hooks, its calls pass through torch's dispatcher, which adds latency.
        """
        self._change_hooks("register_post_hook", hook_id, hook)
        self._set_hooks(self._hooks | {("post", hook_id)})

    def unregister_pre_hook(self, hook_id: int) -> None:
        """Removes the pre-hook that was registered under `hook_id`."""
        self._change_hooks("unregister_pre_hook", hook_id)
        self._set_hooks(self._hooks - {("pre", hook_id)})

    def unregister_post_hook(self, hook_id: int) -> None:
        """Removes the post-hook that was registered under `hook_id`."""
        self._change_hooks("unregister_post_hook", hook_id)
        self._set_hooks(self._hooks - {("post", hook_id)})

    def _change_hooks(self, method: str, *arguments: object) -> None:
        if not hasattr(self._through_dispatcher, method):
            raise UnsupportedError("the hooks of a group need torch 2.14")
        # Operators that are called by name get this group itself.
        for group in (self, self._through_dispatcher):
            getattr(dist.ProcessGroup, method)(group, *arguments)

    def _set_hooks(self, hooks: frozenset[object]) -> None:
        """The instance's methods hide those of its class, so a group without hooks pays nothing."""
        self._hooks = hooks
        self._membership.put_behind_dispatcher()
        for name in COMMUNICATING:
            vars(self).pop(name, None)
            method = getattr(self._through_dispatcher, name.replace("recvAnysource", "recv_anysource"), None)
            if hooks and method is not None:
                vars(self)[name] = method


@functools.cache
def follow_hooks_of_torch() -> None:
    """Those classes register their hooks from C++, where a group's own methods would never hear of them."""
    for name in ("FlightRecorderHook", "NanCheckHook"):
        if (kind := getattr(private.c10d, name, None)) is not None:
            kind.attach = staticmethod(_attaching_to_plain_group(kind.attach))


def _attaching_to_plain_group(attach: Callable[..., object]) -> Callable[..., object]:
    def attach_to_plain_group(pg: Any) -> object:
        # For TORCH_DIST_NAN_CHECK torch attaches one to each group that it makes, but the issuer checks that.
        if not isinstance(pg, Hooks) or private.request_for_group().group is pg:
            return attach(pg)
        pg._set_hooks(pg._hooks | {attach})
        private.name_group(pg._through_dispatcher, pg._membership.name, pg._membership.description)
        return attach(pg._through_dispatcher)

    return attach_to_plain_group
