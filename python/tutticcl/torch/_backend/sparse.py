"""All-reduce of sparse tensors."""

from typing import Any

import torch

from ..._arrays.cuda_driver import gpu_at
from ..._comm.calls import Calls
from ..._elements import Operator
from ..._errors import MismatchError, UnsupportedError


def require_sum(op: Operator) -> None:
    if op != "sum":
        raise UnsupportedError(f"sparse tensors can only be summed, not combined with {op}")


def sparse_all_reduce(comm: Calls[Any], tensor: torch.Tensor) -> None:
    """Every rank gathers all entries in rank order, and so gets the same bits."""
    if tensor.is_cuda:
        gpu_at(tensor.device.index).refuse_capture(torch.cuda.current_stream(tensor.device).cuda_stream)
    comm._collectives.drain()
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        own = tensor.coalesce().cpu()
        form = hash((tensor.sparse_dim(), *tensor.shape))
        counts, forms = comm.all_gather(torch.tensor([[own._nnz(), form]], device="cpu")).t().tolist()
        if others := [rank for rank, other in enumerate(forms) if other != form]:
            raise MismatchError(
                f"the ranks disagree about a sparse all_reduce: rank {comm.rank} has the shape "
                f"{list(tensor.shape)} with {tensor.sparse_dim()} sparse dimensions, "
                f"but rank {others[0]} has not"
            )
        indices = comm.all_gather(own.indices().t(), counts=counts)
        values = comm.all_gather(own.values(), counts=counts)
        tensor.copy_(
            torch.sparse_coo_tensor(indices.t(), values, tensor.shape, check_invariants=False).coalesce()
        )
