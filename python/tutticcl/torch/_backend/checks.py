"""The checks that torch's variables for debugging ask of a backend."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..._arrays import torch_private as private
from ..._comm.calls import Calls
from ..._errors import InvalidArgumentError, MismatchError
from .options import listed

_LISTED_RANKS = 8


@dataclass(frozen=True)
class Checks:
    refuses_nan: bool
    compares_shapes: bool

    @staticmethod
    def from_settings() -> Checks | None:
        refuses_nan = os.environ.get("TORCH_DIST_NAN_CHECK") == "1"
        compares_shapes = private.is_debug_level_detail()
        return Checks(refuses_nan, compares_shapes) if refuses_nan or compares_shapes else None

    def refuse_nan(self, call: str, rank: int, inputs: Any) -> None:
        for tensor in listed(inputs) if self.refuses_nan else ():
            values = tensor.detach().coalesce().values() if tensor.is_sparse else tensor
            if (values.is_floating_point() or values.is_complex()) and values.isnan().any():
                raise InvalidArgumentError(
                    f"the input of {call} on rank {rank} holds a NaN, and TORCH_DIST_NAN_CHECK is set"
                )


def compare_shapes(comm: Calls[Any], call: str, inputs: Any, outputs: list[torch.Tensor]) -> None:
    """Collective. The library compares only the numbers of elements."""
    own = np.frombuffer(json.dumps(_describe(call, inputs, outputs)).encode(), np.uint8)
    lengths = comm.all_gather(np.array([len(own)])).tolist()
    texts = comm.all_gather(own, [np.empty(length, np.uint8) for length in lengths])
    calls = [json.loads(text.tobytes()) for text in texts]
    is_even = all(each["is_even"] for each in calls)
    words = []
    for each in calls:
        shapes = [f"shape {shape}" for shape in each["shapes"] if is_even]
        words.append(f"{each['call']}({', '.join(each['types'] + shapes)})")
    if others := [rank for rank, other in enumerate(words) if other != words[comm.rank]]:
        theirs = ", ".join(f"rank {rank} called {words[rank]}" for rank in others[:_LISTED_RANKS])
        raise MismatchError(
            "TORCH_DISTRIBUTED_DEBUG found a mismatch between the ranks' collectives: "
            f"rank {comm.rank} called {words[comm.rank]}, but {theirs}"
        )


def _describe(call: str, inputs: Any, outputs: list[torch.Tensor]) -> dict[str, object]:
    """`shapes` are equal on all ranks, unless one has a list of blocks that differ."""
    sources = listed(inputs)
    shared, blocks = (
        (outputs, sources) if call in ("broadcast", "scatter", "reduce_scatter") else (sources, outputs)
    )
    has_blocks = len(shared) == 1 and len({block.shape for block in blocks}) > 1
    return {
        "call": call,
        "types": sorted({str(tensor.dtype) for tensor in shared}),
        "shapes": [list(tensor.shape) for tensor in shared],
        "is_even": call != "all_to_all" and not has_blocks,
    }
