"""Tells autograd and the tracers of calls, which use a tensor's memory behind their backs."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.hooks import unserializable_hook

from .._errors import UnsupportedError
from . import torch_private as private


def refuse_tracing() -> None:
    if private.is_jit_tracing() or private.is_making_a_graph():
        raise UnsupportedError(
            "a trace would leave this call out; make it outside the traced function, or use torch.compile"
        )


def note_write(tensor: torch.Tensor, *, is_read_too: bool) -> None:
    private.increment_versions((tensor,))
    # A leaf that is only overwritten, as a pipeline's input is, still gets all its gradient.
    if tensor.requires_grad and (is_read_too or not private.viewed_tensor(tensor).is_leaf):
        warn_in_backward(tensor)


def warn_in_backward(tensor: torch.Tensor) -> None:
    if not (tensor.requires_grad and torch.is_grad_enabled()):
        return
    # The gradient of any view of the written memory passes through the viewed tensor.
    viewed = private.viewed_tensor(tensor)
    watched = viewed if viewed.requires_grad else tensor
    if not private.has_hook(watched, _warn_of_lost_gradient):
        watched.register_hook(_warn_of_lost_gradient)


def link_to_inputs(outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> None:
    """As on Gloo, outputs then require a gradient if an input does, so that backward warns."""
    tracked = [tensor for tensor in inputs if tensor.requires_grad]
    if not tracked or not torch.is_grad_enabled() or private.is_below_autograd():
        return
    for output in outputs:
        if not output.requires_grad and (output.is_floating_point() or output.is_complex()):
            # Autograd allows no history for inference tensors and some views.
            with contextlib.suppress(RuntimeError):
                _Overwrite.apply(output, tracked[0])


@unserializable_hook  # type: ignore[untyped-decorator]
def _warn_of_lost_gradient(_: torch.Tensor) -> None:
    warnings.warn(
        "trying to backprop through a collective or a receive that autograd does not record, so the gradient "
        "lacks the other ranks' share; use a functional collective, or make the call under torch.no_grad()",
        stacklevel=1,
    )


class _Overwrite(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, output: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        context.mark_dirty(output)
        return output

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, None]:
        return None, None
