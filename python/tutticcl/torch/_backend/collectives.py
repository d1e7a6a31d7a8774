"""The methods that torch calls, under the names of all its versions."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch.distributed import Work, default_pg_timeout

from ..._arrays.arguments import equal_counts
from ..._arrays.autograd import link_to_inputs, note_write, refuse_tracing, warn_in_backward
from ..._arrays.torch_private import c10d
from ..._comm.calls import Calls
from ..._errors import InvalidArgumentError, UnsupportedError
from .issuer import Issuer, Job
from .options import only_list, only_tensor, operator_of, options_from
from .sparse import require_sum, sparse_all_reduce


class Collectives:
    """Shared by the two classes that torch can be given. Ranks are counted within the group."""

    _issuer: Issuer

    # In torch 2.14, asking for one of these crashes unless the subclass has it.
    supports_abort_hooks = supports_coalescing = supports_reconfigure = supports_shrinking = False
    supports_splitting = supports_time_estimate = _supports_time_estimate = supports_window = False

    def supports_tensor_alloc(self, device: object) -> bool:
        """DDP asks from C++, with a number. It could not pass its options on to `allocate_tensor`."""
        return isinstance(device, torch.device) and device.type == "cpu"

    def allocate_tensor(self, size: int, *, dtype: torch.dtype, device: torch.device) -> Tensor:
        """Memory that the peers on this host can read where it lies."""
        if not self.supports_tensor_alloc(torch.device(device)):
            raise UnsupportedError(f"the group allocates on the CPU only, not on {device}; use torch.empty")
        return self._issuer.buffers.take(size, dtype)

    def allreduce(self, tensors: Any, opts: Any = None, *more: Any, **named: Any) -> Work:
        if type(opts) is not c10d.AllreduceOptions:
            opts = options_from(c10d.AllreduceOptions, opts, *more, **named)
        tensor, op = only_tensor(tensors), operator_of(opts)
        if tensor.is_sparse:
            require_sum(op)
            refuse_tracing()
            note_write(tensor, is_read_too=True)
            return self._issuer.collective(opts, [tensor], sparse_all_reduce, tensor)
        return self._issuer.collective(opts, [tensor], Calls.all_reduce, tensor, None, op)

    def allreduce_coalesced(self, tensors: Sequence[Tensor], opts: Any = None) -> Work:
        opts = opts or c10d.AllreduceCoalescedOptions()
        return self._coalesced(opts, Calls.all_reduce, tensors, tensors, operator_of(opts))

    def broadcast(self, tensors: Any, *more: Any, **named: Any) -> Work:
        opts, tensor = options_from(c10d.BroadcastOptions, *more, **named), only_tensor(tensors)
        warn_in_backward(tensor)
        root = opts.rootRank
        source, target = (tensor, None) if root == self._issuer.comm.rank else (None, tensor)
        return self._issuer.collective(opts, [tensor], Calls.broadcast, source, target, root)

    def reduce(self, tensors: Any, *more: Any, **named: Any) -> Work:
        opts, tensor = options_from(c10d.ReduceOptions, *more, **named), only_tensor(tensors)
        warn_in_backward(tensor)
        return self._issuer.collective(
            opts, [tensor], Calls.reduce, tensor, None, operator_of(opts), opts.rootRank
        )

    def allgather(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        opts, outputs = options_from(c10d.AllgatherOptions, *more, **named), only_list(output_tensors)
        return self._issuer.collective(opts, outputs, Calls.all_gather, only_tensor(input_tensors), outputs)

    def allgather_coalesced(
        self, output_lists: Sequence[Sequence[Tensor]], input_list: Sequence[Tensor], opts: Any = None
    ) -> Work:
        """`output_lists[r]` gets the tensors of rank r."""
        return self.all_gather_single_coalesced(list(zip(*output_lists, strict=True)), input_list, opts)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        if input.requires_grad:
            link_to_inputs([output], [input])
        return self._issuer.collective(
            opts or c10d.AllgatherOptions(), [output], Calls.all_gather, input, output
        )

    def all_gather_single_coalesced(
        self, outputs: Sequence[Any], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        return self._coalesced(opts or c10d.AllgatherOptions(), Calls.all_gather, inputs, outputs)

    def gather(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        opts, outputs = options_from(c10d.GatherOptions, *more, **named), only_list(output_tensors)
        return self._issuer.collective(
            opts, outputs, Calls.gather, only_tensor(input_tensors), outputs, opts.rootRank
        )

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        opts = opts or c10d.GatherOptions()
        return self._issuer.collective(opts, [output], Calls.gather, input, output, opts.rootRank)

    def scatter(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        opts, output = options_from(c10d.ScatterOptions, *more, **named), only_tensor(output_tensors)
        warn_in_backward(output)
        return self._issuer.collective(
            opts, [output], Calls.scatter, only_list(input_tensors), output, opts.rootRank
        )

    def reduce_scatter(self, output_tensors: Any, input_tensors: Any, *more: Any, **named: Any) -> Work:
        opts = options_from(c10d.ReduceScatterOptions, *more, **named)
        return self.reduce_scatter_single(only_tensor(output_tensors), only_list(input_tensors), opts)

    def reduce_scatter_single(self, output: Tensor, input: Tensor | list[Tensor], opts: Any = None) -> Work:
        opts = opts or c10d.ReduceScatterOptions()
        if isinstance(input, list) or input.requires_grad:
            link_to_inputs([output], input if isinstance(input, list) else [input])
        return self._issuer.collective(opts, [output], Calls.reduce_scatter, input, output, operator_of(opts))

    def reduce_scatter_single_coalesced(
        self, outputs: Sequence[Tensor], inputs: Sequence[Tensor], opts: Any = None
    ) -> Work:
        opts = opts or c10d.ReduceScatterOptions()
        return self._coalesced(opts, Calls.reduce_scatter, inputs, outputs, operator_of(opts))

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int] | None,
        input_split_sizes: Sequence[int] | None,
        *more: Any,
        **named: Any,
    ) -> Work:
        # Ranks whose splits happen to be equal may leave them out, so all take the uneven form.
        ranks = self._issuer.comm.size
        counts = list(input_split_sizes or ()) or equal_counts(input, ranks)
        out_counts = list(output_split_sizes or ()) or equal_counts(output, ranks)

        def all_to_all(calls: Calls[Any], input: Tensor) -> Any:
            return calls.all_to_all(input, output, counts=counts, out_counts=out_counts)

        return self._issuer.collective(
            options_from(c10d.AllToAllOptions, *more, **named), [output], all_to_all, input
        )

    def alltoall(
        self, output_tensors: Sequence[Tensor], input_tensors: Sequence[Tensor], opts: Any = None
    ) -> Work:
        outputs = list(output_tensors)
        link_to_inputs(outputs, input_tensors)
        return self._issuer.collective(
            opts or c10d.AllToAllOptions(), outputs, Calls.all_to_all, list(input_tensors), outputs
        )

    def barrier(self, *more: Any, **named: Any) -> Work:
        refuse_tracing()
        return self._issuer.collective(options_from(c10d.BarrierOptions, *more, **named), [], Calls.barrier)

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        """Any barrier here names all absent ranks, and does so on every rank."""
        limit = options_from(c10d.BarrierOptions, timeout).timeout
        # torch gives its own default if the caller has given none.
        is_left_out = limit == default_pg_timeout and self._issuer.follows_variable
        self.barrier(opts=options_from(c10d.BarrierOptions, None if is_left_out else limit)).wait()

    def send(self, tensors: Any, dstRank: int, tag: int = 0) -> Work:
        return self._issuer.message(only_tensor(tensors), Calls.send, dstRank, tag)

    def recv(self, tensors: Any, srcRank: int | None, tag: int = 0) -> Work:
        return self._issuer.message(only_tensor(tensors), Calls.recv, srcRank, tag)

    def recv_anysource(self, tensors: Any, tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    def _start_coalescing(self, device: object = None) -> None:
        self._issuer.begin_coalescing()

    def _end_coalescing(self, device: object = None) -> Work:
        return self._issuer.end_coalescing(device)

    def set_timeout(self, timeout: timedelta) -> None:
        self._issuer.set_timeout(timeout)

    def abort(self) -> None:
        self._issuer.comm.abort()

    def shutdown(self) -> None:
        self._issuer.close()

    def getBackendName(self) -> str:
        """Also in place of Gloo, since DDP would look for Gloo's own class in a group of that name."""
        return "tutti"

    def _get_sequence_number_for_group(self) -> int:
        return self._issuer.collectives_called

    def _set_sequence_number_for_group(self) -> None:
        """Every group counts from zero."""

    def _coalesced(
        self, opts: Any, call: Job, inputs: Sequence[Tensor], outputs: Sequence[Any], *rest: Any
    ) -> Work:
        if len(outputs) != len(inputs):
            raise InvalidArgumentError(
                f"there are {len(inputs)} inputs but {len(outputs)} outputs; give one for each"
            )
        if len({input.is_cuda for input in inputs}) > 1:
            raise InvalidArgumentError("the call has tensors on the CPU and on a GPU; move them to one side")

        def each(calls: Calls[Any], inputs: Sequence[Tensor]) -> list[Any]:
            return [call(calls, input, output, *rest) for input, output in zip(inputs, outputs, strict=True)]

        each.__name__ = call.__name__
        results = [
            tensor for output in outputs for tensor in (output if isinstance(output, tuple) else [output])
        ]
        return self._issuer.collective(opts, results, each, list(inputs))

    allreduce_sparse = allreduce
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather_into_tensor = gather_single
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
    recvAnysource = recv_anysource
    start_coalescing = _start_coalescing
    end_coalescing = _end_coalescing
    _set_default_timeout = set_timeout


COMMUNICATING = [
    name
    for name in vars(Collectives)
    if re.search("reduce|gather|scatter|broadcast|all_?to_?all|send|recv|^barrier", name)
]
"""The methods that a trace must hold."""
