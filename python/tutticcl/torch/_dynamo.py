"""Keeps torch.compile out of the backend's methods, which DDP calls from within compiled regions."""

import inspect

import torch


def hide_methods(kind: type) -> None:
    for name, method in list(vars(kind).items()):
        if not inspect.isfunction(method):
            continue
        try:
            frames = torch._C._dynamo.eval_frame
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(method.__code__, frames._FrameExecStrategy(skip, skip))
        except (AttributeError, TypeError):
            # The public way costs a microsecond a call, and seconds to import.
            setattr(kind, name, torch.compiler.disable(method))
